"""Shell commands and Python functions as steps."""

import shlex
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from elsabro import callables, durable
from elsabro.engine.scope import current
from elsabro.engine.steps import writes
from elsabro.engine.steps.guarded import Action
from elsabro.engine.steps.limits import TimeLimit
from elsabro.model.errors import ElsabroError
from elsabro.model.events import Note
from elsabro.model.keys import is_inside
from elsabro.model.status import SETTLED, SUCCEEDED
from elsabro.model.values import Json, plain
from elsabro.processes import Launcher, argv_of

T = TypeVar("T")
Command = str | Sequence[str]
"""Shell source, or an argument vector."""

_TAIL = 2000


def function_step(
    name: str,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    *,
    timeout: float | None = None,
    node: str | None = None,
    key: str | None = None,
) -> Awaitable[Json]:
    """Call a function once, as a recorded step."""
    scope = current()
    runtime = scope.run.runtime
    test_double = runtime.test_double and runtime.test_double.action(node or scope.node, function)
    # A copy is rebuilt from the journal, so it needs each step's tree.
    rebuilt = scope.options.folder.path is not scope.run.folder.path
    work: Callable[[], Awaitable[Any]] = partial(_call, function, args, kwargs)
    if timeout:
        work = partial(_limited, timeout, work)
    action = test_double or partial(_writing if rebuilt else writes.detecting_writes, work)
    return durable.step(name, (function, args, kwargs), action, kind="python", node=node, key=key)


