import asyncio
import errno
import os
import random
import shutil
import subprocess

import pytest

import elsabro
from elsabro import testing
from elsabro.workspace.objects import Batch
from support.checkpoints import contents, save, store_bytes, store_folder


async def covered(project, workspace):
    """The paths that a checkpoint holds, as its fork shows them."""
    forked = await project.checkpoints.fork(await save(project))
    return {os.fsdecode(p) for p, what in contents(forked.directory).items() if what[0] != "dir"}


async def test_files_come_back_exactly(project, workspace):
    workspace.git("init")
    workspace.write(".gitattributes", "* text=auto\n")
    workspace.write("crlf.txt", b"a\r\nb\r\n")
    workspace.write("mixed.txt", b"a\r\nb\nc\r")
    workspace.write("empty", b"")
    workspace.write("pieces.bin", random.Random(1).randbytes(2 * 2**20 + 5))
    workspace.write("key", "private").chmod(0o600)
    workspace.write("bin/run", "#!/bin/sh").chmod(0o751)
    workspace.write("new\nline and 雪", "odd")
    if os.uname().sysname == "Linux":  # other systems refuse such a name
        workspace.write(os.fsdecode(b"caf\xe9"), "latin")
    (workspace / "hollow/inside").mkdir(parents=True)
    (workspace / "hollow").chmod(0o700)
    (workspace / "dangling").symlink_to("nowhere")
    (workspace / "loop").symlink_to(".")
    before, checkpoint = contents(workspace.root), await save(project)
    subprocess.run("rm -rf ./* .gitattributes", shell=True, cwd=workspace.root, check=True)

    assert "crlf.txt" in (await project.checkpoints.diff(checkpoint)).files.removed
    await project.checkpoints.restore(checkpoint)

    assert contents(workspace.root) == before


RULES = (
    "\ufeff# a comment\r\n*.log\r\n!keep.log\n/top\nbuild/\ndocs/**/*.tmp\n**/cache\nout/**\n"
    "!out/kept\n\\#hash\n\\!bang\nspace\\ \ntrail   \nf[a-c]x\ng[!a]x\nh[[:digit:]]\nq?q\n"
    "un[closed\na/*/c\nv**w\n[]]z\nall/*\n!all/*/\n"
)
PATHS = [
    "a.log",
    "keep.log",
    "sub/b.log",
    "sub/keep.log",
    "top",
    "sub/top",
    "build/x",
    "sub/build",
    "sub/deep/build/keep.log",
    "docs/a.tmp",
    "docs/x/y/a.tmp",
    "a.tmp",
    "x/cache/y",
    "cache",
    "out/a",
    "out/kept",
    "#hash",
    "!bang",
    "space ",
    "space",
    "trail",
    "fbx",
    "fdx",
    "gax",
    "gbx",
    "h1",
    "hx",
    "q1q",
    "qq",
    "un[closed",
    "a/b/c",
    "a/b/b/c",
    "v12w",
    "]z",
    "all/x",
    "all/d/x",
    "sub/own",
    "own",
    "sub/back.log",
    "excluded",
    "# a comment",
]


async def test_ignore_rules_mean_what_they_mean_to_git(project, workspace):
    workspace.git("init")
    workspace.write(".gitignore", RULES.encode())
    workspace.write("sub/.gitignore", "/own\n!back.log\n")
    workspace.write(".git/info/exclude", "excluded\nkeep.log\n")
    for path in PATHS:
        workspace.write(path, "x")

    listed = workspace.git("ls-files", "-z", "--others", "--exclude-standard")

    assert await covered(project, workspace) == set(listed.split("\0")) - {""}


async def test_a_tracked_file_is_covered_whatever_ignores_it(workspace):
    workspace.git("init")
    for path in ("build/tracked", "build/loose", "vendor/tracked", "vendor/loose"):
        workspace.write(path, "x")
    workspace.write(".gitignore", "build/")
    workspace.configure(workspace={"ignore": ["vendor"]})
    async with elsabro.open(workspace.root) as project:
        assert await covered(project, workspace) == {".gitignore"}
        workspace.git("add", "-f", "build/tracked", "vendor/tracked")
        checkpoint = await save(project)
        assert await covered(project, workspace) == {
            ".gitignore",
            "build/tracked",
            "vendor/tracked",
        }
        shutil.rmtree(workspace / "build")
        await project.checkpoints.restore(checkpoint)
    assert os.listdir(workspace / "build") == ["tracked"]


