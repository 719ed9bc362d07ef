import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import elsabro
from elsabro import Approval, BadInput, Conflict, Input


def asking(question):
    async def flow(ctx):
        answer = await ctx.ask(question)
        return [answer.response, answer.data, answer.next_node]

    return flow


@pytest.mark.parametrize(
    ("question", "options"),
    [
        (Approval(), "approve modify reject"),
        (elsabro.Decision(options=["left", "right"]), "left right"),
        (elsabro.ErrorRecovery(), "retry manual skip abort"),
        (Input(), "submit cancel"),
        (elsabro.Confirmation(), "confirm cancel"),
        ({"type": "checkpoint"}, "continue pause stop"),
    ],
)
async def test_each_type_has_its_options(project, question, options):
    run = await project.run(asking(question))
    [asked] = run.interrupts
    assert [option.id for option in asked.options] == options.split()
    assert (await project.respond(asked.id[:9], asked.options[0].id)).output[0] in options


@pytest.mark.parametrize(("option", "to"), [("approve", "a"), ("other", "c"), ("reject", None)])
async def test_an_answer_carries_its_route(project, option, to):
    options = [{"id": "approve", "next": "b"}, "other", "reject"]
    run = await project.run(asking(Approval(options=options, routes={"approve": "a"}, next="c")))
    assert (await project.respond(run.interrupts[0].id, option)).output[2] == to


FORM = Input(
    fields=[
        {"id": "name", "required": True},
        {"id": "count", "type": "number", "default": 0},
        {"id": "sure", "type": "boolean"},
        {"id": "size", "type": "select", "options": ["s", "m"]},
    ]
)


@pytest.mark.parametrize(
    ("option", "fields", "said"),
    [
        ("sumbit", {"name": "x"}, "submit, cancel"),
        ("submit", {}, "'name' is required"),
        ("submit", {"name": "x", "nmae": "y"}, "name, count, sure, size"),
        ("submit", {"name": "x", "count": "nan"}, "a number"),
        ("submit", {"name": "x", "sure": "perhaps"}, "true or false"),
        ("submit", {"name": "x", "size": "xl"}, "s, m"),
    ],
)
async def test_a_wrong_answer_is_refused_and_changes_nothing(project, option, fields, said):
    run = await project.run(asking(FORM))
    with pytest.raises(BadInput) as refused:
        await project.respond(run.interrupts[0].id, option, fields)
    assert said in f"{refused.value.message} {refused.value.hint}"
    assert await project.status(run.id) == run
    run = await project.respond(run.interrupts[0].id, "submit", {"name": "x", "sure": "no"})
    assert run.output[1] == {"name": "x", "count": 0, "sure": False}


async def test_three_branches_ask_the_same_words_and_are_answered_in_reverse(project):
    async def flow(ctx):
        question = elsabro.Decision("Which?", options=["a", "b", "c"])
        return [a.response for a in await asyncio.gather(*(ctx.ask(question) for _ in range(3)))]

    run = await project.run(flow)
    questions = project.state(run.id).open_questions()
    for key, option in zip(sorted(questions, reverse=True), "cba", strict=True):
        run = await project.respond(questions[key].id, option)
    assert run.output == ["a", "b", "c"]


async def test_starting_a_flow_again_leaves_the_old_run_waiting(project):
    flow = asking(Approval())
    first, second = await project.run(flow), await project.run(flow)
    await project.respond(second.interrupts[0].id, "approve")
    assert await project.interrupts.list() == first.interrupts
    assert (await project.resume(first.id)).interrupts == first.interrupts


async def test_two_closures_of_one_function_keep_their_own_runs(project):
    first = await project.run(asking(Approval()))
    await project.run(asking(Input()))
    assert (await project.respond(first.interrupts[0].id, "approve")).status == "COMPLETE"


async def test_a_waiting_owner_carries_on_when_another_answers(project, workspace):
    waiting = asyncio.create_task(project.run(asking(Approval()), wait=True))
    async with elsabro.open(workspace.root) as other:
        question = await other.interrupts.wait(timeout=30)
        seen = await other.respond(question.id, "approve", by="the night shift")
    assert seen.output == (await waiting).output == ["approve", {}, None]
    [answered] = await project.interrupts.history(type="approval")
    assert (answered.status, answered.answered_by) == ("resolved", "the night shift")


async def test_an_answer_can_be_left_for_later(project):
    run = await project.run(asking(Approval()))
    await project.interrupts.answer(run.interrupts[0].id, "approve")
    [listed] = await project.runs()
    assert (listed.status, listed.interrupts) == ("PAUSED", [])
    assert "resume" in listed.reason
    assert (await project.resume()).status == "COMPLETE"


