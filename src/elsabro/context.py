"""`ctx`: all that a Python flow can do durably."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from types import MappingProxyType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    NoReturn,
    ParamSpec,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

import msgspec

from elsabro import durable
from elsabro.contracts.aggregate import Policy, PolicyName
from elsabro.durable import Container
from elsabro.engine import checkpoints, questions, snapshots
from elsabro.engine.groups import Discarded, Group, run_group
from elsabro.engine.scope import current
from elsabro.engine.steps import commands, gates
from elsabro.engine.steps.guarded import Action, run_leaf
from elsabro.engine.steps.phases import phase
from elsabro.model.annotations import hints_of, is_rich, name_of, revive, schema_of
from elsabro.model.errors import BadInput
from elsabro.model.events import VariablesSet
from elsabro.model.evidence import Baseline, Declarations, Evidence, Flag
from elsabro.model.ids import CheckpointId, RunId
from elsabro.model.interrupts import Answer
from elsabro.model.mentions import may_discard
from elsabro.model.policies import FallbackPolicy, RetryPolicy
from elsabro.model.questions import TypedQuestion, read_question
from elsabro.model.status import NodeStatus
from elsabro.model.time import Duration, Span
from elsabro.model.values import Json, argument, stable_repr, to_json

if TYPE_CHECKING:
    from elsabro.engine.agent_steps import Check
    from elsabro.patterns import CollabResult

P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item")
Retry = int | Mapping[str, Any]
"""A number of attempts, or a flow file's `retry`."""

_Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
_Positive = Annotated[int, msgspec.Meta(ge=1)]


class _AgentOptions(TypedDict, total=False):
    inputs: Mapping[str, Any] | None
    model: str | None
    name: str | None
    priority: float
    timeout: Span | None
    retry: Retry | None
    fallback: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None
    destructive: bool
    conversation: str | None
    must_pass: str | Sequence[str | PathLike[str]] | None
    attempts: int


class _CheckOptions(TypedDict, total=False):
    test: str | None
    others: Mapping[str, str] | None
    test_files: Sequence[str] | None
    junit: str | Sequence[str] | None
    install: str | None
    parallel: int | None
    timeout: Span | None


@dataclass(frozen=True, slots=True)
class ShellResult:
    stdout: str
    stderr: str
    exit_code: int


def cwd() -> Path:
    """The folder in which the calling step works: its workspace, or the checkout if it is in place."""
    return current().options.folder.path


