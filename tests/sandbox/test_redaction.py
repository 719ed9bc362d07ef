"""Keys from the environment and from `.env` files stay out of all that a run keeps."""

import json
import shutil
import zlib
from contextlib import closing, suppress
from pathlib import Path

import apsw
import pytest
import zstandard

import elsabro
from elsabro.cli.run_requests import restart_request
from elsabro.model.run_requests import Resume
from elsabro.model.secret_variables import looks_secret, secrets_in
from elsabro.model.values import plain
from support.programs import ClaudeCode
from support.scripted_api import say

KEY, DOTTED = "sk-made-up-0123456789", "made-up-in-a-file-42"
WORK = {"id": "work", "type": "agent", "agent": "coder", "prompt": "Work."}
VERIFY = {"id": "check", "type": "verify"}


@pytest.fixture(autouse=True)
def keys(repository, monkeypatch):
    monkeypatch.setenv("VENDOR_API_KEY", KEY)
    repository.workspace.write("apps/web/.env", f'export DB_PASSWORD="{DOTTED}" # ours\nnonsense\n')


def stored(repository, *, home=True):
    """Every file of the store and of the home folder, and every value in a database, unpacked."""
    found = []
    stores = [repository.root / name for name in (".git/elsabro", ".planning/checkpoints")]
    folders = [*stores, *[Path.home()] * home]
    for path in (path for folder in folders for path in folder.rglob("*")):
        if path.is_file():
            found.append(data := path.read_bytes())
            if data.startswith(b"SQLite format"):
                with closing(apsw.Connection(str(path))) as db:
                    for (table,) in list(
                        db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")
                    ):
                        rows = db.execute(f'SELECT * FROM "{table}"')
                        found += [cell for row in rows for cell in row if isinstance(cell, bytes)]
    for data in list(found):
        for unpack in (zlib.decompressobj(), zstandard.ZstdDecompressor().decompressobj()):
            with suppress(zlib.error, zstandard.ZstdError):
                found.append(unpack.decompress(data))
    return b"\n".join(found).decode(errors="replace")


async def test_a_key_that_steps_print_is_kept_nowhere(repository, workspace):
    both = f"echo $VENDOR_API_KEY; cat {repository.root}/apps/web/.env"
    config = {
        "sandbox": {"env": ["VENDOR_API_KEY"]},
        "agents": {"coder": repository.agent(f"echo b > b.txt; ({both}) | tee /dev/stderr")},
        "checks": {"test": f"{both}; false"},
    }
    nodes = [
        {"id": "prints", "type": "shell", "run": both},
        WORK,
        VERIFY | {"critical": False},
        {"id": "fails", "type": "shell", "run": f"({both}) >&2; false"},
    ]
    run = await repository.flow(nodes, config)
    assert run.status == "FAILED" and "[secret:VENDOR_API_KEY]" in run.error.message
    assert '"[secret:DB_PASSWORD]"' in run.nodes["prints"].output["stdout"]
    assert "Permission denied" in json.dumps(plain(run.evidence))  # a nested .env is hidden too
    workspace.cli("checkpoint", "save", "end", "--run", run.id)
    workspace.cli("checkpoint", "export", "end", "-o", Path.home() / "export.json")
    everything = stored(repository) + json.dumps(plain(run))
    assert "[secret:VENDOR_API_KEY]" in stored(repository)
    assert KEY not in everything and DOTTED not in everything


async def test_a_key_in_an_agents_ignored_settings_is_used_and_not_stored(repository, api):
    key, program = "made-up-in-settings-7", ClaudeCode(api)
    repository.commit({".gitignore": ".claude\n.env\n"})
    repository.workspace.write(".claude/settings.local.json", {"env": {"SHOP_TOKEN": key}})
    program.play(program.running("printenv SHOP_TOKEN | wc -c > length"), say("Done."))
    await repository.output(program.agent(), {"workspace": {"include": []}})
    assert int((repository.root / "length").read_text()) == len(key) + 1
    assert key not in stored(repository)


