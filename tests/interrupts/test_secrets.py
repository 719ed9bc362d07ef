import asyncio
import json
from pathlib import Path
from urllib.parse import quote

import pytest

import elsabro
from elsabro import testing
from elsabro.model.values import plain

SECRET = "hunter2-correct-horse"
ASK = elsabro.Input(fields=[{"id": "token", "type": "secret", "required": True}])


async def leaky(ctx):
    await ctx.ask(ASK)
    printed = await ctx.shell(
        'printf %s "${T%-*}"; sleep 0.05; echo "-${T##*-}"; echo "$T" >&2; echo "$T" > held.txt',
        env={"T": ctx.secret("token")},
    )
    await ctx.ask(elsabro.Approval(title=f"Keep {ctx.secret('token')}?"))
    return [printed.stdout, await ctx.step(len, ctx.secret("token"))]


async def given_the_secret(project, secret=SECRET):
    run = await project.run(leaky)
    return await project.respond(run.interrupts[0].id, "submit", {"token": secret})


async def test_a_secret_that_a_step_prints_in_two_writes_is_stored_nowhere(project, workspace):
    run = await given_the_secret(project)
    saved = await project.checkpoints.save("mine")
    assert [entry.path for entry in saved.workspace.excluded] == ["held.txt"]
    shown = [
        plain(run),
        plain(saved),
        plain(await project.interrupts.history()),
        [event async for event in project.events(run.id)],
    ]
    assert "hunter2" not in json.dumps(shown)
    for path in (workspace / ".planning").rglob("*"):
        assert path.is_dir() or b"hunter2" not in path.read_bytes()
    run = await project.respond(run.interrupts[0].id, "approve")
    assert run.output == ["[secret]\n", len(SECRET)]


async def test_the_key_is_private_and_outside_the_project(project):
    await given_the_secret(project)
    [key] = Path.home().rglob("secret.key")
    assert key.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("lost", ["the key", "the run ended"])
async def test_a_secret_that_is_gone_is_asked_for_again(project, monkeypatch, lost):
    async def flow(ctx):
        await ctx.ask(ASK)
        if lost == "the key":
            await ctx.ask(elsabro.Approval())
        await ctx.step(int, "not a number")

    run = await project.run(flow)
    await project.respond(run.interrupts[0].id, "submit", {"token": SECRET})
    if lost == "the key":
        monkeypatch.setenv("ELSABRO_SECRET_KEY", "another")
    assert [question.type for question in (await project.resume()).interrupts] == ["input"]


async def test_a_secret_that_earlier_steps_happen_to_spell_repeats_none(project, ledger):
    async def flow(ctx):
        await ctx.step(ledger.add, "connect as postgres")
        await ctx.ask(elsabro.Input(title="The password of postgres?", fields=ASK.fields))

    run = await project.run(flow)
    run = await project.respond(run.interrupts[0].id, "submit", {"token": "postgres"})
    assert (run.status, ledger.lines) == ("COMPLETE", ["connect as postgres"])


@pytest.mark.parametrize("way", ["quoted", "escaped", "repr", "url", "cut"])
async def test_a_secret_is_redacted_in_the_forms_that_it_takes(project, way):
    async def flow(ctx):
        await ctx.ask(ASK)
        secret = ctx.secret("token")
        if way == "quoted":
            await ctx.shell(["login", secret], destructive=True)
        elif way == "escaped":
            await ctx.call(len, [secret], destructive=True)
        elif way == "repr":
            await ctx.step(int, secret)
        elif way == "url":
            await ctx.step(quote, secret, safe="")
        else:
            await ctx.shell('printf "%s%01990d" "$T" 0; false', env={"T": secret})

    run = await project.run(flow)
    await project.respond(run.interrupts[0].id, "submit", {"token": "it's \"sé/hunter2"})
    assert "hunter2" not in json.dumps([event async for event in project.events(run.id)])


