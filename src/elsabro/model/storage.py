"""Settings for checkpoints and for the files that they cover."""

from typing import Annotated, Literal

from msgspec import Meta

from elsabro.model.values import Config

Trigger = Literal["PHASE_START", "PHASE_COMPLETE", "WAVE_COMPLETE", "FILE_MODIFY", "AGENT_COMPLETE"]
Amount = Annotated[float, Meta(ge=0)]

_AGENT_SETUP = (
    "/AGENTS.md",
    "/CLAUDE*.md",
    "/.claude/CLAUDE.md",
    "/.claude/settings*.json",
    *(f"/.claude/{folder}" for folder in ("agents", "commands", "hooks", "rules", "skills")),
)
"""An agent's instructions and settings, which people often keep out of git."""


class AutoSave(Config, frozen=True):
    enabled: bool = True
    interval_minutes: Amount = 5
    triggers: tuple[Trigger, ...] = (
        "PHASE_START",
        "PHASE_COMPLETE",
        "WAVE_COMPLETE",
        "FILE_MODIFY",
    )


class Storage(Config, frozen=True):
    directory: str | None = None
    max_checkpoints: Annotated[int, Meta(ge=0)] = 50
    retention_days: Amount = 30
    compression: bool = True


class Recovery(Config, frozen=True):
    auto_prompt_on_start: bool = True
    keep_interrupted_sessions: Annotated[int, Meta(ge=0)] = 7


class Checkpointing(Config, frozen=True):
    enabled: bool = True
    auto_save: AutoSave = AutoSave()
    storage: Storage = Storage()
    recovery: Recovery = Recovery()


LITTER = ("__pycache__/", ".DS_Store")
_ENV_FILES = (
    *("*.env", ".env.*", ".envrc"),
    *(f"!.env*.{template}" for template in ("example", "sample", "template", "dist")),
)


class WorkspaceSettings(Config, frozen=True):
    mode: Literal["auto", "isolated", "inPlace"] = "auto"
    ignore: tuple[str, ...] = (*LITTER, *_ENV_FILES)
    max_file_bytes: Annotated[int, Meta(ge=0)] = 100 * 2**20
    include: tuple[str, ...] = ("/.venv", "node_modules", *_AGENT_SETUP)
    link: tuple[str, ...] = ()
    setup: str | list[str] | None = None

    def __post_init__(self) -> None:
        for link in self.link:
            parts = set(link.split("/"))
            outside = link.startswith(("/", "~/")) or parts & {"..", ".git"}
            if outside or parts <= {"", "."} or "\0" in link:
                raise ValueError(f"`link` has {link!r}, which is not a path inside the workspace")
