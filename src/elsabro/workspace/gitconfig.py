"""The two settings of git that decide what is ignored."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

_SYSTEM_FILES = (b"/etc/gitconfig", b"/usr/local/etc/gitconfig", b"/opt/homebrew/etc/gitconfig")
_MAY_MATTER = re.compile(rb"excludesfile|ignorecase|include", re.IGNORECASE)
_FALSE = (b"", b"0", b"false", b"no", b"off")


def read_small(path: bytes, *, follow: bool = False) -> bytes:
    """A file's content, or nothing if it cannot be read. A link counts only with `follow`."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | (0 if follow else os.O_NOFOLLOW))
        try:
            return os.read(descriptor, os.fstat(descriptor).st_size)
        finally:
            os.close(descriptor)
    return b""


@dataclass(frozen=True, slots=True)
class IgnoreSettings:
    excludes_file: bytes
    """`core.excludesFile`, or its default. It may be relative to the top of the repository."""
    ignore_case: bool = False


class GitConfig:
    """One repository's settings. Git itself reads them, but only if a file of them has changed
    and may mention one that matters."""

    def __init__(self, own: bytes, common: bytes, git: Callable[..., bytes]) -> None:
        home = os.path.expanduser(b"~")
        user = (os.environb.get(b"XDG_CONFIG_HOME") or home + b"/.config") + b"/git"
        named = (os.environb.get(b"GIT_CONFIG_" + level) for level in (b"SYSTEM", b"GLOBAL"))
        self._standard_files = [
            *_SYSTEM_FILES,
            *filter(None, named),
            user + b"/config",
            home + b"/.gitconfig",
            os.path.join(common, b"config"),
            own + b"/config.worktree",
        ]
        self.files = self._standard_files
        """The files that the settings come from, or would if they existed."""
        self._head = own + b"/HEAD"
        self._git = git
        self._default = self._settings = IgnoreSettings(user + b"/ignore")
        self._texts: list[bytes] = []

    def settings(self) -> IgnoreSettings:
        # Asking git can add included files, and the texts must be no newer than its answer.
        while self._texts != (texts := [read_small(file, follow=True) for file in self.files]):
            in_environment = {"GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS"} & os.environ.keys()
            matters = in_environment or any(map(_MAY_MATTER.search, texts))
            self._texts, self._settings = texts, self._ask_git() if matters else self._default
        return self._settings

    def _ask_git(self) -> IgnoreSettings:
        excludes, ignore_case, included = self._default.excludes_file, False, []
        fields = self._git("config", "--list", "--show-origin", "-z").split(b"\0")
        for origin, setting in zip(fields[::2], fields[1::2], strict=False):
            key, has_value, value = setting.partition(b"\n")
            if key == b"core.excludesfile":
                excludes = os.path.expanduser(value)
            elif key == b"core.ignorecase":
                ignore_case = not has_value or value.lower() not in _FALSE
            elif key.startswith(b"include") and key.endswith(b".path"):
                folder = os.path.dirname(origin.removeprefix(b"file:"))
                included.append(os.path.join(folder, os.path.expanduser(value)))
                if key.startswith(b"includeif.onbranch:"):
                    included.append(self._head)
        self.files = [*self._standard_files, *included]
        return IgnoreSettings(excludes, ignore_case)