@pytest.mark.parametrize(("restored", "times"), [(False, 1), (True, 1), (False, 2000)])
async def test_not_even_its_encrypted_form_outlasts_the_run(workspace, restored, times):
    async with elsabro.open(workspace.root) as project:
        run = await given_the_secret(project, SECRET * times)
        [(sealed,)] = project.runtime.store.read(
            lambda db: db.rows("SELECT secrets FROM interrupts WHERE secrets IS NOT NULL")
        )
        if restored:
            await project.checkpoints.rewind(run.id, "input")
        await project.cancel(run.id)
    stored = (workspace / ".planning/checkpoints/runs.db").read_bytes()
    assert not any(sealed[at : at + 40] in stored for at in range(0, len(sealed) - 40, 40))


async def test_a_secret_is_redacted_in_keys_and_in_all_that_a_question_shows(project):
    async def flow(ctx):
        await ctx.ask(ASK)
        secret = ctx.secret("token")
        await ctx.step(dict.fromkeys, [f"Bearer {secret}"])
        field = {"id": "again", "label": secret, "default": secret}
        await ctx.ask(
            elsabro.Input(attempts=[secret], progress={"completed": secret}, fields=[field])
        )

    run = await project.run(flow)
    run = await project.respond(run.interrupts[0].id, "submit", {"token": SECRET})
    assert run.status == "PAUSED"
    assert "hunter2" not in json.dumps([event async for event in project.events(run.id)])


@pytest.mark.parametrize("secret", ["test", "e", "1"])
async def test_a_secret_that_a_route_or_an_id_spells_changes_no_course(project, workspace, secret):
    flow = """
        nodes:
          - {id: who, type: input, display: {fields: [{id: token, type: secret}]}}
          - {id: build, type: shell, run: "true", next: [{condition: 1 > 0, to: test}]}
          - {id: passed, type: approval}
          - id: test
            type: foreach
            items: [x, y]
            isolation: worktree
            nodes: [{id: write, type: shell, run: [touch, "{{ item }}"]}]
          - {id: gate, type: approval}
        """
    run = await project.run(workspace.write("flow.yaml", flow))
    run = await project.respond(run.interrupts[0].id, "submit", {"token": secret})
    assert [question.node_id for question in run.interrupts] == ["gate"]
    assert (await project.respond(run.interrupts[0].id, "approve")).status == "COMPLETE"
    assert (workspace / "x").exists()


async def test_a_run_can_be_cancelled_where_the_key_cannot_be_had(project, monkeypatch, ledger):
    run = await given_the_secret(project)
    monkeypatch.setenv("HOME", str(ledger))  # a file, so no folder can be made in it
    assert (await project.cancel(run.id)).status == "CANCELLED"


async def answer_with_titles(project, run):
    while run.interrupts:
        question = run.interrupts[0]
        fields = {"token": f"for-{question.display.title}"} if question.type == "input" else None
        run = await project.respond(question.id, question.options[0].id, fields)
    assert run.status == "COMPLETE", run.error


async def test_each_item_gets_its_own_secret_and_never_another_s(project, workspace, ledger):
    flow = """
        nodes:
          - {id: common, type: input, display: {title: all, fields: [{id: token, type: secret}]}}
          - id: each
            type: foreach
            items: [staging, production, docs]
            nodes:
              - id: own
                type: input
                condition: item != "docs"
                display: {title: "{{ item }}", fields: [{id: token, type: secret}]}
              - {id: gate, type: approval}
              - id: use
                type: shell
                run: echo "$ITEM $TOKEN" >> LEDGER
                env: {ITEM: "{{ item }}", TOKEN: "{{ secrets.token }}"}
        """
    file = workspace.write("flow.yaml", flow.replace("LEDGER", str(ledger)))
    await answer_with_titles(project, await project.run(file))
    expected = ["docs for-all", "production for-production", "staging for-staging"]
    assert sorted(ledger.lines) == expected


async def test_a_replay_reads_each_secret_as_it_was_at_that_place(project, ledger):
    async def flow(ctx):
        async def token(title):
            await ctx.ask(elsabro.Input(title=title, fields=ASK.fields))
            return ctx.secret("token")

        tokens = [await token("a"), await token("b"), *await asyncio.gather(token("c"), token("d"))]
        await ctx.step(ledger.add, " ".join(tokens))

    await answer_with_titles(project, await project.run(flow))
    assert ledger.lines == ["for-a for-b for-c for-d"]


