"""`land --pr`: pushing each kept branch, and opening or updating its pull request with `gh`."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import msgspec

from elsabro.api.driving import Driving
from elsabro.engine.runtime import Runtime
from elsabro.model.errors import BadInput
from elsabro.model.evidence import Evidence
from elsabro.model.ids import RunId
from elsabro.model.landing import Landing, Pushed
from elsabro.model.text import markdown_text, printable
from elsabro.morning.kept import Kept, find_kept
from elsabro.night.reporting import account_of
from elsabro.store import tasks
from elsabro.workspace.git.refs import require_repository

_TIMEOUT_SECONDS = 600
_MAX_TITLE, _MAX_BODY = 256, 60_000
"""GitHub's limits, in characters."""


class _Failed(Exception):
    """`git push` or `gh` has failed. The argument says how."""


class _PullRequest(msgspec.Struct):
    url: str
    state: str


async def open_pull_requests(
    runtime: Runtime, driving: Driving, named: Sequence[RunId], say: Callable[[str], object]
) -> Landing:
    checkout, in_thread = runtime.checkout.path, runtime.storage.in_thread
    kept, left = await find_kept(runtime, driving, named)
    pushed: dict[RunId, Pushed] = {}
    for one in kept:
        run, after, evidence = one.task.run, one.after, one.state.evidence
        if after and not (after.pull_request or after.run in pushed):
            left.append(one.left_behind())
            continue
        if run not in named and evidence and any(f.code == "SECRET" for f in evidence.flags):
            left.append(one.left("It holds a secret. To push it all the same, name it."))
            continue
        say(f"Pushing “{one.task.title}”")
        earlier = runtime.state_of(after.run).branch if after else None
        try:
            pushed[run] = await in_thread(_publish, checkout, one, earlier)
        except _Failed as failure:
            left.append(one.left(str(failure)))
            continue
        if url := pushed[run].url:
            await runtime.store.write(partial(tasks.update, run=run, pull_request=url))
    return Landing(pushed=[*pushed.values()], left=left)


def _publish(checkout: Path, one: Kept, earlier: str | None) -> Pushed:
    """`earlier` is the branch of its predecessor. One that is merged or closed is left alone."""
    remote, has_gh = _remote(checkout, one.base), shutil.which("gh") is not None
    found = _find(checkout, one.branch, one.task.pull_request) if has_gh else None
    known = one.after.pull_request if one.after else None
    before = _find(checkout, earlier, known) if has_gh and earlier else None
    base = earlier if earlier and not (before and before.state == "MERGED") else one.base
    result = partial(Pushed, one.task.run, one.task.title, one.branch, base)
    if found and found.state != "OPEN":
        return result(found.url)
    _run(checkout, "git", "push", "--quiet", "--", remote, f"{one.tip}:refs/heads/{one.branch}")
    if not has_gh:
        return result(None)
    title = printable(one.task.title)[:_MAX_TITLE]
    options, body = (f"--title={title}", f"--base={base}", "--body-file=-"), _body(one)
    if found:
        _run(checkout, "gh", "pr", "edit", found.url, *options, stdin=body)
        return result(found.url)
    printed = _run(checkout, "gh", "pr", "create", f"--head={one.branch}", *options, stdin=body)
    return result(printed.split()[-1])


def _find(checkout: Path, branch: str, known: str | None) -> _PullRequest | None:
    """The task's own pull request, or else an open one of its branch, as a kill may leave."""
    words = ("gh", "pr", "list", f"--head={branch}", "--state=all", "--json=url,state")
    listed = msgspec.json.decode(_run(checkout, *words), type=list[_PullRequest])
    own = [one for one in listed if one.state == "OPEN"] or [o for o in listed if o.url == known]
    return own[0] if own else None


def _remote(checkout: Path, base: str) -> str:
    """The remote to which git would push the base branch."""
    git = require_repository(checkout)
    remotes = git.lines("remote")
    keys = (f"branch.{base}.pushRemote", "remote.pushDefault", f"branch.{base}.remote")
    chosen = [git.text("config", key, highest_exit=1) for key in keys]
    for name in (*chosen, "origin", *remotes * (len(remotes) == 1)):
        if name in remotes:
            return name
    hint = "Add one with `git remote add origin URL`, or set `remote.pushDefault`."
    raise BadInput("NO_REMOTE", "This repository has no remote to push to.", hint)


def _run(checkout: Path, *argv: str, stdin: str = "") -> str:
    """Run a program as the user would, with their logins and their `pre-push` hook."""
    what = " ".join(argv[: 2 if argv[0] == "git" else 3])
    try:
        done = subprocess.run(
            argv,
            cwd=checkout,
            env=os.environ | {"GH_PROMPT_DISABLED": "1", "GH_FORCE_TTY": "", "CLICOLOR_FORCE": "0"},
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise _Failed(f"`{what}` did not end within {_TIMEOUT_SECONDS} s.") from None
    if done.returncode:
        raise _Failed(f"`{what}` failed.\n{done.stderr.strip()}")
    return done.stdout


def _body(one: Kept) -> str:
    account, evidence = account_of(one.state), one.state.evidence
    lines = [
        *(
            f"- {markdown_text(line.removeprefix('- '))}"
            for line in account.summary.splitlines()
            if line.strip()
        ),
        *(f"- **Caveat:** {markdown_text(caveat)}" for caveat in account.caveats),
        *(f"- **Assumption:** {markdown_text(assumed)}" for assumed in account.assumptions),
    ]
    parts = [
        f"Closes #{one.task.number}." if one.task.number is not None else "",
        "\n".join(lines)[: _MAX_BODY // 2],
        "### Evidence",
        "\n".join(_evidence_lines(evidence)) if evidence else "No check ran on these files.",
        f"Made by elsabro, in {one.task.run}. Commits added to the branch by hand were not checked.",
    ]
    return printable("\n\n".join(filter(None, parts)))[:_MAX_BODY]


def _evidence_lines(evidence: Evidence) -> Iterator[str]:
    yield f"- Verdict: **{evidence.verdict}**"
    for check in evidence.checks:
        yield f"- {markdown_text(check.name)}: {check.status.replace('_', ' ')}"
    if (tests := evidence.tests).after is not None:
        yield f"- Tests: {tests.after:,} ran, {len(tests.added):,} new, {len(tests.missing):,} gone"
    yield from (f"- `{flag.code}`: {markdown_text(flag.message)}" for flag in evidence.flags)
    yield from (f"- {markdown_text(note)}" for note in evidence.notes)
