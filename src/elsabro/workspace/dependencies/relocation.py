"""Rewrites the absolute paths in installed dependencies, so that a copy works where it lies."""

import os
import re
import shlex
from collections.abc import Callable, Iterable
from pathlib import Path
from urllib.parse import quote_from_bytes

from elsabro.workspace.gitconfig import read_small
from elsabro.workspace.ignore import outward
from elsabro.workspace.untrusted import may_follow

_NAMES_PATHS = re.compile(
    rb"""(?:^|/)(?:
        (?P<script> \.?bin/[^/]+ )
      | (?P<url> direct_url\.json )
      | (?P<code> _[^/]*editable[^/]*\.py | \.pnpm-workspace-state[^/]*\.json )
      | (?P<plain> [^/]+\.(?:pth|egg-link) | pyvenv\.cfg | RECORD | \.modules\.yaml )
    )$""",
    re.VERBOSE,
)
_PACKAGES_OWN = re.compile(rb"(?:node_modules|site-packages)/(?:.*/)?bin/[^/]+$")
"""Such a script is as its author wrote it, so `/app` in it does not mean a checkout at /app."""

_ACTIVATED = re.compile(rb"""^\s*(?:export )?VIRTUAL_ENV=["']?(/.*?)["']?$""", re.MULTILINE)
_INTERPRETER_HOME = re.compile(rb"^home *= *(/.*?)(?:/bin)?$", re.MULTILINE)
_PYTHON_SHEBANG = re.compile(rb"#! *(/.*/(?:python|pypy)[^/\s]*)(.*)\n")
_QUOTED = re.compile(rb"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""")
_MAX_SHEBANG_BYTES = 127

_Escape = Callable[[bytes, bytes], bytes]
"""Writes a path as a kind of file needs it, given what stands before it on its line."""


class Relocation:
    """The folders whose paths change when `roots` are copied from `source` to `target`.

    `source` and `target` are real paths. `aliases` are other folders that stand for `source`.
    """

    def __init__(
        self, source: bytes, target: bytes, roots: set[bytes], aliases: Iterable[bytes]
    ) -> None:
        self._source, self._target = source, target
        names = [source, *aliases]
        self.moves = {old: target for name in names for old in (name, os.path.realpath(name))}
        for root in sorted(roots):
            self._add_root(root, roots)
        self._spellings = {
            spelling: new
            for old, new in self.moves.items()
            for spelling in (old, _in_url(old, b""), _in_code(old, b""), _in_shell(old, b"'"))
        }
        longest_first = sorted(self._spellings, key=len, reverse=True)
        self._mention = re.compile(
            rb"""(?<![\w.~})-])(?:%s)(?=[/"':;,)\r\n]|\Z)"""
            % b"|".join(map(re.escape, longest_first))
        )

    def _add_root(self, root: bytes, roots: set[bytes]) -> None:
        place, new = (os.path.join(top, root) for top in (self._source, self._target))
        if stands_for_target(self._source, root, roots):
            self.moves.setdefault(os.path.realpath(place), new)
        # A virtual environment names the place where it was made, though it may have moved since.
        for made_at in _ACTIVATED.findall(read_small(place + b"/bin/activate")):
            project = made_at.removesuffix(b"/" + root)
            if os.path.realpath(project) == self._source:
                self.moves[project] = self._target
            elif not _lies_in(self.path(made_at), self._target, roots):
                self.moves.setdefault(made_at, new)
        # Its interpreter may be installed in the project, in a folder that is not copied.
        for home in _INTERPRETER_HOME.findall(read_small(place + b"/pyvenv.cfg")):
            if self.path(home) != home and not _lies_in(self.path(home), self._target, roots):
                self.moves.setdefault(home, home)

    def path(self, old: bytes) -> bytes:
        """The counterpart of an absolute path, or the path itself if it does not move."""
        for outer in outward(old):
            if outer in self.moves:
                return self.moves[outer] + old[len(outer) :]
        return old

    def link(self, path: bytes, target: bytes) -> bytes:
        """What the copy of the link at `path` leads to."""
        folder = os.path.dirname(path)
        if not os.path.isabs(target):
            inner = os.path.normpath(os.path.join(folder, target))
            if inner.split(b"/")[0] != b".." and os.path.lexists(self._source + b"/" + inner):
                return target
        real_folder = os.path.realpath(os.path.join(self._source, folder))
        old = os.path.normpath(os.path.join(real_folder, target))
        moved, real = self.path(old), os.path.realpath(old)
        if moved == old and self.path(real) != real and os.path.isdir(real):
            moved = self.path(real)  # `yarn link` leads out of the project and back into it
        as_written = os.path.normpath(os.path.join(self._target, folder, target))
        return target if moved == as_written else moved

    @staticmethod
    def applies_to(path: bytes) -> bool:
        """Whether installers write absolute paths into files of this name."""
        return bool(_NAMES_PATHS.search(path)) and not _PACKAGES_OWN.search(path)

    def text(self, path: bytes, data: bytes) -> bytes:
        """The content of the copy of the file at `path`."""
        found = _NAMES_PATHS.search(path)
        if not found or b"\0" in data:
            return data
        shebang = b""
        if found["script"] and (python := _PYTHON_SHEBANG.match(data)):
            interpreter, options = python.groups()
            moved = self.path(interpreter)
            shebang = python[0] if moved == interpreter else _shebang(moved, options)
            data = data[python.end() :]
        is_code = found["code"] or shebang or (found["script"] and path.endswith(b".py"))
        escape = _in_code if is_code else _ESCAPES[found.lastgroup or ""]

        def replace(mention: re.Match[bytes]) -> bytes:
            before = data[data.rfind(b"\n", 0, mention.start()) + 1 : mention.start()]
            return escape(self._spellings[mention[0]], before)

        return shebang + self._mention.sub(replace, data)