@durable.called_by_flows
class Context:
    """The `ctx` of a Python flow, through which it takes steps that are recorded.

    A flow is run again from its top on every resume, but what it did through `ctx` is not repeated.
    A context holds no state: each call finds its place in the run from the task that makes it.
    """

    @property
    def run_id(self) -> RunId:
        return current().run.id

    @property
    def key(self) -> str:
        """Inside a step: an idempotency key, the same when the step starts again after a crash."""
        return f"{self.run_id}/{current().key}"

    @property
    def cwd(self) -> Path:
        """The workspace, or this branch's copy of it."""
        return cwd()

    @property
    def vars(self) -> Mapping[str, Any]:
        return MappingProxyType(current().run.variables)

    @overload
    async def step(
        self, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...
    @overload
    async def step(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    async def step(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a function once, and keep its result. A plain one runs in a thread.

        What it raises arrives as an `ElsabroError`. The result comes back as the function's
        return annotation says, if that is a dataclass or a model, and else as JSON.
        """
        name = name_of(function)
        output = await commands.function_step(name, function, args, kwargs, node=name)
        return _as_returned_by(function, output)

    async def call(
        self,
        function: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
        timeout: Span | None = None,
        retry: Retry | None = None,
        destructive: bool = False,
    ) -> Any:
        """Call a function as `step` does, with a name, a time limit, retries or a confirmation."""
        name, limit = name or name_of(function), _seconds(timeout)
        work = partial(commands.function_step, name, function, args, kwargs or {}, timeout=limit)
        what = f"{name}({', '.join(map(stable_repr, [*args, *filter(None, [kwargs])]))})"
        action = Action(work, what, (function, args, kwargs)).configured(destructive, _retry(retry))
        with Container(name, "python", node=name) as step:
            output = await run_leaf(step, action)
        return None if output is None else _as_returned_by(function, output)

    async def shell(
        self,
        command: str | Sequence[str | PathLike[str]],
        *,
        env: Mapping[str, Any] | None = None,
        stdin: str | None = None,
        cwd: str | PathLike[str] | None = None,
        check: bool = True,
        name: str = "shell",
        timeout: Span | None = None,
        retry: Retry | None = None,
        destructive: bool = False,
        sandbox: bool = False,
    ) -> ShellResult:
        """Run shell source, or an argument vector with no shell."""
        run = _command(command)
        argument("stdin", stdin, str | None)
        argument("sandbox", sandbox, bool)
        folder, limit = None if cwd is None else fspath(cwd), _seconds(timeout)
        policy = _retry(retry)
        with Container(name, "shell", node=name) as step:
            action = commands.shell_action(
                run, env=env, stdin=stdin, cwd=folder, check=check, timeout=limit, sandbox=sandbox
            )
            output = await run_leaf(step, action.configured(destructive, policy))
        if output is None:
            return ShellResult("", "skipped by a person", -1)
        return ShellResult(output["stdout"], output["stderr"], output["exitCode"])

    @overload
    async def agent(
        self, agent: str, prompt: str, *, output: type[T], **options: Unpack[_AgentOptions]
    ) -> T: ...
    @overload
    async def agent(
        self,
        agent: str,
        prompt: str,
        *,
        output: Mapping[str, Any] | None = None,
        **options: Unpack[_AgentOptions],
    ) -> Any: ...
    async def agent(
        self,
        agent: str,
        prompt: str,
        *,
        output: Any = None,
        inputs: Mapping[str, Any] | None = None,
        model: str | None = None,
        name: str | None = None,
        priority: float = 0,
        timeout: Span | None = None,
        retry: Retry | None = None,
        fallback: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        destructive: bool = False,
        conversation: str | None = None,
        must_pass: str | Sequence[str | PathLike[str]] | None = None,
        attempts: int = 3,
    ) -> Any:
        """Call an agent. `output` is a dataclass, a pydantic model, any other type, or a schema.

        Calls that name the same `conversation` go on from each other. If the command `must_pass`
        fails, its output goes back to the agent, which has `attempts` in all.
        """
        from elsabro.engine.agent_steps import Conversation, agent_action
        from elsabro.engine.calls import Call

        typed = output is not None and not isinstance(output, Mapping)
        policy = {"strategies": fallback} if isinstance(fallback, Sequence) else fallback
        call = Call(
            agent=agent,
            prompt=to_json(prompt, "the prompt"),
            inputs=to_json(dict(inputs or {}), "inputs"),
            schema=schema_of(output) if typed else to_json(output, "output"),
            model=model,
            priority=priority,
            timeout=_seconds(timeout),
            retry=_retry(retry),
            fallback=None if policy is None else argument("fallback", policy, FallbackPolicy),
        )
        with Container(name or agent, "agent", node=name or agent, agent=agent) as step:
            shared = Conversation(conversation) if conversation else None
            action = agent_action(call, step, shared, _check(must_pass, attempts))
            reply = await run_leaf(step, action.configured(destructive, None))
            no_reply = reply is None and step.status is not NodeStatus.COMPLETE
            if typed and not no_reply:
                return revive(_own(reply), output, f"The reply of {agent}")
            return _own(reply)

    async def ask(self, question: TypedQuestion | Mapping[str, Any]) -> Answer:
        """Wait for a person, for days if need be, with no process running meanwhile."""
        definition = read_question(question)
        name = definition.node_id or definition.type
        with Container(name, definition.type, node=name):
            return await questions.ask(definition)

    def secret(self, name: str) -> str:
        """A secret field of an earlier answer. It is redacted in all that is stored."""
        secrets = durable.secret_answers()
        if name not in secrets:
            hint = 'Ask for it first, in a field of type "secret".'
            raise BadInput("UNKNOWN_SECRET", f"No secret {name!r} was given in this run.", hint)
        return secrets[name]

    async def map(
        self,
        function: Callable[["Context", Item], Awaitable[T]],
        items: Iterable[Item],
        *,
        concurrency: int | None = 4,
        policy: PolicyName = "fail_fast",
        quorum: float = 0.5,
        isolation: Literal["worktree", "none"] = "worktree",
    ) -> list[T]:
        """`function(ctx, item)` for each item, at once; the results in the items' order.

        A branch gets its own copy of the files when it first calls a writing agent. Where the
        policy lets a failure pass, that item's result is None.
        """
        if isinstance(items, set | frozenset):
            message = "`items` is a set, whose order would differ on a resume."
            raise BadInput("INVALID_ARGUMENT", message, "Pass `sorted(items)`.")
        listed, name = list(items), name_of(function)
        argument("policy", policy, Literal["fail_fast", "continue_all", "quorum"])
        argument("quorum", quorum, _Share)
        argument("isolation", isolation, Literal["worktree", "none"])
        argument("concurrency", concurrency, _Positive | None)
        group = Group(
            len(listed),
            lambda index: durable.run_flow_code(function, self, listed[index]),
            limit=concurrency,
            policy=Policy(policy, quorum),
            label=lambda index: (name, _label(listed[index])),
        )
        if isolation == "worktree" and may_discard(function):
            group.isolation = lambda _: "copy"
        elif isolation == "worktree" and concurrency != 1 and len(listed) > 1:
            group.isolation = lambda _: "on_write"
        options = msgspec.structs.replace(current().options, listed=False)
        with Container(name, "foreach", node=name, options=options) as step:
            results = await run_group(group)
            if results.failed and results.error:
                raise results.error
            step.error = results.error.info if results.error else None
        return results.outputs

    def discard(self, reason: str = "The flow discarded it.") -> NoReturn:
        """End this item of a `ctx.map` as CANCELLED. Its edits are not merged; the rest go on."""
        scope = current()
        if scope.options.slot is None or scope.in_step:
            message = "`ctx.discard` was called outside the function of a `ctx.map`."
            raise BadInput("INVALID_ARGUMENT", message, "Call it there, and not inside a step.")
        raise Discarded(reason)

    async def collab(
        self, pattern: str | Callable[..., Any], task: str, config: Mapping[str, Any] | None = None
    ) -> "CollabResult":
        """Have a team of agents work on a task. Look at the result's `success`."""
        from elsabro.patterns import collaborate

        name = pattern if isinstance(pattern, str) else name_of(pattern)
        with Container(name, "collab", node=name) as step:
            result = await collaborate(pattern, task, to_json(dict(config or {}), "config"))
            step.output = to_json(result)
        return result

    async def verify(
        self,
        *,
        name: str = "verify",
        refactoring: bool = False,
        blocked: str | None = None,
        flags: Sequence[Flag] = (),
        **checks: Unpack[_CheckOptions],
    ) -> Evidence:
        """Run the project's checks on the run's changes so far. Look at the result's `verdict`."""
        from elsabro.evidence.gathering import verify

        given = {"refactoring": refactoring, "blocked": blocked, "flags": to_json(list(flags))}
        declared = argument("verify", given, Declarations)
        with Container(name, "verify", node=name) as step:
            evidence = await verify(checks, declared)
            step.output = to_json(evidence)
        return evidence

    async def baseline(
        self, *, name: str = "baseline", **checks: Unpack[_CheckOptions]
    ) -> Baseline:
        """Run the project's checks on the starting files. Raises if the tests cannot be run."""
        from elsabro.evidence.gathering import baseline

        with Container(name, "verify", node=name) as step:
            found = await baseline(checks)
            step.output = to_json(found)
        return found

    @asynccontextmanager
    async def phase(self, name: str) -> AsyncIterator[None]:
        """Name a stretch of the flow, with a checkpoint at each end."""
        with durable.engine_code(), Container(name, "phase", node=name):
            async with phase(name):
                with durable.flow_code():
                    yield
            if question := gates.progress_question(name):
                await gates.obey(await questions.ask(question, about=name))

    async def checkpoint(self, name: str | None = None) -> CheckpointId | None:
        return await checkpoints.mark("MANUAL", name)

    async def changed_files(self) -> list[str]:
        """The files that have changed since the run began."""
        return await snapshots.changed_files()

    async def sleep(self, seconds: float | timedelta) -> None:
        """Wait for a number of seconds, or a `timedelta`. After a crash it waits for the rest."""
        if isinstance(seconds, timedelta):
            seconds = seconds.total_seconds()
        await durable.sleep(argument("seconds", seconds, float))

    async def set(self, values: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        """Store variables, which checkpoints show and `vars` returns."""
        stored = to_json({**(values or {}), **more}, "the variables")
        run = current().run
        run.variables.update(_own(stored))
        if durable.first_time("set"):
            run.emit(VariablesSet(stored))


def _as_returned_by(function: Callable[..., Any], output: Json) -> Any:
    kind = hints_of(function).get("return") if function.__hash__ is not None else None
    if kind is None or not is_rich(kind):
        return _own(output)
    return revive(_own(output), kind, f"The result of {name_of(function)}")


def _check(command: str | Sequence[str | PathLike[str]] | None, attempts: int) -> "Check | None":
    from elsabro.engine.agent_steps import CHECK_TIMEOUT_SECONDS, Check

    if command is None:
        return None
    action = partial(
        commands.shell_action,
        _command(command),
        check=False,
        timeout=CHECK_TIMEOUT_SECONDS,
        sandbox=None,
    )
    return Check(action, argument("attempts", attempts, _Positive))


def _command(command: str | Sequence[str | PathLike[str]]) -> commands.Command:
    return command if isinstance(command, str) else [fspath(word) for word in command]


def _label(item: object) -> str:
    return fspath(item) if isinstance(item, str | Path) else stable_repr(item)


def _own(recorded: Json) -> Json:
    """A copy, which the flow may change."""
    return msgspec.to_builtins(recorded)


def _seconds(span: Span | None) -> float | None:
    return None if span is None else argument("timeout", span, Duration)


def _retry(retry: Retry | None) -> RetryPolicy | None:
    if retry is None:
        return None
    written = {"attempts": retry} if isinstance(retry, int) else retry
    policy: RetryPolicy = argument("retry", written, RetryPolicy)
    return policy
