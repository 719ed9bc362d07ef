import pytest

from elsabro import testing
from support.flows import answer


async def test_a_join_of_a_short_a_long_and_a_skipped_branch_fires_once(project, write, ledger):
    flow = write("""
        - id: all
          type: parallel
          nodes:
            - {id: join, NOTE, with: {line: join}, needs: [short, long, skipped]}
            - {id: long, NOTE, with: {line: long, after: early}}
            - {id: short, NOTE, with: {line: short}}
            - {id: early, NOTE, with: {line: early}, needs: [short]}
            - {id: skipped, NOTE, with: {line: skipped}, condition: false}
    """)
    run = await project.run(flow)
    assert ledger.lines == ["short", "early", "long", "join"]
    assert run.nodes["all"].output == {**{line: line for line in ledger.lines}, "skipped": None}
    waves = {node.id: node.wave for node in project.validate(flow).outline.nodes}
    assert waves == {"all": None, "join": 2, "long": 1, "short": 1, "early": 2, "skipped": 1}


@pytest.mark.parametrize(
    ("keys", "status"),
    [
        ("policy: continue_all", "COMPLETE"),
        ("policy: quorum, quorum: 0.3", "COMPLETE"),
        ("policy: quorum", "FAILED"),
        ("policy: critical_path", "FAILED"),
        ("maxConcurrent: 1", "FAILED"),
    ],
)
async def test_a_policy_decides_whether_a_group_fails(project, write, ledger, keys, status):
    flow = write(f"""
        - {{id: all, type: parallel, {keys}, nodes: [
            {{id: a, NOTE, with: {{line: a}}}},
            {{id: b, NOTE, with: {{line: b, fail: 1}}}},
            {{id: c, NOTE, with: {{line: c}}, needs: [b], critical: {"critical" in keys}}}]}}
        - {{id: seen, type: set, values: {{failures: "{{{{ nodes.all.error.details.failures | list }}}}"}}}}
    """)
    run = await project.run(flow)
    assert (run.status, ledger.lines) == (status, ["a", "b"])
    assert list(run.nodes["all"].error.details["failures"]) == ["b", "c"]
    assert status == "FAILED" or run.nodes["seen"].output == {"failures": ["b", "c"]}


async def test_each_item_sees_its_own_nodes_and_variables(project, write):
    flow = write("""
        nodes:
          - {id: start, type: set, values: {count: 0}}
          - id: each
            type: foreach
            items: [{name: a, after: c}, {name: b, after: a}, {name: c, after: null}]
            nodes:
              - {id: mine, type: set, values: {own: "{{ item.name }}", count: "{{ count + 1 }}"}}
              - {id: wait, NOTE, with: {line: "{{ item.name }}", after: "{{ item.after }}"}}
              - {id: last, type: python, call: steps.py:echo, with: {value: "{{ index }}{{ own }}{{ nodes.wait.output }}"}}
          - {id: none, type: foreach, items: [], nodes: [{id: never, type: set, values: {}}]}
        outputs: {each: "{{ nodes.each.output }}", count: "{{ count }}", none: "{{ nodes.none.output }}"}
    """)
    run = await project.run(flow)
    assert run.outputs == {"each": ["0aa", "1bb", "2cc"], "count": 3, "none": []}
    assert list(run.nodes) == ["start", "each", "none"]


@pytest.mark.parametrize(("keys", "most"), [("", 4), ('maxConcurrent: "{{ 1 + 1 }}",', 2)])
async def test_items_run_so_many_at_once(project, write, keys, most):
    flow = write(f"""
        - {{id: start, type: set, values: {{now: 0, most: 0}}}}
        - {{id: each, type: foreach, items: "{{{{ range(9) }}}}", {keys} nodes: [
            {{id: work, NOTE, with: {{line: x}}}}]}}
    """)
    active = [0]

    def count(state, event):
        step = state.steps.get(getattr(event, "key", None))
        if step and step.node == "work":
            active.append(active[-1] + (1 if step.status == "ACTIVE" else -1))

    project.runtime.listeners.append(count)
    await project.run(flow)
    assert max(active) == most


