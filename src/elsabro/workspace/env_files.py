"""A checkout's `.env` files, whose values are redacted and which sandboxes hide."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from elsabro.model.secret_variables import is_env_file
from elsabro.workspace.gitconfig import read_small


def ignored_env_files(ignored: Iterable[bytes]) -> list[str]:
    """Those among the paths that a scan found ignored. A journal cannot hold every name."""
    paths = (path.decode(errors="replace") for path in ignored)
    return [path for path in paths if is_env_file(os.path.basename(path))]


def env_files(checkout: Path, known: Iterable[str]) -> list[Path]:
    """Those at the top of the checkout, and the `known` ones, which spare a search of all of it."""
    names = list(known)
    with suppress(OSError):
        names += filter(is_env_file, os.listdir(checkout))
    return [checkout / name for name in dict.fromkeys(names) if os.path.isfile(checkout / name)]


def variables_in(file: Path) -> Iterator[tuple[str, str]]:
    """The names and values in a file. Lines that are no assignments are passed over."""
    from dotenv.parser import parse_stream

    text = read_small(os.fsencode(file), follow=True).decode("utf-8-sig", errors="replace")
    for line in parse_stream(io.StringIO(text)):
        if line.key and line.value:
            yield line.key, line.value
