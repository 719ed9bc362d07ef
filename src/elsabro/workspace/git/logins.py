"""The logins in a repository's settings: in a remote's address, or in an HTTP header."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from elsabro.model.secret_variables import is_ordinary
from elsabro.workspace.git.discovery import read_text

_LOGIN_IN_URL = re.compile(
    r"""(?:(?<=http://)|(?<=https://))
    (?: (?P<token>[\w.~+=-]{20,}) (?::(?:x-oauth-basic)?)?  # too long for a user's name
      | [^/\s:"]* : (?P<password>[^/\s"]+)
    )@""",
    re.IGNORECASE | re.VERBOSE,
)
_LOGIN_IN_HEADER = re.compile(
    r"(?:authorization|token): *(?:\w+ +)?(?P<token>[\w.~+/=-]+)", re.IGNORECASE
)


def without_login(text: str) -> str:
    """A setting's key or value, with the login taken out of each address."""
    return _LOGIN_IN_URL.sub("", text)


def is_login_header(key: str, value: str | None) -> bool:
    return key.endswith(".extraheader") and bool(_LOGIN_IN_HEADER.search(value or ""))


def logins(folder: Path | None) -> dict[Path, list[str]]:
    """Each settings file that holds a login, in a git folder or its submodules', with its secrets."""
    found = {}
    for file in _config_files(folder) if folder else ():
        text = read_text(file)
        if matches := [*_LOGIN_IN_URL.finditer(text), *_LOGIN_IN_HEADER.finditer(text)]:
            written = (secret for match in matches for secret in match.groups() if secret)
            forms = (form for secret in written for form in (secret, unquote(secret)))
            found[file] = [form for form in forms if not is_ordinary(form)]
    return found


def _config_files(folder: Path) -> Iterator[Path]:
    if (folder / "HEAD").exists():
        yield from (folder / "config", folder / "config.worktree")
        yield from sorted(folder.glob("worktrees/*/config.worktree"))
        folder /= "modules"
    for inner in sorted(folder.glob("*/")):  # a submodule's name may have several parts
        if not inner.is_symlink():
            yield from _config_files(inner)
