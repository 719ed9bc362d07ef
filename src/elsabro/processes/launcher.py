"""Starting the processes of one step."""

import asyncio
import errno
import os
import subprocess
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct

from elsabro.model.errors import ElsabroError
from elsabro.model.values import text_of
from elsabro.processes import adoption
from elsabro.processes.child import Child, Sink
from elsabro.processes.output import Capture
from elsabro.processes.sweep import MARKS
from elsabro.processes.trees import Processes

if TYPE_CHECKING:
    from elsabro.processes.sandbox import Sandbox

T = TypeVar("T")

_WITHHELD = frozenset(
    {"ELSABRO_SECRET_KEY", "ELSABRO_STORE", "TEMPORAL_API_KEY", "TEMPORAL_TLS_CLIENT_KEY_DATA"}
)
_NO_PROMPTS = {
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true"),
    **dict.fromkeys(("PAGER", "GIT_PAGER", "GH_PAGER", "MANPAGER", "AWS_PAGER"), "cat"),
    "GIT_ASKPASS": "",
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "GH_PROMPT_DISABLED": "1",
    "PIP_NO_INPUT": "1",
}
"""A step has no terminal, and these keep programs from opening a window instead."""


class Completed(Struct, frozen=True, rename="camel"):
    stdout: str
    stderr: str
    exit_code: int


def argv_of(command: str | Sequence[str]) -> Sequence[str]:
    """A text is shell source."""
    return ["/bin/sh", "-c", command] if isinstance(command, str) else command


def environment(added: Mapping[str, Any]) -> dict[str, str]:
    """The owner's, less our own keys and passwords and all that waits for a person, plus `added`."""
    inherited = {name: value for name, value in os.environ.items() if name not in _WITHHELD}
    return inherited | _NO_PROMPTS | {name: text_of(value) for name, value in added.items()}


@dataclass(slots=True)
class Launcher:
    processes: Processes
    run_id: str
    key: str
    cwd: Path
    env: Mapping[str, Any]
    sandbox: "Sandbox | None" = None
    """Confines the programs of `run` and `start`. A user's own function is not confined."""

    async def run(
        self,
        argv: Sequence[str],
        *,
        stdin: bytes = b"",
        on_line: Callable[[str, str], None] | None = None,
    ) -> Completed:
        """Run a command to its end. `on_line(stream, line)` sees a sample of a flood.

        What it leaves in the background lives until the run stops. If it is cancelled, or prints
        too much, its whole tree is ended.
        """
        out, err = (Capture(on_line and partial(on_line, name)) for name in ("stdout", "stderr"))
        async with self.start(argv, out, err, background=True) as child:
            child.send(stdin)
            code = await child.wait()
        return Completed(out.text, err.text, code)

    @asynccontextmanager
    async def start(
        self,
        argv: Sequence[str],
        stdout: Sink,
        stderr: Sink,
        *,
        env: Mapping[str, str | None] | None = None,
        background: bool = False,
    ) -> AsyncIterator[Child]:
        """A program whose tree ends with the block. In `env`, None takes a variable away.

        With `background`, a block that ends without an error leaves the tree alone.
        """
        mark = adoption.unadopted(lambda: self.processes.new_mark(self.run_id))
        with ExitStack() as stack:
            try:
                process = adoption.unadopted(lambda: self._spawn(argv, env or {}, mark, stack))
            except (OSError, ValueError, IndexError) as error:
                raise _cannot_start(argv, self.cwd, error) from error
            child = Child(process, stdout, stderr)
            self.processes.add(self.run_id, child)
            keep_alive = False
            try:
                await asyncio.shield(child.connect())
                yield child
                keep_alive = background
            finally:
                stack.close()  # before its temporary folder goes
                if not keep_alive:
                    await self.processes.end_tree(self.run_id, mark, child)

    def advice(self, output: str) -> str | None:
        """The setting that would allow what the sandbox refused, by a failed program's output."""
        return self.sandbox.advice(output, self.cwd) if self.sandbox else None

    async def adopt(self, work: Awaitable[T], *, background: bool = False) -> T:
        """Await a user's function, and treat the children that it starts as `start` would."""
        mark: str | None = None
        keep_alive = stopped = False

        def adopter(asked: Mapping[str, str] | None) -> Mapping[str, str]:
            nonlocal mark
            if stopped:  # a thread cannot be cancelled, but it can be kept from starting more
                raise ElsabroError("START_FAILED", "The step was stopped, so it starts no program.")
            mark = mark or self.processes.new_mark(self.run_id)
            return self._marked(environment(self.env) if asked is None else asked, mark)

        adoption.POPEN_WRAPPER.acquire(self.processes)
        token = adoption.ADOPTER.set(adopter)
        try:
            result = await work
            keep_alive = background
            return result
        except asyncio.CancelledError:
            stopped = True
            raise
        finally:
            adoption.ADOPTER.reset(token)
            if mark and not keep_alive:
                await self.processes.end_tree(self.run_id, mark)

    def _marked(self, env: Mapping[str, str], mark: str) -> dict[str, str]:
        return {
            **env,
            "ELSABRO_RUN_ID": self.run_id,
            "ELSABRO_STEP_KEY": f"{self.run_id}/{self.key}",
            MARKS: os.environ.get(MARKS, "") + mark,
        }

    def _spawn(
        self, argv: Sequence[str], added: Mapping[str, str | None], mark: str, stack: ExitStack
    ) -> subprocess.Popen[bytes]:
        env, sandbox = environment({}), self.sandbox
        own = {**{k: text_of(v) for k, v in self.env.items()}, "PWD": str(self.cwd), **added}
        if sandbox:
            temp = self.processes.temporary.make(mark)
            sandbox, wanted = stack.enter_context(sandbox.prepared(env, own, self.cwd, temp))
        else:
            wanted = {**env, **own}
        env = self._marked({k: v for k, v in wanted.items() if v is not None}, mark)

        def popen(argv: Sequence[str]) -> subprocess.Popen[bytes]:
            pipe = subprocess.PIPE
            return subprocess.Popen(
                argv, 0, None, pipe, pipe, pipe, cwd=self.cwd, env=env, start_new_session=True
            )

        return sandbox.start(argv, popen) if sandbox else popen(argv)


def _cannot_start(argv: Sequence[str], cwd: Path, error: Exception) -> ElsabroError:
    number = getattr(error, "errno", None)
    if not argv:
        why, hint = "the command is empty", "Name a program."
    elif not cwd.is_dir():
        why, hint = f"the folder {cwd} does not exist", "Create it first, or correct `cwd`."
    elif number == errno.ENOENT:
        why, hint = "there is no such program", "Install it, or correct its name or PATH."
    elif number in (errno.EACCES, errno.ENOEXEC):
        why, hint = "it is not executable", "Give it a `#!` line, and `chmod +x` it."
    elif number == errno.E2BIG:
        why, hint = "its arguments or `env` are too long", "Pass large values on `stdin`."
    else:
        why, hint = str(error), "Check its arguments and `env`."
    return ElsabroError("START_FAILED", f"Cannot start {''.join(argv[:1])!r}: {why}.", hint)
