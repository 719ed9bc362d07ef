"""Running an elsabro command for a caller that cannot wait all night, such as a hook or a tool."""

import asyncio
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from msgspec import Struct

_POLL_SECONDS = 0.02


class Launched(Struct, frozen=True):
    code: int | None
    """The exit code, or None if the command is still running."""
    stdout: str
    stderr: str


async def launch(words: Sequence[str], cwd: Path, timeout: float) -> Launched:
    """Run `elsabro WORDS`, and wait `timeout` seconds at most. The command outlives this process."""
    # Files and not pipes, which would stop the command once nobody reads them.
    with tempfile.TemporaryFile("a+b") as out, tempfile.TemporaryFile("a+b") as err:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "elsabro", *words],
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
        )
        threading.Thread(target=process.wait, daemon=True).start()
        for _ in range(round(timeout / _POLL_SECONDS)):
            if process.returncode is not None:
                break
            await asyncio.sleep(_POLL_SECONDS)
        return Launched(process.returncode, _text(out), _text(err))


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")
