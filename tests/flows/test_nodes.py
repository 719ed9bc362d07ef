import pytest

from elsabro import BadInput, testing
from elsabro.model.annotations import Text
from support.flows import answer, statuses


async def test_nodes_run_in_order_and_pass_values_on(project, write):
    flow = write("""
        name: chain
        inputs: {n: {type: integer}, zero: {default: 0}}
        nodes:
          - {id: a, type: set, values: {double: "{{ inputs.n * 2 }}"}}
          - id: p
            type: phase
            nodes:
              - {id: b, type: python, call: steps.py:echo, with: {value: ["{{ double }}", "{{ vars.double }}"]}}
              - {id: c, type: shell, run: [echo, "{{ nodes.b.output }}", 7]}
        outputs: {said: "{{ nodes.p.output }}", run: "{{ run.id }}", zero: "{{ inputs.zero }}"}
    """)
    run = await project.run(flow, {"n": 2})
    said = {"stdout": "[4, 4] 7\n", "stderr": "", "exitCode": 0}
    assert (run.flow, run.outputs) == ("chain", {"said": said, "run": run.id, "zero": 0})
    assert project.state(run.id).variables == run.nodes["a"].output == {"double": 4}


async def test_shell_source_takes_values_from_env_and_stdin_and_keeps_its_braces(
    project, write, workspace
):
    (workspace / "sub").mkdir()
    flow = write("""
        - id: a
          type: shell
          run: echo "$A $B $(cat) ${PWD##*/} {{.State}} {{index .A 0}} {{ other }}"; exit 3
          env: {A: "{{ 1 + 1 }}", B: [true]}
          stdin: "{{ {'k': 1} }}"
          cwd: "{{ 'sub' }}"
          check: false
        - {id: b, type: shell, run: exit 4}
        - {id: c, type: set, values: {}}
    """)
    run = await project.run(flow)
    printed = run.nodes["a"].output["stdout"].replace('{"k": 1}', "K")
    assert printed == "2 [true] K sub {{.State}} {{index .A 0}} {{ other }}\n"
    assert (run.status, run.error.code) == ("FAILED", "COMMAND_FAILED")
    assert statuses(run) == {"a": "COMPLETE", "b": "FAILED", "c": "PENDING"}
    assert run.nodes["b"].output["exitCode"] == 4


async def test_200_kb_of_quotes_from_an_agent_reach_a_command_unchanged(workspace, write):
    reply = "'\"`touch ran` $(touch ran) {{ 1 / 0 }} {% raw %}\r\n\\" * 4000
    flow = write("""
        - {id: a, type: agent, agent: talker, prompt: go}
        - {id: keep, type: set, values: {text: "{{ nodes.a.output }}"}}
        - {id: b, type: shell, run: cat > got, stdin: "{{ text }}", condition: "{{ text }} !== ''"}
    """)
    async with testing.open(workspace.root, testing.Script({"talker": reply})) as project:
        await project.run(flow)
    assert (workspace / "got").read_bytes() == reply.encode()
    assert not (workspace / "ran").exists()


async def test_an_agent_gets_what_its_node_says_or_else_the_inputs(workspace, write):
    flow = write("""
        inputs: {task: {type: string}}
        nodes:
          - {id: a, type: agent, agent: coder}
          - id: b
            type: agent
            agent: coder
            model: "{{ 'hai' ~ 'ku' }}"
            prompt: Do {{ inputs.task }}
            inputs: {n: "{{ 1 }}"}
            output: {type: object, required: [ok]}
          - id: c
            type: agent
            agent: broken
            retry: 1
            fallback: [{type: default, defaultValue: "{{ nodes.b.output.ok }}"}]
    """)
    script = testing.Script({"coder": '{"ok": 5}', "broken": testing.failure()})
    async with testing.open(workspace.root, script) as project:
        run = await project.run(flow, {"task": "it"})
    first, second, _ = script.requests
    assert first.inputs == {"task": "it"}
    assert (second.prompt[:5], second.inputs, second.model) == ("Do it", {"n": 1}, "haiku")
    assert (run.nodes["c"].status, run.nodes["c"].output, run.degraded) == ("DEGRADED", 5, ["c"])


async def test_a_function_cannot_change_what_another_node_gave(project, write, workspace):
    workspace.write("sub/own.py", "def grow(items):\n    items.append(2)\n")
    flow = write(
        """
        nodes:
          - {id: a, type: set, values: {x: [1]}}
          - {id: b, type: python, call: own.py:grow, with: {items: "{{ x }}"}}
        outputs: {x: "{{ x }}"}
        """,
        "sub/flow.yaml",
    )
    assert (await project.run(flow)).outputs == {"x": [1]}


async def test_a_skipped_node_renders_nothing_and_follows_no_route(project, write):
    flow = write("""
        nodes:
          - {id: a, type: set, condition: 1 > 2, values: {x: "{{ 1 / 0 }}"}, riskScore: "{{ 1 / 0 }}", next: end}
          - {id: b, type: set, values: {seen: "{{ [nodes.a.status, nodes.a.output, nodes.c.status] }}"}}
          - {id: c, type: set, values: {}}
        outputs: {seen: "{{ seen }}"}
    """)
    assert (await project.run(flow)).outputs == {"seen": ["SKIPPED", None, "PENDING"]}


