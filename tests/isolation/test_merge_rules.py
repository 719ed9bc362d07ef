"""Merges follow renames, git's attributes and the rule for changelogs."""

import os
import subprocess

import pytest

from elsabro.workspace.merge import merge_trees
from elsabro.workspace.trees import Content, is_leaf

LINES = "".join(f"line {number}\n" for number in range(20))
TOP, BOTTOM, BOTH = f"top\n{LINES}", f"{LINES}bottom\n", f"top\n{LINES}bottom\n"


@pytest.fixture
async def merge(project):
    """Merges three mappings of path to text. Returns one, and the paths that conflict."""
    folder = project.runtime.checkout
    trees, start = folder.storage.trees, (await folder.scan(project.settings)).tree

    def merge(base, ours, theirs, favour="ours", **options):
        base, ours, theirs = (
            trees.edit(start, {path: Content(text.encode()) for path, text in files.items()})
            for files in (base, ours, theirs)
        )
        merged, conflicts = merge_trees(trees, base, ours, theirs, favour, **options)
        assert merge_trees(trees, base, merged, theirs, favour, **options)[0] == merged
        files = (change for change in trees.diff(start, merged) if is_leaf(change.after))
        return {c.path: trees.read(c.after).decode() for c in files}, [c.path for c in conflicts]

    return merge


@pytest.fixture
def git(tmp_path):
    def git(*words):
        subprocess.run(["git", *words], cwd=tmp_path / "checkout", check=True)

    (tmp_path / "checkout/sub").mkdir(parents=True)
    git("init", "--quiet")
    return git


@pytest.mark.parametrize("new", ["b", "folder/b", "a/b", 'odd "\n\\name'])
async def test_an_edit_follows_a_rename_with_changes_on_either_side(merge, new):
    assert merge({"a": LINES}, {new: TOP}, {"a": BOTTOM}) == ({new: BOTH}, [])
    assert merge({"a": LINES}, {"a": BOTTOM}, {new: TOP}) == ({new: BOTH}, [])


async def test_the_same_rename_on_both_sides_merges_the_edits(merge):
    assert merge({"a": LINES}, {"b": TOP}, {"b": BOTTOM}) == ({"b": BOTH}, [])


@pytest.mark.parametrize(("favour", "name"), [("ours", "b"), ("theirs", "c"), ("both", "b")])
async def test_two_new_names_are_a_conflict_and_both_edits_stay(merge, favour, name):
    assert merge({"a": LINES}, {"b": TOP}, {"c": BOTTOM}, favour) == ({name: BOTH}, [name])


async def test_a_rename_against_a_deletion_is_a_conflict(merge):
    assert merge({"a": LINES}, {"b": TOP}, {}) == ({"b": TOP}, ["b"])
    assert merge({"a": LINES}, {"b": TOP}, {}, "theirs") == ({}, ["b"])
    assert merge({"a": LINES}, {}, {"b": TOP}, "theirs") == ({"b": TOP}, ["b"])


async def test_a_rename_never_covers_another_file(merge):
    ours = {"a": TOP, "b": "unrelated\n"}
    assert merge({"a": LINES}, ours, {"b": LINES}) == (ours, ["a", "b"])


@pytest.mark.parametrize(
    ("path", "is_changelog"),
    [
        ("CHANGELOG.md", True),
        ("docs/changes.rst", True),
        ("NEWS", True),
        ("History-1.2.txt", True),
        ("history.py", False),
        ("news/notes.md", False),
    ],
)
async def test_only_changelogs_keep_both_additions_unasked(merge, path, is_changelog):
    merged = merge({path: "old\n"}, {path: "o\nold\n"}, {path: "t\nold\n"})
    assert merged == (({path: "o\nt\nold\n"}, []) if is_changelog else ({path: "o\nold\n"}, [path]))


async def test_our_attributes_choose_the_driver(merge):
    attributes = {
        ".gitattributes": "[attr]list merge=union\n*.txt list\n*.lock binary\nno -merge\n",
        "sub/.gitattributes": "*.txt merge=text\n",
    }
    lists, wholes = ["a.txt", "sub/a.txt"], ["a.lock", "no"]
    base, ours, theirs = (
        dict.fromkeys(lists, line) | dict.fromkeys(wholes, text)
        for line, text in (("old\n", LINES), ("o\n", TOP), ("t\n", BOTTOM))
    )
    merged, conflicts = merge(base, ours | attributes, theirs)
    assert merged == ours | attributes | {"a.txt": "o\nt\n"}
    assert conflicts == ["a.lock", "no", "sub/a.txt"]


async def test_the_checkout_adds_its_attributes_and_custom_drivers(merge, git, tmp_path):
    top = tmp_path / "checkout"
    (top / ".gitattributes").write_text("sub/*.join merge=join\nfails merge=fails\n")
    (top / "sub/.gitattributes").write_text("* merge=binary\n")  # the tree's own count, not these
    git("add", "--all")
    (top / ".git/info").mkdir(exist_ok=True)
    (top / ".git/info/attributes").write_text("list merge=union\n")
    (top / "join.sh").write_text('cat "$1" "$3" >>"$2"; echo "$4" >>"$2"')
    git("config", "merge.join.driver", "sh join.sh %O %A %B %P")
    git("config", "merge.fails.driver", "echo damage >%A; false")
    odd = "$(touch pwned) 'x.join"
    sides = (dict.fromkeys([odd, "fails", "list"], text) for text in ("b\n", "o\n", "t\n"))

    merged, conflicts = merge(*sides, repository=top / "sub")

    assert merged == {odd: f"o\nb\nt\nsub/{odd}\n", "fails": "o\n", "list": "o\nt\n"}
    assert conflicts == ["fails"]
    assert sorted(os.listdir(top)) == [".git", ".gitattributes", "join.sh", "sub"]


async def test_a_folder_outside_git_may_be_given_as_the_repository(merge, tmp_path):
    assert merge({"a": LINES}, {"a": TOP}, {"a": BOTTOM}, repository=tmp_path) == ({"a": BOTH}, [])
