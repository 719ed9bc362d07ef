"""All that a pattern can do. Durability is here, so that no pattern has any.

A pattern is run again from its top on every resume. It must come to the same calls, so whatever
depends on time, chance or who was quicker goes through `draw` or `Race`.
"""

import random
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from msgspec import Struct

from elsabro import durable
from elsabro.contracts.aggregate import Policy
from elsabro.durable import Container, note_once
from elsabro.engine import checkpoints
from elsabro.engine.agent_steps import agent_action
from elsabro.engine.calls import Call, agent_spec
from elsabro.engine.groups import Group, run_group
from elsabro.engine.merging import run_branch
from elsabro.engine.scope import current
from elsabro.engine.steps import commands, gates
from elsabro.engine.steps.guarded import run_guarded
from elsabro.engine.steps.limits import within
from elsabro.model.annotations import revive, schema_of
from elsabro.model.errors import BadInput, ElsabroError, StoreError
from elsabro.model.values import Json
from elsabro.patterns import prompting
from elsabro.patterns.members import Isolation, Seat

T = TypeVar("T")

_ALL_END = Policy("continue_all")


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a pattern returns."""

    success: bool
    result: Any = None
    stop_reason: str = "completed"


class Report(Struct):
    result: Any
    success: bool


class MemberFailed(ElsabroError):
    """A member gave no usable reply. Uncaught, it ends the pattern with `ROLE_failed`."""

    def __init__(self, role: str, cause: ElsabroError) -> None:
        super().__init__(cause.code, cause.message, cause.hint, details=cause.details)
        self.role, self.origins = role, cause.origins


@durable.called_by_flows
class Team:
    def __init__(self, pattern: str, task: str) -> None:
        self.pattern = pattern
        self.task = task
        self.metrics: dict[str, Any] = {}
        """Kept up to date by the pattern, so that they are true however it ends."""
        self._run = current().run

    async def ask(
        self,
        seat: Seat,
        role: str,
        reply: type[T],
        /,
        *,
        template: str | None = None,
        timeout: float | None = None,
        **values: Any,
    ) -> T:
        """Call a member, who may only read. `reply` is `str`, or the type that it must fit.

        The prompt is `PATTERN.ROLE`, or else `template`, with `task`, `member` and `values`.
        """
        call = self._call(seat, role, reply, template, values, writes=False)
        return await self._turn(call, reply, partial(within, timeout) if timeout else None)

    async def work(
        self,
        seat: Seat,
        mode: Isolation = "worktree",
        /,
        *,
        template: str | None = None,
        **values: Any,
    ) -> Any:
        """Have a member do work, and return its result. One who reports no success has failed.

        A writer works in a copy of its own, which is merged only if it succeeds.
        """
        call = self._call(seat, "work", Report, template, values, writes=True)
        apart = mode == "worktree" and agent_spec(seat.agent).access == "write"

        async def insist(attempt: Callable[[], Awaitable[Report]]) -> Report:
            report = await attempt()
            if not report.success:
                raise ElsabroError("WORK_FAILED", prompting.as_text(report.result))
            return report

        def around(attempt: Callable[[], Awaitable[Report]]) -> Awaitable[Report]:
            work = partial(insist, attempt)
            return run_branch("copy", work) if apart else work()

        return (await self._turn(call, Report, around)).result

    async def together(
        self,
        name: str,
        jobs: Sequence[Callable[[], Awaitable[T]]],
        *,
        needs: Mapping[int, Sequence[int]] | None = None,
        limit: int | None = None,
    ) -> list[T | MemberFailed]:
        """Run jobs at once, each when those that it `needs` have succeeded. All get to end."""
        names = [f"job-{index}" for index in range(len(jobs))]
        group = Group(
            len(jobs), lambda i: durable.run_flow_code(jobs[i]), names, needs or {}, limit, _ALL_END
        )
        with Container(name, "stage", node=name):
            results = await run_group(group)
            for index, error in results.failures.items():
                if error.code == "NEED_FAILED":
                    unmet = ElsabroError(error.code, "Not started: a part that it needs failed.")
                    results.outputs[index] = MemberFailed("work", unmet)
                elif isinstance(error, MemberFailed):
                    results.outputs[index] = error
                else:
                    raise error
        return results.outputs

    def stage(self, name: str) -> Container:
        """`with team.stage("round 1"):` groups calls in the live tree."""
        return Container(name, "stage", node=name)

    def part(self, name: str) -> Container:
        """A stage that is one piece of work. Once it succeeds, no `resume` retries a call in it."""
        return Container(name[:60], "part", node=name[:60])

    async def escalate(self, title: str, error: ElsabroError) -> bool:
        """Ask a person about a failure. True means try again, and False go on without."""
        try:
            await gates.recover(gates.failure_question(error, title))
        except gates.Skipped:
            return False
        return True

    async def run_command(
        self, role: str, command: commands.Command, stdin: str, timeout: float
    ) -> str:
        """Return what a command prints. If it fails, that is a member's failure.

        It judges what members wrote, and so has the sandbox of a check.
        """
        with Container(role, "shell", node=role) as step:
            try:
                action = commands.shell_action(command, stdin=stdin, timeout=timeout, sandbox=None)
                action.request = None  # its confirmation is known by the question's text
                step.output = await _unless_skipped(run_guarded(action))
            except StoreError:
                raise
            except ElsabroError as error:
                raise MemberFailed(role, error) from error
        return str(step.output["stdout"])

    def capabilities(self, seat: Seat) -> list[str]:
        return agent_spec(seat.agent).capabilities

    def draw(self, name: str, pick: Callable[[], T]) -> T:
        """`pick()`, which gives JSON, the first time; on a replay, what it gave then.

        It needs no commit of its own: it is in the journal before any result that rests on it.
        """
        drawn: T = durable.memo(name, Json).once(pick)
        return drawn

    def random(self) -> random.Random:
        return random.Random(self.draw("seed", partial(random.getrandbits, 48)))

    def stopwatch(self) -> Callable[[], float]:
        """Each reading gives the seconds so far, less any time in which no process had the run."""
        clock = self._run.clock
        total, since = 0.0, clock.now()

        def read() -> float:
            nonlocal total, since
            now = clock.now()
            total, since = self.draw("time", lambda: total + now - since), now
            return total

        return read

    def _call(
        self,
        seat: Seat,
        role: str,
        reply: type,
        template: str | None,
        values: dict[str, Any],
        *,
        writes: bool,
    ) -> Call:
        name = f"{self.pattern}.{role}"
        values = {"task": self.task, "member": seat.name, **values}
        return Call(
            agent=seat.agent,
            prompt=prompting.render(name, self._template(name, template), values),
            schema=None if reply is str else schema_of(reply),
            model=seat.model,
            role=role,
            member=seat.name,
            access=None if writes else "read",
        )

    def _template(self, name: str, own: str | None) -> str:
        """A built-in one is kept with the run, so that an upgrade repeats no call."""
        if (template := self._run.settings.collaboration.prompts.get(name, own)) is not None:
            return template

        def built_in() -> str:
            if (template := prompting.built_in().get(name)) is None:
                hint = f"Write .planning/prompts/{name}.md, or pass `template`."
                raise BadInput("INVALID_PROMPT", f"There is no prompt {name}.", hint)
            return template

        return self._run.memo(f"prompt:{name}", str).once(built_in)

    async def _turn(
        self,
        call: Call,
        reply: type[T],
        around: Callable[[Callable[[], Awaitable[T]]], Awaitable[T]] | None,
    ) -> T:
        assert call.member and call.role
        about = {"member": call.member, "role": call.role, "agent": call.agent}
        tell = partial(note_once, "collaboration.message", pattern=self.pattern, **about)
        name = f"{call.member}.{call.role}"
        with Container(name, "agent", node=call.member, agent=call.agent) as step:

            async def attempt() -> T:
                step.output = await _unless_skipped(run_guarded(agent_action(call, step)))
                return _read(step.output, reply, f"The reply of {call.member}")

            try:
                answer = await (around(attempt) if around else attempt())
            except StoreError:
                raise
            except ElsabroError as error:
                tell(error=error.message)
                raise MemberFailed(call.role, error) from error
            tell(reply=step.output)
            await checkpoints.after_call("agent")
        return answer


async def _unless_skipped(work: Awaitable[T]) -> T:
    try:
        return await work
    except gates.Skipped:
        raise ElsabroError("SKIPPED", "A person chose to go on without it.") from None


def _read(output: Json, reply: type[T], what: str) -> T:
    if reply is str:
        output = "" if output is None else prompting.as_text(output)
        if not output.strip():
            raise ElsabroError("INVALID_OUTPUT", f"{what} is empty.", "Check that agent.")
    answer: T = revive(output, reply, what)
    return answer
