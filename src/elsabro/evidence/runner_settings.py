"""The settings of test runners, in files that also hold other things.

A `Format` can tell those settings from the rest of a file, and put one version's into another.
"""

import json
import posixpath
import re
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Protocol

_WORD = re.compile(r"[\w:.-]+")


class Format(Protocol):
    def settings(self, text: str) -> object:
        """What the file says about tests, for comparing. It raises ValueError for bad syntax."""

    def transplant(self, donor: str, text: str) -> str:
        """`text` with the settings of `donor`."""


def format_of(path: str, command: str) -> Format | None:
    """The format of a file that may hold settings for the test command `command`."""
    name, words = posixpath.basename(path), set(_WORD.findall(command))
    if name == "pyproject.toml":
        return _Pyproject()
    if name in ("setup.cfg", "tox.ini"):
        may_use_tox = not words.isdisjoint({"tox", "make"})
        return _Sections(r"(tool:)?pytest|coverage:.*" + r"|testenv.*|tox" * may_use_tox)
    if name == "package.json":
        return _PackageJson(words)
    if name.startswith("vite.config."):
        return _ViteConfig()
    if name in ("Makefile", "makefile", "GNUmakefile") and "make" in words:
        return _Makefile(words)
    return None


def differ(form: Format, one: str, other: str) -> bool:
    try:
        return form.settings(one) != form.settings(other)
    except ValueError:
        return one != other


def with_settings_of(form: Format, donor: str, text: str) -> str:
    """`text` with the settings of `donor`, or all of `donor` if they cannot be moved alone."""
    with suppress(ValueError):
        if not differ(form, donor, made := form.transplant(donor, text)):
            return made
    return donor


class _Sections:
    """A file of sections under `[headings]`, of which those that match a pattern are about tests."""

    def __init__(self, headings: str) -> None:
        self._heading = re.compile(rf"\[({headings})\]")

    def settings(self, text: str) -> object:
        lines = map(str.strip, self._split(text)[0].splitlines())
        return [line for line in lines if line and not line.startswith(("#", ";"))]

    def transplant(self, donor: str, text: str) -> str:
        return f"{self._split(text)[1]}\n{self._split(donor)[0]}"

    def _split(self, text: str) -> tuple[str, str]:
        sections = re.split(r"(?m)^(?=\[)", text)
        ours = [section for section in sections if self._heading.match(section)]
        return "".join(ours), "".join(section for section in sections if section not in ours)


class _Pyproject(_Sections):
    def __init__(self) -> None:
        super().__init__(r"tool\.(pytest|coverage|tox)\b.*|project\.entry-points\.\W?pytest11\W?")

    def settings(self, text: str) -> object:
        data = tomllib.loads(text)
        plugins = _at(data, "project", "entry-points", "pytest11")
        return [plugins, *(_at(data, "tool", tool) for tool in ("pytest", "coverage", "tox"))]


class _PackageJson:
    _KEYS = ("jest", "vitest", "mocha", "ava", "tap", "c8", "nyc")

    def __init__(self, words: set[str]) -> None:
        self._words = words | {"test"}

    def settings(self, text: str) -> object:
        data = json.loads(text or "{}")
        return [self._scripts(data), *(_at(data, key) for key in self._KEYS)]

    def transplant(self, donor: str, text: str) -> str:
        given, data = json.loads(donor or "{}"), json.loads(text or "{}")
        if not (isinstance(given, dict) and isinstance(data, dict)):
            raise ValueError("package.json is not an object")
        replaced = self._scripts(data)
        scripts = {k: v for k, v in self._all_scripts(data).items() if k not in replaced}
        rest = {key: value for key, value in data.items() if key not in self._KEYS}
        rest |= {key: given[key] for key in self._KEYS if key in given}
        return json.dumps(rest | {"scripts": scripts | self._scripts(given)}, indent=2)

    def _all_scripts(self, data: Any) -> dict[str, str]:
        scripts = _at(data, "scripts")
        return {k: str(v) for k, v in scripts.items()} if isinstance(scripts, dict) else {}

    def _scripts(self, data: Any) -> dict[str, str]:
        """The scripts that the test command runs, with their `pre` and `post` hooks."""
        scripts = self._all_scripts(data)
        calls = {
            name: [f"pre{name}", f"post{name}", *_called_scripts(script, scripts)]
            for name, script in scripts.items()
        }
        return {name: scripts[name] for name in _reachable(self._words, calls)}


def _called_scripts(script: str, names: Iterable[str]) -> list[str]:
    """The scripts that one names, where `test:*` names all that begin so."""
    words = tuple(_WORD.findall(script))
    groups = tuple(word for word in words if word.endswith(":"))
    calls_any = re.search(r"\b(npm|pnpm|yarn|bun|run-[sp]|--run)\b", script)
    return [name for name in names if calls_any and (name in words or name.startswith(groups))]


class _ViteConfig:
    """Vitest's settings are the object under the key `test`."""

    def settings(self, text: str) -> object:
        return text[self._span(text)].split()

    def transplant(self, donor: str, text: str) -> str:
        span = self._span(text)
        return text[: span.start] + donor[self._span(donor)] + text[span.stop :]

    def _span(self, text: str) -> slice:
        if not (key := re.search(r"""\btest['"]?\s*[:,]""", text)):
            return slice(0, 0)
        depth = 0
        for brace in re.compile(r"[{}]").finditer(text, key.end()):
            depth += 1 if brace[0] == "{" else -1
            if depth == 0:
                return slice(key.start(), brace.end())
        raise ValueError("`test` is not an object that is written out")


class _Makefile:
    """The rules and variables that the test command's targets lead to, and every directive."""

    _STATEMENT = re.compile(r"(?m)^[^\s#](?:.*\\\n)*.*(?:\n+\t.*)*")
    _DEFINED = re.compile(r"([\w./ -]+?)\s*(?::|[?+!]?=)")

    def __init__(self, words: set[str]) -> None:
        self._words = words

    def settings(self, text: str) -> object:
        statements: dict[str, list[str]] = {}
        for statement in self._STATEMENT.findall(text):
            defined = self._DEFINED.match(statement)
            is_special = statement.startswith(("export ", "SHELL", "MAKEFLAGS", ".IGNORE"))
            for name in defined[1].split() if defined and not is_special else [""]:
                statements.setdefault(name, []).append(statement)
        uses = {name: _WORD.findall(" ".join(own)) for name, own in statements.items()}
        return {name: statements[name] for name in _reachable({"", *self._words}, uses)}

    def transplant(self, donor: str, text: str) -> str:
        return donor


def _reachable(start: set[str], edges: dict[str, list[str]]) -> list[str]:
    found = [name for name in edges if name in start]
    for name in found:
        found += [inner for inner in dict.fromkeys(edges[name]) if inner in edges.keys() - found]
    return found


def _at(data: Any, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data
