import pytest

from elsabro import BadInput, testing
from support.flows import answer, statuses

GUARDED = "- {id: guarded, NOTE, with: {line: guarded}}"


@pytest.mark.parametrize(
    ("kind", "options", "stop"),
    [
        ("approval", ["approve", "reject"], "reject"),
        ("confirmation", ["confirm", "cancel"], "cancel"),
        ("input", ["submit", "cancel"], "cancel"),
        ("checkpoint", ["continue", "pause", "stop"], "stop"),
        ("error_recovery", ["retry", "manual", "skip", "abort"], "abort"),
    ],
)
async def test_each_type_goes_on_or_ends_the_run(project, write, ledger, kind, options, stop):
    flow = write(f"- {{nodeId: gate, type: {kind}, next: guarded}}\n{GUARDED}")
    run = await project.run(flow)
    assert [option.id for option in run.interrupts[0].options] == options
    assert ((await answer(project, run, stop)).status, ledger.lines) == ("CANCELLED", [])
    onward = "skip" if kind == "error_recovery" else options[0]
    run = await answer(project, await project.run(flow), onward)
    assert (run.nodes["gate"].response, ledger.lines) == (onward, ["guarded"])


async def test_pause_waits_for_resume(project, write, ledger):
    run = await project.run(write(f"- {{id: gate, type: checkpoint}}\n{GUARDED}"))
    assert ((await answer(project, run, "pause")).status, ledger.lines) == ("PAUSED", [])
    assert ((await project.resume(run.id)).status, ledger.lines) == ("COMPLETE", ["guarded"])


async def test_all_text_takes_templates_and_answers_reach_later_nodes(project, write):
    flow = write("""
        nodes:
          - {id: a, type: set, values: {n: 7, raw: "{{ '{{ n }}' }}"}}
          - id: ask
            type: input
            timeout: 0
            display:
              title: "{{ n }}"
              content: "{{ raw }}"
              warning: "w{{ n }}"
              data: {n: "{{ n }}"}
              progress: {completed: "{{ [n] }}"}
              options: [{id: submit, label: "{{ n }}", description: "d{{ n }}"}]
              fields:
                - {id: size, type: number, label: "l{{ n }}", default: "{{ n }}"}
                - {id: pick, type: select, options: ["{{ n }}"], default: "{{ n }}"}
        outputs: {given: "{{ [nodes.ask.response, nodes.ask.data] }}"}
    """)
    run = await project.run(flow)
    (asked,) = run.interrupts
    shown, (option,) = asked.display, asked.options
    assert (shown.title, shown.content, shown.warning) == ("7", "{{ n }}", "w7")
    assert (shown.data, shown.progress.completed, shown.fields[0].label) == ({"n": 7}, [7], "l7")
    assert (option.label, option.description, asked.expires_at) == ("7", "d7", None)
    run = await answer(project, run, "submit")
    assert run.outputs == {"given": ["submit", {"size": 7, "pick": "7"}]}


@pytest.mark.parametrize(
    ("option", "status", "lines"),
    [
        ("routed", "COMPLETE", ["c"]),
        ("own", "COMPLETE", ["a", "b", "c"]),
        ("plain", "COMPLETE", ["b", "c"]),
        ("done", "COMPLETE", []),
        ("reject", "COMPLETE", ["c"]),
        ("stop", "CANCELLED", []),
    ],
)
async def test_an_option_goes_by_routes_then_its_next_then_the_definitions(
    project, write, ledger, option, status, lines
):
    flow = write("""
        - id: ask
          type: decision
          next: b
          routes: {routed: c, stop: end, reject: c}
          options: [{id: routed, next: a}, {id: own, next: a}, {id: plain}, {id: done, next: end}, {id: reject}, {id: stop}]
        - {id: a, NOTE, with: {line: a}}
        - {id: b, NOTE, with: {line: b}}
        - {id: c, NOTE, with: {line: c}}
    """)
    run = await answer(project, await project.run(flow), option)
    assert (run.status, ledger.lines) == (status, lines)