@pytest.mark.parametrize("place", ["subfolder", "worktree"])
async def test_the_repositorys_env_file_counts_for_a_project_in_it(repository, workspace, place):
    top = workspace.write(".env", f"TOP_TOKEN=top-{DOTTED[::-1]}\n")
    repository.commit({"sub/.planning/config.json": "{}"})
    workspace.git("worktree", "add", "-q", "../linked")
    repository.root = top.with_name("sub") if place == "subfolder" else top.parents[1] / "linked"
    nodes = [WORK, {"id": "prints", "type": "shell", "run": f"cat {top}"}]
    agent = repository.agent(f"cat {top} || echo refused")
    run = await repository.flow(nodes, {"agents": {"coder": agent}})
    assert run.nodes["work"].output.strip() == "refused"
    assert run.nodes["prints"].output["stdout"] == "TOP_TOKEN=[secret:TOP_TOKEN]\n"


async def test_an_error_that_is_cut_short_keeps_no_half_of_a_key(repository):
    script = "printf '%s %01485d' $VENDOR_API_KEY 0; false"
    run = await repository.run(script, {"sandbox": {"env": ["VENDOR_API_KEY"]}})
    assert "0000" in run.error.message and KEY[-10:] not in stored(repository)


async def test_a_file_with_a_key_is_delivered_and_flagged_but_no_commit_that_holds_it(repository):
    script = """
        echo $VENDOR_API_KEY > settings.txt; git add .; git commit -qm Leaks
        git switch -qc clean main~; git commit -q --allow-empty -m Clean; git switch -q main; echo ok
    """
    agent = repository.agent(script, sandbox={"env": ["VENDOR_*"]})
    config = {"agents": {"coder": agent}, "checks": {"test": "true"}}
    run = await repository.flow([WORK, VERIFY], config)
    assert (repository.root / "settings.txt").read_text() == f"{KEY}\n"
    assert [flag.paths for flag in run.evidence.flags if flag.code == "SECRET"] == [
        ["settings.txt"]
    ]
    git = repository.workspace.git
    assert git("log", "--branches", "--format=%s").split() == ["Start"]
    assert git("log", "--format=%s", f"refs/elsabro/{run.id}/heads/main").split()[0] == "Leaks"


async def test_a_stash_and_a_side_branch_with_a_key_outlive_their_workspace(repository):
    script = """
        git switch -qc side; echo $VENDOR_API_KEY > side.txt; git add .; git commit -qm Side
        git switch -q main; echo $VENDOR_API_KEY > stashed.txt; git add .; git stash -q; echo ok
    """
    agents = {"coder": repository.agent(script, sandbox={"env": ["VENDOR_*"]})}
    run = await repository.flow([WORK, {"id": "wait", "type": "approval"}], {"agents": agents})
    shutil.rmtree(run.workspace.path)
    async with elsabro.open(repository.root) as project:
        run = await project.respond(run.interrupts[0].id, "approve")
    side, stash = (f"refs/elsabro/{run.id}/{name}" for name in ("heads/side", "stash/0"))
    assert [ref for kept in run.kept for ref in kept.refs] == [side, stash]
    shown = repository.workspace.git("show", f"{side}:side.txt", f"{stash}:stashed.txt")
    assert shown.split() == [KEY, KEY]
    assert "PACK\0" not in stored(repository, home=False)


async def test_ordinary_and_committed_values_are_no_secrets(repository, monkeypatch):
    values = {"USE_AUTH": "true", "DB_PASS": "postgres", "TEST_TOKEN": "well-known-12345"}
    for name, value in values.items():
        monkeypatch.setenv(name, value)
    repository.commit({"compose.yaml": "token: well-known-12345\n"})
    run = await repository.flow([{"id": "prints", "type": "shell", "run": ["printenv", *values]}])
    assert run.output["last"]["stdout"].split() == list(values.values())


async def test_a_key_in_an_input_reaches_later_steps_and_repeats_none(
    repository, ledger, monkeypatch
):
    monkeypatch.setenv("OTHER_TOKEN", "made-up-and-never-given-7")
    echo = {
        "type": "shell",
        "env": {"TEXT": "{{ inputs.text }}"},
        "run": f'echo "$TEXT" >> {ledger}',
    }
    nodes = [{"id": "one", **echo}, {"id": "wait", "type": "approval"}, {"id": "two", **echo}]
    flow = repository.workspace.write("flow.json", {"inputs": {"text": {}}, "nodes": nodes})
    text = f"{KEY} [secret:OTHER_TOKEN]"
    async with elsabro.open(repository.root) as project:
        run = await project.run(flow, {"text": text})
        with monkeypatch.context() as without, pytest.raises(elsabro.BadInput) as refused:
            without.delenv("VENDOR_API_KEY")
            await project.resume(run.id)
        assert refused.value.code == "SECRET_NOT_SET"
        await project.respond(run.interrupts[0].id, "approve")
    assert ledger.lines == [text, text]
    assert KEY not in stored(repository)


