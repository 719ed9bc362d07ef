"""The folder in which an agent's program keeps its settings, its conversations and its login.

Such a program wants to write at the top of that folder, and whoever can do so can replace the
settings and hooks that it runs with outside the sandbox. So it gets a temporary folder of links to
the entries of the user's, and the policy decides for each entry whether it can be written.
"""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_MAX_LOGIN_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class StateFolder:
    variable: str
    """The variable that tells the program where the folder is."""
    folder: Path
    """The user's own."""
    settings: tuple[str, ...]
    """Entries that the program may only read."""
    records: tuple[str, ...]
    """Folders that it may write to, such as that of its conversations."""
    login: str
    """The file that it rewrites when it renews its login."""
    inner: str = ""
    """The name of the folder, if `variable` names the one around it."""

    @property
    def writable(self) -> list[Path]:
        return [self.folder / name for name in (*self.records, self.login)]

    def is_own(self, home: Path) -> bool:
        """True if this value of the variable leads to the user's folder."""
        return home / self.inner == self.folder

    def link_into(self, home: Path) -> None:
        """Make the folder of links, for a program that gets `home` as the variable's value."""
        links = home / self.inner
        links.mkdir(parents=True)
        for name in (*self.settings, *self.records, self.login):
            if (self.folder / name).exists():
                (links / Path(name).name).symlink_to(self.folder / name)

    def keep_login(self, home: Path) -> None:
        """Copy back a login that took the place of its link, since the old one no longer works."""
        renewed = home / self.inner / self.login
        with suppress(OSError):
            status = renewed.lstat()
            is_plain = stat.S_ISREG(status.st_mode) and renewed.resolve() == renewed
            own = self.folder / self.login
            is_newer = status.st_mtime_ns >= own.stat().st_mtime_ns
            if is_plain and is_newer and 0 < status.st_size <= _MAX_LOGIN_BYTES:
                draft = own.resolve().with_name(f"{own.name}.{os.urandom(4).hex()}")
                draft.touch(0o600)
                draft.write_bytes(renewed.read_bytes())
                draft.replace(own.resolve())
