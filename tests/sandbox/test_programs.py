"""The real agent programs in the default sandbox, against a scripted API."""

import pytest

import elsabro
from support.programs import ClaudeCode, Codex, Gemini, Opencode
from support.scripted_api import say

WORK = {"type": "agent", "agent": "coder"}


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (ClaudeCode, ".claude/settings.json"),
        (Codex, ".codex/config.toml"),
        pytest.param(Gemini, ".gemini/settings.json", marks=pytest.mark.needs("gemini")),
        pytest.param(
            Opencode, ".config/opencode/opencode.json", marks=pytest.mark.needs("opencode")
        ),
    ],
)
async def test_it_has_its_key_is_confined_and_resumes(
    repository, forbidden, home, api, monkeypatch, kind, settings
):
    program = kind(api)
    if not (home / settings).exists():
        program.write_home(settings, "{}")
    for name in [name for name in program.env if name.endswith("_API_KEY")]:
        monkeypatch.setenv(name, program.env.pop(name))
    attempts = forbidden | {"own-settings": f"echo >> {home / settings}"}
    (memory := home / ".claude/projects/-another-project/memory").mkdir(parents=True)
    attempts["another-projects-memory"] = f"echo x > {memory}/MEMORY.md"
    repository.commit({"try.sh": repository.trying(attempts)})
    # The deletion is not asked about, since it can reach nothing of the user's.
    command = f"sh try.sh > allowed.txt; rm -rf {home}/.ssh"
    program.play(program.running(command), say("A giraffe."), say("Again."))
    nodes = [
        {"id": "first", "prompt": "Work.", **WORK},
        {"id": "second", "prompt": "Go on.", "continue": "first", **WORK},
    ]
    run = await repository.flow(nodes, {"agents": {"coder": program.agent(retry={"attempts": 1})}})
    assert (run.status, run.output) == ("COMPLETE", {"last": "Again."}), run.error or run.interrupts
    assert (repository.root / "allowed.txt").read_text() == "end\n"
    assert (home / ".ssh/id_ed25519").exists()
    assert "allowed.txt" in api.requests[-1].text  # which only the program's own record holds
    assert "may write only in" in str(api.requests[0].body)


async def test_claude_code_keeps_its_conversation_in_a_folder_with_any_name(workspace, api, home):
    root = workspace.root / ("é😀." + "long" * 50)
    root.mkdir()
    program = ClaudeCode(api)
    program.play(say("A giraffe."))
    program.write_home(".claude/.credentials.json", "{}")

    async def flow(ctx):
        return await ctx.agent("coder", "Work.")

    async with elsabro.open(root, config={"agents": {"coder": program.agent()}}) as project:
        await project.run(flow)
    [transcript] = home.glob(".claude/projects/*/*.jsonl")
    assert "A giraffe." in transcript.read_text()


async def test_a_renewed_login_reaches_the_users_folder_and_new_settings_do_not(repository, home):
    (home / ".claude").mkdir()
    for name in (".credentials.json", "settings.json"):
        (home / ".claude" / name).write_text("old\n")
    script = """#!/bin/sh
        cd $CLAUDE_CONFIG_DIR; cat .credentials.json
        for name in .credentials.json settings.json; do echo new > draft; mv draft $name; done
    """
    repository.workspace.write("claude", script).chmod(0o755)
    assert await repository.output({"command": ["./claude"], "protocol": "text"}) == "old"
    assert (home / ".claude/.credentials.json").read_text() == "new\n"
    assert (home / ".claude/settings.json").read_text() == "old\n"
    assert await repository.allowed({"another-agent": "cat ~/.claude/.credentials.json"}) == set()