async def test_a_decision_can_compute_its_options(project, write):
    flow = write("""
        - {id: ask, type: decision, options: "{{ ['a', {'id': 'b', 'label': 'B', 'next': 'ask'}] }}"}
    """)
    run = await project.run(flow)
    assert [option.label for option in run.interrupts[0].options] == ["a", "B"]
    assert (await answer(project, run, "b")).status == "COMPLETE"


PLAN = "{id: plan, type: agent, agent: coder, prompt: Plan}"


@pytest.mark.parametrize(
    "nodes",
    [
        f"[{PLAN}, {{id: gate, type: approval}}]",
        f"[{PLAN}, {{id: keep, type: set, values: {{}}}}, {{id: gate, type: approval}}]",
        f"[{{id: p, type: phase, nodes: [{PLAN}]}}, {{id: gate, type: approval}}]",
        f"[{PLAN}, {{id: p, type: phase, nodes: [{{id: gate, type: approval}}]}}]",
        f"[{PLAN}, {{id: b, type: set, values: {{}}, interrupt: {{before: {{type: approval}}}}}}]",
        f"[{PLAN[:-1]}, interrupt: {{after: {{type: approval}}}}}}]",
    ],
)
async def test_modify_runs_the_node_before_with_all_feedback_and_asks_again(
    workspace, write, nodes
):
    script = testing.Script({"coder": "ok"})
    async with testing.open(workspace.root, script) as project:
        run = await project.run(write(f"nodes: {nodes}"))
        run = await answer(project, run, "modify", feedback="Shorter {{ x }}")
        run = await answer(project, run, "modify", feedback="In French")
        assert (await answer(project, run, "approve")).status == "COMPLETE"
    first, second, third = (request.prompt for request in script.requests)
    assert (first, second[:4], second[-15:]) == ("Plan", "Plan", "Shorter {{ x }}")
    assert third.startswith(second) and third.endswith("In French")


async def test_after_modify_no_route_or_condition_leads_past_the_gate(workspace, write, ledger):
    flow = write(f"""
        - {PLAN}
        - id: p
          type: phase
          nodes: [{{id: count, type: set, values: {{n: "{{{{ n | default(0) + 1 }}}}"}}}}]
          next: [{{condition: n > 1, to: guarded}}]
        - {{id: gate, type: approval, condition: n == 1}}
        {GUARDED}
    """)
    async with testing.open(workspace.root, testing.Script({"coder": "ok"})) as project:
        run = await answer(project, await project.run(flow), "modify", feedback="Again")
    assert (run.status, run.nodes["count"].output, ledger.lines) == ("PAUSED", {"n": 2}, [])


async def test_modify_is_not_offered_with_no_agent_before_it(project, write):
    run = await project.run(write(f"{GUARDED}\n- {{id: gate, type: approval, default: modify}}"))
    [question] = run.interrupts
    assert [option.id for option in question.options] == ["approve", "reject"]
    assert (question.default, question.display.fields) == ("reject", [])


FIRST = "{id: first, type: agent, agent: coder, prompt: First}"
CHECK = "{id: check, NOTE, with: {line: check}}"
GATE = "{id: gate, type: approval}"


