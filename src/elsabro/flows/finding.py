"""Finding a flow by its path or its name."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from elsabro.config import read_document
from elsabro.model.errors import BadInput
from elsabro.model.flows import Available
from elsabro.model.problems import suggest

FOLDER = ".planning/flows"
BUILT_IN = Path(__file__).resolve().with_name("builtin")
ENDINGS = (".yaml", ".yml", ".json")


def find(flow: str, root: Path, bases: Iterable[Path]) -> Path:
    """A path from one of `bases`; else a name in `.planning/flows`, or that of a built-in flow."""
    paths = [base / flow for base in (*bases, root / FOLDER)]
    named = [folder / f"{flow}{end}" for folder in (root / FOLDER, BUILT_IN) for end in ENDINGS]
    # `elsabro run build` means the flow of that name, though the folder has a script `build`.
    for path in (*paths, *named) if flow.endswith(ENDINGS) else (*named, *paths):
        if os.path.isfile(path):
            return path.resolve()
    beside = [p.name for p in _files(paths[0].parent)] if flow.endswith(ENDINGS) else []
    hint = suggest(Path(flow).name, beside or _by_name(root))
    raise BadInput("NOT_FOUND", f"There is no flow {flow!r}.", hint)


def ref_of(path: Path, root: Path, *, by_name: bool = True) -> str:
    """How a run names a file: a built-in flow by its name, any other from the root if it can."""
    if by_name and path.parent == BUILT_IN:
        return path.stem
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def available(root: Path) -> list[Available]:
    """The flows that can be run by name. They are not checked."""
    return [
        Available(name, _description(path), "built-in" if path.parent == BUILT_IN else ref)
        for name, path in _by_name(root).items()
        for ref in [ref_of(path, root)]
    ]


def _by_name(root: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in (*_files(root / FOLDER), *_files(BUILT_IN)):
        found.setdefault(path.stem, path)
    return found


def _files(folder: Path) -> list[Path]:
    with suppress(OSError, ValueError):
        return [path for end in ENDINGS for path in sorted(folder.glob(f"*{end}"))]
    return []


def _description(path: Path) -> str | None:
    with suppress(BadInput):
        value = read_document(path, path.name, "INVALID_FLOW").value
        if isinstance(value, dict) and isinstance(value.get("description"), str):
            return str(value["description"])
    return None