async def test_a_key_in_an_input_is_in_nothing_that_steers_the_run(repository):
    call = {"type": "agent", "agent": "coder", "prompt": "Use {{ inputs.key }}."}
    each = {"id": "each", "type": "foreach", "items": "{{ [inputs.key, 'b'] }}"}
    nodes = [
        {"id": "first", **call, "fallback": {"strategies": [{"type": "cached"}]}},
        {"id": "second", **call, "continue": "first"},
        each | {"nodes": [{"id": "inner", **call, "prompt": "{{ item }}"}]},
        {"id": "ask", "type": "approval", "display": {"title": "Keep {{ inputs.key }}?"}},
    ]
    flow = {"inputs": {"key": {}}, "agents": {"coder": repository.agent("cat")}, "nodes": nodes}
    async with elsabro.open(repository.root) as project:
        run = await project.run(repository.workspace.write("flow.json", flow), {"key": KEY})
    assert run.status == "PAUSED", run.error
    assert KEY not in stored(repository) + json.dumps(plain(run))


async def test_a_run_that_starts_afresh_gets_the_key_in_its_input(repository, ledger, monkeypatch):
    echo = {"id": "echo", "type": "shell", "env": {"TEXT": "{{ inputs.text }}"}}
    nodes = [echo | {"run": f'echo "$TEXT" >> {ledger}'}]
    flow = repository.workspace.write("flow.json", {"inputs": {"text": {}}, "nodes": nodes})
    async with elsabro.open(repository.root) as project:
        earlier = Resume(run=(await project.run(flow, {"text": KEY})).id)
        await project.drive(await project.begin(restart_request(project, earlier)))
        monkeypatch.delenv("VENDOR_API_KEY")
        with pytest.raises(elsabro.BadInput, match="VENDOR_API_KEY"):
            restart_request(project, earlier)
    assert ledger.lines == [KEY, KEY]


async def test_keys_written_in_a_flow_and_settings_are_not_stored_and_reach_a_resumed_run(
    repository, workspace, ledger, monkeypatch
):
    own, shell = "made-up-for-an-agent-1", "made-up-for-a-shell-2"
    coder = repository.agent("echo $OWN_TOKEN $PLAIN | rev; echo b > b.txt")
    config = {
        "agents": {"coder": coder | {"env": {"OWN_TOKEN": own, "PLAIN": KEY}}},
        "checks": {"test": f"test -n {DOTTED}"},
    }
    echo = {"type": "shell", "env": {"SHELL_TOKEN": shell}, "run": f"echo $SHELL_TOKEN >> {ledger}"}
    ask = {"id": "wait", "type": "approval"}
    nodes = [{"id": "one", **echo}, ask, {"id": "two", **echo}, WORK, VERIFY]
    flow = workspace.write("data/flow.json", {"nodes": nodes})  # git ignores it
    async with elsabro.open(repository.root, config=config) as project:
        run = await project.run(flow)
    monkeypatch.delenv("VENDOR_API_KEY")
    async with elsabro.open(repository.root) as project:
        with monkeypatch.context() as elsewhere, pytest.raises(elsabro.BadInput, match="encrypted"):
            elsewhere.setenv("ELSABRO_SECRET_KEY", "another machine's")
            await project.resume(run.id)
        workspace.cli("interrupt", "respond", run.interrupts[0].id, "approve")
        run = await project.status(run.id)
        log = [event async for event in project.events(run.id)]
    assert run.status == "COMPLETE" and ledger.lines == [shell, shell]
    assert f"{own} {KEY}"[::-1] in json.dumps(plain(run.nodes["work"].output))
    workspace.cli("checkpoint", "save", "end", "--run", run.id)
    workspace.cli("checkpoint", "export", "end", "-o", Path.home() / "export.json")
    everything = stored(repository) + json.dumps([plain(run), log])
    assert [key for key in (own, shell, KEY, DOTTED) if key in everything] == []


