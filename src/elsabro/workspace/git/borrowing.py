"""Making one repository that reads another's objects and has its own copy of everything else."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from elsabro.model.workspaces import GitPosition
from elsabro.workspace.git.command import FALLBACK_IDENTITY, ONE_PACK, Git, run_git, terminated
from elsabro.workspace.git.config import OVERRIDES, append_config, inherited_config
from elsabro.workspace.git.discovery import HEADS, position_of, read_text
from elsabro.workspace.git.index import folders_above, skip_paths
from elsabro.workspace.git.notes import Baseline, write_baseline
from elsabro.workspace.git.refs import KEPT, list_refs, overlapping

_COPIED = ("shallow", "info/exclude", "info/attributes", "info/grafts", "git-crypt/keys/default")
_PRIVATE_REFS = ("refs/stash", "refs/bisect/", "refs/rewritten/", "refs/worktree/", KEPT)
_REPEATABLE = {
    "GIT_AUTHOR_DATE": "2000-01-01T00:00:00Z",
    "GIT_COMMITTER_DATE": "2000-01-01T00:00:00Z",
    **FALLBACK_IDENTITY,
}


def stands_at(git: Git, start: GitPosition) -> bool:
    """Whether a repository is at `start` with no operation under way."""
    return position_of(git) == GitPosition(start.head, start.branch)


def borrow(source: Git, top: Path, prefix: str, start: GitPosition, hidden: Sequence[str]) -> Git:
    """Make a repository at `top` that is like `source` at `start`, with files only in `prefix`."""
    git = Git(top, top / ".git", top / ".git")
    for name in ("objects/info", "objects/pack", "refs/heads", "refs/tags", "info", "hooks"):
        (git.folder / name).mkdir(parents=True)
    (git.folder / "objects/info/alternates").write_bytes(terminated(_object_folders(source)))
    hooks = (f"hooks/{hook.name}" for hook in source.common.glob("hooks/*"))
    for name in (*_COPIED, *(hook for hook in hooks if not hook.endswith(".sample"))):
        _copy(source.common / name, git.folder / name)
    config = inherited_config(source, top)
    append_config(git, config + OVERRIDES)
    write_baseline(git, Baseline(start, _copy_refs(source, git, start), str(source.common)))

    is_sparse = dict(config).get("core.sparsecheckout", "false") != "false"
    same_index = stands_at(source, start)
    for index in (source.folder / "index", *source.folder.glob("sharedindex.*")):
        _copy(index, git.folder / index.name)
    # Finding that the copy holds the commit is several times quicker than reading the commit.
    if not same_index and (is_sparse or not _index_holds(git, start.head)):
        git.run("-c", "core.sparseCheckout=false", "read-tree", start.head or "--empty")
    if is_sparse and (same_index or _skip_missing(git, prefix)):
        _copy(source.folder / "info/sparse-checkout", git.folder / "info/sparse-checkout")
    elif prefix:
        (git.folder / "info/sparse-checkout").write_bytes(terminated([_pattern(prefix)]))
        append_config(git, [("core.sparsecheckout", "true"), ("core.sparsecheckoutcone", "false")])
    elif is_sparse:
        append_config(git, [("core.sparsecheckout", "false")])
    _exclude(git, [*hidden, *_copy_rules_above(source, git, prefix)])
    skip_unwanted(git, prefix, hidden)
    return git


def create(top: Path, branch: str, hidden: Sequence[str]) -> Git:
    """Make a repository with one commit of the files at `top`, whose id depends on them alone."""
    git = Git(top, top / ".git", top / ".git")
    run_git(top, "init", "--quiet", "--template=", f"--initial-branch={branch}")
    append_config(git, [("core.autocrlf", "false"), *OVERRIDES])
    (git.folder / "info").mkdir()
    _exclude(git, hidden)
    no_user_files = ("-c", "core.excludesFile=", "-c", "core.attributesFile=")
    run_git(top, *ONE_PACK, *no_user_files, "add", "--all", "--ignore-errors", highest_exit=1)
    tree = run_git(top, "write-tree").decode().strip()
    words = ("commit-tree", "--no-gpg-sign", "-m", "The files at the start", tree)
    head = git.with_env(_REPEATABLE).text("-c", "i18n.commitEncoding=UTF-8", *words)
    _write_ref(git, HEADS + branch, head)
    write_baseline(git, Baseline(GitPosition(head, branch), {HEADS + branch: head}, None))
    return git


def skip_unwanted(git: Git, prefix: str, hidden: Sequence[str]) -> None:
    """Keep git from looking at tracked files that lie outside `prefix` or are `hidden`."""
    if prefix:
        skip_paths(git, git.records("ls-files", "-z", "--", ".", f":(exclude,literal){prefix}"))
    if hidden:
        skip_paths(git, git.records("ls-files", "-z", "--", *(f":(literal){p}" for p in hidden)))


def _index_holds(git: Git, commit: str | None) -> bool:
    return commit is not None and not git.run("diff-index", "--cached", commit, "--")


def _skip_missing(git: Git, prefix: str) -> bool:
    """Take the files that are not there for those a sparse checkout leaves out. False if none."""
    missing = git.records("ls-files", "-z", "--deleted", "--", f":(literal){prefix}")
    skip_paths(git, missing)
    return bool(missing)


def _object_folders(source: Git) -> list[str]:
    """The source's objects, and those it borrows, since git follows only a few such links."""
    objects = source.common / "objects"
    lines = read_text(objects / "info/alternates").split("\n")
    borrowed = (line for line in lines if line and not line.startswith(("#", '"')))
    return [str(objects), *(os.path.normpath(objects / line) for line in borrowed)]


