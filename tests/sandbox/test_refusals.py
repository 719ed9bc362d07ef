"""What the default sandbox refuses, and the settings that change that."""

import json
import os
import subprocess
import sys

import pytest

import elsabro
from elsabro.processes.sandbox import landlock
from support import eventually

WORK = {"id": "work", "type": "agent", "agent": "coder", "prompt": "Work."}


async def test_an_agent_is_kept_in_its_workspace(repository, forbidden, home):
    needed = {
        "write": "echo new > b.txt",
        "temporary": 'echo x > "$(mktemp)"',
        "read-home": f"cat {home}/notes.txt",
        "history": "git log --format=%s | grep Start",
    }
    assert await repository.allowed(forbidden | needed) == set(needed)
    assert (repository.root / "b.txt").read_text() == "new\n"


@pytest.mark.parametrize("how", ["settings", "agent", "option"])
async def test_the_same_commands_succeed_once_it_is_turned_off(repository, forbidden, how):
    allowed = await repository.allowed(
        forbidden,
        {"sandbox": how != "settings"},
        {"sandbox": how == "option"} if how != "settings" else {},
        sandbox=how != "option",
        branch=True,
    )
    assert allowed == set(forbidden)


async def test_an_agent_cannot_reach_other_processes_or_workspaces(repository):
    async with elsabro.open(repository.root) as project:

        async def waits(ctx):
            await ctx.shell("true")
            await ctx.ask(elsabro.Approval())

        other = await project.run(waits, mode="isolated")
    ours = f"{repository.PYTHON} -m elsabro -C {repository.root}"
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        attempts = {
            "other-workspace": f"touch {other.workspace.path}/new",
            "variables": f"cat /proc/{bystander.pid}/environ",
            "answer": f"env -i HOME=$TMPDIR {ours} interrupt respond {other.interrupts[0].id} approve",
        }
        if landlock.version() >= landlock.SIGNALS_VERSION:
            attempts["signal"] = f"kill -0 {bystander.pid}"
        assert await repository.allowed(attempts) == set()
    async with elsabro.open(repository.root) as project:
        assert (await project.status(other.id)).status == "PAUSED"


async def test_settings_and_an_agents_own_key_add_to_the_rules(
    repository, home, tmp_path, monkeypatch
):
    for name in ("A_TOKEN", "B_TOKEN", "C_TOKEN", "SSH_AUTH_SOCK"):
        monkeypatch.setenv(name, "made up")
    for folder in (home / "out", tmp_path / "own", repository.root / "data"):
        folder.mkdir()
    config = {
        "sandbox": {
            "write": ["~/out"],
            "read": ["~/.netrc"],
            "hide": ["~/notes.txt"],
            "env": ["A_*"],
        },
        "workspace": {"link": ["data"]},
    }
    keys = {"sandbox": {"write": [str(tmp_path / "own")]}, "env": {"B_TOKEN": "given"}}
    wanted = {
        "write": "echo x > ~/out/a && cat ~/out/a",
        "own": f"touch {tmp_path}/own/a",
        "link": "echo x >> data/a",
        "read": "cat ~/.netrc",
        "env": "printenv A_TOKEN B_TOKEN",
    }
    unwanted = {"hide": "cat ~/notes.txt", "token": "printenv C_TOKEN || printenv SSH_AUTH_SOCK"}
    assert await repository.allowed(wanted | unwanted, config, keys) == set(wanted)
    reader = await repository.allowed(wanted, config, keys | {"access": "read"})
    assert reader == set(wanted) - {"link"}


async def test_in_place_the_checkout_is_the_workspace(repository, forbidden):
    names = ("write-checkout", "read-env-file", "write-home", "read-key", "see-token")
    attempts = {name: forbidden[name] for name in names} | {"commit": "git commit -qam Next"}
    allowed = await repository.allowed(attempts, mode="inPlace")
    assert allowed == {"write-checkout", "read-env-file", "commit"}


async def test_in_place_a_store_outside_the_checkout_is_closed(repository, tmp_path):
    store = tmp_path / "store"
    config = {"checkpointing": {"storage": {"directory": str(store)}}}
    attempts = {
        "is-there": f"test -d {store}",
        "read": f"find {store} -type f -exec cat {{}} + | grep -aq .",
        "write": f"touch {store}/new",
    }
    assert await repository.allowed(attempts, config, mode="inPlace") == {"is-there"}


