"""Work in a process of its own, which outlives this one and its terminal.

`detach` hands it a run, and returns the run's id. `launch` hands it a command line, for a caller
that wants what it prints but cannot wait all night, such as a hook or a tool call.
"""

import asyncio
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import msgspec
from msgspec import Struct

from elsabro.model.errors import BadInput, Conflict, ElsabroError, ErrorInfo
from elsabro.model.ids import RunId
from elsabro.model.run_requests import RunRequest

_GLANCE = 0.02
_KINDS = {kind.__name__: kind for kind in (BadInput, Conflict)}


class Receipt(Struct, frozen=True):
    """The new process's one reply."""

    run: RunId | None = None
    error: ErrorInfo | None = None
    kind: str = ""


class Launched(Struct, frozen=True):
    code: int | None
    """None if it is still going."""
    stdout: str
    stderr: str


async def detach(root: Path, request: RunRequest) -> RunId:
    """Returns once the run is on disk as ACTIVE. Raises what starting it here would have."""
    try:
        encoded = msgspec.json.encode(request)
    except UnicodeEncodeError as error:
        raise BadInput("INVALID_INPUT", "An input is not valid Unicode.", "Use UTF-8.") from error
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    process = _start("elsabro.cli.detached", [str(root)], **pipes)
    reply, _ = await asyncio.to_thread(process.communicate, encoded)
    receipt = msgspec.json.decode(reply or b"{}", type=Receipt)
    if receipt.error:
        raise _KINDS.get(receipt.kind, ElsabroError).from_info(receipt.error)
    if receipt.run is None:
        message = "The background process ended before the run began."
        raise ElsabroError("START_FAILED", message, "Run it without --detach to see why.")
    return receipt.run


async def launch(words: Sequence[str], cwd: Path, patience: float) -> Launched:
    """Run `elsabro WORDS`, and wait for it `patience` seconds at most."""
    import tempfile

    # Files and not pipes, which would stop the command once nobody reads them.
    with tempfile.TemporaryFile("a+b") as out, tempfile.TemporaryFile("a+b") as err:
        process = _start(
            "elsabro", words, cwd=cwd, stdin=subprocess.DEVNULL, stdout=out, stderr=err
        )
        threading.Thread(target=process.wait, daemon=True).start()
        for _ in range(round(patience / _GLANCE)):
            if process.returncode is not None:
                break
            await asyncio.sleep(_GLANCE)
        return Launched(process.returncode, _text(out), _text(err))


def _start(module: str, words: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-P", "-m", module, *words]
    return subprocess.Popen(command, start_new_session=True, **options)


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")
