"""A configuration folder that a program has to itself for one attempt.

A program's own settings can let a command run unasked, and can start programs. So it gets settings
that are derived from the user's, in a folder that is deleted afterwards. Nothing that an agent
writes there is ever loaded again, and the user's own folder can stay read-only.
"""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec
import platformdirs

from elsabro.agents.protocol import Session, read_file
from elsabro.model.errors import BadInput

Table = dict[str, Any]

_ABANDONED_AFTER_SECONDS = 30 * 86_400


@contextmanager
def scratch_home(links: Mapping[str, Path], files: Mapping[str, str]) -> Iterator[Path]:
    """A private folder with these files, and with links to those of the targets that exist.

    It is not in `/tmp`, where other agents can write, and where Codex sets up none of its helpers.
    """
    homes = platformdirs.user_cache_path("elsabro") / "homes"
    homes.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(homes)
    with tempfile.TemporaryDirectory(dir=homes, ignore_cleanup_errors=True) as made:
        home = Path(made).resolve()
        for name in (*links, *files):
            (home / name).parent.mkdir(parents=True, exist_ok=True)
        for name, target in links.items():
            if target.exists():
                (home / name).symlink_to(target)
        for name, content in files.items():
            (home / name).write_text(content, "utf-8")
        yield home


def _remove_abandoned(homes: Path) -> None:
    """Remove the folders that a killed owner left, once no attempt can still be using them."""
    for home in homes.iterdir():
        with suppress(OSError):
            if time.time() - home.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                shutil.rmtree(home)


@dataclass(frozen=True, slots=True)
class Folder:
    """A folder of settings, and the way to read a file in it, which gives None for a missing one."""

    path: Path
    read: Callable[[Path], str | None] = read_file

    @classmethod
    def as_the_run_began(cls, session: Session, name: str) -> Self:
        """The project's folder `name`, without what agents have done to its files since."""
        root = session.root
        return cls(root / name, lambda path: session.original(path.relative_to(root).as_posix()))

    def table(self, name: str, parse: Callable[[str], Any]) -> Table:
        """The settings in a file. One that is missing or empty holds none."""
        written = self.read(self.path / name) or ""
        try:
            return msgspec.convert(parse(written), Table) if written.strip() else {}
        except (ValueError, msgspec.ValidationError) as error:
            message = f"Cannot read the settings in {self.path / name}: {error}."
            raise BadInput("AGENT_UNAVAILABLE", message, "Correct that file.") from error


def is_unedited(session: Session, patterns: Iterable[str]) -> bool:
    """True if the workspace's files that match are as the run found them."""
    found = (path for pattern in patterns for path in session.cwd.glob(pattern) if path.is_file())
    return all(
        read_file(path) == session.original(path.relative_to(session.cwd).as_posix())
        for path in found
    )


def report_missing_servers(session: Session, tools: list[str], known: Iterable[str]) -> None:
    """Tell the user of each MCP server that `tools` name, and the program's settings lack."""
    for server in sorted(named_servers(tools).keys() - known):
        session.remark("missing_tool", f"mcp__{server}")


def named_servers(tools: list[str]) -> dict[str, list[str] | None]:
    """The MCP servers that `tools` name, each with its named tools. None stands for all of them."""
    named = [tool.split("__", 2)[1:] for tool in tools if tool.startswith("mcp__")]
    whole = {server for server, *tool in named if tool in ([], ["*"])}
    return {
        server: None if server in whole else [entry[1] for entry in named if entry[0] == server]
        for server, *_ in named
    }