async def test_a_link_in_place_of_a_writable_folder_opens_nothing(repository, home):
    swap = f"mkdir -p out; [ -L out/inner ] || ln -s {home} out/inner; "
    config = {"sandbox": {"write": ["out/inner"], "read": ["out/inner/.ssh"]}}
    for _ in range(2):
        attempt = {"home": f"{swap} touch {home}/new", "key": "cat ~/.ssh/id_ed25519"}
        assert await repository.allowed(attempt, config, mode="inPlace") == set()


@pytest.mark.parametrize(
    ("command", "setting"),
    [
        ("echo x > ~/new.txt", "/new.txt and add it to `sandbox.write`"),
        ("cat ~/.ssh/id_ed25519", "`sandbox.read`"),
        (": ${DEPLOY_TOKEN:?}", "`sandbox.env`"),
    ],
)
async def test_a_refusals_error_names_the_setting(repository, forbidden, command, setting):
    @elsabro.flow
    async def flow(ctx):
        hints = []
        for call in (ctx.agent("coder", "Work."), ctx.shell(command, sandbox=True)):
            try:
                await call
            except elsabro.ElsabroError as error:
                hints.append(error.hint)
        return hints

    config = {"agents": {"coder": repository.agent(command)}}
    async with elsabro.open(repository.root, config=config) as project:
        run = await project.run(flow)
    assert [setting in hint for hint in run.output] == [True, True], run


async def test_a_fork_keeps_the_sandbox(repository, home, tmp_path):
    config = {"agents": {"coder": repository.agent(f"touch {home}/new; echo ok")}}
    await repository.flow([{"id": "gate", "type": "confirmation"}, WORK], config)
    async with elsabro.open(repository.root) as project:
        latest, *_ = await project.checkpoints.list()
        fork = await project.checkpoints.fork(latest.checkpoint_id, tmp_path / "fork")
    async with elsabro.open(fork.directory) as project:
        run = await project.respond((await project.resume()).interrupts[0].id, "confirm")
    assert (run.status, (home / "new").exists()) == ("COMPLETE", False)


async def test_a_shell_node_has_the_users_rights_unless_it_asks(repository, home):
    node = {"id": "sh", "type": "shell", "run": f"touch {home}/new", "check": False}
    refused = await repository.flow([node | {"sandbox": True}])
    assert (refused.output["last"]["exitCode"], (home / "new").exists()) == (1, False)
    await repository.flow([node])
    assert (home / "new").exists()


async def test_a_test_that_an_agent_wrote_is_confined_and_so_is_the_setup_on_its_files(
    repository, forbidden, home
):
    repository.commit({"test.sh": "true", "setup.sh": "true"})
    script = repository.trying(forbidden).replace("echo end", "")
    (home / "written.sh").write_text(f'[ -z "$( {script})" ]')
    setup = f"git diff --name-only | wc -l >> {home}/setups; sh setup.sh"
    config = {
        "agents": {
            "coder": repository.agent("cp ~/written.sh test.sh; cp test.sh setup.sh; echo ok")
        },
        "checks": {"test": "sh test.sh"},
        "workspace": {"setup": setup},
    }
    run = await repository.flow([WORK, {"id": "check", "type": "verify"}], config)
    assert run.status == "COMPLETE", run.error
    assert [check.exit_code for check in run.evidence.checks] == [0]
    assert set((home / "setups").read_text().split()) == {"0"}
    assert (home / "notes.txt").read_text() == "made up\n"


async def test_a_check_that_only_the_sandbox_fails_says_so_and_excuses_no_other_run(
    repository, home
):
    config = {"agents": {"coder": repository.agent("echo broken > a.txt; echo ok")}}
    config["checks"] = {"test": "true", "others": {"lint": "sh test.sh"}}
    nodes = [WORK, {"id": "check", "type": "verify"}]
    repository.commit({"test.sh": "echo >> ~/notes.txt && grep first a.txt"})
    run = await repository.flow(nodes, config, branch=True)
    [still_red] = [flag for flag in run.evidence.flags if flag.code == "STILL_RED"]
    assert f"add {home}/notes.txt to `sandbox.write`" in still_red.message
    run = await repository.flow(nodes, config, branch=True, sandbox=False)
    assert run.evidence.verdict == "failed"
    assert "STILL_RED" not in [flag.code for flag in run.evidence.flags]