def _call(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Awaitable[Any]:
    work = callables.call(current().run.runtime.threads, function, *args, **kwargs)
    return _launcher().adopt(work, background=True)


async def _limited(seconds: float, work: Callable[[], Awaitable[T]]) -> T:
    with TimeLimit(seconds):
        return await work()


async def _writing(work: Callable[[], Awaitable[T]]) -> T:
    async with writes.writing("shell"):
        return await work()


def shell_action(
    command: Command,
    *,
    env: Mapping[str, Any] | None = None,
    stdin: str | None = None,
    cwd: str | None = None,
    check: bool = True,
    timeout: float | None = None,
    sandbox: bool | None = False,
) -> Action:
    """A command as an action that gives `{stdout, stderr, exitCode}`. Make it in its container.

    A `sandbox` of None leaves it to the settings, for a command that checks an agent's work.
    """
    scope = current()
    runtime = scope.run.runtime
    test_double = runtime.test_double and runtime.test_double.action(scope.node, None)
    argv = argv_of(command)

    launcher: Launcher | None = None

    async def execute() -> Json:
        nonlocal launcher
        async with writes.writing("shell"):
            launcher = _launcher(cwd, env, sandbox=sandbox)
            with TimeLimit(timeout):
                return plain(await launcher.run(argv, stdin=(stdin or "").encode(), on_line=_Log()))

    async def action() -> Json:
        result = await (test_double or execute)()
        if check and result["exitCode"] != 0:
            printed = result["stderr"].strip() or result["stdout"].strip()
            said = scope.run.secrets.redact(printed)[-_TAIL:]  # a cut could leave half of a secret
            hint = "Fix the cause and `elsabro resume`. If that exit is fine, set `check: false`."
            if launcher and (advice := launcher.advice(printed)):
                hint = f"{advice} Then `elsabro resume --reload`."
            raise ElsabroError(
                "COMMAND_FAILED",
                f"`{shown(command)[:200]}` exited with {result['exitCode']}.\n{said}".strip(),
                hint + await _what_is_lacking(),
                details={"exitCode": result["exitCode"]},
                output=result,
            )
        return result

    work = partial(durable.step, "shell", (command, env, stdin, cwd, check), action, kind="shell")
    danger = _recorded_danger(command, cwd, stdin)
    return Action(work, shown(command), (command, env, stdin, cwd), danger)


async def _what_is_lacking() -> str:
    """For a failed command's hint: the checkout's ignored paths that its workspace does not have."""
    scope = current()
    run, folder, checkout = scope.run, scope.options.folder.path, scope.run.runtime.checkout.path
    if folder == checkout or run.state.remote:
        return ""
    from elsabro.workspace.lacking import ADVICE, lacking_in, listed

    with suppress(ElsabroError, OSError):  # the command's own failure matters more
        ignore = run.settings.workspace.ignore
        if paths := await run.storage.in_thread(lacking_in, folder, checkout, ignore):
            return (
                f"\nIt ran in {folder}, which lacks these ignored paths of your checkout:"
                f" {listed(paths)}. {ADVICE} For this run, copy it there."
            )
    return ""


def _launcher(
    cwd: str | None = None, env: Mapping[str, Any] | None = None, *, sandbox: bool | None = False
) -> Launcher:
    scope = current()
    run, folder = scope.run, scope.options.folder
    where = folder.path / cwd if cwd else folder.path
    launcher = Launcher(
        run.runtime.processes, run.id, scope.key, where, {**folder.env, **(env or {})}
    )
    if sandbox is not False:
        from elsabro.engine.sandboxing import for_command  # most commands never need it

        launcher.sandbox = for_command(run, folder.path, asked=sandbox)
    return launcher


class _Log:
    """Logs a sample of a command's output as it comes. The step's result has all of it."""

    _BURST = 50
    _THEN_EVERY = 0.25

    def __init__(self) -> None:
        self._scope = current()
        self._lines = 0
        self._last = 0.0

    def __call__(self, stream: str, line: str) -> None:
        run = self._scope.run
        self._lines += 1
        if self._lines <= self._BURST or run.clock.now() >= self._last + self._THEN_EVERY:
            self._last = run.clock.now()
            data = {"stream": stream, "text": run.secrets.redact(line)[:_TAIL]}
            run.emit(Note("shell.output", self._scope.key, data))


def shown(command: Command) -> str:
    """A command as text for a person, with secrets redacted."""
    return current().run.secrets.redact(
        command if isinstance(command, str) else shlex.join(command)
    )


def danger_of(
    command: Command,
    cwd: str | None = None,
    stdin: str | None = None,
    *,
    writable: Sequence[str] | None = None,
) -> str | None:
    """Why a checkpoint could not undo this command, if that is so.

    `writable` is what its sandbox opens to it, if it has one.
    """
    from elsabro.contracts.destructive import Coverage, why_destructive

    scope = current()
    folder, checkout, settings = (
        scope.options.folder.path,
        scope.run.runtime.root,
        scope.run.settings,
    )
    links = () if folder == checkout else settings.workspace.link
    # No checkpoint holds what is behind a link, whether or not git ignores it.
    patterns = [*settings.workspace.ignore, *(f"/{Path(link)}" for link in links)]
    coverage = Coverage(
        folder,
        checkout,
        links,
        partial(_first_ignored, checkout, patterns),
        None if folder == checkout else writable,
    )
    rules = settings.interrupts.destructive_rules
    return why_destructive(command, coverage, folder / (cwd or ""), rules, stdin or "")


def _first_ignored(checkout: Path, patterns: Sequence[str], paths: Iterable[Path]) -> str | None:
    from elsabro.workspace.ignored import first_ignored  # only a command that deletes needs it

    return first_ignored(checkout, patterns, paths)


class _Verdict(Struct, array_like=True):
    """The memo of whether a command is destructive."""

    fingerprint: str | None = None
    danger: str | None = None


def _recorded_danger(command: Command, cwd: str | None, stdin: str | None) -> str | None:
    """`danger_of`, recorded so that a replay passes the same gates.

    Files and rules can change during a pause. A command that was found dangerous stays so, or it
    would run in spite of a refusal, and one that has run is not asked about afterwards.
    """
    scope = current()
    memo = scope.run.memo(f"{scope.key}/@danger", _Verdict)
    known = memo.get() or _Verdict()
    verdict = _Verdict(scope.fingerprint((command, cwd, stdin), known.fingerprint), known.danger)
    if verdict != known or not (known.danger or _has_run()):
        verdict.danger = danger_of(command, cwd, stdin)
    if verdict != known:
        memo.set(verdict)
    return verdict.danger


def _has_run() -> bool:
    """Whether the current `Container` has ended, or the process died just after its command did."""
    scope = current()
    steps = scope.run.state.steps
    return steps[scope.key].status in SETTLED or any(
        is_inside(key, scope.key) and step.kind == "shell" and step.status in SUCCEEDED
        for key, step in reversed(steps.items())
    )