def _copy_refs(source: Git, git: Git, start: GitPosition) -> dict[str, str]:
    """Write the source's refs as one file, with HEAD at `start`. Returns all but symbolic ones."""
    refs = {n: v for n, v in list_refs(source).items() if not n.startswith(_PRIVATE_REFS)}
    if start.branch:
        branch = HEADS + start.branch
        for name in (branch, *overlapping(branch, refs)):
            refs.pop(name, None)
        if start.head:
            refs[branch] = start.head
    _write_ref(git, "HEAD", f"ref: {HEADS}{start.branch}" if start.branch else start.head or "")
    for name in [name for name, value in refs.items() if value.startswith("ref: ")]:
        _write_ref(git, name, refs.pop(name))
    (git.folder / "packed-refs").write_bytes(terminated(f"{v} {n}" for n, v in refs.items()))
    return refs


def _write_ref(git: Git, name: str, value: str) -> None:
    (git.folder / name).parent.mkdir(parents=True, exist_ok=True)
    (git.folder / name).write_bytes(terminated([value]))


def _copy_rules_above(source: Git, git: Git, prefix: str) -> list[str]:
    """Copy the ignore rules and attributes that reach the project from above; return the paths."""
    if not prefix:
        return []
    append_config(git, [("sparse.expectfilesoutsideofpatterns", "true")])
    folders = ["", *(f"{folder}/" for folder in folders_above(prefix.removesuffix("/")))]
    paths = [folder + name for folder in folders for name in (".gitignore", ".gitattributes")]
    for path in paths:
        _copy(source.top / path, git.top / path)
    return paths


def _copy(source: Path, target: Path) -> None:
    """Copy a file or a folder, if there is one."""
    with suppress(FileNotFoundError):
        if source.is_dir():
            shutil.copytree(source, target, ignore_dangling_symlinks=True)
        elif source.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, target)


def _exclude(git: Git, paths: Sequence[str]) -> None:
    with (git.folder / "info/exclude").open("ab") as file:
        file.write(terminated(["", *map(_pattern, paths)]))


def _pattern(path: str) -> str:
    """The pattern of an ignore file that matches just this path."""
    return "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path).replace("\n", "?")
