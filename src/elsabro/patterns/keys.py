"""A pattern's keys: their short forms, what is wrong with them, and their listing."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from msgspec import inspect as kinds

from elsabro.model import shapes
from elsabro.model.patterns import Key
from elsabro.model.problems import Document, Keys, Report
from elsabro.model.settings import merge
from elsabro.model.values import Json, plain
from elsabro.patterns.members import PatternConfig


class Problem(NamedTuple):
    path: str
    message: str
    hint: str | None


def in_full(kind: type[PatternConfig], given: Mapping[str, Any]) -> dict[str, Any]:
    """Short keys spelt out. A full key wins over its short one."""
    spelt: dict[str, Any] = {}
    for short in sorted(given.keys() & kind.short_keys.keys()):
        value = given[short]
        for key in reversed(kind.short_keys[short].split(".")):
            value = {key: value}
        spelt = merge(spelt, value)
    return merge(spelt, {key: v for key, v in given.items() if key not in kind.short_keys})


def problems(kind: type[PatternConfig], written: dict[str, Any], at: str) -> list[Problem]:
    """All of them, each with its path beneath `at`."""
    paths: list[str] = []

    def number(keys: Keys) -> int:
        """Merged settings have no lines, so the number of a path stands in for one."""
        paths.append(at + "".join(f".{k}" if isinstance(k, str) else f"[{k}]" for k in keys))
        return len(paths) - 1

    report = Report("INVALID_CONFIG")
    shapes.read(written, kind, report.open(Document("config", written, number)))
    return [Problem(paths[p.line or 0].lstrip("."), p.message, p.hint) for p in report.problems]


def listing(kind: type[PatternConfig], written: dict[str, Any]) -> list[Key]:
    def beneath(info: kinds.StructType, given: Json, prefix: str) -> Iterator[Key]:
        for field in info.fields:
            path = prefix + field.encode_name
            own = field.default_factory() if callable(field.default_factory) else field.default
            default = None if field.required else plain(own)
            value = given.get(field.encode_name, default)
            if isinstance(value, dict) and isinstance(default, dict):
                value = merge(default, value)
            forms = field.type.types if isinstance(field.type, kinds.UnionType) else (field.type,)
            values = [v for f in forms if isinstance(f, kinds.LiteralType) for v in f.values]
            inner = next((f for f in forms if isinstance(f, kinds.StructType)), None)
            if inner is None or not isinstance(value, dict):
                yield Key(path, value, values, kind.about.get(path, ""))
            else:
                yield from beneath(inner, value, f"{path}.")

    info = kinds.type_info(kind)
    assert isinstance(info, kinds.StructType)
    return list(beneath(info, written, ""))
