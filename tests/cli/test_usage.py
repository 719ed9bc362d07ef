import json
import subprocess
import sys
from pathlib import Path

import pytest

import elsabro
from elsabro.cli import parse
from elsabro.cli.command_table import COMMANDS
from elsabro.cli.completion import completer


@pytest.mark.parametrize(
    ("words", "message", "hint"),
    [
        (["stauts"], "no command 'stauts'", "'status'"),
        (["interrupt"], "needs a command", "list, show, respond"),
        (["run"], "FLOW", "elsabro run --help"),
        (["restore"], "no command 'restore'", "`elsabro checkpoint restore`"),
        (["run", "x", "Add a flag"], "'Add a flag'", "-i NAME=VALUE"),
        (["run", "x", "--wiat"], "--wiat", "'--wait'"),
        (["run", "x", "-i", "task"], "NAME=VALUE", "--help"),
        (["run", "x", "--max-usd", "nan"], "no amount", "--help"),
        (["run", "x", "--max-calls", "-1"], "whole number", "--help"),
        (["runs", "--status", "done"], "'done' is not one of", "--help"),
        (["run", "x", "--detach", "--dry-run"], "--detach and --dry-run", "one of them"),
        (["run", "x", "--wait=yes"], "--wait", "--help"),
    ],
)
async def test_a_usage_error_names_its_cause_and_is_json_too(cli, words, message, hint):
    error = await cli.refusal(*words)
    assert (error["code"], message in error["message"], hint in error["hint"]) == ("USAGE", 1, 1)
    plain = await cli(*words, code=2)
    assert plain.stdout == ""
    assert error["message"] in plain.stderr and error["hint"] in plain.stderr


async def test_what_follows_a_misspelt_option_is_not_repeated(cli):
    said = await cli("interrupt", "respond", "int_1", "submit", "--feild=token=hunter2", code=2)
    assert "hunter2" not in said.stderr


async def test_help_lists_every_command_and_each_has_its_own(cli):
    listed = (await cli()).stdout
    assert (await cli("help")).stdout == listed
    for name in COMMANDS:
        assert f" {name}" in listed
        assert f"Usage: elsabro {name}" in (await cli(name, "--help")).stdout


async def test_the_version_is_the_package_s(cli):
    assert (await cli("--version")).stdout == f"elsabro {elsabro.__version__}\n"
    assert await cli.json("--version") == {"version": elsabro.__version__}


def test_common_options_stand_before_or_after_a_command():
    for words in ("-C /there --json interrupt list", "interrupt list -C /there --json"):
        parsed = parse(words.split())
        assert (parsed.root, parsed.json) == ("/there", True)


def test_an_option_may_stand_between_a_question_and_its_answer():
    parsed = parse(["interrupt", "respond", "int_1", "--field", "a=1", "submit"])
    assert (parsed.params["option"], parsed.params["field"]) == ("submit", (("a", "1"),))


async def test_commands_that_only_read_leave_no_trace(cli, workspace):
    assert await cli.json("runs") == await cli.json("interrupt", "list") == []
    assert await cli.json("interrupt", "history") == []
    for words in (
        ["status"],
        ["logs"],
        ["resume"],
        ["cancel", "run_1"],
        ["interrupt", "show", "x"],
    ):
        assert (await cli.refusal(*words))["code"] == "NOT_FOUND"
    await cli("agents")
    await cli("validate", "develop")
    assert list((workspace / ".planning").iterdir()) == []


async def test_a_root_that_is_no_folder_is_refused(cli):
    assert (await cli.refusal("-C", "nowhere", "runs"))["code"] == "NOT_FOUND"


async def test_bash_completes_commands_and_options(cli, workspace):
    script = workspace.write("complete.sh", (await cli("completion", "bash")).stdout.encode())

    def complete(*words):
        line = f"COMP_WORDS=(elsabro {' '.join(words)}); COMP_CWORD={len(words)}"
        source = f'. {script}; {line}; _elsabro_completion "$0"; echo "${{COMPREPLY[@]}}"'
        program = Path(sys.executable).with_name("elsabro")
        return subprocess.check_output(["bash", "-c", source, program], text=True).split()

    assert complete("inter") == ["interrupt"]
    assert complete("interrupt", "re") == ["respond"]
    assert complete("run", "--det") == ["--detach"]
    assert "#compdef elsabro" in (await cli("completion", "zsh")).stdout
    assert "--command elsabro" in (await cli("completion", "fish")).stdout


def test_tcsh_is_offered_commands_and_paths(monkeypatch):
    def complete(line):
        monkeypatch.setenv("COMMAND_LINE", line)
        return completer("tcsh").complete().split()

    assert complete("elsabro fallback ") == ["stats"]
    assert complete("elsabro run f") == ["f.py"]
    assert complete("elsabro -C .pl") == [".planning/", ".planning/."]


def test_status_imports_nothing_heavy(workspace):
    workspace.cli("run", "f.py:gate", code=3)
    program = """if True:
        import asyncio, io, json, sys
        from elsabro.cli import execute
        for words in ("status", "interrupt list", "runs"):
            assert asyncio.run(execute(words.split(), io.StringIO(), sys.stderr)) == 0
        print(json.dumps([name.partition(".")[0] for name in sys.modules]))"""
    loaded = set(json.loads(workspace.python("-c", program).communicate()[0]))
    assert not loaded & {"rich", "questionary", "prompt_toolkit", "jinja2", "ruamel"}


async def test_a_python_file_that_cannot_be_run_says_why(cli, workspace):
    assert "f.py:FUNCTION" in (await cli.refusal("run", "f.py"))["hint"]
    workspace.write("needy.py", "import no_such_package")
    assert sys.executable in (await cli.refusal("run", "needy.py:flow"))["hint"]
