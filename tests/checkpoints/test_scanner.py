"""The scanner held against real git, and its shortcuts held against a scan that takes none."""

import errno
import mmap
import os
import random
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from elsabro.store import blobs
from elsabro.store.sqlite import SqliteDatabase
from elsabro.workspace import scan as scanning
from elsabro.workspace.ignore import ignores
from elsabro.workspace.objects import Objects
from elsabro.workspace.scan import Scanner, ScanOptions
from elsabro.workspace.trees import Content, Trees
from elsabro.workspace.write import apply, obstacles, write_tree
from support.checkpoints import contents

OPTIONS = ScanOptions()
HIDDEN = (".planning",)
NAMES = ["a", "b", "B", "c.log", "D.LOG", "out", "Out", ".env"]
PATTERNS = [
    "a",
    "/b",
    "*.log",
    "!c.log",
    "out/",
    "!out",
    "a/*",
    "!a/b",
    "**/b/out",
    ".env",
    "!.env",
]
WATCHES = sys.platform == "linux"


@pytest.fixture
def trees():
    database = SqliteDatabase(None, "blobs", blobs.MIGRATIONS)
    yield Trees(Objects(database))
    database.close()


@pytest.fixture
def scanner(trees, workspace, monkeypatch):
    """One that watches however few files there are."""
    monkeypatch.setattr(scanning, "WATCH_FROM_FILES", 0)
    made = Scanner(trees.objects, workspace.root, None, hidden=HIDDEN)
    yield made
    made.close()


@pytest.fixture
def listed(monkeypatch):
    """The folders that have been listed."""
    folders, real = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: folders.append(path) or real(path))
    return folders


def afresh(trees, root, options=OPTIONS, **how):
    return Scanner(trees.objects, root, None, hidden=HIDDEN, **how).scan(options)


def paths(trees, scan):
    return set(trees.changed_files(None, scan.tree))


def reads(scanner, options=OPTIONS):
    told = []
    return scanner.scan(options, lambda files, size: told.append(files)), len(told)


def start_watching(scanner):
    scanner.scan(OPTIONS)
    return scanner.scan(OPTIONS)


def some_path(pick, root):
    return root.joinpath(*pick.choices(NAMES, k=pick.randint(1, 3)))


def some_rules(pick):
    return "\n".join(pick.sample(PATTERNS, pick.randint(0, 3)))