@pytest.mark.parametrize(
    ("items", "code"), [("{{ 'abc' }}", "TEMPLATE_ERROR"), ("{{ inputs.many }}", "TOO_MANY_ITEMS")]
)
async def test_items_must_be_a_list_within_the_limit(project, write, monkeypatch, items, code):
    monkeypatch.setattr("elsabro.flows.running.groups.MAX_ITEMS", 2)
    flow = write(f"""
        inputs: {{many: {{default: [1, 2, 3]}}}}
        nodes: [{{id: each, type: foreach, items: "{items}", nodes: [{{id: a, type: set, values: {{}}}}]}}]
    """)
    assert (await project.run(flow)).error.code == code


async def test_two_nested_loops_that_end_on_their_fifth_pass_make_25(project, write, ledger):
    flow = write("""
        - id: outer
          type: loop
          maxIterations: 5
          until: iteration == 5
          nodes:
            - id: inner
              type: loop
              maxIterations: "{{ 9 }}"
              until: nodes.work.output == 5
              nodes: [{id: work, NOTE, with: {line: "{{ iteration }}"}}]
    """)
    run = await project.run(flow)
    assert (run.status, run.nodes["outer"].output) == ("COMPLETE", 5)
    assert ledger.lines == list("12345") * 5


async def test_a_loop_that_uses_up_its_passes_asks_and_starts_again_at_one(project, write, ledger):
    flow = write("""
        - {id: l, type: loop, maxIterations: 2, until: false, nodes: [{id: a, NOTE, with: {line: "{{ iteration }}"}}]}
        - {id: seen, NOTE, with: {line: "{{ nodes.l.status }}"}}
    """)
    run = await project.run(flow)
    assert [(q.type, q.node_id) for q in run.interrupts] == [("error_recovery", "l")]
    run = await answer(project, await answer(project, run, "retry"), "manual")
    assert (run.status, run.interrupts, len(ledger.lines)) == ("PAUSED", [], 4)
    run = await answer(project, await project.resume(run.id), "skip")
    assert ledger.lines == [*"121212", "SKIPPED"]


async def test_a_loop_with_no_goal_only_counts(project, write, ledger):
    counted = "- {id: l, type: loop, maxIterations: 2, nodes: [{id: a, NOTE, with: {line: x}%s}]}"
    assert (await project.run(write(counted % ""))).status == "COMPLETE"
    assert ledger.lines == ["x", "x"]
    leaving = counted % ", next: [{condition: false, to: end}]"
    assert (await project.run(write(leaving))).status == "PAUSED"


@pytest.mark.parametrize(
    ("group", "second", "copies"),
    [
        ("type: parallel", "type: agent, agent: writer", 2),
        ("type: parallel", "type: flow, flow: sub.yaml", 2),
        ("type: parallel", "type: agent, agent: writer, needs: [a]", 0),
        ("type: parallel", "type: agent, agent: reader", 0),
        ("type: parallel, isolation: none", "type: agent, agent: writer", 0),
        ("type: parallel, maxConcurrent: 1", "type: agent, agent: writer", 0),
        ("type: foreach, items: [1, 2]", "type: set, values: {}", 2),
        ("type: foreach, items: [1]", "type: set, values: {}", 0),
    ],
)
async def test_branches_get_copies_only_if_two_can_write_at_once(
    workspace, write, group, second, copies
):
    write("- {id: inner, type: agent, agent: writer}", "sub.yaml")
    flow = write(f"""
        agents: {{reader: {{access: read}}}}
        nodes: [{{id: g, {group}, nodes: [{{id: a, type: agent, agent: writer}}, {{id: b, {second}}}]}}]
    """)
    folders = set()
    reply = lambda request, session: folders.add(session.cwd)  # noqa: E731
    async with testing.open(
        workspace.root, testing.Script({"writer": reply, "*": reply})
    ) as project:
        assert (await project.run(flow, mode="inPlace")).status == "COMPLETE"
    assert len(folders - {workspace.root}) == copies


async def test_a_branch_that_did_not_end_keeps_no_result_of_an_earlier_pass(project, write):
    flow = write("""
        nodes:
          - {id: twice, type: loop, maxIterations: 2, nodes: [
              {id: group, type: parallel, onError: continue, nodes: [
                {id: build, type: set, values: {ok: "{{ 1 // (2 - iteration) }}"}},
                {id: test, type: set, needs: [build], values: {passed: true}}]}]}
          - {id: gate, type: approval}
        outputs: {test: "{{ [nodes.test.status, nodes.test.output] }}"}
    """)
    run = await answer(project, await project.run(flow), "approve")
    assert run.outputs == {"test": ["CANCELLED", None]}
