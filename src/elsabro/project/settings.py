"""The settings that a project is opened with, and those that a command adds."""

from pathlib import Path
from typing import Any

from elsabro.config import load_config, parse_settings
from elsabro.model.settings import Settings, merge


def budget_config(max_usd: float | None, max_calls: int | None) -> dict[str, Any]:
    limits = {k: v for k, v in (("maxUsd", max_usd), ("maxCalls", max_calls)) if v is not None}
    return {"budget": limits} if limits else {}


def load_settings(root: Path, overrides: dict[str, Any]) -> tuple[dict[str, Any], Settings]:
    """What runs keep a copy of, which leaves out all passwords, and all the settings."""
    written = merge(load_config(root), overrides)
    settings, kept = parse_settings(written), {k: v for k, v in written.items() if k != "cluster"}
    if "notify" in kept:
        kept["notify"] = {k: v for k, v in kept["notify"].items() if k != "urls"}
    return kept, settings
