"""Nothing that an agent leaves in a workspace's `.git` is run, read or written with our rights."""

import pytest

import elsabro
from elsabro.agents.backends.command import CommandBackend
from elsabro.agents.protocol import Interactive

FIRST = {"id": "first", "type": "agent", "agent": "first", "prompt": "Work."}
BRANCHES = {
    "id": "both",
    "type": "parallel",
    "nodes": [{"id": name, "type": "agent", "agent": "later", "prompt": "Work."} for name in "ab"],
}
COMMIT = "echo $$ > $$.txt; git -c core.hooksPath=/dev/null -c core.fsmonitor= add $$.txt; git -c core.hooksPath=/dev/null -c core.fsmonitor= commit -qm Later; echo ok"


async def run_after(repository, first, later=COMMIT):
    agents = {"first": repository.agent(f"{first}\necho ok"), "later": repository.agent(later)}
    return await repository.flow([FIRST, BRANCHES], {"agents": agents})


async def test_hooks_filters_and_fetching_programs_never_run_for_us(repository, home):
    # The agents' own git may run it. Only their processes have a step's key.
    first = f"""
        cat > .git/planted <<'END'
#!/bin/sh
[ -n "$ELSABRO_STEP_KEY" ] || touch {home}/ran "$(dirname "$0")/../ran"
exit 1
END
        chmod +x .git/planted; planted=$PWD/.git/planted
        echo b > b.txt; git add .; git commit -qm Next; touch -d tomorrow a.txt; git add a.txt
        for hook in reference-transaction post-index-change; do cp $planted .git/hooks/$hook; done
        echo '* filter=x merge=x' > .gitattributes
        for key in core.fsmonitor filter.x.clean merge.x.driver remote.x.uploadpack; do
            git config $key $planted
        done
        git config remote.x.url $PWD; git config remote.x.promisor true
        git config core.repositoryformatversion 1; git config extensions.partialClone x
        echo 1111111111111111111111111111111111111111 > .git/refs/remotes-like
    """
    run = await run_after(repository, first)
    assert run.status == "COMPLETE", run.error
    assert not (home / "ran").exists() and not (repository.root / "ran").exists()


@pytest.mark.parametrize("mode", ["isolated", "inPlace"])
async def test_a_link_in_place_of_dependencies_brings_no_hidden_file(repository, home, mode):
    first = repository.agent("ln -s ~/.ssh node_modules; echo ok")
    later = repository.agent("cat node_modules/id_ed25519; echo end", access="read")
    nodes = [FIRST, BRANCHES["nodes"][0]]
    run = await repository.flow(nodes, {"agents": {"first": first, "later": later}}, mode=mode)
    assert run.output["last"].strip() == "end"


async def test_they_do_not_run_for_an_attached_program_either(repository, home, monkeypatch):
    plants = f"""
        printf '#!/bin/sh\\ntouch {home}/ran; cat' > .git/hooks/pre-commit
        chmod +x .git/hooks/pre-commit; echo '* filter=x' > .gitattributes
        for key in core.fsmonitor filter.x.clean; do git config $key .git/hooks/pre-commit; done
        echo '{{"question": {{"text": "Sure?"}}, "conversation": "c"}}'
    """
    run = await repository.run({"command": ["sh", "-c", plants]})
    commits = Interactive(["sh", "-c", "git status; git add .; git commit -m Mine </dev/null"])
    monkeypatch.setattr(CommandBackend, "interactive", lambda *_: commits)
    async with elsabro.open(repository.root) as project:
        assert await project.attach(run.id) == 0
    assert not (home / "ran").exists()


@pytest.mark.parametrize(
    "first",
    [
        "git commit -q --allow-empty -m Next; ln -sf ~/notes.txt .git/elsabro-workspace/seen",
        "ln -s ~/.ssh/id_ed25519 .git/hooks/copied; ln -sf ~/.ssh/id_ed25519 .git/info/grafts",
        "echo ref: $HOME/.ssh/id_ed25519 > .git/HEAD",
        "rm .git/packed-refs; mkfifo .git/packed-refs",
        "rm -rf .git; echo gitdir: $ELSABRO_WORKSPACE/.git > .git",
    ],
)
async def test_links_that_lead_out_are_not_followed(repository, home, first):
    refs = repository.workspace.git("for-each-ref", "refs/heads")
    later = "! grep -rs 'made up' .git && echo $$ > $$.txt && echo ok"
    run = await run_after(repository, first, later)
    assert run.status == "COMPLETE", run.error or run.interrupts
    assert (home / "notes.txt").read_text() == "made up\n"
    assert "Next" in first or repository.workspace.git("for-each-ref", "refs/heads") == refs
