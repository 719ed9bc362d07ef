"""`Project`: the operations on an open project, each handed to the part that does it."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from elsabro.api.checkpoints import Checkpoints
from elsabro.api.driving import Driving, Started
from elsabro.api.interrupts import Interrupts, refuse_agents
from elsabro.api.programs import Flow, Programs
from elsabro.config import parse_settings
from elsabro.engine import opening
from elsabro.engine.runtime import Runtime
from elsabro.model.checkpoints import Pulled
from elsabro.model.errors import BadInput
from elsabro.model.events import Autonomy, Note, Source
from elsabro.model.flows import Available, FlowInput
from elsabro.model.ids import RunId
from elsabro.model.run_requests import RunRequest, Start
from elsabro.model.values import argument, to_json
from elsabro.model.views import Run
from elsabro.model.workspaces import Mode, Placement
from elsabro.project.reading import RunReader
from elsabro.project.settings import budget_config, load_settings
from elsabro.store import runs

if TYPE_CHECKING:
    from elsabro.api.definitions import Definitions
    from elsabro.api.dry_run import DryRun
    from elsabro.api.guards import Guards
    from elsabro.api.recovery import RecoveryService
    from elsabro.api.revisions import Revisions
    from elsabro.api.run_processes import RunProcesses
    from elsabro.api.talking import Attachment
    from elsabro.model.agents import Message
    from elsabro.model.landing import Landing
    from elsabro.model.night import Account, NightReport
    from elsabro.model.setup import Check, Initialized
    from elsabro.night.nights import Nights, TaskList


class RunOptions(TypedDict, total=False):
    agent: str | None
    """Lends its back end to every agent that has none of its own."""
    max_usd: float | None
    max_calls: int | None
    unattended: bool
    """Nobody is watching: questions take their `unattended` option, and the rest wait."""
    accept_verified: bool
    """Approve the work without asking if its verdict is `verified`."""
    sandbox: bool
    """False gives agents and checks your rights, whatever the settings say."""
    title: str | None
    mode: Mode | None
    """Where the run works. By default `workspace.mode` decides."""
    branch: str | bool
    """Deliver the work to this git branch, and not to the checkout. True chooses a name."""
    base: str | None
    """The commit that the branch begins from; by default HEAD."""
    remote: bool
    """Hand the run, with a snapshot of its files, to the workers of a cluster."""


class Project(RunReader):
    """One workspace and its store. Get one from `elsabro.open`. Ids may be unique prefixes."""

    def __init__(self, runtime: Runtime, overrides: dict[str, Any] | None = None) -> None:
        super().__init__(runtime)
        self.root = runtime.root
        self.settings = runtime.settings
        self.overrides = overrides or {}
        """The settings that `open` was given, which are merged over the files."""
        self.programs = Programs(runtime)
        self.driving = Driving(runtime, self.programs)
        self.interrupts = Interrupts(runtime, self.driving)
        self.checkpoints = Checkpoints(runtime)
        self.respond = self.interrupts.respond
        self.drive = self.driving.drive
        self.leave = self.driving.leave
        self.is_here = self.driving.is_here
        self.settings_of = runtime.settings_of

    @cached_property
    def guards(self) -> "Guards":
        """Breakers, slots and fallbacks, which all runs share."""
        from elsabro.api.guards import Guards

        return Guards(self.runtime)

    @cached_property
    def definitions(self) -> "Definitions":
        """The agents and patterns that flows can name."""
        from elsabro.api.definitions import Definitions

        return Definitions(self.runtime)

    @cached_property
    def revisions(self) -> "Revisions":
        """Values that change with the runs, questions, checkpoints and guards, for polling."""
        from elsabro.api.revisions import Revisions

        return Revisions(self.runtime)

    @cached_property
    def nights(self) -> "Nights":
        """The steps that `night` is made of, and a way to stop one."""
        from elsabro.night.nights import Nights

        return Nights(self.runtime, self.programs, self.driving, self.run_processes)

    def run_processes(self, *, attached: bool) -> "RunProcesses":
        """A way to give each run a process of its own. An `attached` one ends with this process."""
        from elsabro.api.run_processes import RunProcesses

        if self.runtime.test_double:
            message = "A script cannot stand in for the agents of another process."
            raise BadInput("INVALID_ARGUMENT", message, "Keep the runs in this process.")
        return RunProcesses(self.root, self.overrides, attached=attached)

    def recovery_service(
        self, continue_run: Callable[[RunId], Awaitable[None]]
    ) -> "RecoveryService":
        """A service that calls `continue_run` for each run that needs a process and has none."""
        from elsabro.api.recovery import RecoveryService

        return RecoveryService(self.runtime, continue_run)

    def flows(self) -> list[Available]:
        """The flows that can be started by name."""
        from elsabro.flows.finding import available

        return available(self.root)

    async def flow_inputs(self, flow: str) -> list[FlowInput]:
        """Check a flow as `validate` does, and return the inputs that it takes."""
        return self.programs.inputs_of(self.validate(flow))

    def team_request(
        self,
        pattern: str,
        task: str,
        config: Mapping[str, Any] | None,
        *,
        agent: str | None = None,
        explain: bool = False,
    ) -> Start:
        """The request that has a team work on a task. Raises BadInput if it could not.

        With `explain`, the run only says which pattern `auto` would choose.
        """
        from elsabro.api import collab

        flow, inputs = collab.prepare(
            self.runtime, pattern, task, config, agent, explain_only=explain
        )
        return Start(flow=self.validate(flow, agent=agent).ref, inputs=inputs, agent=agent)

    def init(self, test: str | None = None, *, flow: bool = False) -> "Initialized":
        """Write the `checks` settings, and with `flow` a copy of `develop` to edit."""
        from elsabro.api.init import init

        return init(self.root, test, flow=flow)

    def outdated_flow(self) -> "Check | None":
        """A warning, if the project's own `develop` hides the built-in one and verifies nothing."""
        from elsabro.api.init import outdated_flow

        return outdated_flow(self.root)

    def graph(self, flow: str) -> str:
        """Draw a flow file as Mermaid."""
        from elsabro.flows import files

        if (source := self.validate(flow)).kind != "file":
            message = f"{source.name} is Python, whose shape is known only once it has run."
            raise BadInput("INVALID_FLOW", message, "See a run of it with `elsabro status`.")
        return files.graph(source)

    async def dry_run(self, request: Start, stubs: str | None = None) -> "DryRun":
        """Follow a flow's path without starting an agent or a command. `stubs` is a file."""
        from elsabro.api.dry_run import dry_run

        flow, inputs = request.flow, request.all_inputs
        budget = budget_config(request.max_usd, request.max_calls)
        return await dry_run(
            self, flow, inputs, stubs, agent=request.agent, config=budget, autonomy=request.autonomy
        )

    def own_process(self) -> None:
        """Declare that this process exists for one run, so that it may work in that run's folder."""
        self.runtime.owns_process = True

    async def connect_cluster(self) -> None:
        """Connect to the cluster now. Raises if it is not set up, or cannot be reached."""
        await self.driving.dispatch.connect()

    def refresh(self) -> None:
        """Read the settings files again, for the runs that start from now on."""
        written, self.settings = load_settings(self.root, self.overrides)
        self.runtime.config, self.runtime.settings = written, parse_settings(written)
        self.runtime.notify_urls = self.settings.notify.urls

    def validate(self, flow: Flow, *, agent: str | None = None) -> Source:
        """Check a flow without running it. Raises BadInput with all that is wrong."""
        source = self.programs.load(flow, agent)
        self.runtime.settings_of(source)
        return source

    async def run(
        self,
        flow: Flow,
        inputs: Mapping[str, Any] | None = None,
        *,
        wait: bool = False,
        **options: Unpack[RunOptions],
    ) -> Run:
        """Start a run, and return when it ends or pauses. With `wait`, stay for the answers."""
        return await self.driving.drive(await self._begin(flow, inputs, **options), wait=wait)

    async def start(
        self,
        flow: Flow,
        inputs: Mapping[str, Any] | None = None,
        *,
        wait: bool = False,
        **options: Unpack[RunOptions],
    ) -> RunId:
        """Like `run`, but return at once. A local run goes on for as long as the project is open."""
        started = await self._begin(flow, inputs, **options)
        return await self.driving.in_background(started, wait=wait)

    async def _begin(
        self,
        flow: Flow,
        inputs: Mapping[str, Any] | None,
        agent: str | None = None,
        max_usd: float | None = None,
        max_calls: int | None = None,
        unattended: bool = False,
        accept_verified: bool = False,
        sandbox: bool = True,
        **placement: Any,
    ) -> Started:
        autonomy = Autonomy(
            argument("unattended", unattended, bool),
            argument("accept_verified", accept_verified, bool),
            no_sandbox=not argument("sandbox", sandbox, bool),
        )
        source = self.programs.load(flow, agent, budget_config(max_usd, max_calls), autonomy)
        return await self.driving.begin(source, inputs or {}, Placement(**placement))

    def source_of(self, request: Start) -> Source:
        """The flow that a request names, with the request's agent and limits."""
        budget = budget_config(request.max_usd, request.max_calls)
        return self.programs.load(request.flow, request.agent, budget, request.autonomy)

    async def begin(self, request: RunRequest) -> Started:
        """Make the requested run ACTIVE in this process. The caller must then drive it."""
        if isinstance(request, Start):
            source = self.source_of(request)
            return await self.driving.begin(source, request.all_inputs, request.placement)
        return await self.reopen(
            request.run,
            reload=request.reload,
            from_node=request.from_node,
            max_usd=request.max_usd,
            max_calls=request.max_calls,
        )

    async def submit(self, request: RunRequest) -> RunId:
        """Start or resume a run in the background, and return once it is on disk as ACTIVE."""
        return await self.driving.in_background(await self.begin(request), wait=request.wait)

    async def continue_run(self, run: RunId) -> None:
        """Go on with a run in the background, but end no wait that only a person may end.

        It does nothing if another process has the run, or if the run has ended.
        """
        if started := await self.driving.take_up(run):
            await self.driving.in_background(started)

    async def continue_detached(self, run: RunId) -> None:
        """Like `continue_run`, in a process that outlives this one. Workers go on by themselves."""
        if self.is_here(run):
            await self.run_processes(attached=False).continue_run(run)

    async def join(self, run: str, *, wait: bool = False) -> Run:
        """Return when a run ends or pauses, whichever process has it. With `wait`, a pause that
        its process sits out does not count."""
        return await self.driving.follow(self.find(run), wait=wait)

    async def resume(
        self,
        run: str | None = None,
        *,
        wait: bool = False,
        reload: bool = False,
        from_node: str | None = None,
        max_usd: float | None = None,
        max_calls: int | None = None,
    ) -> Run:
        """Go on with a run, by default the newest unfinished one. It answers no question.

        `reload` takes the flow and settings as they are now, and keeps finished nodes.
        `from_node` first returns state and files to just before that node.
        """
        started = await self.reopen(
            run, reload=reload, from_node=from_node, max_usd=max_usd, max_calls=max_calls
        )
        return await self.driving.drive(started, wait=wait)

    async def reopen(
        self,
        run: str | None = None,
        *,
        reload: bool = False,
        from_node: str | None = None,
        max_usd: float | None = None,
        max_calls: int | None = None,
    ) -> Started:
        """The first half of `resume`, for a caller that goes on with `driving.in_background`."""
        if config := budget_config(max_usd, max_calls):
            refuse_agents("raise a budget")
            parse_settings(config)
        run_id = self.find(run) if run else self.newest(unfinished=True)
        self.driving.check_branch(run_id)
        undone = None
        if from_node is not None:
            if reload:  # a mistake in the edit must not leave the files taken back
                self.programs.reload(self.state(run_id).source)
            undone = await self.checkpoints.rewind(run_id, from_node)
        self._read(lambda db: runs.check_reachable(db, run_id))
        claimed = await opening.claim(self.runtime, run_id)
        budget = (max_usd, max_calls)
        started = await self.driving.go_on(claimed, by_hand=True, reload=reload, budget=budget)
        if undone:
            files = sorted([*undone.files.removed, *undone.files.changed, *undone.files.added])
            data = {"files": files, "checkpoint": undone.undo_checkpoint_id}
            claimed.emit(Note("run.rewound", data=data | {"notUndone": undone.not_undone}))
        return started

    async def night(
        self, tasks: "TaskList | None" = None, *, detach: bool = False, **options: Any
    ) -> "NightReport":
        """Queue the new tasks of a list, and work on all that is queued or interrupted.

        `tasks` is a file, or a list of texts or maps. The `options` are the fields of
        `NightOptions`. It returns the report when the night ends, or with `detach` at once.
        """
        from elsabro.model.night import NightOptions

        given = argument("options", to_json(options, "options"), NightOptions)
        nights, entries = self.nights, self.nights.read(tasks)
        if (plan := nights.plan(entries, given)).tasks:
            await nights.check(plan)
            await nights.queue(entries, given)
            await (nights.detach() if detach else nights.carry_out())
        else:
            await nights.fetch_branches()
        return await self.report()

    async def report(self, *, since: str | datetime | None = None) -> "NightReport":
        """The latest night, or what has been active `since` a time, and all else that waits."""
        from elsabro.night import reporting, times

        start = None if since is None else times.last_time(str(since), self.runtime.clock.now())
        return reporting.report(self.runtime, start)

    def account(self, run: str) -> "Account":
        """A task's summary, caveats and assumptions, as it last gave them for a review."""
        from elsabro.night.reporting import account_of

        return account_of(self.state(run))

    async def revise(self, run: str, text: str | None = None, *, detach: bool = False) -> Run:
        """Send back a task that waits or was kept, once it has what its base branch has gained.

        `text` is by default why `land` left it out. It returns when the task waits again, or with
        `detach` as soon as a process of its own has it.
        """
        from elsabro.morning.entry import prepare_revision

        run_id, text = self.find(run), argument("text", text, str | None)
        question, feedback = await prepare_revision(self.runtime, self.driving, run_id, text)
        if not detach:
            return await self.respond(question.id, "modify", {"feedback": feedback})
        await self.interrupts.answer(question.id, "modify", {"feedback": feedback})
        await self.continue_detached(run_id)
        return await self.status(run_id)

    async def land(
        self,
        runs: str | Iterable[str] = (),
        *,
        pr: bool = False,
        on_progress: Callable[[str], object] | None = None,
    ) -> "Landing":
        """Merge kept tasks, by default all, into their base branch if the checks pass on the result.

        With `pr`, push their branches and open pull requests instead.
        """
        from elsabro.morning.entry import land

        named = [*map(self.find, [runs] if isinstance(runs, str) else runs)]
        say = on_progress or (lambda _: None)
        return await land(self.runtime, self.programs, self.driving, named, pr=pr, say=say)

    async def cancel(self, run: str, reason: str | None = None) -> Run:
        """End a run, whichever process has it. Its work can still be pulled."""
        return await self.driving.cancel(self.find(run), reason or "It was cancelled on request.")

    async def tell(
        self, run: str, text: str, *, node: str | None = None, now: bool = False
    ) -> "Message":
        """Leave a message for a run's agents, or for those at or inside `node`.

        A running agent gets it after its current tool call, or with `now` at once. If there is
        none that can listen, it is added to the next call's prompt.
        """
        from elsabro.api.talking import tell

        text, now = argument("text", text, str), argument("now", now, bool)
        return await tell(self.runtime, self.state(run), text, node, now=now)

    def attachment(self, run: str, node: str | None = None) -> "Attachment":
        """Return the command that opens an agent's conversation, for a run that is not at work."""
        from elsabro.api.talking import attachment

        return attachment(self.runtime, self.state(run), node)

    async def attach(self, run: str, node: str | None = None) -> int:
        """Run that command on this terminal, and return its exit code. Its edits are the run's."""
        from elsabro.api.talking import attach

        return await attach(self.runtime, self.state(run), node)

    async def pull(
        self,
        run: str,
        *,
        favour: Literal["ours", "theirs", "both"] | None = None,
        again: bool = False,
        branch: str | bool = False,
    ) -> Pulled:
        """Merge into the checkout what an isolated run has changed since it last got there.

        `favour` decides the places that conflict. `again` merges all since the run began. With
        `branch` the work is committed to a git branch instead, and the checkout stays as it is.
        """
        from elsabro.api.pulling import Pull

        pull = Pull(self.runtime, self.state(run), favour)
        if branch is False:
            return await pull.into_checkout(again=again)
        if again:
            message = "A branch keeps what it was given, so it cannot be pulled to again."
            raise BadInput("INVALID_ARGUMENT", message, "Leave out --again.")
        return await pull.onto_branch(None if branch is True else branch)

    def gates_ahead(self, run: str) -> list[str]:
        """The nodes at which a run has yet to get a person's answer. Empty if it is unattended."""
        state = self.state(run)
        answered = {q.interrupt.node_id for q in state.questions.values() if q.interrupt.response}
        gates = [] if state.unattended or state.over else self.programs.gates(state.source)
        return [gate for gate in gates if gate not in answered]

    async def close(self) -> None:
        await self.driving.close()
        await self.runtime.close()