@pytest.mark.parametrize(
    "nodes",
    [
        f"[{FIRST}, {PLAN}, {CHECK}, {GATE}]",
        f"[{{id: p, type: phase, nodes: [{FIRST}, {PLAN}, {CHECK}]}}, {GATE}]",
        f"[{{id: p, type: phase, nodes: [{FIRST}, {PLAN}]}},"
        f" {{id: q, type: phase, nodes: [{CHECK}, {GATE}]}}]",
        f"[{FIRST}, {PLAN}, {CHECK[:-1]}, interrupt: {{after: {{type: approval}}}}}}]",
        f"[{FIRST}, {{id: f, type: foreach, items: [1], nodes: [{PLAN}]}}, {CHECK}, {GATE}]",
        f"[{FIRST}, {PLAN}, {{id: fix, type: agent, agent: coder, condition: false}},"
        f" {CHECK}, {GATE}]",
    ],
)
async def test_modify_goes_to_the_nearest_agent_and_repeats_what_lies_between(
    workspace, write, ledger, nodes
):
    script = testing.Script({"coder": "ok"})
    async with testing.open(workspace.root, script) as project:
        run = await project.run(write(f"nodes: {nodes}"))
        with pytest.raises(BadInput, match="needs feedback"):
            await answer(project, run, "modify", feedback=" ")
        run = await answer(project, run, "modify", feedback="Shorter")
        assert (await answer(project, run, "approve")).status == "COMPLETE"
    assert [request.prompt.split()[-1] for request in script.requests] == [
        "First",
        "Plan",
        "Shorter",
    ]
    assert ledger.lines == ["check", "check"]


@pytest.mark.parametrize(
    ("option", "lines"), [("go", ["a", "b", "c"]), ("away", ["c"]), ("approve", ["a", "c"])]
)
async def test_a_before_gate_runs_its_node_or_routes_around_it(
    project, write, ledger, option, lines
):
    flow = write("""
        - id: a
          type: python
          call: steps.py:note
          with: {line: a}
          interrupt:
            before:
              type: approval
              nodeId: a
              trigger: before
              next: c
              options: [{id: go, next: a}, {id: away, next: c}, {id: approve}]
        - {id: b, NOTE, with: {line: b}}
        - {id: c, NOTE, with: {line: c}}
    """)
    run = await project.run(flow)
    assert (run.interrupts[0].node_id, run.interrupts[0].trigger, ledger.lines) == (
        "a",
        "before",
        [],
    )
    run = await answer(project, run, option)
    assert (run.status, run.nodes["a"].response, ledger.lines) == ("COMPLETE", option, lines)


async def test_a_route_back_to_a_guarded_node_asks_again(project, write, ledger):
    flow = write("""
        - {id: a, NOTE, with: {line: "{{ nodes.a.data.word }}"}, interrupt: {
            before: {type: input, display: {fields: [{id: word}]}}}}
        - {id: again, type: set, values: {}, next: a}
    """)
    run = await answer(project, await project.run(flow), "submit", word="one")
    assert (run.status, ledger.lines) == ("PAUSED", ["one"])


async def test_an_after_gate_sees_the_output_and_has_a_condition(project, write, ledger):
    flow = write("""
        - id: each
          type: foreach
          items: [small, big]
          nodes:
            - {id: a, NOTE, with: {line: "{{ item }}"}, interrupt: {after: {
                type: approval, condition: "nodes.a.output == 'big'", display: {title: "{{ nodes.a.output }}"}}}}
    """)
    run = await project.run(flow)
    assert [question.display.title for question in run.interrupts] == ["big"]
    run = await answer(project, run, "approve")
    assert (run.nodes["each"].output, ledger.lines) == (["small", "big"], ["small", "big"])


@pytest.mark.parametrize(
    ("option", "status", "lines"),
    [("retry", "COMPLETE", "aabc"), ("skip", "SKIPPED", "abc"), ("other", "FAILED", "ac")],
)
async def test_an_on_error_gate_decides_what_a_failure_comes_to(
    project, write, ledger, option, status, lines
):
    flow = write("""
        - {id: a, NOTE, with: {line: a, fail: 1}, interrupt: {on_error: {
            type: error_recovery, display: {title: "{{ error.code }}"},
            options: [{id: retry}, {id: skip}, {id: other, next: c}]}}}
        - {id: b, NOTE, with: {line: b}}
        - {id: c, NOTE, with: {line: c}}
        - {id: wait, type: checkpoint}
    """)
    run = await project.run(flow)
    assert run.interrupts[0].display.title == "BROKEN"
    assert run.interrupts[0].display.errors == ["BROKEN: a broke"]
    run = await answer(project, await answer(project, run, option), "continue")
    assert (run.status, statuses(run)["a"], ledger.lines) == ("COMPLETE", status, [*lines])


