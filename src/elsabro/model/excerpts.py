"""Shortening a long text to its start and its end."""

from collections.abc import Callable

DEFAULT_LIMIT = 8000
SAVE = "@save"
"""The name under which a template finds the function that saves a whole text."""

Save = Callable[[str], str | None]
"""Writes a text to a file, and returns the file's path if there is one."""


def excerpt(text: str, limit: int = DEFAULT_LIMIT, save: Save | None = None) -> str:
    """Keep `limit` characters of a text, and say where the rest is.

    Two thirds come from the end, where programs print their errors and summaries.
    """
    if len(text) <= limit:
        return text
    head, path = limit // 3, save and save(text)
    where = f" All of it is in {path}" if path else ""
    gap = f"[{len(text) - limit:,} characters are left out.{where}]"
    return f"{text[:head]}\n\n{gap}\n\n{text[len(text) - limit + head :]}"
