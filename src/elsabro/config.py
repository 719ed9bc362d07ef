"""Finding a project's root and reading its settings."""

import os
from pathlib import Path
from typing import Any

from elsabro.model.problems import Document, Place, Problem, Report, refusal
from elsabro.model.settings import Settings, merge
from elsabro.model.values import Json
from elsabro.store.location import has_store_in_git

FILES = ("config.json", "checkpoint-config.json", "interrupt-config.json")
_CODE = "INVALID_SETTINGS"


def find_root(start: Path) -> Path:
    """The nearest folder, going up, that holds `.planning/` or `.git` or has a store; else `start`.

    A project beneath a repository's top may have nothing else to mark it: its store is in git's
    folder, and `git clean` removes an empty `.planning/`.
    """
    start = start.resolve()
    for folder in (start, *start.parents):
        if (
            (folder / ".planning").is_dir()
            or (folder / ".git").exists()
            or has_store_in_git(folder)
        ):
            return folder
    return start


def read_document(path: Path, shown: str, code: str) -> Document:
    """A JSON or YAML file. Raises BadInput with `code`, naming the file as `shown`."""
    from elsabro.model import documents

    try:
        with path.open("rb") as file:
            data = file.read(documents.MAX_BYTES + 1)
    except OSError as error:
        raise refusal(code, [Problem(shown, None, f"Cannot read it: {error.strerror}.")]) from error
    return documents.parse(data, shown, code)


def user_file() -> Path:
    """The settings that hold for all of this user's projects."""
    import platformdirs

    return platformdirs.user_config_path("elsabro") / "config.json"


def _file_names() -> list[str]:
    """The settings files, earlier first: the user's in full, and the others from the root."""
    return [str(user_file()), *(f".planning/{name}" for name in FILES)]


def settings_files(root: Path) -> list[Document]:
    """The settings files that exist, earlier first."""
    names = [name for name in _file_names() if os.path.exists(root / name)]
    return [read_document(root / name, name, _CODE) for name in names]


def load_config(root: Path) -> dict[str, Any]:
    """The settings files, checked and merged, as written."""
    config: dict[str, Any] = {}
    report, files = Report(_CODE), settings_files(root)
    for document in files:
        if isinstance(document.value, dict):
            document.value.pop("$schema", None)  # for editors
        read_settings(document.value, report.open(document))
    report.close()
    for document in files:
        config = merge(config, document.value)
    prompts = {path.stem: _read_prompt(path, root) for path in _prompt_paths(root)}
    return merge(config, {"collaboration": {"prompts": prompts}}) if prompts else config


def paths(root: Path) -> list[Path]:
    """The files that `load_config` reads, and the settings files that it would if they existed."""
    return [*(root / name for name in _file_names()), *_prompt_paths(root)]


def _prompt_paths(root: Path) -> list[Path]:
    return sorted((root / ".planning" / "prompts").glob("*.*.md"))


def _read_prompt(path: Path, root: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        problem = Problem(str(path.relative_to(root)), None, f"Cannot read it as UTF-8: {error}.")
        raise refusal(_CODE, [problem]) from error


def read_settings(value: Json, place: Place) -> Settings:
    from elsabro.model import shapes

    return shapes.read(value, Settings, place)


def parse_settings(config: dict[str, Any]) -> Settings:
    if not config:
        return Settings()
    report = Report(_CODE)
    settings = read_settings(config, report.open(Document("settings", config)))
    report.close()
    return settings