@pytest.mark.parametrize(("condition", "status"), [("true", "COMPLETE"), ("false", "FAILED")])
async def test_a_loop_can_word_its_own_question_but_never_passes_unasked(
    project, write, ledger, condition, status
):
    flow = write(f"""
        - id: l
          type: loop
          maxIterations: 1
          until: false
          nodes: [{{id: a, type: set, values: {{}}}}]
          interrupt:
            on_max_iterations:
              {{type: decision, condition: {condition}, options: [{{id: leave, label: "{{{{ iteration }}}}", next: end}}]}}
        {GUARDED}
    """)
    run = await project.run(flow)
    run = await answer(project, run, "leave") if run.interrupts else run
    assert (run.status, run.nodes["l"].error.code, ledger.lines) == (status, "MAX_ITERATIONS", [])


@pytest.mark.parametrize(
    "gate",
    [
        "type: approval, condition: 1 / 0",
        "type: approval, display: {title: '{{ 1 / 0 }}'}",
        "type: set, values: {}, onError: continue, interrupt: {after: {type: approval, condition: 1 / 0}}",
    ],
)
async def test_a_gate_that_cannot_be_asked_fails_the_run_whatever_would_catch_it(
    project, write, ledger, gate
):
    text = f"- {{id: p, type: phase, onError: continue, nodes: [{{id: gate, {gate}}}]}}\n{GUARDED}"
    run = await project.run(write(text))
    assert (run.status, statuses(run)["gate"], ledger.lines) == ("FAILED", "FAILED", [])
    write(text.replace("1 / 0", "1 / 1"))
    run = await project.resume(run.id, reload=True)
    assert (run.status, ledger.lines) == ("PAUSED", [])


async def test_a_deadline_cannot_retry_for_ever(project, write, ledger):
    flow = write("""
        config: {interrupts: {enabled: false}}
        nodes:
          - {id: a, NOTE, with: {line: a, fail: 99}, maxVisits: 3,
             interrupt: {on_error: {type: error_recovery, default: retry}}}
    """)
    assert ((await project.run(flow)).error.code, len(ledger.lines)) == ("MAX_VISITS", 3)


async def test_three_branches_that_ask_the_same_words_each_get_their_own_answer(project, write):
    flow = write("""
        - id: each
          type: foreach
          items: [0, 1, 2]
          nodes:
            - {id: ask, type: input, display: {title: Same, fields: [{id: word}]}}
            - {id: got, type: python, call: steps.py:echo, with: {value: "{{ nodes.ask.data.word }}"}}
    """)
    run = await project.run(flow)
    asked = sorted(project.state(run.id).open_questions().items())
    for (_, question), word in zip(reversed(asked), "cba", strict=True):
        run = await project.respond(question.id, "submit", {"word": word})
    assert run.nodes["each"].output == ["a", "b", "c"]


async def test_a_secret_reaches_env_alone_and_is_asked_again_when_it_is_gone(
    project, write, workspace, ledger
):
    flow = write(f"""
        - {{id: ask, type: input, display: {{fields: [{{id: token, type: secret}}]}}}}
        - id: each
          type: foreach
          items: [1]
          nodes:
            - id: use
              type: shell
              run: echo "$T" | tee -a {ledger}; test -e ready
              env: {{T: "{{{{ secrets.token }}}}", SHOWN: "{{{{ nodes.ask.data.token }}}}"}}
    """)
    run = await answer(project, await project.run(flow), "submit", token="hunter-one")
    assert run.status == "FAILED"
    workspace.write("ready", "")
    run = await answer(project, await project.resume(run.id), "submit", token="hunter-two")
    assert (run.status, ledger.lines) == ("COMPLETE", ["hunter-one", "hunter-two"])
    assert "hunter" not in str([event async for event in project.events(run.id)])
