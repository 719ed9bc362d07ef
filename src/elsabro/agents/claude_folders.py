"""Where Claude Code keeps the conversations that it has in a working directory."""

import os
import re
import string
import struct
import unicodedata
from collections.abc import Mapping
from pathlib import Path

_MAX_NAME_LENGTH = 200
_BASE_36 = string.digits + string.ascii_lowercase


def claude_folder(env: Mapping[str, str]) -> Path:
    """The user's folder of Claude Code's settings and state."""
    return Path(env.get("CLAUDE_CONFIG_DIR") or Path(env.get("HOME") or Path.home(), ".claude"))


def claude_transcripts(env: Mapping[str, str], cwd: Path) -> Path:
    """The one folder in `projects` to which Claude Code writes when it works in `cwd`."""
    chosen = env.get("CLAUDE_CONFIG_DIR") and env.get("CLAUDE_CODE_PROJECT_DIR_NAME")
    return claude_folder(env) / "projects" / (chosen or _name_of(cwd))


def _name_of(cwd: Path) -> str:
    """The path with dashes, and with a hash if it is cut. JavaScript counts in UTF-16 units."""
    path = unicodedata.normalize("NFC", os.path.realpath(cwd))
    units = [unit for (unit,) in struct.iter_unpack("<H", path.encode("utf-16-le", "replace"))]
    name = re.sub("[^A-Za-z0-9]", "-", "".join(map(chr, units)))
    if len(name) <= _MAX_NAME_LENGTH:
        return name
    number, digits = 0, ""
    for unit in units:
        number = (number * 31 + unit) % 2**32
    number = min(number, 2**32 - number)  # the magnitude of a signed number
    while number or not digits:
        number, digit = divmod(number, 36)
        digits = _BASE_36[digit] + digits
    return f"{name[:_MAX_NAME_LENGTH]}-{digits}"