def put(path, text="x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def disturb(pick, root):
    """Make one change at random, if the files allow it."""
    there = [root / os.fsdecode(path) for path in sorted(contents(root))] or [root / "a"]
    old, new, text = pick.choice(there), some_path(pick, root), str(pick.random())
    changes = [
        lambda: put(new, text),
        lambda: put(new, text),
        lambda: put(old, text),
        lambda: new.mkdir(parents=True),
        lambda: old.rename(new),
        lambda: old.rename(root / pick.choice(NAMES)),
        lambda: shutil.rmtree(old) if old.is_dir() else old.unlink(),
        lambda: old.chmod(pick.choice([0o700, 0o755])),
        lambda: new.symlink_to("/nowhere/at/all") if text < "0.3" else None,
        lambda: os.truncate(old, 1),
        lambda: put(old.parent / ".gitignore", some_rules(pick)),
    ]
    with suppress(OSError):
        pick.choice(changes)()


@pytest.mark.parametrize("seed", range(12))
def test_ignored_means_what_it_means_to_git(trees, workspace, seed):
    pick, home = random.Random(seed), Path.home()
    repositories = [workspace.root, workspace / "nested"]
    put(home / ".config/git/ignore", some_rules(pick))
    if seed % 2:
        put(home / "dotfiles/rules", some_rules(pick))
        put(home / "dotfiles/git", "[core]\nexcludesFile = ~/rules")
        put(home / "dotfiles/main", "[include]\npath = dotfiles/git")
        (home / "rules").symlink_to("dotfiles/rules")
        (home / ".gitconfig").symlink_to("dotfiles/main")
    for top in repositories:
        workspace.git("init", str(top))
        put(top / ".git/info/exclude", some_rules(pick))
        workspace.git("-C", str(top), "config", "core.ignoreCase", pick.choice(["on", "false"]))
        for path in (some_path(pick, top) for _ in range(40)):
            with suppress(OSError):
                put(path)
                if pick.random() < 0.3:
                    put(path.with_name(".gitignore"), some_rules(pick))

    def by_git(folder):
        found = workspace.git("-C", str(folder), "ls-files", "-z", "-o", "--exclude-standard")
        return set(found.split("\0")) - {"", "nested/"}

    scan = afresh(trees, workspace.root)

    expected = by_git(workspace.root) | {f"nested/{path}" for path in by_git(repositories[1])}
    assert paths(trees, scan) == expected
    assert scan.repositories == [b"nested/.git"]
    rules, everything = trees.snapshot(scan.tree).rules, contents(workspace.root)
    files = [path for path, what in everything.items() if what[0] == "file"]
    assert {os.fsdecode(path) for path in files if not ignores(rules, path, False)} == expected


def test_a_change_to_the_users_git_settings_counts_at_once(trees, workspace, scanner):
    workspace.git("init")
    workspace.write("deep/.env", "x")
    assert paths(trees, start_watching(scanner)) == {"deep/.env"}
    put(Path.home() / "rules", ".ENV")
    workspace.git("config", "--global", "core.excludesFile", "~/rules")
    workspace.git("config", "core.ignoreCase", "true")
    assert scanner.glance(OPTIONS) is None
    assert paths(trees, scanner.scan(OPTIONS)) == set()


@pytest.mark.parametrize("seed", range(8))
def test_a_watched_scan_gives_what_a_full_one_does(trees, workspace, scanner, seed):
    pick, root = random.Random(seed), workspace.root
    workspace.git("init")
    history = [None]
    for _ in range(60):
        for _ in range(pick.randint(0, 4)):
            disturb(pick, root)
        if pick.random() < 0.06:
            workspace.git(*pick.choice([("add", "-f", "."), ("read-tree", "--empty")]))
        if pick.random() < 0.04 and (root / "a").is_dir():
            workspace.git("init", "a")
            workspace.git("-C", "a", "commit", "--allow-empty", "-m", "first")
        options = ScanOptions(covered=pick.choice(history[-2:]) if seed % 2 else None)
        scan = scanner.glance(options) or scanner.scan(options)
        assert scan == afresh(trees, root, options)
        history.append(scan.tree)


def test_a_watched_scan_lists_only_the_way_to_a_change(workspace, scanner, listed):
    for path in ("a/b/file", "a/c/file", "d/file"):
        workspace.write(path, "x")
    first = start_watching(scanner)
    assert scanner.glance(OPTIONS) == first or not WATCHES
    workspace.write("a/b/file", "y")
    assert scanner.glance(OPTIONS) is None
    listed.clear()
    assert scanner.scan(OPTIONS) != first
    assert len(listed) == (3 if WATCHES else 5)
    listed.clear()
    scanner.scan(OPTIONS, full=True)
    assert len(listed) == 5


def test_the_index_and_the_covered_tree_count_in_folders_that_did_not_change(
    trees, workspace, scanner
):
    workspace.git("init")
    workspace.write(".gitignore", "*.log")
    workspace.write("a/b/c.log", "x")
    without = start_watching(scanner)

    workspace.git("add", "-f", "a/b/c.log")
    assert scanner.glance(OPTIONS) is None
    tracked = scanner.scan(OPTIONS)
    assert paths(trees, tracked) == {".gitignore", "a/b/c.log"}

    workspace.git("read-tree", "--empty")
    assert scanner.scan(OPTIONS) == without
    assert scanner.scan(ScanOptions(covered=tracked.tree)) == tracked


def swap_folders(root):
    (root / "a").rename(root / "spare")
    (root / "d").rename(root / "a")
    (root / "spare").rename(root / "d")


def replace_the_root(root):
    shutil.copytree(root.rename(root.with_name("old")), root)
    put(root / "a/b/file", "new")


def write_through_an_old_link(root):
    put(root.with_name("link"), "new")


def write_through_a_new_link(root):
    os.link(root / "a/b/file", root / "link")
    put(root / "link", "new")


def write_to_a_mapping(root):
    with (root / "a/b/file").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[0] = 0


def overflow_the_queue(root):
    limit = Path("/proc/sys/fs/inotify/max_queued_events")
    for _ in range(int(limit.read_text()) // 2 if WATCHES else 1):
        os.utime(root / "one")
        os.utime(root / "two")
    put(root / "a/b/file", "new")


@pytest.mark.parametrize(
    "change",
    [
        swap_folders,
        replace_the_root,
        write_through_an_old_link,
        write_through_a_new_link,
        write_to_a_mapping,
        overflow_the_queue,
    ],
)
def test_a_watched_scan_misses_no_awkward_change(trees, workspace, scanner, change):
    for path in ("a/b/file", "d/b/file", "e/linked", "one", "two"):
        workspace.write(path, path)
    os.link(workspace / "e/linked", workspace.root.with_name("link"))
    before = start_watching(scanner)

    change(workspace.root)

    assert scanner.glance(OPTIONS) is None
    assert before != scanner.scan(OPTIONS) == afresh(trees, workspace.root)
    workspace.write("a/b/file", "and again")
    assert scanner.scan(OPTIONS) == afresh(trees, workspace.root)


def test_a_new_file_that_stays_mapped_is_looked_at_each_time(trees, workspace, scanner):
    (workspace / "data").mkdir()
    start_watching(scanner)
    with (workspace / "data/table").open("w+b") as file:
        file.truncate(1)
        with mmap.mmap(file.fileno(), 0) as mapped:
            before = scanner.scan(OPTIONS)
            mapped[0] = 1
            assert scanner.glance(OPTIONS) is None
            assert before != scanner.scan(OPTIONS) == afresh(trees, workspace.root)


def test_a_scan_that_is_abandoned_forgets_no_change(trees, workspace, scanner):
    def abandon(files, size):
        raise KeyboardInterrupt

    workspace.write("a/file", "old")
    start_watching(scanner)
    workspace.write("a/file", "new")
    with pytest.raises(KeyboardInterrupt):
        scanner.scan(OPTIONS, abandon)
    assert scanner.scan(OPTIONS) == afresh(trees, workspace.root)


def refuse(*arguments):
    raise OSError(errno.EMFILE, "Too many open files")


@pytest.mark.parametrize(
    ("name", "stand_in"),
    [("Inotify", refuse), ("max_watches", lambda: 4), ("is_local", lambda folder: False)],
)
def test_what_cannot_be_watched_is_scanned(workspace, scanner, listed, monkeypatch, name, stand_in):
    monkeypatch.setattr(f"elsabro.workspace.inotify.{name}", stand_in)
    for folder in "abcd":
        workspace.write(f"{folder}/file", "x")
    start_watching(scanner)
    listed.clear()
    scanner.scan(OPTIONS)
    assert len(listed) == 5


def test_what_a_covered_tree_holds_stays_covered(trees, workspace, scanner):
    for path in ("src/kept", "vendor/old"):
        workspace.write(path, "x")
    (workspace / "cache").mkdir()
    first = scanner.scan(OPTIONS).tree
    workspace.write(".gitignore", "src\nvendor\n*.tmp")
    for path in ("src/new", "cache/x.tmp"):
        workspace.write(path, "x")

    covered = scanner.scan(ScanOptions(covered=first))

    assert paths(trees, covered) == {".gitignore", "src/kept", "vendor/old"}
    assert trees.entry(covered.tree, "cache").kind == "dir"
    narrowed = scanner.scan(ScanOptions(ignore=("vendor",), covered=first))
    assert paths(trees, narrowed) == {".gitignore", "src/kept"}
    assert paths(trees, scanner.scan(OPTIONS)) == {".gitignore"}


def test_a_workspace_takes_outer_rules_from_its_first_tree(trees, workspace, tmp_path):
    workspace.git("init")
    put(Path.home() / ".config/git/ignore", ".env")
    workspace.write(".gitignore", "/project/built")
    workspace.write("project/kept", "x")
    first = afresh(trees, workspace / "project").tree
    workspace.git("init", str(tmp_path / "pool"))
    put(tmp_path / "pool/.gitignore", "wanted")
    root, options = tmp_path / "pool/one", ScanOptions(covered=first)
    write_tree(trees, first, root)
    assert afresh(trees, root, options, isolated=True).tree == first

    for name in (".env", "built", "wanted"):
        put(root / name)

    assert paths(trees, afresh(trees, root, options, isolated=True)) == {"kept", "wanted"}


def test_an_adopted_folder_is_not_read_again_after_a_rename(trees, workspace, tmp_path):
    empty = afresh(trees, workspace.root).tree
    first = trees.edit(empty, {f"{n % 7}/{n}": Content(b"%d" % n) for n in range(250)})
    second = trees.edit(first, {"0/0": Content(b"new"), "1": None, "new/file": Content(b"")})
    write_tree(trees, first, tmp_path / "old/files")
    scanner = Scanner(trees.objects, tmp_path / "old/files", tmp_path / "old/memory")
    scanner.adopt(first, OPTIONS)
    scanner.close()
    home = (tmp_path / "old").rename(tmp_path / "new")

    scanner, changes = (
        Scanner(trees.objects, home / "files", home / "memory"),
        trees.diff(first, second),
    )
    assert apply(trees, home / "files", changes, sync=False) == {}
    scanner.adopt(second, OPTIONS, changes)
    put(home / "files/2/2", "X")
    scan, files_read = reads(scanner)

    assert trees.changed_files(second, scan.tree) == ["2/2"]
    assert 1 <= files_read <= 3


@pytest.mark.parametrize("sync", [True, False])
@pytest.mark.parametrize("seed", range(15))
def test_obstacles_are_what_apply_leaves_alone(trees, workspace, tmp_path, seed, sync):
    pick, root, states = random.Random(seed), workspace.root, []
    for _ in range(2):
        for _ in range(30):
            disturb(pick, root)
        states.append(afresh(trees, root, ScanOptions(ignore=("!*",))).tree)
    changes = trees.diff(states[1], states[0])
    for _ in range(seed % 3 * 10):
        disturb(pick, root)
    before = contents(root)

    foreseen = obstacles(root, changes)

    assert contents(root) == before
    assert apply(trees, root, changes, sync=sync) == foreseen
    if not seed % 3:
        write_tree(trees, states[0], tmp_path / "expected")
        assert contents(root) == contents(tmp_path / "expected")