def stands_for_target(source: bytes, root: bytes, roots: set[bytes]) -> bool:
    """Whether a root is a link whose copy must be a copy of what it leads to.

    A link into another root stays a link, and so do a package's in `node_modules`, one that an
    agent may have made, and one to credentials.
    """
    place = os.path.join(source, root)
    return (
        os.path.islink(place)
        and b"node_modules" not in root.split(b"/")[:-1]
        and not _lies_in(os.path.realpath(place), source, roots)
        and may_follow(Path(os.fsdecode(place)))
    )


def _lies_in(place: bytes, top: bytes, roots: set[bytes]) -> bool:
    return not roots.isdisjoint(outward(os.path.relpath(place, top)))


def _shebang(interpreter: bytes, options: bytes) -> bytes:
    """The start of a Python script. Where the kernel cannot take the path, `sh` starts Python."""
    line = b"#!%s%s\n" % (interpreter, options)
    if len(line) <= _MAX_SHEBANG_BYTES and not re.search(rb"\s", interpreter):
        return line
    command = _in_shell(interpreter, b"") + options
    return b"#!/bin/sh\n'''exec' %s \"$0\" \"$@\"\n' '''\n" % command


def _in_shell(path: bytes, before: bytes) -> bytes:
    open_quote = re.search(rb"['\"]", _QUOTED.sub(b"", before))
    if not open_quote:
        return os.fsencode(shlex.quote(os.fsdecode(path)))
    if open_quote[0] == b"'":
        return path.replace(b"'", b"'\"'\"'")
    return re.sub(rb'[\\"$`]', rb"\\\g<0>", path)


def _in_code(path: bytes, before: bytes) -> bytes:
    """For a string in Python or JSON."""
    special = rb'[\\"]' if before.endswith(b'"') else rb"[\\']"
    return re.sub(special, rb"\\\g<0>", path)


def _in_url(path: bytes, before: bytes) -> bytes:
    return quote_from_bytes(path).encode()


def _in_plain(path: bytes, before: bytes) -> bytes:
    """A line of a .pth file is code if it starts with `import`."""
    return _in_code(path, before) if before.startswith(b"import ") else path


_ESCAPES: dict[str, _Escape] = {"script": _in_shell, "url": _in_url, "plain": _in_plain}