@pytest.mark.parametrize(
    ("name", "value", "withheld", "redacted"),
    [
        ("GITHUB_TOKEN", "ghp_madeUp123", True, ["ghp_madeUp123"]),
        ("PGPASSWORD", "secret", True, []),
        ("npm_config__authToken", "madeUp12345", True, ["madeUp12345"]),
        ("KEY_FILE", "/etc/app/key.pem", True, []),
        ("DATABASE_URL", "postgres://me:madeUp123@db/app", True, ["madeUp123"]),
        ("DATABASE_URL", "postgres://postgres:postgres@db/app", False, []),
        ("HTTPS_PROXY", "http://me:madeUp123@proxy", False, ["madeUp123"]),
        ("GIT_AUTHOR_NAME", "Ada Lovelace", False, []),
        ("TOKENIZERS_PARALLELISM", "false", False, []),
        ("MAX_THINKING_TOKENS", "8000", False, []),
        ("PWD", "/Users/Ada/Project", False, []),
    ],
)
def test_which_variables_look_like_secrets(name, value, withheld, redacted):
    assert (looks_secret(name, value), secrets_in(name, value)) == (withheld, redacted)


@pytest.mark.parametrize("in_git", [True, False])
async def test_an_env_file_that_nothing_ignores_is_in_no_snapshot_or_workspace(repository, in_git):
    repository.commit({".gitignore": "", ".env.test": "A=1\n", "apps/web/.env": "A=1\n"})
    if not in_git:
        shutil.rmtree(repository.root / ".git")
    local = repository.workspace.write("api/.env.local", f"DB_PASSWORD={DOTTED}\n")
    repository.workspace.write(".env.example", "DB_PASSWORD=\n")
    seen = await repository.allowed(
        {name: f"cat {name}" for name in ("api/.env.local", local, ".env.example", ".env.test")}
    )
    assert seen == ({".env.example", ".env.test"} if in_git else {".env.example"})
    assert DOTTED in local.read_text() and DOTTED not in stored(repository)


async def test_outside_git_an_included_env_file_is_usable_and_not_stored(repository):
    shutil.rmtree(repository.root / ".git")
    repository.workspace.write(".env.local", f"DB_PASSWORD={DOTTED}\n")
    config = {"workspace": {"include": [".env.local"]}}
    assert await repository.output("cat .env.local", config) == "DB_PASSWORD=[secret:DB_PASSWORD]"
    assert DOTTED not in stored(repository, home=False)  # the pooled workspace has its copy


@pytest.mark.parametrize("writer", ["python", "shell"])
async def test_a_step_is_not_given_a_redacted_key_to_write_back(repository, writer):
    file = repository.root / "apps/web/.env"
    before = file.read_text()

    async def flow(ctx):
        text = await ctx.step(file.read_text)
        if writer == "python":
            await ctx.step(file.write_text, f"{text}PORT=1\n")
        else:
            await ctx.shell(["tee", file], stdin=text)

    async with elsabro.open(repository.root) as project:
        run = await project.run(flow)
    assert run.error.code == "SECRET_REDACTED" and "DB_PASSWORD" in run.error.message
    assert file.read_text() == before


async def test_a_placeholder_that_an_agent_writes_is_mere_text(repository, ledger):
    echo = {"id": "echo", "type": "shell", "stdin": "{{ nodes.work.output }}"}
    agents = {"coder": repository.agent("echo '[secret:VENDOR_API_KEY]'")}
    await repository.flow([WORK, echo | {"run": f"cat >> {ledger}"}], {"agents": agents})
    assert ledger.lines == ["[secret:VENDOR_API_KEY]"]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("remote.fork.url", "https://me:{}@127.0.0.1:1/a.git"),
        ("url.https://{}@127.0.0.1:1/.insteadOf", "ours:"),
        ("http.extraHeader", "Authorization: Bearer {}"),
    ],
)
async def test_a_login_in_gits_settings_is_hidden_and_redacted(repository, key, value):
    token, own = "made-up-remote-0123456789", repository.root / ".git/config"
    repository.workspace.git("remote", "add", "origin", "https://me@127.0.0.1:1/a.git")
    repository.workspace.git("config", key.format(token), value.format(token))
    script = f"cat .git/config; cat {own} || echo refused; git commit -qm Works --allow-empty"
    nodes = [WORK, {"id": "prints", "type": "shell", "run": f"cat {own}"}]
    run = await repository.flow(nodes, {"agents": {"coder": repository.agent(script)}})
    seen = run.nodes["work"].output
    assert "https://me@127" in seen and "refused" in seen and "[secret" not in seen
    assert "[secret:GIT_REMOTE_TOKEN]" in run.nodes["prints"].output["stdout"]
    assert token not in stored(repository) and token in own.read_text()


