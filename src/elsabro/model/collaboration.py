"""Settings for the collaboration patterns."""

from typing import Any

from elsabro.model.values import Config


class Collaboration(Config, frozen=True):
    enabled: bool = True
    default_pattern: str = "supervisor"
    patterns: dict[str, dict[str, Any]] = {}
    """Default settings by pattern. The key `call` names the function of a user's own pattern."""
    prompts: dict[str, str] = {}
    """Templates by `PATTERN.ROLE`. The files in `.planning/prompts/` are read into here, which is
    how a run comes to keep its own copy of them."""
