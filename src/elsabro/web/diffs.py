"""A run's diff as the page shows it: text for each file, of a size that a browser can take."""

import re

from msgspec import Struct, structs

from elsabro.model.workspaces import Diff, FileChange

_MAX_FILE_BYTES = 2**19
_MAX_TOTAL_BYTES = 2**23
_TOO_LARGE = "It is too large to show here. `elsabro diff` prints it."
_HEADERS = re.compile(rb"(?m)^diff --git .*\n((?:[^@\n].*\n)*)")
"""Git's lines above a file's hunks."""
_MODES = re.compile(rb"(?m)^(?:old|new) mode .*\n")


class FileView(FileChange, frozen=True, kw_only=True):
    text: str
    """Remarks, such as a change of mode, and then the hunks of a unified diff."""


class DiffView(Struct):
    files: list[FileView]


def diff_view(diff: Diff) -> DiffView:
    files, room = [], _MAX_TOTAL_BYTES
    for file, patch in zip(diff.files, diff.patches, strict=True):
        text = _readable(patch)
        if len(text) > min(room, _MAX_FILE_BYTES):
            files.append(FileView(**structs.asdict(file), text=_TOO_LARGE))
        else:
            room -= len(text)
            files.append(
                FileView(**structs.asdict(file), text=text.decode(errors="backslashreplace"))
            )
    return DiffView(files)


def _readable(patch: bytes) -> bytes:
    if b"\nGIT binary patch\n" in patch:
        return b"It is a binary file."
    text = _HEADERS.sub(lambda headers: b"".join(_MODES.findall(headers[1])), patch)
    return text or b"No line differs."