@pytest.mark.parametrize(
    ("rules", "left"), [("/workspace/a\n*.log", {"b"}), ("*", {"a", "b", "c.log"})]
)
async def test_a_repository_around_the_workspace_lends_its_rules_unless_it_ignores_it(
    workspace, rules, left
):
    workspace.git("init", "..")
    workspace.write("../.gitignore", rules)
    for path in ("a", "b", "c.log"):
        workspace.write(path, "x")
    async with elsabro.open(workspace.root) as project:
        assert await covered(project, workspace) == left


async def test_a_nested_repository_with_no_commit_is_covered(project, workspace):
    workspace.git("init")
    workspace.git("init", "nested")
    workspace.write("nested/inner", "x")
    workspace.write("outer", "x")
    assert await covered(project, workspace) == {"nested/inner", "outer"}


async def test_gits_variables_settings_and_hooks_have_no_effect(
    project, workspace, ledger, tmp_path, monkeypatch
):
    workspace.git("init", str(tmp_path / "other"))
    workspace.git("init")
    workspace.write(".gitignore", "a")
    workspace.write("a", "one\r\n")
    workspace.git("add", "-f", "a")
    hook = workspace.write(".git/hooks/pre-commit", f"#!/bin/sh\necho ran >> {ledger}\n")
    hook.chmod(0o755)
    for key, value in {
        "commit.gpgsign": "true",
        "core.fsmonitor": str(hook),
        "core.autocrlf": "true",
    }.items():
        workspace.git("config", key, value)
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "other/.git"))
    repositories = (workspace / ".git", tmp_path / "other/.git")
    before = [contents(repository) for repository in repositories]

    checkpoint = await save(project)
    workspace.write("a", "two")
    await project.checkpoints.restore(checkpoint)

    assert (workspace / "a").read_bytes() == b"one\r\n"
    assert [contents(repository) for repository in repositories] == before
    assert ledger.lines == []


