"""The store's folder. It is private, and in a checkout git neither lists nor cleans it."""

import fcntl
import hashlib
import os
import zlib
from contextlib import suppress
from pathlib import Path

from elsabro.model.errors import BadInput

IN_CHECKOUT = ".planning/checkpoints"
"""Where a store lies outside git, from the project's root."""

USERS_LOCK = "users.lock"
"""Each process that has the store open holds a shared lock on this file."""

_LAST_PATH = "last-path"
_OWN_RULES = b"/.gitignore\n"


def holds_store(folder: Path) -> bool:
    """True if the folder holds a store. With PostgreSQL that is only the file `place`."""
    return any(os.path.exists(folder / name) for name in ("runs.db", "blobs.db", "place"))


def prepare_in_git(folder: Path) -> None:
    folder.parent.mkdir(mode=0o700, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)


def prepare_in_checkout(folder: Path) -> None:
    _refuse_if_taken(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    hide(folder)
    folder.mkdir(mode=0o700, exist_ok=True)
    if not (folder / ".git" / "HEAD").exists():
        folder.chmod(0o700)
        _make_repository(folder / ".git")


def _refuse_if_taken(folder: Path) -> None:
    """Refuse a folder that holds other files, since they would be hidden from git and from
    checkpoints."""
    if folder.parts[-2:] == (".planning", "checkpoints") or not folder.is_dir():
        return
    if set(os.listdir(folder)) - {".git", USERS_LOCK} and not holds_store(folder):
        raise BadInput(
            "INVALID_SETTINGS",
            f"`checkpointing.storage.directory` is {folder}, which holds other files.",
            "Name a folder that is empty, or not there yet.",
        )


def place(folder: Path) -> str:
    """A random name for the checkout. It stays when that is moved, and a copy gets another.

    The folder records where it was last opened. It is a copy if that place still has its name.
    """
    with (folder / "place").open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        name, here, last = file.read(), os.path.realpath(bytes(folder)), _read(folder / _LAST_PATH)
        if not name or (last and _is_copy(folder, Path(os.fsdecode(last)), name)):
            file.truncate(0)
            print(name := os.urandom(8).hex(), end="", file=file, flush=True)
            os.fsync(file.fileno())
        if last != here:
            with suppress(OSError):  # on a full disk, the next process records it
                (folder / _LAST_PATH).write_bytes(here)
        return name


def _is_copy(folder: Path, original: Path, name: str) -> bool:
    return _read(original / "place") == name.encode() and not folder.samefile(original)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def hide(folder: Path) -> None:
    """Have the ignore file beside the folder hide it. Cheap enough to call after every step."""
    above, name = os.path.split(os.fsencode(folder))
    path, rule = above + b"/.gitignore", b"/%s/" % name
    try:
        with open(path, "rb", buffering=0) as rules:
            if rule in rules.read().splitlines():
                return
        lead = b"\n"
    except FileNotFoundError:
        lead = _OWN_RULES
    with open(path, "ab") as file:
        file.write(lead + rule + b"\n")


def unhide(folder: Path) -> None:
    """Take back what `hide` wrote. The user's own rules stay, and so does one that they committed."""
    path, rule = folder.with_name(".gitignore"), b"/%s/\n" % os.fsencode(folder.name)
    try:
        rules = path.read_bytes()
    except FileNotFoundError:
        return
    if rule not in rules or rule in _committed(path):
        return
    if rules == _OWN_RULES + rule:
        path.unlink()
        return
    appended = b"\n" + rule
    if rules.endswith(appended):
        kept = rules.removesuffix(appended)
    else:
        kept = rules.replace(appended, b"\n")
    draft = path.with_name(".gitignore.elsabro")
    draft.write_bytes(kept)
    draft.chmod(path.stat().st_mode)
    draft.replace(path)


def _committed(path: Path) -> bytes:
    import subprocess

    command = ["git", "cat-file", "blob", f"HEAD:./{path.name}"]
    try:
        return subprocess.run(command, cwd=path.parent, capture_output=True).stdout
    except OSError:  # git is not installed
        return b""


def _make_repository(git: Path) -> None:
    """Make the folder a git repository, which `git clean` leaves alone.

    `git add -A` needs it to have a commit.

    It is written by hand because git need not be installed, and would take longer than all else
    that a first run does.
    """

    def put(kind: str, body: str) -> str:
        data = f"{kind} {len(body)}\0{body}".encode()
        name = hashlib.sha1(data, usedforsecurity=False).hexdigest()
        (git / "objects" / name[:2]).mkdir(parents=True, exist_ok=True)
        (git / "objects" / name[:2] / name[2:]).write_bytes(zlib.compress(data))
        return name

    who = "elsabro <> 0 +0000"
    commit = put("commit", f"tree {put('tree', '')}\nauthor {who}\ncommitter {who}\n\nstore\n")
    (git / "refs").mkdir(exist_ok=True)
    (git / "HEAD").write_text(f"{commit}\n")