async def test_a_sub_flow_has_its_own_inputs_variables_and_agents(workspace, write):
    write(
        """
        inputs: {n: {type: integer}, step: {default: 1}}
        agents: {helper: {instructions: Help.}}
        nodes:
          - {id: a, type: set, values: {x: "{{ inputs.n + inputs.step }}"}}
          - {id: b, type: agent, agent: helper, prompt: hi, next: end}
        outputs: {x: "{{ x }}"}
        """,
        ".planning/flows/add.yaml",
    )
    flow = write("""
        nodes:
          - {id: a, type: set, values: {x: 10}}
          - {id: sub, type: flow, flow: add, with: {n: "{{ x }}"}}
          - {id: bad, type: flow, flow: add, with: {n: "{{ 'ten' }}"}, onError: continue}
        outputs: {x: "{{ x }}", sub: "{{ nodes.sub.output }}", bad: "{{ error.code }}"}
    """)
    script = testing.Script({"*": "ok"})
    async with testing.open(workspace.root, script) as project:
        run = await project.run(flow)
    assert run.outputs == {"x": 10, "sub": {"x": 11}, "bad": "INVALID_INPUT"}
    assert (run.nodes["a"].output, script.requests[0].instructions) == ({"x": 10}, "Help.")


@pytest.mark.parametrize(("check", "status"), [("true", "FAILED"), ("false", "COMPLETE")])
async def test_a_team_that_misses_its_goal_fails_its_node_unless_told_not_to(
    workspace, write, check, status
):
    flow = write(f"""
        - {{id: vote, type: collab, pattern: consensus, task: Pick, check: {check},
           config: {{choices: [a, "{{{{ 'b' }}}}"], maxRounds: 1}}}}
    """)
    script = testing.Script({"*": testing.failure("invalid")})
    async with testing.open(workspace.root, script) as project:
        run = await project.run(flow)
    assert (run.status, run.nodes["vote"].output["stopReason"]) == (status, "no_consensus")


async def test_retry_and_timeout_hold_for_steps_and_for_blocks(workspace, write, ledger):
    flow = write("""
        nodes:
          - {id: a, NOTE, with: {line: a, fail: 2}, retry: {attempts: 3, delay: 1m}}
          - id: twice
            type: parallel
            retry: 2
            nodes: [{id: b, NOTE, with: {line: b, fail: 1}}]
          - {id: slow, type: python, call: steps.py:hang, timeout: 1, onError: continue}
          - id: p
            type: phase
            timeout: 1
            onError: continue
            nodes: [{id: stuck, type: python, call: steps.py:hang}]
        outputs: {codes: "{{ [nodes.slow.error.code, nodes.p.error.code] }}"}
    """)
    clock = testing.FakeClock(auto=True)
    async with testing.open(workspace.root, testing.Script(), clock=clock) as project:
        started = await project.start(flow)
        while (await project.status(started)).status == "ACTIVE":
            await clock.advance(60 if "hang" in str(project.state(started).steps) else 0.001)
        run = await project.join(started)
    assert (run.outputs, ledger.lines) == ({"codes": ["TIMEOUT"] * 2}, [*"aaabb"])


async def test_changed_files_are_those_since_the_run_began(project, write):
    flow = write("""
        nodes:
          - id: l
            type: loop
            maxIterations: 3
            until: run.changedFiles | length == 2
            nodes:
              - {id: touch, type: shell, run: [touch, "f{{ iteration }}"]}
              - {id: ask, type: checkpoint, display: {files: "{{ run.changedFiles }}"}}
        outputs: {files: "{{ run.changedFiles }}"}
    """)
    run = await answer(project, await project.run(flow), "continue")
    assert run.interrupts[0].display.files == ["f1", "f2"]
    assert (await answer(project, run, "continue")).outputs == {"files": ["f1", "f2"]}


async def test_inputs_from_a_command_line_take_their_declared_types(project, write):
    flow = write("""
        inputs:
          text: {type: string}
          count: {type: integer}
          flag: {type: boolean}
          list: {type: array}
          loose: {}
          size: {default: 1}
          pick: {enum: [1, 2]}
        nodes: [{id: a, type: set, values: {}}]
        outputs: {all: "{{ inputs }}"}
    """)
    typed = dict(text="007", count="007", flag="no", list='["é"]', loose="1", size="2", pick="2")  # noqa: C408
    run = await project.run(flow, {name: Text(value) for name, value in typed.items()})
    assert list(run.outputs["all"].values()) == ["007", 7, False, ["é"], "1", 2, 2]
    with pytest.raises(BadInput) as refused:
        await project.run(flow, {"txt": "a", "count": "7", "flag": Text("maybe")})
    for part in ("no input 'txt'", "'text' is required", "'count' does not", "'flag' does not"):
        assert part in refused.value.message
    assert "Did you mean 'text'?" in refused.value.hint


async def test_a_flow_that_fails_has_no_outputs(project, write):
    run = await project.run(write("- {id: a, type: shell, run: 'echo half; false'}"))
    assert (run.outputs, run.nodes["a"].output["stdout"]) == (None, "half\n")


async def test_a_python_nodes_error_names_its_function(project, write):
    run = await project.run(write("- {id: a, type: python, call: 'json:loads', with: {s: x}}"))
    assert run.error.message.startswith("json:loads raised JSONDecodeError")
