"""`init`: writing a project's checks to its settings."""

import json
import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from elsabro.flows.finding import BUILT_IN, ENDINGS, FOLDER
from elsabro.model.errors import BadInput
from elsabro.model.setup import Check, Initialized

CONFIG = ".planning/config.json"
_COPY = f"{FOLDER}/develop.yaml"
_TEST_INPUT = re.compile(r'(?m)^  test: \{type: string(?:, default: (".*"))?\}\n')
_FIRST_RELEASE = "21bb65639b95a8dad29a664d81bcad1244587577fd13e6ff4de265db49a150b9"
"""The SHA-256 of the first release's `develop`, less the line of its input `test`."""


def init(root: Path, test: str | None = None, *, flow: bool = False) -> Initialized:
    """Add to the settings what they lack, and overwrite nothing but the test command with `test`."""
    from elsabro.evidence.detection import detect_checks
    from elsabro.evidence.files import FolderFiles

    if test is not None and not test.strip():
        raise BadInput("INVALID_ARGUMENT", "The test command is empty.", "Give a shell command.")
    path = root / CONFIG
    config = json.loads(path.read_bytes()) if path.exists() else {}
    written, found = config.get("checks", {}), detect_checks(FolderFiles(root))
    old_copy = _unedited_copy(root)
    chosen = test or written.get("test") or _upgraded(old_copy and old_copy[1], found.get("test"))
    if chosen != found.get("test"):
        found.pop("junit", None)  # it is where the command that was found writes
    checks: dict[str, Any] = found | written | ({"test": chosen} if chosen else {})

    changed = checks != written or not path.exists()
    if changed:
        text = json.dumps(config | {"checks": checks}, indent=2, ensure_ascii=False)
        _write(path, f"{text}\n")
    if old_copy:  # only once its test command is safe
        (root / _COPY).unlink()
    if flow and not _own_flow(root):
        _write(root / _COPY, (BUILT_IN / "develop.yaml").read_text("utf-8"))
        changed = True
    removed = _COPY if old_copy else None
    return Initialized(str(root), CONFIG, changed, chosen, checks, _own_flow(root), removed)


def outdated_flow(root: Path) -> Check | None:
    """A warning, if the project's `develop` is a copy that gathers no evidence."""
    own = _own_flow(root)
    with suppress(OSError):
        if own and not re.search(rb"""type\W+verify""", (root / own).read_bytes()):
            message = f"{own} hides the built-in `develop`, which verifies its work."
            if _unedited_copy(root):
                hint = "`elsabro init` removes this unedited copy, and keeps its test command."
            else:
                hint = "Rename or delete it. `elsabro init --flow` then writes a new copy to edit."
            return Check("develop", "warning", message, hint)
    return None


def _own_flow(root: Path) -> str | None:
    names = (f"{FOLDER}/develop{ending}" for ending in ENDINGS)
    return next((name for name in names if (root / name).is_file()), None)


def _unedited_copy(root: Path) -> re.Match[str] | None:
    """If the project has the copy that the first release wrote, the line with its test command."""
    with suppress(OSError, ValueError):
        text = (root / _COPY).read_text("utf-8")
        if line := _TEST_INPUT.search(text):
            json.loads(line[1] or "null")
            rest = text.replace(line[0], "", 1)
            return line if sha256(rest.encode()).hexdigest() == _FIRST_RELEASE else None
    return None


def _upgraded(quoted: str | None, found: str | None) -> str | None:
    """The test command of an old copy, or `found` if that only adds options for per-test results."""
    old: str | None = quoted and json.loads(quoted)
    extra = r" (-v|--no-fail-fast|(-- )?(--json|--reporter=default .*junit\.xml))(?= \./\.\.\.$|$)"
    return found if not old or (found and re.sub(extra, "", found) == old) else old


def _write(path: Path, text: str) -> None:
    """Replace a file in one move. If it is a link, the link stays."""
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.draft")
    draft.touch()
    with suppress(FileNotFoundError):  # settings may hold keys
        draft.chmod(target.stat().st_mode)
    draft.write_text(text, "utf-8", "backslashreplace")
    draft.replace(target)