def test_what_a_function_prints_on_the_command_line_is_redacted(workspace):
    workspace.write(
        "flow.py",
        """
        import elsabro, logging

        async def flow(ctx):
            await ctx.ask(elsabro.Input(fields=[{"id": "token", "type": "secret"}]))
            await ctx.step(print, "got", ctx.secret("token"))
            await ctx.step(logging.warning, ctx.secret("token"))
            for letter in f"last {ctx.secret('token')}":
                print(letter, end="", flush=True)
        """,
    )
    [question] = workspace.json("run", "flow.py:flow", code=3)["interrupts"]
    words = ["interrupt", "respond", question["id"], "submit", "--field-file", "token=-"]
    done = workspace.cli(*words, stdin=SECRET)
    assert "got [secret]\nlast [secret]\n" in done.stdout
    assert "WARNING:root:[secret]" in done.stderr


async def test_a_file_with_a_secret_stays_out_once_its_run_has_ended(project, workspace):
    run = await given_the_secret(project)
    await project.respond(run.interrupts[0].id, "approve")
    saved = await project.checkpoints.save()
    assert [entry.path for entry in saved.workspace.excluded] == ["held.txt"]
    workspace.write("held.txt", "harmless")
    assert (await project.checkpoints.save()).workspace.excluded == []


async def test_a_secret_that_is_a_word_of_the_project_hides_none_of_its_files(project, workspace):
    workspace.write("db.py", "import postgres")
    await given_the_secret(project, "postgres")
    saved = await project.checkpoints.save()
    assert [entry.path for entry in saved.workspace.excluded] == ["held.txt"]


async def test_asking_again_for_a_secret_cannot_change_what_was_approved(project, workspace):
    async def flow(ctx):
        form = await ctx.ask(elsabro.Input(fields=[*ASK.fields, {"id": "target"}]))
        await ctx.ask(elsabro.Approval())
        await ctx.shell("test -f mended")
        return form.data["target"], len(ctx.secret("token"))

    run = await project.run(flow)
    run = await project.respond(run.interrupts[0].id, "submit", {"token": SECRET, "target": "dev"})
    assert (await project.respond(run.interrupts[0].id, "approve")).status == "FAILED"
    workspace.write("mended", "")
    [again] = (await project.resume()).interrupts
    assert [field.id for field in again.display.fields] == ["token"]
    assert (await project.respond(again.id, "submit", {"token": "renewed"})).output == ["dev", 7]


async def test_a_failed_branchs_file_with_a_secret_is_not_saved_later(workspace):
    def writes_it(request, session):
        (session.cwd / "held.txt").write_text(request.prompt)

    async def branch(ctx, item):
        await ctx.agent("writer", ctx.secret("token") * item or "nothing")
        await ctx.shell(["test", str(item), "=", "0"])

    async def flow(ctx):
        await ctx.ask(ASK)
        await ctx.map(branch, [0, 1])

    async with testing.open(workspace.root, testing.Script({"writer": writes_it})) as project:
        run = await project.run(flow)
        run = await project.respond(run.interrupts[0].id, "submit", {"token": SECRET})
        assert run.status == "FAILED"
        await project.cancel(run.id)
        *later, start = (c.checkpoint_id for c in await project.checkpoints.list())
        assert SECRET not in str([await project.checkpoints.patches(start, c) for c in later])


async def test_a_secret_that_is_repeated_in_another_field_is_redacted_there(project):
    async def flow(ctx):
        fields = [{"id": "token", "type": "secret"}, {"id": "why", "type": "text"}]
        await ctx.ask(elsabro.Input(fields=fields))

    run = await project.run(flow)
    await project.respond(run.interrupts[0].id, "submit", {"token": SECRET, "why": f"Is {SECRET}"})
    [answered] = await project.interrupts.history()
    assert answered.data == {"token": "[secret]", "why": "Is [secret]"}


async def test_another_run_and_a_chmod_take_a_secret_no_further(project, workspace):
    async def prints(ctx):
        return (await ctx.shell("cat held.txt")).stdout

    run = await given_the_secret(project)
    assert (await project.run(prints)).output == "[secret]\n"
    await project.respond(run.interrupts[0].id, "approve")
    (workspace / "held.txt").chmod(0o600)
    saved = await project.checkpoints.save("later")
    assert [entry.path for entry in saved.workspace.excluded] == ["held.txt"]
