"""What a `night` command would add and change. Nothing here writes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from msgspec import Meta, structs

from elsabro.api.programs import Programs
from elsabro.engine import redaction
from elsabro.engine.runtime import Runtime
from elsabro.model.errors import BadInput
from elsabro.model.events import Autonomy, Source
from elsabro.model.ids import RunId, new_id
from elsabro.model.night import Night, NightOptions, Plan, Planned, Standing, Task
from elsabro.model.settings import merge
from elsabro.model.state import RunState
from elsabro.model.values import argument, digest
from elsabro.night import predecessors, times
from elsabro.night.lists import Entry
from elsabro.night.standings import UNDER_WAY, Board, error_of, spent_in
from elsabro.store import tasks
from elsabro.workspace import git

_DEFAULT_FLOW = "develop"
_LONGEST_NIGHT_SECONDS = 16 * 3600
"""What is taken up later than this after its night began is the work of a new night."""


def plan(
    runtime: Runtime, programs: Programs, entries: Sequence[Entry], options: NightOptions
) -> Plan:
    board = Board(runtime.store)
    board.refresh(runtime.clock.now())
    return _Planner(runtime, programs, options, board).plan(entries)


@dataclass
class _Planner:
    runtime: Runtime
    programs: Programs
    options: NightOptions
    board: Board
    _sources: dict[str, Source] = field(default_factory=dict)
    _commits: dict[str | None, tuple[str | None, str | None]] = field(default_factory=dict)

    def plan(self, entries: Sequence[Entry]) -> Plan:
        board = self.board
        known = {task.key: task for task in board.tasks.values() if not task.replaced}
        after = predecessors.resolve(entries, {key: task.title for key, task in known.items()})
        listed: dict[str, Entry] = {}
        for entry in entries:
            if not entry.ticked:
                listed.setdefault(entry.key, entry)
        left = [s for s in board.in_order() if s.stage in UNDER_WAY and not _task(s).replaced]
        is_running = self.runtime.store.read(lambda db: tasks.is_running(db, board.night))
        night = self._night(is_running=is_running, goes_on=bool(left))
        if is_running and board.night and not entries and self.options == NightOptions():
            watched = [Planned(standing.stage, _task(standing)) for standing in left]
            spent = sum(spent_in(night, board.in_order()))
            return Plan(board.night, watched, 0, spent, None, only_watches=True)

        planned: dict[str, Planned] = {}
        for standing in left:
            task = _task(standing)
            planned[task.key] = self._carried(standing, night, not listed or task.key in listed)
        for key, task in known.items():
            named = key in listed if listed else task.run in board.standings
            if self.options.retry and named and self._may_retry(task):
                planned[key] = self._retried(task, listed.get(key), night)
        position = max((task.position for task in board.tasks.values()), default=0)
        for key, entry in listed.items():
            if key not in known:
                position += 1
                planned[key] = self._new(entry, position, night)

        self._link(planned, known, {key: after.get(key) for key in listed})
        in_order = sorted(planned.values(), key=lambda one: one.task.position)
        spent = sum(spent_in(night, board.in_order()))
        source = next((one.source for one in in_order if one.source), None)
        each = self.runtime.settings_of(source).budget.max_usd if source else None
        return Plan(
            night, in_order, len(listed.keys() - planned.keys()), spent, each, only_watches=False
        )

    def _night(self, *, is_running: bool, goes_on: bool) -> Night:
        """The night that has work left, or else a new one, with the limits that were given."""
        now, last, options = self.runtime.clock.now(), self.board.night, self.options
        if last and is_running:
            night = last
        elif last and goes_on:
            is_same = now - last.began < _LONGEST_NIGHT_SECONDS
            night = last if is_same else structs.replace(last, number=last.number + 1, began=now)
        else:
            night = Night(number=last.number + 1 if last else 1, began=now)
        argument("parallel", options.parallel, Annotated[int, Meta(ge=1)] | None)
        argument("max_usd", options.max_usd, Annotated[float, Meta(ge=0)] | None)
        until = night.until if night.until and night.until > now else None
        return structs.replace(
            night,
            parallel=options.parallel or night.parallel,
            max_usd=night.max_usd if options.max_usd is None else options.max_usd,
            until=until if options.until is None else times.next_time(options.until, now),
            allow_red=options.allow_red or night.allow_red,
        )

    def _new(self, entry: Entry, position: int, night: Night) -> Planned:
        base, commit = self._base(self.options.base)
        task = Task(
            run=RunId(new_id("run")),
            key=entry.key,
            title=entry.title,
            position=position,
            night=night.number,
            number=entry.number,
            base=base,
            commit=commit,
            remote=self.options.remote,
        )
        return Planned("new", task, self._source(None, self.options), entry.text)

    def _may_retry(self, task: Task) -> bool:
        if (standing := self.board.standings.get(task.run)) is None:
            return not (task.landed or task.pull_request)  # kept work does not expire
        if standing.stage == "review":
            return standing.run.verdict in ("failed", "blocked", "unchanged")
        if standing.stage == "kept":
            return standing.run.workspace.branch is None and not standing.run.remote
        return standing.stage in ("failed", "dropped") or error_of(standing) is not None

    def _retried(self, old: Task, entry: Entry | None, night: Night) -> Planned:
        state = self.runtime.state_of(old.run) if old.run in self.board.standings else None
        text = entry.text if entry else self._text_of(old, state)
        task = structs.replace(
            self._rebased(old, self.options),
            run=RunId(new_id("run")),
            title=entry.title if entry else old.title,
            night=night.number,
            spent_before=0,
        )
        source = self._source(state.source if state else None, self.options)
        return Planned("retry", task, source, text, replaces=old.run)

    def _text_of(self, task: Task, state: RunState | None) -> str:
        """The text that a task was given. If its run has expired, only the title is left."""
        if state:
            return str(redaction.original_inputs(self.runtime.checkout.path, state)["task"])
        if "[secret:" in task.title:
            message = f"The task {task.title!r} held a secret, which is not stored."
            raise BadInput("SECRET_NOT_SET", message, "Name the list that has the task.")
        return task.title

    def _carried(self, standing: Standing, night: Night, is_named: bool) -> Planned:
        """A task that is left from before. A queued one gets today's flow, settings and base."""
        task = structs.replace(_task(standing), waits=None)
        if task.night != night.number:
            task = structs.replace(task, night=night.number, spent_before=standing.cost)
        if standing.stage != "queued" or task.run in self.board.live:
            return Planned(standing.stage, task)
        options = self.options if is_named else NightOptions()
        source = self._source(self.runtime.state_of(task.run).source, options)
        return Planned("queued", self._rebased(task, options), source)

    def _rebased(self, task: Task, options: NightOptions) -> Task:
        try:
            base, commit = self._base(options.base or task.base or task.commit)
        except BadInput:
            if options.base:
                raise
            base, commit = self._base(None)  # its own branch has been deleted
        remote = task.remote or options.remote
        return structs.replace(task, base=base, commit=commit, remote=remote, waits=None)

    def _link(
        self, planned: dict[str, Planned], known: dict[str, Task], after: dict[str, str | None]
    ) -> None:
        """Point each task that has yet to start at its predecessor's newest run."""
        newest = known | {key: one.task for key, one in planned.items()}
        for key, one in planned.items():
            if one.source is None:
                continue
            task = one.task
            before = self.board.tasks[task.after].key if task.after else None
            if earlier := newest.get(after.get(key, before) or ""):  # a ticked task may be unknown
                task = structs.replace(task, after=earlier.run, commit=None)
                planned[key] = structs.replace(one, task=task, after=earlier.title)
            else:
                planned[key] = structs.replace(one, task=structs.replace(task, after=None))

    def _base(self, ref: str | None) -> tuple[str | None, str | None]:
        """The local branch that `ref` names, if it names one, and its commit."""
        if ref not in self._commits:
            checkout = self.runtime.checkout
            here = checkout.position()
            if ref is None:
                self._commits[ref] = (here.branch, here.head) if here else (None, None)
            else:
                commit = git.resolve(checkout.path, ref)
                name = here.branch if here and ref == "HEAD" else ref
                is_branch = name and git.branch_tip(checkout.path, name) == commit
                self._commits[ref] = (name if is_branch else None), commit
        return self._commits[ref]

    def _source(self, earlier: Source | None, options: NightOptions) -> Source:
        """The flow as it is now, with the options given, and else those that it had `earlier`."""
        own = earlier and self.runtime.root / earlier.ref
        flow = str(own) if own and own.is_file() else earlier.ref if earlier else _DEFAULT_FLOW
        agent = options.agent or (earlier.default_agent if earlier else None)
        config: dict[str, Any] = earlier.overrides if earlier else {}
        if options.max_usd_each is not None:
            config = merge(config, {"budget": {"maxUsd": options.max_usd_each}})
        had = earlier.autonomy if earlier else Autonomy()
        autonomy = Autonomy(
            unattended=True,
            accept_verified=options.accept_verified or had.accept_verified,
            no_sandbox=not options.sandbox or had.no_sandbox,
        )
        request = (options.flow or flow, agent, config, autonomy)
        if (name := digest(request)) not in self._sources:
            self._sources[name] = source = self.programs.load(*request)
            self.runtime.settings_of(source)
        return self._sources[name]


def _task(standing: Standing) -> Task:
    assert standing.task, "a board holds only tasks"
    return standing.task
