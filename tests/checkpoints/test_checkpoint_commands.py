import json
import shlex
import sys

import pexpect
import pytest

from support.cli import Shell, suggested

KEYS = "version checkpointId sessionId createdAt updatedAt execution graph state history interrupts"


@pytest.fixture
def shell(workspace, monkeypatch):
    monkeypatch.chdir(workspace.root)
    return Shell()


async def test_save_list_and_show(shell, workspace):
    assert await shell.json("checkpoint", "list") == []
    workspace.write("flow.yaml", "nodes: [{id: ok, type: approval}]")
    alone = await shell.json("checkpoint", "save")
    run = await shell.json("run", "flow.yaml", code=3)

    saved = await shell.json("checkpoint", "save", "mine")

    assert (alone["sessionId"], saved["sessionId"], saved["version"]) == (None, run["id"], "3.0.0")
    assert saved.keys() == {*KEYS.split(), "name", "event", "workspace"}
    assert saved["workspace"] == {"files": 1, "excluded": []}
    assert await shell.json("checkpoint", "show", "mine") == saved
    listed = await shell.json("checkpoint", "list", "--run", run["id"])
    assert [one["event"] for one in listed] == ["MANUAL", "INTERRUPT", "INIT"]
    assert " ".join(listed[0]) == "checkpointId sessionId name createdAt event phase status"
    assert await shell.json("checkpoint", "list", "--limit", 1, "--offset", 1) == listed[1:2]
    assert "--offset 1" in (await shell("checkpoint", "list", "--limit", 1)).stdout
    assert "approval" in (await shell("checkpoint", "show", "mine")).stdout
    assert (await shell.refusal("checkpoint", "save", "two\nlines"))["code"] == "INVALID_ARGUMENT"


async def test_diff_restore_and_the_command_that_undoes_it(shell, workspace):
    workspace.write("text", "one\n")
    workspace.write("binary", b"\0")
    await shell("checkpoint", "save", "start")
    workspace.write("text", "\x1b[2Jtwo")
    workspace.write("new", b"\0\1")
    (workspace / "binary").unlink()

    found = await shell.json("checkpoint", "diff", "start")
    shown = (await shell("checkpoint", "diff", "start")).stdout

    assert found["files"] == {"added": ["new"], "removed": ["binary"], "changed": ["text"]}
    assert found["timeSpan"].keys() == {"from", "to"}
    assert "--- a/text\n+++ b/text\n@@ -1 +1 @@\n-one\n+\\x1b[2Jtwo\n\\ No newline" in shown
    assert "Binary files differ" in shown
    assert "delete  new" in (await shell("checkpoint", "restore", "start", "--dry-run")).stdout
    restored = await shell("checkpoint", "restore", "start")
    assert not (workspace / "new").exists()
    await shell(*suggested(restored.stdout, "Undo this with"))
    assert (workspace / "new").exists()


async def test_an_import_can_be_listed_shown_and_compared_but_not_restored(shell, workspace):
    await shell("checkpoint", "save", "own")
    await shell("checkpoint", "export", "own", "-o", "own.json")
    exported = json.loads((await shell("checkpoint", "export", "own")).stdout)
    assert await shell.json("checkpoint", "import", "own.json") == exported
    bare = {key: exported[key] for key in KEYS.split()}
    bare |= {"checkpointId": "theirs", "sessionId": "elsewhere", "state": {"variables": {"n": 1}}}
    bare |= {"createdAt": "2001-01-01T00:00:00Z", "history": [{"hash": "unchecked"}]}
    workspace.write("bare.json", b"\xef\xbb\xbf" + json.dumps(bare).encode())

    await shell("checkpoint", "import", "bare.json")
    await shell("checkpoint", "prune")

    assert (await shell.json("checkpoint", "list"))[0]["sessionId"] == "elsewhere"
    assert (await shell.json("checkpoint", "show", "theirs"))["history"] == bare["history"]
    assert "+variables.n: 1" in (await shell("checkpoint", "diff", "own", "theirs")).stdout
    assert "no files" in (await shell.refusal("checkpoint", "restore", "theirs", code=5))["message"]
    assert await shell.json("runs") == []
    assert "All is well" in (await shell("checkpoint", "verify")).stdout
    for text, code in (("{}", 2), ("[", 2), (json.dumps(bare | {"name": "other"}), 5)):
        await shell.refusal("checkpoint", "import", "-", stdin=text, code=code)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("createdAt", '"0001-01-01T00:00:00+23:00"'),
        ("createdAt", '"9999-12-31T23:59:59-23:00"'),
        ("execution", '{"status": "PAUSED", "currentPhase": [null]}'),
        ("state", '{"variables": {"v": ' + "[" * 900 + "]" * 900 + "}}"),
        ("history", '[{"at": ' + "[" * 100_000),
        ("checkpointId", json.dumps("x" * 201)),
        ("name", r'"a\u0000b"'),
        ("sessionId", r'"\udc00"'),
        ("version", '"2.0.0"'),
    ],
    ids=lambda given: given[:12],
)
async def test_an_import_that_could_not_be_shown_is_refused(shell, key, value):
    document = await shell.json("checkpoint", "save") | {"checkpointId": "theirs", key: "HERE"}
    text = json.dumps(document).replace('"HERE"', value)
    await shell.refusal("checkpoint", "import", "-", stdin=text)
    assert len(await shell.json("checkpoint", "list")) == 1