async def test_what_cannot_be_stored_is_listed_and_never_touched(workspace, monkeypatch):
    workspace.configure(workspace={"maxFileBytes": 100})
    workspace.write("big", "x" * 101)
    workspace.write("locked", "x")
    os.mkfifo(workspace / "pipe")
    real_open = os.open

    def refusing(path, *args, **options):  # a mode of 000 would not stop root
        if os.fsencode(path).endswith(b"/locked"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return real_open(path, *args, **options)

    async with elsabro.open(workspace.root) as project:
        with monkeypatch.context() as patched:
            patched.setattr(os, "open", refusing)
            saved = await project.checkpoints.save()
        workspace.write("big", "small now")
        restored = await project.checkpoints.restore(saved.checkpoint_id)

    reasons = {one.path: one.reason for one in saved.workspace.excluded}
    assert list(reasons) == ["big", "locked", "pipe"]
    assert "maxFileBytes" in reasons["big"] and "Permission denied" in reasons["locked"]
    assert [one.path for one in restored.spared] == ["big", "locked"]
    assert (workspace / "big").read_text() == "small now" and (workspace / "locked").exists()


async def test_a_home_folder_is_refused(workspace, monkeypatch):
    monkeypatch.setenv("HOME", str(workspace.root))
    async with elsabro.open(workspace.root, search=False) as project:
        with pytest.raises(elsabro.BadInput, match="home folder"):
            await save(project)


async def test_edits_that_keep_size_and_time_are_seen(project, workspace):
    path = workspace.write("a", "0")
    checkpoint = await save(project)
    for digit in "123456789":
        times = path.stat()
        path.write_text(digit)
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
        previous, checkpoint = checkpoint, await save(project)
        assert (await project.checkpoints.diff(previous, checkpoint)).files.changed == ["a"]


async def test_a_later_process_reads_only_what_changed(workspace):
    async def files_read():
        async with elsabro.open(workspace.root) as project:
            told = []
            project.checkpoints.report_progress(lambda files, size: told.append(files))
            await save(project)
            return len(told)

    for number in range(5):
        workspace.write(f"{number}", "x")
    assert await files_read() == 5
    while await files_read():  # a file that has only just been written is read again
        pass
    workspace.write("3", "y")
    assert await files_read() == 1


async def test_stamps_do_not_vouch_for_what_was_swept(workspace):
    workspace.write("a", "content")
    for _ in range(3):
        async with elsabro.open(workspace.root) as project:
            checkpoint = await save(project)
            assert (await project.checkpoints.verify()).ok
            assert (await project.checkpoints.delete(checkpoint)).freed_bytes


@pytest.mark.parametrize("compression", [True, False])
async def test_content_is_stored_once_and_compressed_unless_told_otherwise(workspace, compression):
    workspace.configure(checkpointing={"storage": {"compression": compression}})
    for name in "abc":
        workspace.write(name, "words " * 100_000)
    async with elsabro.open(workspace.root) as project:
        await save(project)
    assert (
        store_bytes(workspace) < 100_000
        if compression
        else 600_000 < store_bytes(workspace) < 700_000
    )


async def test_the_store_is_private_hidden_and_survives_git(project, workspace):
    workspace.git("init")
    workspace.write("a", "kept")
    workspace.git("add", "a")
    workspace.git("commit", "-m", "a")

    async def flow(ctx):
        await ctx.shell("git clean -fdx")
        await ctx.shell("echo b > b; git stash -a")
        return (await ctx.shell("git status --porcelain; git add -A")).stdout

    run = await project.run(flow)
    while run.interrupts:
        run = await project.respond(run.interrupts[0].id, "confirm")

    assert run.output == ""
    assert project.runtime.store.folder.stat().st_mode & 0o077 == 0
    async with elsabro.open(workspace.root) as again:
        assert (await again.checkpoints.verify()).checkpoints >= 1


async def test_a_file_with_a_live_secret_is_left_out_by_every_process(workspace):
    async def flow(ctx):
        await ctx.ask(elsabro.Input(fields=[{"id": "token", "type": "secret"}], node_id="token"))
        await ctx.shell('echo "key=$T" > login; echo x > plain', env={"T": ctx.secret("token")})
        await ctx.ask(elsabro.Approval())

    script = testing.Script(answers={"token": ("submit", {"token": "hunter2-hunter2"})})
    config = {"checkpointing": {"storage": {"compression": False}}}
    for starts in (True, False):
        async with testing.open(workspace.root, script, config=config) as project:
            if starts:
                await project.run(flow)
            saved = await project.checkpoints.save()

    assert [(one.path, one.reason) for one in saved.workspace.excluded] == [
        ("login", "holds a secret")
    ]
    stored = [path.read_bytes() for path in store_folder(workspace).iterdir() if path.is_file()]
    assert not any(b"hunter2" in data for data in stored)


async def test_a_file_that_grows_while_it_is_read_is_stored_as_it_once_was(
    project, workspace, monkeypatch
):
    log, real_add = workspace.write("log", "first\n"), Batch.add

    def appending(batch, data):
        if data == b"first\n":
            log.write_text("first\nsecond\n")
        return real_add(batch, data)

    with monkeypatch.context() as patched:
        patched.setattr(Batch, "add", appending)
        checkpoint = await save(project)
    await project.checkpoints.restore(checkpoint)

    assert log.read_text() == "first\n"


@pytest.mark.parametrize(
    "change",
    [
        "echo new > dir/a",
        "touch dir/b",
        "chmod 700 dir",
        "echo >> dir/.gitignore",
        "echo a > .git/info/exclude",
        "git add -f dir/ignored",
        "rmdir dir/built; touch dir/built",
        "echo > dir/large",
    ],
)
async def test_a_small_folder_that_has_long_been_still_hides_no_change(workspace, change):
    workspace.git("init")
    workspace.write("dir/.gitignore", ".gitignore\nignored\nbuilt/\n")
    for name in ("a", "ignored"):
        workspace.write(f"dir/{name}", "old\n")
    workspace.write("dir/large", "x" * 101)
    (workspace / "dir/built").mkdir()
    async with elsabro.open(workspace.root, config={"workspace": {"maxFileBytes": 100}}) as project:
        await asyncio.sleep(0.03)  # a file's times prove nothing until the clock has ticked
        before = await project.runtime.checkout.scan(project.settings)
        subprocess.run(change, shell=True, cwd=workspace.root, check=True)
        assert (await project.runtime.checkout.scan(project.settings)).tree != before.tree


async def test_each_file_gets_its_own_patch_however_long_or_odd_it_is(project, workspace):
    lines = [f"{number % 1000}\n" for number in range(200_000)]
    workspace.write("long", "".join(lines))
    workspace.write("mode", "same")
    workspace.write("odd", b"diff --git a/0 b/0\r\n\xff")
    before = await save(project)
    workspace.write("empty", "")
    workspace.write("long", "".join([*lines[:5000], "new\n", *lines[5000:]]))
    (workspace / "mode").chmod(0o700)
    workspace.write("odd", b"diff --git a/0 b/0\n\xff")

    patches = {p.path: p.text.split("\n")[2:-1] for p in await project.checkpoints.patches(before)}

    assert patches.pop("mode")[0].endswith("is a file of mode 700")
    assert patches == {
        "empty": [],
        "long": ["@@ -4998,6 +4998,7 @@", " 997", " 998", " 999", "+new", " 0", " 1", " 2"],
        "odd": [
            "@@ -1,2 +1,2 @@",
            "-diff --git a/0 b/0\r",
            "+diff --git a/0 b/0",
            " \\xff",
            "\\ No newline at end of file",
        ],
    }
