"""The entry point of the `elsabro` process: its streams, signal handlers and exit."""

import asyncio
import gc
import io
import os
import shlex
import shutil
import signal
import sys
import threading
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, NoReturn, TextIO

from elsabro.cli.execution import execute, wants_json
from elsabro.cli.parsing import COMPLETION_VARIABLE
from elsabro.garbage import collected_less_often

_FORCE_QUIT_AFTER_SECONDS = 1
"""Seconds after which a second signal ends the process at once. Some senders signal twice."""
_EXIT_TIMEOUT_SECONDS = 2


def main() -> NoReturn:
    if request := os.environ.get(COMPLETION_VARIABLE):
        from elsabro.cli.completion import completer

        print(completer(request.removesuffix("_complete")).complete())
        sys.exit(0)
    words = sys.argv[1:]
    stdout = _prepare_streams(reserve=wants_json(words))
    run_and_exit(execute(words, stdout, sys.stderr, sys.stdin, program=_program(), is_main=True))


def run_and_exit(work: Coroutine[Any, Any, int]) -> NoReturn:
    """Run `work`, and exit with its result, or with 128 plus the signal that cancelled it."""
    # Not asyncio.run, which at its end waits for every thread and task that a user's step left.
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    task = loop.create_task(work)
    received = _cancel_on_signals(task)
    try:
        with collected_less_often():
            code = loop.run_until_complete(task)
    except asyncio.CancelledError:
        code = 128 + (received[0] if received else signal.SIGINT)
    _exit(code)


def _prepare_streams(*, reserve: bool) -> TextIO:
    """Return the stream for results. With `reserve`, all other output goes to standard error."""
    if sys.stdout is None or sys.stderr is None:  # closed by the caller, as in `>&-`
        nowhere = open(os.devnull, "w")  # noqa: SIM115
        sys.stdout, sys.stderr = sys.stdout or nowhere, sys.stderr or nowhere
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    if not reserve:
        return sys.stdout
    reserved = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return reserved


def _program() -> str:
    """Return what starts this program in a shell: its name if that is on PATH, else its path."""
    if shutil.which("elsabro"):
        return "elsabro"
    beside = os.path.join(os.path.dirname(sys.executable), "elsabro")
    return shlex.join([beside] if os.path.exists(beside) else [sys.executable, "-m", "elsabro"])


def _cancel_on_signals(task: asyncio.Task[int]) -> list[int]:
    """Make signals cancel `task`, and return a list that will hold the first one's number."""
    received: list[int] = []
    first = 0.0

    # Not the loop's own handlers, which would never run while an async step blocks the loop.
    def stop(number: int, _: object) -> None:
        nonlocal first
        if not received:
            received.append(number)
            first = time.monotonic()
            task.get_loop().call_soon_threadsafe(task.cancel)
        elif time.monotonic() - first > _FORCE_QUIT_AFTER_SECONDS:
            _die(number)

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, stop)
    return received


def _die(number: int) -> None:
    """Die by the signal, which is as safe as `kill -9`.

    The shell then restores the terminal, all but its hidden cursor, so that is shown here.
    """
    if os.isatty(2):
        with suppress(OSError):
            os.write(2, b"\x1b[?25h\n")
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _exit(code: int) -> NoReturn:
    # The interpreter would wait for ever for a thread that a step started and left stuck.
    if sum(not thread.daemon for thread in threading.enumerate()) > 1:
        timer = threading.Timer(_EXIT_TIMEOUT_SECONDS, os._exit, [code])
        timer.daemon = True
        timer.start()
    gc.freeze()  # spares the last collection a walk over every imported module
    sys.exit(code)