async def test_what_an_import_says_stays_text(shell, tmp_path):
    hostile = "../outside\x1b]0;title\x07"
    document = await shell.json("checkpoint", "save", "own") | {
        "checkpointId": "../theirs",
        "name": None,
        "sessionId": hostile,
        "event": hostile,
        "workspace": {"excluded": [{"path": hostile, "reason": hostile}]},
    }
    await shell("checkpoint", "import", "-", stdin=json.dumps(document))
    for words in (["list"], ["show", "../theirs"], ["diff", "own", "../theirs"]):
        assert "\x1b" not in (await shell("checkpoint", *words)).stdout
    await shell.refusal("checkpoint", "fork", "../theirs", code=5)
    assert [path.name for path in tmp_path.iterdir()] == ["workspace"]


@pytest.mark.parametrize("directory", [".", "src", ".planning"])
async def test_the_store_takes_no_folder_that_holds_other_files(shell, workspace, directory):
    workspace.write("src/a", "x")
    workspace.configure(checkpointing={"storage": {"directory": directory}})
    assert (await shell.refusal("checkpoint", "save"))["code"] == "INVALID_SETTINGS"
    assert not (workspace / directory / ".git").exists()


@pytest.mark.parametrize("directory", [".planning/checkpoints", "../store"])
async def test_a_fork_and_its_parent_keep_to_their_own_files(shell, workspace, tmp_path, directory):
    workspace.configure(checkpointing={"storage": {"directory": directory}})
    workspace.write("steps.py", "def write():\n    open('made', 'w').close()\n")
    nodes = [
        {"id": "ok", "type": "approval"},
        {"id": "write", "type": "python", "call": "steps.py:write"},
    ]
    parent = await shell.json("run", workspace.write("flow.json", {"nodes": nodes}), code=3)
    await shell("checkpoint", "save", "start")
    await shell("checkpoint", "fork", "start", "--into", "../fork")

    assert (await shell.json("resume", code=3))["id"] == parent["id"]
    forked = await shell.json("-C", "../fork", "resume", code=3)
    await shell("-C", "../fork", "interrupt", "respond", forked["interrupts"][0]["id"], "approve")

    assert (tmp_path / "fork/made").exists() and not (workspace / "made").exists()


async def test_fork_and_delete(shell, workspace, tmp_path):
    workspace.write("a", "x")
    await shell("checkpoint", "save", "start")
    await shell("checkpoint", "fork", "start", "--into", tmp_path / "fork")
    assert (tmp_path / "fork/a").read_text() == "x"
    assert "Deleted 1 checkpoint" in (await shell("checkpoint", "delete", "start")).stdout
    assert (await shell.refusal("checkpoint", "show", "start"))["code"] == "NOT_FOUND"


def test_a_terminal_gets_a_bar_for_a_long_snapshot_and_a_coloured_diff(workspace):
    program = """
import elsabro.cli as cli, elsabro.cli.terminal.progress as bar, asyncio, sys, pathlib
bar._DELAY_SECONDS = 0
for words in ("checkpoint save start", "run flow.yaml", "checkpoint diff start"):
    pathlib.Path("a").write_text(words)
    print("Next:", flush=True)
    asyncio.run(cli.execute(words.split(), sys.stdout, sys.stderr))
"""
    workspace.write("flow.yaml", "nodes: [{id: a, type: set, values: {n: 1}}]")
    shown = pexpect.run(
        shlex.join([sys.executable, "-c", program]), cwd=workspace.root, timeout=150
    )
    assert [b"Snapshot: 1 file" in part for part in shown.split(b"Next:")[1:]] == [True] * 3
    assert b"\x1b[32m+checkpoint diff start" in shown


def test_resume_from_says_what_it_takes_back_and_where_that_is(workspace):
    flow = workspace.write("flow.yaml", "nodes: [{id: a, type: shell, run: 'echo $$ > made'}]")
    run = workspace.json("run", flow)
    first = (workspace / "made").read_text()
    workspace.write("notes.txt", "mine")
    said = workspace.cli("resume", run["id"], "--from", "a").stderr
    kept = said.partition("Taken back: made. What was there is kept in ")[2].partition(".")[0]
    assert (workspace / "notes.txt").read_text() == "mine" and (
        workspace / "made"
    ).read_text() != first
    workspace.cli("checkpoint", "restore", kept)
    assert (workspace / "made").read_text() == first
