"""The tools that a model may call by itself. Their docstrings are what it reads.

None of them answers a question or pulls work into the checkout, and none can raise a budget.
"""

import asyncio
import time
from pathlib import Path
from typing import Annotated, Any

import msgspec
from pydantic import Field

from elsabro.mcp.commands import Command, Result, opened, refusal, result_of, words_of
from elsabro.model.night import NightOptions
from elsabro.model.values import plain
from elsabro.model.workspaces import Mode

_LONGEST_WAIT = 50
"""Seconds. Many clients give a request up after a minute."""
_MAX_PATCH_BYTES = 100_000
READ_ONLY = frozenset(
    {"runs", "status", "logs", "validate", "graph", "agents", "collab_list", "collab_info"}
    | {"interrupt_list", "interrupt_show", "interrupt_history", "circuit_status", "fallback_stats"}
    | {"checkpoint_list", "checkpoint_show", "checkpoint_diff", "checkpoint_verify"}
    | {"bulkhead_status", "diff", "report"}
)


class Tools:
    def __init__(self, root: Path, command: Command) -> None:
        self._root = root
        self._command = command

    async def _call(
        self, name: str, *operands: str | None, stdin: str = "", **options: Any
    ) -> Result:
        return result_of((await self._command(words_of(name, operands, options), stdin))[1])

    async def run(
        self,
        flow: str,
        inputs: dict[str, Any] | None = None,
        max_usd: float | None = None,
        max_calls: int | None = None,
        dry_run: bool = False,
        title: str | None = None,
        branch: str | bool = False,
        base: str | None = None,
        mode: Mode | None = None,
    ) -> Result:
        """Start a flow, such as `develop`, in the background. Follow it with `status`.

        With `branch`, a name or true, its work goes to a new git branch that begins at `base`, and
        the checkout stays as it is.
        """
        options: dict[str, Any] = {"max_usd": max_usd, "max_calls": max_calls, "dry_run": dry_run}
        options |= {"title": title, "branch": branch, "base": base}
        options |= {"isolated": mode == "isolated", "in_place": mode == "inPlace"}
        given = msgspec.json.encode(inputs or {}).decode()
        return await self._call("run", flow, stdin=given, inputs="-", detach=not dry_run, **options)

    async def night(
        self,
        tasks: list[str | dict[str, Any]] | None = None,
        max_usd: float | None = None,
        until: str | None = None,
        parallel: int | None = None,
        flow: str | None = None,
        base: str | None = None,
        retry: bool = False,
        dry_run: bool = False,
    ) -> Result:
        """Queue tasks, and work on the queue in the background. Follow it with `report`.

        A task is a text, or `{title, body, number, after}`. Each gets a git branch, and waits there
        for the person's review. `until` is a time such as 07:00, after which no task starts.
        """
        async with opened(self._root) as project:
            last = (await project.report()).night
            goes_on = project.nights.plan([], NightOptions()).tasks
        if last and goes_on and (max_usd or 0) > last.max_usd:
            message = (
                f"The night has a budget of ${last.max_usd:,.2f}, and a model cannot raise it."
            )
            raise refusal("NOT_A_PERSON", message, "Ask the person to run `elsabro night`.")
        options: dict[str, Any] = {"max_usd": max_usd, "until": until, "parallel": parallel}
        options |= {"flow": flow, "base": base, "retry": retry}
        options |= {"dry_run": dry_run, "detach": not dry_run}
        listed = msgspec.json.encode(tasks).decode()
        return await self._call("night", None if tasks is None else "-", stdin=listed, **options)

    async def night_stop(self) -> Result:
        """Halt the night. `night` goes on with it."""
        return await self._call("night", stop=True)

    async def report(self, since: str | None = None) -> Result:
        """Show the latest night's tasks, and all else that waits for the person."""
        return await self._call("report", since=since)

    async def resume(
        self, run: str | None = None, reload: bool = False, from_node: str | None = None
    ) -> Result:
        """Go on with a run in the background, by default the newest unfinished one."""
        options: dict[str, Any] = {"from": from_node, "reload": reload, "detach": True}
        return await self._call("resume", run, **options)

    async def cancel(self, run: str, reason: str | None = None) -> Result:
        """End a run. Its work is kept."""
        return await self._call("cancel", run, reason=reason)

    async def runs(self, limit: int = 20) -> Result:
        """List runs, newest first."""
        return await self._call("runs", limit=limit)

    async def status(self, run: str | None = None, wait_seconds: float = 0) -> Result:
        """Show a run, by default the newest. While it is ACTIVE, wait `wait_seconds`, at most 50."""
        until = time.monotonic() + min(wait_seconds, _LONGEST_WAIT)
        while (found := await self._call("status", run))["status"] == "ACTIVE":
            if time.monotonic() >= until:
                break
            await asyncio.sleep(0.2)
        return found

    async def logs(
        self, run: str, after: int = 0, limit: Annotated[int, Field(ge=1)] = 200
    ) -> Result:
        """Read a run's events that follow number `after`."""
        items = []
        async with opened(self._root) as project:
            async for event in project.events(run, after=after):
                items.append(event)
                if len(items) == limit:
                    break
        return {"items": items}

    async def diff(
        self, run: str | None = None, question: str | None = None, patch: bool = False
    ) -> Result:
        """List the files that a run has changed, or those that a `question` is about.

        `patch` adds the changed lines, up to 100,000 bytes of them.
        """
        async with opened(self._root) as project:
            diff = await project.diff(run, question=question)
        result = {"files": plain(diff.files)}
        if patch:
            result["patch"] = diff.patch[:_MAX_PATCH_BYTES].decode(errors="backslashreplace")
            result["truncated"] = len(diff.patch) > _MAX_PATCH_BYTES
        return result

    async def pull_branch(self, run: str, name: str | None = None) -> Result:
        """Commit a run's work to a git branch. The checkout does not change."""
        async with opened(self._root) as project:
            pulled: Result = plain(await project.pull(run, branch=name or True))
        return pulled

    async def validate(self, flow: str) -> Result:
        """Check a flow without running it."""
        return await self._call("validate", flow)

    async def graph(self, flow: str) -> Result:
        """Draw a flow in Mermaid."""
        return await self._call("graph", flow)

    async def agents(self) -> Result:
        """List the agents that flows can name."""
        return await self._call("agents")

    async def interrupt_list(self, run: str | None = None, limit: int = 20) -> Result:
        """List the questions that wait for a person."""
        return await self._call("interrupt list", run=run, limit=limit)

    async def interrupt_show(self, id: str) -> Result:
        """Show a question in full."""
        return await self._call("interrupt show", id)

    async def interrupt_history(self, type: str | None = None, limit: int = 20) -> Result:
        """List the latest questions and their answers."""
        return await self._call("interrupt history", type=type, limit=limit)

    async def interrupt_cancel(self, id: str, reason: str | None = None) -> Result:
        """Close a question unanswered. Its run ends, and the guarded step never runs."""
        return await self._call("interrupt cancel", id, reason=reason)

    async def checkpoint_save(self, name: str | None = None, run: str | None = None) -> Result:
        """Save the workspace's files and a run's state."""
        return await self._call("checkpoint save", name, run=run)

    async def checkpoint_list(
        self, run: str | None = None, limit: int = 20, offset: int = 0
    ) -> Result:
        """List checkpoints, newest first."""
        return await self._call("checkpoint list", run=run, limit=limit, offset=offset)

    async def checkpoint_show(self, id: str) -> Result:
        """Show a checkpoint, by its id or name."""
        return await self._call("checkpoint show", id)

    async def checkpoint_diff(self, a: str, b: str | None = None) -> Result:
        """Compare two checkpoints, or one with the present."""
        return await self._call("checkpoint diff", a, b)

    async def checkpoint_restore(
        self,
        id: str,
        dry_run: bool = False,
        files_only: bool = False,
        state_only: bool = False,
        everything: bool = False,
    ) -> Result:
        """Return files and state to a checkpoint. Restoring `undoCheckpointId` undoes that.

        It keeps changes that the run did not make, unless `everything` is set.
        """
        options: dict[str, Any] = {"files_only": files_only, "state_only": state_only}
        return await self._call(
            "checkpoint restore", id, dry_run=dry_run, everything=everything, **options
        )

    async def checkpoint_fork(self, id: str, into: str | None = None) -> Result:
        """Make a new run from a checkpoint, with its files in the folder `into`."""
        return await self._call("checkpoint fork", id, into=into)

    async def checkpoint_delete(self, id: str) -> Result:
        """Delete one checkpoint for good."""
        return await self._call("checkpoint delete", id)

    async def checkpoint_prune(self) -> Result:
        """Delete what the retention settings no longer keep."""
        return await self._call("checkpoint prune")

    async def checkpoint_verify(self) -> Result:
        """Check the store for damage."""
        return await self._call("checkpoint verify")

    async def collab_list(self) -> Result:
        """List the team patterns, and what each is best for."""
        return await self._call("collab list")

    async def collab_info(self, pattern: str) -> Result:
        """Show a pattern's keys and its cost in calls."""
        return await self._call("collab info", pattern)

    async def collab_run(
        self, pattern: str, task: str, config: dict[str, Any] | None = None
    ) -> Result:
        """Have a team work on a task, in the background. Follow it with `status`."""
        async with opened(self._root) as project:
            request = project.team_request(pattern, task, config)
            started = await project.run_processes(attached=False).submit(request)
        return await self.status(started)

    async def collab_auto(self, task: str) -> Result:
        """Choose a pattern for a task, and run it in the background."""
        return await self.collab_run("auto", task)

    async def circuit_status(self) -> Result:
        """Show each agent's circuit breaker."""
        return await self._call("circuit status")

    async def circuit_reset(self, agent: str) -> Result:
        """Close an agent's circuit breaker."""
        return await self._call("circuit reset", agent)

    async def bulkhead_status(self) -> Result:
        """Show the slots for agent calls, and their queues."""
        return await self._call("bulkhead status")

    async def bulkhead_prioritize(self, run: str) -> Result:
        """Move a run ahead in every queue."""
        return await self._call("bulkhead prioritize", run)

    async def fallback_stats(self) -> Result:
        """Count the fallbacks that were used."""
        return await self._call("fallback stats")
