"""Excerpts whose whole text is kept in a file, for an agent to read."""

from contextlib import suppress

from elsabro.engine.files import watched
from elsabro.engine.scope import current
from elsabro.model import excerpts
from elsabro.model.values import digest


def excerpt(text: str, limit: int = excerpts.DEFAULT_LIMIT) -> str:
    """Secrets are redacted first, or the cut could leave half of one."""
    if len(text) <= limit:
        return text
    return excerpts.excerpt(current().run.secrets.redact(text), limit, save)


def save(text: str) -> str | None:
    """Write a text to a file that is removed with the run. A dry run writes none."""
    run = current().run
    if watched(run):
        content = run.secrets.redact(text).encode(errors="replace")
        path = run.runtime.sites.kept_files(run.id) / "excerpts" / f"{digest(content)}.txt"
        with suppress(OSError):  # the excerpt is of use without it
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            path.write_bytes(content)
            return str(path)
    return None
