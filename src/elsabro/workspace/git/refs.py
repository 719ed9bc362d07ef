"""Questions about a repository's commits and branches, and moving a branch."""

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from elsabro.model.errors import BadInput, ElsabroError
from elsabro.workspace.git.command import Git, has_git
from elsabro.workspace.git.discovery import HEADS, prefix_of, read_text, repository_of

KEPT = "refs/elsabro/"

_SLUG_LENGTH = 40
_NOT_IN_A_REF = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|(^|/)[./]|(\.lock)(/|$)|[./]$")
"""The rules of `git check-ref-format`."""

_MAX_PATHSPECS = 500


def require_repository(checkout: Path) -> Git:
    """The checkout's repository, for a request that makes no sense without one."""
    if not has_git():
        raise BadInput("GIT_MISSING", "A branch needs git, which is not installed.", "Install it.")
    if git := repository_of(checkout):
        return git
    raise BadInput(
        "NOT_A_REPOSITORY",
        f"A branch needs a git repository, and {checkout} is not part of one.",
        "Run `git init` and make a commit, or leave out --branch.",
    )


def resolve(checkout: Path, ref: str) -> str:
    """The commit that a user's name for one stands for."""
    git = require_repository(checkout)
    if commit := find_commit(git, ref):
        return commit
    if ref == "HEAD":
        message = "The checkout has no commit for a branch to start from."
        raise BadInput("UNKNOWN_REF", message, "Make a first commit, or leave out --branch.")
    hint = "Give a branch, a tag or a commit; `git branch --all` lists the branches."
    raise BadInput("UNKNOWN_REF", f"{ref!r} names no commit of this repository.", hint)


def find_commit(git: Git, name: str) -> str | None:
    if "\0" in name or name.startswith("^"):
        return None
    verify = ("rev-parse", "--verify", "--quiet", "--end-of-options")
    # In two steps, since a name such as `:/text` would take the suffix as part of itself.
    found = git.text(*verify, name, highest_exit=128)
    if not re.fullmatch("[0-9a-f]+", found):
        return None
    return git.text(*verify, f"{found}^{{commit}}", highest_exit=1) or None


def has_uncommitted(checkout: Path) -> bool:
    """Whether the project has staged, unstaged or untracked changes."""
    git = require_repository(checkout)
    project = f":(literal){prefix_of(git, checkout)}"
    return bool(git.run("status", "--porcelain", "--untracked-files=normal", "--", project))


def as_committed(folder: Path, commit: str, paths: Sequence[str]) -> list[str]:
    """Those of a project's `paths` that are as the commit has them, or that both it and they lack."""
    git = repository_of(folder) if has_git() else None
    if not (git and find_commit(git, commit)):  # a step has removed the repository
        return []
    prefix, options = prefix_of(git, folder), ("--name-only", "--no-renames", "-z")
    # Git reads every file that it is asked about, since a workspace's index is a copy.
    named = [f":(literal){prefix}{path}" for path in paths] if len(paths) <= _MAX_PATHSPECS else []
    differing = set(git.records("diff", *options, commit, "--", *named))
    alike = [path for path in paths if prefix + path not in differing]
    tracked = set(git.records("ls-files", "-z")) if alike else set()
    return [p for p in alike if prefix + p in tracked or not os.path.lexists(folder / p)]


def ignored_paths(checkout: Path, patterns: Iterable[str]) -> list[str]:
    """The outermost paths of the project that git or `patterns` ignore. None are known outside git."""
    if not (has_git() and (git := repository_of(checkout))):
        return []
    prefix, rules = prefix_of(git, checkout), [f"--exclude={pattern}" for pattern in patterns]
    words = ("ls-files", "-z", "--others", "--ignored", "--directory", "--exclude-standard", *rules)
    found = git.records(*words, "--", f":(literal){prefix}")
    # Git also lists a folder that is not ignored itself, if all that it holds is.
    paths = [path.removeprefix(prefix) for path in found]
    return [
        path.rstrip("/")
        for path, following in pairwise([*paths, ""])
        if path and not (path.endswith("/") and following.startswith(path))
    ]


