"""Trying commits out: the user's commit hooks and the checks, each in a clean copy."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

from elsabro.durable import Container
from elsabro.engine.runtime import Runtime
from elsabro.engine.steps.limits import TimeLimit
from elsabro.evidence.gathering import verify_tree
from elsabro.evidence.host import Host
from elsabro.model.evidence import Evidence
from elsabro.model.text import first_few
from elsabro.morning.combining import Files, Refused
from elsabro.workspace.git import landing

_MAX_QUOTED = 1500
_COMMIT = """
commit() { git commit --quiet --no-gpg-sign --cleanup=whitespace --message="$1" >&2; }
git reset --quiet "$1" && git reset --quiet --soft "$2" || exit
git var GIT_COMMITTER_IDENT >/dev/null 2>&1 ||
    { git config user.name elsabro; git config user.email elsabro@localhost; }
commit "$3" || { ! git diff --quiet && git add --update && commit "$3"; } || exit
git diff-tree -r --patch --binary "$1" HEAD | base64
echo :
git cat-file commit HEAD | base64
"""
"""Commits $1 anew on $2 with the message $3, and prints what the hooks made of it. A formatter's
hook mends files and then fails, so after one that has edited files there is a second attempt."""


class Copies:
    """The trial of commits that descend from the one at which the current run began."""

    def __init__(self, runtime: Runtime, files: Files, checks: Sequence[Mapping[str, Any]]) -> None:
        self._checkout, self._files, self._checks = runtime.checkout.path, files, checks
        self._has_hooks = landing.has_commit_hooks(self._checkout)
        self._failures: dict[str, str | None] = {}

    async def through_hooks(self, commit: str, parent: str, message: str) -> str:
        if not self._has_hooks:
            return commit
        with Container("hooks", "shell", node="hooks"):
            host = Host()
            source, _ = await host.dependencies()
            async with host.copy(host.keep(await self._files.at(commit)), source) as copy:
                with TimeLimit(host.settings.checks.timeout):
                    argv = ["sh", "-c", _COMMIT, "sh", commit, parent, message]
                    done = await copy.launcher.run(argv, stdin=b"")
                if done.exit_code:
                    raise Refused(copy.redact(done.stderr).strip()[-_MAX_QUOTED:])
        patch, raw = map(base64.b64decode, done.stdout.split(":"))
        message = raw.partition(b"\n\n")[2].decode(errors="replace")
        return await host.in_thread(
            lambda: landing.amended(self._checkout, commit, [parent], message, patch=patch)
        )

    async def failure_of(self, commit: str) -> str | None:
        if commit not in self._failures:
            self._failures[commit] = await self._verify(commit)
        return self._failures[commit]

    async def _verify(self, commit: str) -> str | None:
        for checks in self._checks:
            with Container("checks", "verify", node="checks"):
                evidence = await verify_tree(await self._files.at(commit), checks)
            if evidence.verdict == "failed":
                return _failure(evidence)
        return None


def _failure(evidence: Evidence) -> str:
    failed = [check for check in evidence.checks if check.status == "failed"]
    what = first_few(evidence.tests.broken or [f"`{check.command}`" for check in failed])
    return f"{what}.\n{failed[0].output.strip()[-_MAX_QUOTED:] if failed else ''}".strip()
