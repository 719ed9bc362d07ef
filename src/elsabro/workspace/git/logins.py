"""The logins in git's settings: in an address, in an HTTP header, or as a key's whole value."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

from elsabro.model.secret_variables import LOGIN_IN_HEADER, is_ordinary
from elsabro.workspace.git.discovery import read_text

_LOGIN_IN_URL = re.compile(
    r"""(?:(?<=http://)|(?<=https://))
    (?: (?P<token>[\w.~+=-]{20,}) (?::(?:x-oauth-basic)?)?  # too long for a user's name
      | [^/\s:"]* : (?P<password>[^/\s"]+)
    )@""",
    re.IGNORECASE | re.VERBOSE,
)
_LOGIN_AS_VALUE = re.compile(
    r"""(?:token|password|smtppass)[ \t]*=[ \t]*"?(?P<token>[\w.~+/=-]{8}[^\s";']*)""",
    re.IGNORECASE,
)
"""As in `github.token`, or in a credential helper that echoes `password=`."""
_INCLUDE_SECTION = re.compile(r'\[include(?:if\s+".*")?\]((?:(?!^\s*\[)[\s\S])*)', re.I | re.M)
_INCLUDED_PATH = re.compile(r'^\s*path\s*=[ \t]*(?:"(.*)"|([^#;\n]*))', re.I | re.M)


def without_login(text: str) -> str:
    """A setting's key or value, with the login taken out of each address."""
    return _LOGIN_IN_URL.sub("", text)


def is_login(key: str, value: str | None) -> bool:
    """True for a setting that is of no use without the login in it."""
    if key.endswith(".extraheader"):
        return bool(LOGIN_IN_HEADER.search(value or ""))
    return bool(_LOGIN_AS_VALUE.search(f"{key}={value or ''}"))


def logins(folder: Path | None) -> dict[Path, list[str]]:
    """Each settings file that holds a login, in a git folder or its submodules', with its secrets."""
    return _logins_in(_config_files(folder) if folder else ())


def global_logins() -> dict[Path, list[str]]:
    """The same for the user's global settings."""
    home = Path.home()
    usual = [Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "git/config")]
    named = [Path(os.environ["GIT_CONFIG_GLOBAL"])] if os.environ.get("GIT_CONFIG_GLOBAL") else []
    return _logins_in([*usual, home / ".gitconfig", *named])


def _logins_in(files: Iterable[Path]) -> dict[Path, list[str]]:
    """Included files count, whatever their condition."""
    found, pending, seen = {}, list(files), set()
    for file in pending:
        if not (text := read_text(file)) or (real := os.path.realpath(file)) in seen:
            continue
        seen.add(real)
        pending += (file.parent / os.path.expanduser(path) for path in _included_paths(text))
        patterns = (_LOGIN_IN_URL, LOGIN_IN_HEADER, _LOGIN_AS_VALUE)
        if matches := [match for pattern in patterns for match in pattern.finditer(text)]:
            written = (secret for match in matches for secret in match.groups() if secret)
            forms = (form for secret in written for form in (secret, unquote(secret)))
            found[file] = [form for form in forms if not is_ordinary(form)]
    return found


def _included_paths(text: str) -> Iterator[str]:
    for section in _INCLUDE_SECTION.findall(text):
        yield from (quoted or bare.strip() for quoted, bare in _INCLUDED_PATH.findall(section))


def _config_files(folder: Path) -> Iterator[Path]:
    if (folder / "HEAD").exists():
        yield from (folder / "config", folder / "config.worktree")
        yield from sorted(folder.glob("worktrees/*/config.worktree"))
        folder /= "modules"
    for inner in sorted(folder.glob("*/")):  # a submodule's name may have several parts
        if not inner.is_symlink():
            yield from _config_files(inner)
