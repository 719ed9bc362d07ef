"""Runs that nobody watches."""

import pytest

import elsabro
from elsabro import testing
from support.flows import answer, problems

GATES = """
    - {id: plan, type: approval, unattended: approve}
    - {id: ship, type: approval}
    - {id: soon, type: approval, timeout: 1h}
"""


async def test_a_question_takes_its_option_or_waits_with_no_deadline(project, write):
    watched = await project.run(write(GATES))
    assert (watched.interrupts[0].node_id, bool(watched.interrupts[0].expires_at)) == ("plan", True)

    run = await project.run(write(GATES), unattended=True)
    plan, ship = await project.interrupts.history(run.id)
    assert (plan.response, plan.answered_by) == ("approve", "--unattended")
    assert (ship.status, ship.expires_at) == ("pending", None)
    assert (await project.resume(run.id, reload=True)).interrupts == [ship]
    assert (await answer(project, run, "approve")).interrupts[0].expires_at


async def test_a_flows_own_default_deadline_stays(project, write):
    flow = write("{config: {interrupts: {defaultTimeout: 1h}}, nodes: [{id: a, type: approval}]}")
    assert (await project.run(flow, unattended=True)).interrupts[0].expires_at


async def asks_twice(ctx):
    await ctx.ask(elsabro.Decision(options=["a", "b"], unattended="b", node_id="first"))
    await ctx.ask(elsabro.Approval())


async def test_python_flows_do_the_same(project):
    run = await project.run(asks_twice, unattended=True)
    assert (run.nodes["first"].response, run.interrupts[0].expires_at) == ("b", None)


@pytest.mark.parametrize(
    ("node", "said"),
    [
        ("type: approval, unattended: maybe", "not among the options"),
        ("type: approval, unattended: modify", "needs a person's feedback"),
        ("type: input, unattended: submit, display: {fields: [{id: x, required: true}]}", "'x'"),
    ],
)
async def test_an_option_that_could_not_be_taken_is_refused(project, write, node, said):
    assert said in problems(project, write(f"- {{id: a, {node}}}"))


async def test_an_unattended_retry_does_not_go_on_for_ever(project, write, ledger):
    flow = write("""
        - id: a
          type: python
          call: steps.py:note
          with: {line: a, fail: 99}
          maxVisits: 3
          interrupt: {on_error: {type: error_recovery, unattended: retry}}
    """)
    run = await project.run(flow, unattended=True)
    assert (run.error.code, len(ledger.lines)) == ("MAX_VISITS", 3)


@pytest.mark.parametrize(("resolution", "status"), [("ab", "COMPLETE"), (None, "PAUSED")])
async def test_a_merge_conflict_goes_to_the_agent_first(workspace, write, resolution, status):
    def edit(request, session):
        if len(request.prompt) > 1 and resolution is None:
            return testing.failure("invalid")
        text = request.prompt if len(request.prompt) == 1 else resolution
        (session.cwd / "file").write_text(text)
        return "Done."

    workspace.write("file", "old")
    flow = write("""
        - id: each
          type: foreach
          items: [a, b]
          nodes: [{id: edit, type: agent, agent: coder, prompt: "{{ item }}"}]
    """)
    async with testing.open(workspace.root, testing.Script({"coder": edit})) as project:
        run = await project.run(flow, unattended=True)
        answers = [question.response for question in await project.interrupts.history(run.id)]
    assert (run.status, [*filter(None, answers)]) == (status, ["agent"])
    assert (workspace / "file").read_text() == (resolution or "old")


def test_a_detached_run_names_the_gates_ahead(workspace, write):
    said = workspace.cli("run", write(GATES), "--detach").stderr
    assert "plan, ship, soon" in said and "--unattended" in said