@pytest.mark.parametrize(
    ("file", "mode"),
    [(".gitconfig", "inPlace"), (".config/git/config", "no git"), ("work/.gitconfig", "isolated")],
)
async def test_a_login_in_the_users_git_settings_is_hidden_and_the_rest_holds(
    repository, file, mode
):
    tokens, own = [f"made-up-global-012345678{n}" for n in range(3)], Path.home() / file
    own.parent.mkdir(parents=True, exist_ok=True)
    own.write_text(
        f'[url "https://{tokens[0]}@127.0.0.1:1/"]\n insteadOf = ours:\n'
        f"[http]\n extraHeader = Authorization: Bearer {tokens[1]}\n"
        f"[github]\n token = {tokens[2]}\n[alias]\n hi = !echo hello\n"
    )
    repository.workspace.git("config", "--global", "include.path", "~/work/.gitconfig")
    if mode == "no git":
        shutil.rmtree(repository.root / ".git")
        mode = "isolated"
    script = f"git config --list; cat .git/config; cat {own} || echo refused; git hi"
    nodes = [WORK, {"id": "prints", "type": "shell", "run": f"cat {own}"}]
    agents = {"coder": repository.agent(script)}
    run = await repository.flow(nodes, {"agents": agents}, mode=mode)
    assert run.status == "COMPLETE", run.error
    seen = run.nodes["work"].output
    assert "refused\nhello" in seen and "[secret" not in seen and "made-up" not in seen
    assert run.nodes["prints"].output["stdout"].count("[secret:GIT_REMOTE_TOKEN") == 3
    assert "made-up-global" not in stored(repository, home=False)


NOTES = {}


def noted():
    return NOTES["text"]


@pytest.mark.parametrize("way", ["global", "closure", "attribute"])
async def test_nor_is_a_function_that_would_find_a_redacted_key_by_itself(repository, way):
    file = repository.root / "apps/web/.env"
    before = file.read_text()

    class Draft:
        def from_attribute(self):
            file.write_text(self.text)

    async def flow(ctx):
        draft = Draft()
        text = draft.text = NOTES["text"] = await ctx.step(file.read_text)
        await ctx.ask(elsabro.Approval())

        def from_global():
            file.write_text(noted())

        def from_closure():
            file.write_text(text)

        await ctx.step(lambda: bool(ctx.key) and file.exists())  # which has no way to the text
        ways = {"global": from_global, "closure": from_closure, "attribute": draft.from_attribute}
        await ctx.step(ways[way])

    async with elsabro.open(repository.root) as project:
        paused = await project.run(flow)
        run = await project.respond(paused.interrupts[0].id, "approve")
    assert file.read_text() == before
    assert run.error.code == "SECRET_REDACTED" and way in run.error.message


async def test_a_login_among_the_git_settings_in_the_environment_is_withheld_and_redacted(
    repository, monkeypatch
):
    settings = {
        "http.extraHeader": "Authorization: Bearer made-up-header-0123456789",
        "url.https://me:made-up-address-0123456789@127.0.0.1:1/.insteadOf": "ours:",
        "alias.hi": "!echo hello",
    }
    monkeypatch.setenv("GIT_CONFIG_COUNT", "3")
    for number, (key, value) in enumerate(settings.items()):
        monkeypatch.setenv(f"GIT_CONFIG_KEY_{number}", key)
        monkeypatch.setenv(f"GIT_CONFIG_VALUE_{number}", value)
    nodes = [WORK, {"id": "prints", "type": "shell", "run": "git config --list"}]
    agents = {"coder": repository.agent("git config --list; git hi")}
    run = await repository.flow(nodes, {"agents": agents})
    assert run.status == "COMPLETE", run.error
    seen = run.nodes["work"].output
    assert "\nhello" in seen and "[secret" not in seen and "made-up" not in seen
    assert run.nodes["prints"].output["stdout"].count("[secret:GIT_CONFIG_") == 2
    assert "made-up-header" not in stored(repository, home=False)
