"""The difference between two trees, as git applies it and as a person reads it."""

import os
import shutil
import subprocess

from elsabro.model.workspaces import Diff, FileChange
from elsabro.workspace.patches import diff, patches
from elsabro.workspace.trees import Content

LINES = "".join(f"line {number}\n" for number in range(20))
ODD = os.fsdecode(b'sp ace/\t"\\\n\xc3\xa9')


async def test_git_applies_the_patch_byte_for_byte(
    project, workspace, tmp_path_factory, monkeypatch
):
    async def scan():
        return (await project.runtime.checkout.scan(project.settings)).tree

    home = tmp_path_factory.mktemp("home")
    (home / "git").mkdir()
    (home / "git/attributes").write_text("* -diff\n")
    (home / "git/config").write_text("[diff]\nnoprefix = true\ncontext = 0\n")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home))
    files = workspace / "files"
    for name in ("moved", "binary", "gone", "mode", "to-link", "to-folder"):
        workspace.write(f"files/{name}", LINES if name == "moved" else f"{name}\n")
    workspace.write("files/ends", b"-- a\r\ndiff --git a/b b/b\nc")
    workspace.write("files/was-empty", "")
    before = await scan()
    shutil.copytree(files, home / "copy/files")
    for name in ("moved", "gone", "to-link", "to-folder", "was-empty"):
        (files / name).unlink()
    workspace.write(f"files/{ODD}", f"{LINES}more\n")
    workspace.write("files/binary", b"\0\xff\n+")
    workspace.write("files/ends", b"++ a\ndiff --git a/b b/b\n\xff")
    workspace.write("files/empty", "")
    workspace.write("files/to-folder/inner", "x\n")
    (files / "mode").chmod(0o755)
    (files / "to-link").symlink_to("mode")
    trees, after = project.runtime.storage.trees, await scan()

    found = diff(trees, before, after)

    assert found.files == [
        FileChange("files/binary", "modified", 0, 0),
        FileChange("files/empty", "added", 0, 0),
        FileChange("files/ends", "modified", 2, 2),
        FileChange("files/gone", "deleted", 0, 1),
        FileChange("files/mode", "modified", 0, 0),
        FileChange(f"files/{ODD}", "renamed", 1, 0, "files/moved"),
        FileChange("files/to-folder", "deleted", 0, 1),
        FileChange("files/to-folder/inner", "added", 1, 0),
        FileChange("files/to-link", "modified", 1, 1),
        FileChange("files/was-empty", "deleted", 0, 0),
    ]
    subprocess.run(["git", "apply"], cwd=home / "copy", input=found.patch, check=True, umask=0o22)
    shutil.rmtree(files)
    shutil.move(home / "copy/files", files)
    assert trees.changed_files(after, await scan()) == []
    assert diff(trees, after, after) == Diff([], [])


async def test_a_rename_and_one_line_of_a_large_file_are_shown_as_such(project):
    folder = project.runtime.checkout
    trees, start = folder.storage.trees, (await folder.scan(project.settings)).tree
    large = b"".join(b"line number %d\n" % number for number in range(90_000))
    before = trees.edit(start, {"large": Content(large), "old": Content(LINES.encode())})
    after = trees.edit(start, {"large": Content(b"new\n" + large), "new": Content(LINES.encode())})

    edited, renamed = patches(trees, before, after)

    assert edited.text.split("\n")[2:5] == ["@@ -1,3 +1,4 @@", "+new", " line number 0"]
    assert (renamed.path, renamed.text) == ("new", "--- a/old\n+++ b/new\n")
    assert (
        patches(trees, before, after, ["old"])
        == patches(trees, before, after, ["new"])
        == [renamed]
    )
