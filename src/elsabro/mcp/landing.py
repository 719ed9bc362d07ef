"""`land` and `revise`: the model proposes them, and they happen only if the person agrees."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated

import pydantic
from mcp.server.mcpserver import Elicit, Resolve

from elsabro.launch import launch
from elsabro.mcp.commands import Result, opened, refusal, result_of, words_of
from elsabro.model.text import printable
from elsabro.model.values import plain

_LAND_TIMEOUT_SECONDS = 45


class Consent(pydantic.BaseModel):
    agree: bool = pydantic.Field(title="Yes, do this")

    def require(self) -> None:
        if not self.agree:
            raise refusal("NOT_A_PERSON", "The person did not agree, so nothing was done.", None)


def land_tool(root: Path) -> Callable[..., Awaitable[Result]]:
    async def ask_the_person(runs: list[str], pr: bool = False) -> Elicit[Consent]:
        if not runs:
            raise refusal("INVALID_ARGUMENT", "`runs` is empty.", "`report` lists the tasks.")
        async with opened(root) as project:
            named = [*map(project.summary, runs)]
        what = "Push these tasks and open pull requests?" if pr else "Test and merge these tasks?"
        lines = [f"{run.title} ({run.id}, {run.verdict or 'not verified'})" for run in named]
        return Elicit(printable("\n".join([what, *lines])), Consent)

    async def land(
        runs: list[str], consent: Annotated[Consent, Resolve(ask_the_person)], pr: bool = False
    ) -> Result:
        """Ask the person whether to merge these kept tasks into their base branch, and if so do it.

        With `pr` they are pushed, and each gets a pull request. If the checks take long, it
        returns `{running: true}` and goes on; `report` shows when it is done.
        """
        consent.require()
        words = ["-C", str(root), *words_of("land", runs, {"pr": pr})]
        done = await launch(words, root, _LAND_TIMEOUT_SECONDS)
        return {"running": True} if done.code is None else result_of(done.stdout)

    return land


def revise_tool(root: Path) -> Callable[..., Awaitable[Result]]:
    async def ask_the_person(run: str, text: str | None = None) -> Elicit[Consent]:
        async with opened(root) as project:
            task = project.summary(run)
        comment = f" with this comment?\n{text}" if text else "?"
        return Elicit(printable(f"Send “{task.title}” ({task.id}) back{comment}"), Consent)

    async def revise(
        run: str, consent: Annotated[Consent, Resolve(ask_the_person)], text: str | None = None
    ) -> Result:
        """Ask the person whether to send back a waiting or kept task, and if so do it."""
        consent.require()
        async with opened(root) as project:
            revised: Result = plain(await project.revise(run, text, detach=True))
        return revised

    return revise
