"""`pull`: a model may make a branch of a run's work, but only the person lets it into the checkout."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Literal

import pydantic
from mcp.server.mcpserver import Elicit, Resolve

from elsabro.mcp.commands import Result, opened, refusal
from elsabro.model.status import RunStatus
from elsabro.model.text import printable
from elsabro.model.values import plain

_MAX_LISTED = 20


class Consent(pydantic.BaseModel):
    merge: bool = pydantic.Field(title="Merge it into my checkout")
    conflicts: Literal["stop", "ours", "theirs", "both"] = pydantic.Field(
        "stop", title="Where both sides changed the same lines"
    )


def pull_tool(root: Path) -> Callable[..., Awaitable[Result]]:
    async def ask_the_person(run: str) -> Elicit[Consent]:
        async with opened(root) as project:
            summary = project.summary(run)
            if summary.status is RunStatus.ACTIVE:
                message = f"{summary.id} is at work, so its changes cannot be agreed to yet."
                raise refusal("RUN_BUSY", message, "Wait for it with `status`.")
            files = (await project.diff(summary.id)).files
        lines = [f"Merge the work of {summary.id} ({summary.title}, {summary.status})?"]
        lines += [f"{file.status}: {file.path}" for file in files[:_MAX_LISTED]]
        if len(files) > _MAX_LISTED:
            lines.append(f"and {len(files) - _MAX_LISTED} more files")
        return Elicit(printable("\n".join(lines)), Consent)

    async def pull(run: str, consent: Annotated[Consent, Resolve(ask_the_person)]) -> Result:
        """Ask the person whether to merge a run's work into their checkout, and if so do it."""
        if not consent.merge:
            hint = "`pull_branch` puts the work on a git branch."
            raise refusal("NOT_A_PERSON", "The person did not agree, so nothing was merged.", hint)
        async with opened(root) as project:
            favour = None if consent.conflicts == "stop" else consent.conflicts
            pulled: Result = plain(await project.pull(run, favour=favour))
        return pulled

    return pull
