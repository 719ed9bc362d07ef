"""Branches that are discarded, wait for a person, or need each other."""

import pytest

import elsabro
from elsabro import testing
from support.flows import answer, problems


def writing(request, session):
    (session.cwd / request.prompt).write_text("new")
    return "Done."


@pytest.fixture
async def scripted(workspace):
    async with testing.open(workspace.root, testing.Script({"coder": writing})) as project:
        yield project


def written(workspace):
    return sorted(path.name for path in workspace.root.glob("?"))


def parts(run):
    return [(part.name, part.status) for part in run.incomplete]


@pytest.mark.parametrize("limit", [1, 4])
async def test_a_discarded_item_is_not_merged_and_is_named(scripted, workspace, write, limit):
    flow = write(f"""
        - id: each
          type: foreach
          items: [a, b, c]
          maxConcurrent: {limit}
          nodes:
            - {{id: edit, type: agent, agent: coder, prompt: "{{{{ item }}}}"}}
            - {{id: check, type: shell, run: [test, "{{{{ item }}}}", "!=", b], onError: discard}}
        - {{id: gate, type: approval}}
    """)
    run = await answer(scripted, await scripted.run(flow), "approve")
    assert (run.status, written(workspace)) == ("COMPLETE", ["a", "c"])
    assert (parts(run), run.nodes["each"].output[1]) == ([("each (b)", "CANCELLED")], None)
    assert "exited with 1" in run.incomplete[0].reason
    if limit == 1:
        for command in ("status", "runs"):
            assert "each (b) cancelled" in workspace.cli(command).stdout.lower()


async def test_a_rejected_branch_takes_along_only_what_needs_it(scripted, workspace, write):
    flow = write("""
        - id: group
          type: parallel
          nodes:
            - id: a
              type: agent
              agent: coder
              prompt: a
              interrupt: {after: {type: approval, routes: {reject: discard}}}
            - {id: b, type: shell, run: touch b, needs: [a]}
            - {id: c, type: shell, run: touch c}
    """)
    run = await answer(scripted, await scripted.run(flow), "reject")
    assert (run.status, written(workspace)) == ("COMPLETE", ["c"])
    assert [run.nodes[name].status for name in "abc"] == ["CANCELLED", "CANCELLED", "COMPLETE"]


async def keep_all_but_b(ctx, name):
    await ctx.shell(["touch", name])
    if name == "b":
        ctx.discard("Not that one.")
    return name


async def mapping(ctx):
    return await ctx.map(keep_all_but_b, "abc", concurrency=1)


async def test_a_python_item_can_be_discarded(project, workspace):
    run = await project.run(mapping)
    assert (run.output, written(workspace)) == (["a", None, "c"], ["a", "c"])
    assert [(part.item, part.reason) for part in run.incomplete] == [("b", "Not that one.")]


async def test_discard_is_refused_where_it_could_not_hold(project, write):
    node = "{id: a, type: shell, run: 'true', next: discard}"
    assert "ends a branch" in problems(project, write(f"- {node}"))
    group = f"- {{id: g, type: parallel, isolation: none, nodes: [{node}]}}"
    assert "has no copies" in problems(project, write(group))


async def test_a_run_names_what_failed_or_was_skipped_but_not_what_was_mended(project, write):
    flow = write("""
        - {id: mended, NOTE, with: {line: mended, fail: 1}, onError: mended}
        - {id: planned, NOTE, with: {line: x}, condition: false}
        - {id: broken, NOTE, with: {line: broken, fail: 9}, onError: continue}
        - {id: asked, NOTE, with: {line: y, fail: 9}, interrupt: {on_error: {type: error_recovery}}}
        - id: each
          type: foreach
          policy: continue_all
          items: [0, 9]
          nodes: [{id: item, NOTE, with: {line: "i{{ item }}", fail: "{{ item }}"}}]
    """)
    run = await answer(project, await project.run(flow), "skip")
    assert parts(run) == [("broken", "FAILED"), ("asked", "SKIPPED"), ("each (9)", "FAILED")]
    assert (run.status, (await project.runs())[0].incomplete) == ("COMPLETE", run.incomplete)


async def test_an_item_stays_named_until_a_later_visit_gets_it_done(project, write):
    flow = write("""
        - id: passes
          type: loop
          maxIterations: 2
          nodes:
            - id: each
              type: foreach
              items: "{{ ['a', 'b'] if iteration == 1 else ['b', 'c'] }}"
              nodes: [{id: n, NOTE, with: {line: "{{ item }}", fail: 1}, onError: discard}]
    """)
    assert [part.item for part in (await project.run(flow)).incomplete] == ["a", "c"]


async def test_a_branch_that_waits_for_a_person_gives_up_its_place(project, write):
    flow = write("""
        - id: outer
          type: foreach
          items: [a, b, c]
          maxConcurrent: 1
          nodes:
            - id: inner
              type: foreach
              items: [1, 2]
              maxConcurrent: 1
              nodes: [{id: gate, type: approval}]
    """)
    assert len((await project.run(flow)).interrupts) == 6


async def test_an_answered_branch_waits_for_a_place_again(workspace):
    running, most = set(), []

    async def item(ctx, name):
        await ctx.ask(elsabro.Approval())
        running.add(name)
        await ctx.shell("true")
        most.append(len(running))
        running.remove(name)

    async def flow(ctx):
        await ctx.map(item, "abcde", concurrency=2)

    async with elsabro.open(workspace.root) as project:
        run = await project.start(flow, wait=True)
        for question in (await project.join(run)).interrupts:
            await project.interrupts.answer(question.id, "approve")
        assert (await project.join(run, wait=True)).status == "COMPLETE"
    assert len(most) == 5 and max(most) <= 2


NEEDS = """
    inputs: {items: {type: array}}
    nodes:
      - id: each
        type: foreach
        items: "{{ inputs.items }}"
        itemNeeds: true
        nodes: [{id: note, NOTE, with: {line: "{{ item.id }}{{ needed | join }}"}}]
"""


@pytest.mark.parametrize(
    ("needs", "lines"),
    [(["b"], ["b", "ab"]), (["a"], ["a", "ba"]), (["missing"], ["a", "ba"])],
    ids=["met", "circle", "unknown"],
)
async def test_items_wait_for_their_needs_or_else_run_in_order(
    project, write, ledger, needs, lines
):
    await project.run(write(NEEDS), {"items": [{"id": "a", "needs": needs}, {"id": "b"}]})
    assert ledger.lines == lines