async def test_must_pass_is_confined(repository, home):
    node = WORK | {"mustPass": {"run": f"! touch {home}/new"}}
    run = await repository.flow([node], {"agents": {"coder": repository.agent("echo ok")}})
    assert (run.status, (home / "new").exists()) == ("COMPLETE", False)


async def test_a_swarms_evaluating_command_is_confined(repository, home):
    solution = {"type": "solution", "data": f"touch {home}/new; echo 0.9", "quality": 0}
    agents = {"coder": repository.agent(f"echo '{json.dumps(solution)}'")}
    swarm = {"agents": {"count": 1, "agentType": "coder"}, "evaluator": {"command": ["sh"]}}
    node = {"id": "team", "type": "collab", "pattern": "swarm", "task": "Solve.", "config": swarm}
    run = await repository.flow([node], {"agents": agents})
    assert run.output["last"]["metrics"]["solutionQuality"] == 0.9
    assert not (home / "new").exists()


def test_a_temporary_folder_goes_when_its_owner_is_killed(repository, workspace, home):
    (told := home / "told").touch()
    agent = repository.agent(f"echo $TMPDIR > {told}; exec sleep 600")
    workspace.configure(agents={"coder": agent}, sandbox={"write": ["~/told"]})
    owner = workspace.spawn("run", workspace.write("flow.json", {"nodes": [WORK]}))
    folder = eventually(told.read_text).strip()
    assert os.path.isdir(folder)
    owner.kill()
    eventually(lambda: not os.path.exists(folder))


async def test_a_temporary_folder_ends_with_its_process(repository):
    folder = await repository.output("mkdir -p $TMPDIR/a/b; chmod 500 $TMPDIR/a; echo $TMPDIR")
    assert not os.path.exists(folder)


async def test_without_a_sandbox_a_run_says_so_and_an_unattended_one_is_refused(
    repository, monkeypatch, caplog
):
    monkeypatch.setattr(landlock, "version", lambda: 0)
    with pytest.raises(elsabro.BadInput) as refused:
        await repository.run("echo ok", unattended=True)
    assert refused.value.code == "SANDBOX_UNAVAILABLE" and "--no-sandbox" in refused.value.hint
    assert await repository.output("echo ok", unattended=True, sandbox=False) == "ok"
    assert "no sandbox" not in caplog.text
    assert await repository.output("echo ok") == "ok"
    assert "no sandbox" in caplog.text


def test_the_command_line_turns_it_off_and_doctor_reports_on_it(
    repository, workspace, home, monkeypatch
):
    workspace.configure(agents={"coder": repository.agent(f"touch {home}/new && echo ok")})
    workspace.cli("run", workspace.write("flow.json", {"nodes": [WORK]}), "--no-sandbox")
    assert (home / "new").exists()
    workspace.configure(sandbox={"write": ["..", "~/missing"]})
    monkeypatch.setenv("SSH_AUTH_SOCK", str(home / "notes.txt"))
    said = workspace.cli("doctor", code=None).stdout
    assert "lead round it" in said and "notes.txt" in said
    assert "Landlock" in said and "opens your checkout" in said and "opens nothing" in said


def test_an_ordinary_user_is_confined_too(tmp_path):
    """Run by root, this becomes `nobody`. The files that it must not reach are then its own."""
    program = """
import os, subprocess, tempfile
from elsabro.processes.sandbox import Policy, confine, defaults, landlock
if os.geteuid() == 0:
    os.setgid(65534); os.setuid(65534)
with tempfile.TemporaryDirectory(dir="/tmp") as top:
    os.mkdir(f"{top}/own"); open(f"{top}/key", "w").close()
    policy = Policy((f"{top}/own", *defaults.devices()), (f"{top}/key", "/dev"))
    script = "touch own/a && echo own; touch new && echo new; cat key && echo key"
    confine(policy, ["/bin/sh", "-c", script], lambda argv: subprocess.run(argv, cwd=top))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["own"], done.stderr