def list_refs(git: Git, *patterns: str) -> dict[str, str]:
    """The object of each ref, by full name. A symbolic ref has `ref: TARGET` in its place."""
    lines = git.lines("for-each-ref", "--format=%(refname) %(objectname) %(symref)", *patterns)
    rows = (line.split(" ") for line in lines)
    return {name: f"ref: {target}" if target else value for name, value, target in rows}


def branch_tip(checkout: Path, name: str) -> str | None:
    return list_refs(require_repository(checkout), HEADS + name).get(HEADS + name)


def is_checked_out(checkout: Path, name: str) -> bool:
    """Whether any worktree is on the branch, or is rebasing or bisecting it."""
    git = require_repository(checkout)
    if f"branch {HEADS}{name}" in git.lines("worktree", "list", "--porcelain"):
        return True
    return any(
        read_text(folder / file).removeprefix(HEADS) == name
        for folder in (git.common, *git.common.glob("worktrees/*"))
        for file in ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")
    )


def is_ancestor(checkout: Path, a: str, b: str) -> bool:
    """Whether the commit `a` is `b` or is in its history."""
    return contains(require_repository(checkout), b, a)


def contains(git: Git, commit: str, ancestor: str) -> bool:
    return commit == ancestor or not git.run("rev-list", "-1", ancestor, f"^{commit}", "--")


def merge_base(checkout: Path, a: str, b: str) -> str | None:
    return require_repository(checkout).text("merge-base", a, b, highest_exit=1) or None


def is_valid_ref(name: str) -> bool:
    return bool(name) and not _NOT_IN_A_REF.search(name)


def check_branch_name(name: str) -> None:
    if not is_valid_ref(name) or name.startswith("-") or name in ("HEAD", "@"):
        hint = "Use letters, digits, `-` and `/`, as in fix/login-form."
        raise BadInput("INVALID_BRANCH", f"Git does not allow {name!r} as a branch's name.", hint)


def overlapping(name: str, others: Iterable[str]) -> list[str]:
    """The names that cannot exist beside `name`, because one would be the other's folder."""
    return [o for o in others if o.startswith(f"{name}/") or name.startswith(f"{o}/")]


def is_free(checkout: Path, name: str) -> bool:
    """Whether a branch of this name can be created."""
    refs = list_refs(require_repository(checkout), HEADS + name.partition("/")[0])
    return HEADS + name not in refs and not overlapping(HEADS + name, refs)


def slug(title: str) -> str:
    """A short form of any title that can be part of a ref's name."""
    plain = unicodedata.normalize("NFKD", title.casefold())
    letters = "".join(letter for letter in plain if not unicodedata.combining(letter))
    text = "-".join(re.findall("[a-z0-9]+", letters.lower()))
    if len(text) > _SLUG_LENGTH:
        text = text[: _SLUG_LENGTH + 1].rpartition("-")[0] or text[:_SLUG_LENGTH]
    return text or "run"


def move_branch(checkout: Path, name: str, new: str, old: str | None) -> bool:
    """Set a branch to `new` if it is at `old`, or for None if it does not exist."""
    return swap_ref(require_repository(checkout), HEADS + name, new, old)


def delete_branch(checkout: Path, name: str, old: str) -> None:
    """Delete a branch. It fails if the branch is not at `old`."""
    require_repository(checkout).run("update-ref", "--no-deref", "-d", HEADS + name, old)


def swap_ref(git: Git, ref: str, new: str, old: str | None) -> bool:
    """Compare and swap. False if the ref is not at `old`; any other failure is raised."""
    try:
        git.run("update-ref", "--no-deref", "-m", "elsabro: deliver a run", ref, new, old or "")
    except ElsabroError:
        if (git.text("rev-parse", "--verify", "--quiet", ref, highest_exit=1) or None) == old:
            raise
        return False
    return True


def commit_holds(checkout: Path, commit: str, text: str) -> bool:
    """Whether a file of the commit holds a text, or its longest line if it has several."""
    if not (has_git() and (git := repository_of(checkout))):
        return False
    line = os.fsencode(max(text.split("\n"), key=len))  # never an argument, which others can see
    words = ("grep", "--files-with-matches", "--fixed-strings", "-f", "-", commit, "--")
    return bool(git.run(*words, stdin=line, highest_exit=1))
