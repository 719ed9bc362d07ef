import jsonschema_rs
import pytest

import elsabro
from elsabro import BadInput
from elsabro.api.dry_run import dry_run
from elsabro.model.samples import sample_of


@pytest.fixture
async def project(workspace):
    async with elsabro.open(workspace.root, create=False) as opened:
        yield opened


def taken(result):
    return [
        f"{'.' * p.depth}{p.node} {p.status} {' '.join(p.answers)}".strip() for p in result.path
    ]


async def test_develop_is_tried_with_no_key_and_leaves_no_trace(project, workspace):
    stubs = """
        plan: {summary: Two pieces., tasks: [{id: a, task: A}, {id: b, task: B}]}
        review: {findings: [{severity: blocker, problem: Wrong.}]}
        accept: reject
    """
    workspace.write("stubs.yaml", stubs)
    before = sorted(workspace.root.rglob("*"))
    result = await dry_run(project, "develop", {"task": "x"}, workspace / "stubs.yaml")
    assert taken(result)[2:8] == [
        "planning COMPLETE",
        ".plan COMPLETE",
        ".agree COMPLETE approve",
        "build COMPLETE",
        ".implement COMPLETE",
        ".implement COMPLETE",
    ]
    assert (result.run.status, taken(result).count(".review COMPLETE")) == ("CANCELLED", 3)
    assert sorted(workspace.root.rglob("*")) == before


async def test_nothing_real_is_started_and_no_retry_is_waited_for(
    project, write, workspace, ledger
):
    workspace.write("typed.py", "def names() -> list[str]:\n    raise SystemExit\n")
    flow = write(f"""
        config: {{workspace: {{setup: 'echo setup >> {ledger}'}}}}
        agents: {{real: {{command: [sh, -c, 'echo agent >> {ledger}']}}}}
        nodes:
          - {{id: names, type: python, call: typed.py:names}}
          - {{id: note, NOTE, with: {{line: python}}}}
          - {{id: flaky, type: shell, run: 'echo shell >> {ledger}', retry: {{delay: 1h, maxDelay: 1h}}}}
          - {{id: each, type: foreach, items: "{{{{ nodes.names.output * 2 }}}}", nodes: [
              {{id: call, type: agent, agent: real, output: {{type: object}},
               fallback: [{{type: simplified, call: steps.py:note}}]}}]}}
    """)
    stubs = {"flaky": [{"output": {"exitCode": 1}}, {"output": "fine"}], "call": {"error": "no"}}
    result = await dry_run(project, flow, stubs=stubs)
    assert (result.run.nodes["flaky"].output["stdout"], ledger.lines) == ("fine", [])
    assert taken(result)[-2:] == [".call DEGRADED"] * 2


async def test_questions_that_have_no_stub_are_answered_so_that_the_run_ends(project, write):
    flow = write("""
        - {id: form, type: input, display: {fields: [{id: n, type: number, required: true}]}}
        - {id: pick, type: decision, options: [{id: back, next: form}, {id: on}]}
        - {id: l, type: loop, maxIterations: 1, until: false, nodes: [{id: a, type: set, values: {}}]}
        - {id: fails, type: shell, run: x, interrupt: {on_error: {type: error_recovery}}}
    """)
    stubs = {"fails": {"error": {"kind": "invalid"}, "answer": "retry"}}
    result = await dry_run(project, flow, stubs=stubs)
    answers = [answer for passage in result.path for answer in passage.answers]
    assert answers == ["submit", "back", "submit", "on", "skip", *["retry"] * 10, "abort"]


@pytest.mark.parametrize(
    ("stubs", "expected"),
    [
        ({"plna": 1}, "Did you mean 'plan'"),
        ({"build": [1]}, "build runs for real"),
        ({"agree": {"answr": "x"}}, "Did you mean 'answer'"),
        ({"agree": "aprove"}, "Did you mean 'approve'"),
        ({"plan": {"error": {"kind": "odd"}}}, "cannot be 'odd'"),
    ],
)
async def test_wrong_stubs_are_refused(project, stubs, expected):
    with pytest.raises(BadInput, match=expected):
        await dry_run(project, "develop", {"task": "x"}, stubs)


async def test_a_python_flow_can_be_tried_too(project, ledger):
    async def release(ctx):
        await ctx.shell(f"echo ran >> {ledger}")
        return await ctx.agent("elsabro-planner", "Plan", output=list[int])

    assert ((await dry_run(project, release)).run.outputs, ledger.lines) == ([1], [])


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "array", "minItems": 3, "uniqueItems": True, "items": {"type": "string", "minLength": 20}},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        {"type": "integer", "exclusiveMaximum": 0},
        {"properties": {"a": {"enum": [2]}, "b": {"type": ["null", "string"]}}, "required": ["c"]},
        {"allOf": [{"required": ["a"], "type": "object"}, {"required": ["b"], "type": "object"}]},
        {"type": "object", "properties": {"more": {"type": "array", "items": {"$ref": "#"}}}},
    ],
)  # fmt: skip
def test_a_made_up_value_fits_its_schema(schema):
    jsonschema_rs.validate(schema, sample_of(schema))


async def test_a_python_flows_step_gives_a_value_of_its_declared_type(project):
    def spans() -> list[tuple[int, int]]:
        raise SystemExit

    async def flow(ctx):
        return [type(span).__name__ for span in await ctx.step(spans)]

    assert (await dry_run(project, flow)).run.output == ["tuple"]
