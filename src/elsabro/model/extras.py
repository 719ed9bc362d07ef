"""Optional packages."""

import shlex
import sys


def install_hint(requirement: str) -> str:
    """Return the command that installs an extra.

    It names this interpreter, since after `pipx install` a bare `pip` is another one's.
    """
    return f"Run `{shlex.join([sys.executable, '-m', 'pip', 'install', requirement])}`."