async def test_cancelling_a_question_ends_its_run(project):
    run = await project.run(asking(Approval()))
    cancelled = await project.interrupts.cancel(run.interrupts[0].id, "not today")
    question = await project.interrupts.show(run.interrupts[0].id)
    assert (cancelled.status, question.cancel_reason) == ("CANCELLED", "not today")
    with pytest.raises(Conflict):
        await project.respond(question.id, "approve")


async def test_a_process_that_a_run_started_cannot_answer(project, monkeypatch):
    run = await project.run(asking(Approval()))
    monkeypatch.setenv("ELSABRO_RUN_ID", run.id)
    with pytest.raises(Conflict, match="cannot answer"):
        await project.respond(run.interrupts[0].id, "approve")


async def test_a_question_says_which_files_changed_since(project, workspace):
    run = await project.run(asking(Approval()))
    workspace.write("late.txt", "x")
    assert (await project.interrupts.show(run.interrupts[0].id)).changed_files == ["late.txt"]


@pytest.mark.parametrize(
    ("question", "status", "output"),
    [
        (Approval(default="approve"), "CANCELLED", None),
        (Approval(), "COMPLETE", ["reject", {}, None]),
        (elsabro.Decision(options=["a", "b"], default="b"), "COMPLETE", ["b", {}, None]),
    ],
)
async def test_with_interrupts_off_nobody_is_asked_and_nothing_approved(
    workspace, question, status, output
):
    async with elsabro.open(workspace.root, config={"interrupts": {"enabled": False}}) as project:
        run = await project.run(asking(question))
    assert (run.status, run.output) == (status, output)


async def test_progress_checkpoints_pause_until_resumed(project, ledger):
    @elsabro.flow(config={"interrupts": {"autoInterrupts": {"progressCheckpoints": True}}})
    async def flow(ctx):
        async with ctx.phase("one"):
            pass
        await ctx.step(ledger.add, "after")

    run = await project.run(flow)
    assert run.interrupts[0].display.progress.completed == ["one"]
    run = await project.respond(run.interrupts[0].id, "pause")
    assert (run.status, run.interrupts, ledger.lines) == ("PAUSED", [], [])
    assert ((await project.resume()).status, ledger.lines) == ("COMPLETE", ["after"])


async def test_notifications_reach_a_webhook_a_callback_and_the_bell(workspace, capfd, monkeypatch):
    bodies, told = [], []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_error(500)

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        channels = {"webhook": f"http://127.0.0.1:{server.server_port}/hook", "sound": True}
        config = {"interrupts": {"notifications": channels}}
        monkeypatch.setenv("CHAT_WEBHOOK", channels["webhook"])  # which makes it a secret
        async with elsabro.open(workspace.root, config=config, on_interrupt=told.append) as project:
            run = await project.run(asking(Approval("<!channel> Ship?", data={"risk": "low"})))
            log = [event async for event in project.events(run.id)]
    assert (run.status, told) == ("PAUSED", run.interrupts)
    assert bodies[0]["text"].startswith("&lt;!channel&gt; Ship?")
    assert "risk: low" in bodies[0]["text"]
    assert [e["channel"] for e in log if e["type"] == "notification.failed"] == ["webhook"]
    assert channels["webhook"] not in json.dumps(log)
    async with elsabro.open(workspace.root) as project:
        assert (await project.cancel(run.id)).status == "CANCELLED"
    assert "\a" in capfd.readouterr().err


@pytest.mark.parametrize("wait", [True, False])
async def test_a_callback_can_answer(workspace, wait):
    ends = []

    async def approve(question):
        ends.append((await project.respond(question.id, "approve")).status)

    async with elsabro.open(workspace.root, on_interrupt=approve) as project:
        run = await project.run(asking(Approval()), wait=wait)
        await project.join(run.id)
    assert ends == ["COMPLETE"]


async def test_a_callback_that_fails_is_logged(workspace):
    async def broken(question):
        raise ValueError("no channel")

    async with elsabro.open(workspace.root, on_interrupt=broken) as project:
        run = await project.run(asking(Approval()))
        errors = [e["error"] async for e in project.events(run.id) if "channel" in e]
    assert (run.status, errors) == ("PAUSED", ["ValueError: no channel"])


async def test_several_tasks_of_one_process_can_carry_one_run_on(project):
    run = await project.run(asking(Approval()))
    await project.interrupts.answer(run.interrupts[0].id, "approve")
    joined = await asyncio.gather(project.join(run.id), project.join(run.id))
    assert [run.status for run in joined] == ["COMPLETE"] * 2


async def test_a_webhook_that_is_no_web_address_is_refused_at_once(workspace):
    workspace.configure(interrupts={"notifications": {"webhook": "hooks/team"}})
    with pytest.raises(elsabro.BadInput, match="begins with https://"):
        async with elsabro.open(workspace.root):
            pass
