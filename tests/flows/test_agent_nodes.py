"""`continue`, `mustPass` and excerpts."""

import re
from pathlib import Path

import pytest

import elsabro
from elsabro import testing
from support.flows import answer, problems


def remembering(request, session):
    """An agent whose conversation is the list of all that it was asked there."""
    session.remember(f"{request.conversation or ''}[{request.prompt}]")
    return f"did {request.prompt[-1]}"


def agent(id, more=""):
    return f"{{id: {id}, type: agent, agent: coder, prompt: {id}, {more}}}"


async def run(workspace, flow, reply):
    script = testing.Script({"coder": reply})
    async with testing.open(workspace.root, script) as project:
        done = await project.run(flow)
        while done.interrupts:
            done = await answer(project, done, "approve")
    return done, script.requests


CHAIN = f"""
    - {agent("a")}
    - {agent("x")}
    - {{id: gate, type: approval}}
    - {agent("b", "continue: a")}
    - {agent("c", "continue: a")}
"""


async def test_continue_goes_on_in_the_conversation_also_after_a_pause(workspace, write):
    _, requests = await run(workspace, write(CHAIN), remembering)
    assert [(r.conversation, r.prompt) for r in requests[2:]] == [("[a]", "b"), ("[a][b]", "c")]


async def test_without_a_conversation_the_prompt_gets_the_requests_and_replies(workspace, write):
    _, requests = await run(workspace, write(CHAIN), lambda request: f"did {request.prompt[-1]}")
    said = re.findall(r"^(?:did )?[abcx]$", requests[-1].prompt, re.M)
    assert said == ["a", "did a", "b", "did b", "c"]


async def test_each_item_continues_its_own_conversation(workspace, write):
    flow = write(f"""
        - {agent("a")}
        - id: each
          type: foreach
          items: [x, y]
          isolation: none
          nodes:
            - {{id: b, type: agent, agent: coder, prompt: "{{{{ item }}}}", continue: a}}
            - {agent("c", "continue: b")}
    """)
    _, requests = await run(workspace, flow, remembering)
    assert sorted(r.conversation for r in requests[1:]) == ["[a]", "[a]", "[a][x]", "[a][y]"]


async def test_continue_must_name_an_agent_node(project, write):
    flow = write(f"- {{id: s, type: set, values: {{}}}}\n- {agent('b', 'continue: s')}")
    assert "no agent node 's'" in problems(project, flow)


async def talks(ctx):
    await ctx.agent("coder", "a", conversation="work")
    await ctx.agent("coder", "x")
    return await ctx.agent("coder", "b", conversation="work", must_pass="test -e ok", attempts=2)


async def test_python_flows_have_both(workspace):
    done, requests = await run(workspace, talks, remembering)
    assert [request.conversation for request in requests] == [None, None, "[a]", "[a][b]"]
    assert done.error.code == "CHECK_FAILED"


MUST_PASS = """
    - id: work
      type: agent
      agent: coder
      prompt: Count
      mustPass: {run: [sh, -c, 'seq 100000; test "$(cat n)" = "$0"', "{{ 2 + 2 }}"]}
"""


async def test_a_failed_check_goes_back_to_the_agent_and_resume_asks_again(workspace, write):
    def count(request, session):
        (session.cwd / "n").write_text(str(len(script.requests)))
        session.remember("talk")
        return len(script.requests)

    script = testing.Script({"coder": count})
    async with testing.open(workspace.root, script) as project:
        failed = await project.run(write(MUST_PASS))
        assert (failed.error.code, len(script.requests)) == ("CHECK_FAILED", 3)
        done = await project.resume()
    assert (done.status, done.nodes.keys(), done.nodes["work"].output) == ("COMPLETE", {"work"}, 4)
    again = script.requests[1]
    assert (again.conversation, len(again.prompt) < 10_000) == ("talk", True)
    assert "exited with 1" in again.prompt and "\n100000\n" in again.prompt
    assert whole_of(again.prompt).split() == [str(n) for n in range(1, 100_001)]


async def test_a_check_that_hangs_counts_as_failed(workspace, write):
    flow = write(f"- {agent('a', 'mustPass: {run: sleep 60, timeout: 50, attempts: 2}')}")
    script, config = testing.Script({"coder": "ok"}), {"agents": {"coder": {"model": "sonnet"}}}
    async with elsabro.open(workspace.root, config=config, stand_in=script) as project:
        assert (await project.run(flow)).error.code == "CHECK_FAILED"
    assert "was stopped" in script.requests[1].prompt


async def test_no_value_is_put_into_a_checks_shell_source(project, write):
    flow = write(f"- {agent('a', 'mustPass: {run: CHECK}')}".replace("CHECK", "'x {{ run.id }}'"))
    assert "is shell source" in problems(project, flow)


def whole_of(excerpt):
    return Path(re.search(r"All of it is in (.*)\]", excerpt)[1]).read_text()


async def test_the_filter_keeps_both_ends_and_saves_the_whole(project, write):
    flow = write("""
        nodes: [{id: a, type: set, values: {long: "{{ 'a' * 9000 ~ 'z' }}"}}]
        outputs: {cut: "{{ long | excerpt(30) }}", short: "{{ 'ab' | excerpt }}"}
    """)
    outputs = (await project.run(flow)).outputs
    assert re.fullmatch(r"a{10}\n\n\[8,971 .*\]\n\na{19}z", outputs["cut"])
    assert (whole_of(outputs["cut"]), outputs["short"]) == ("a" * 9000 + "z", "ab")


@pytest.mark.parametrize(
    ("spec", "is_cut"), [("{backend: model}", True), ("{command: [x]}", False)]
)
async def test_a_huge_prompt_is_cut_only_for_a_model(workspace, write, spec, is_cut):
    flow = write(f"""
        agents: {{coder: {spec.replace("model", "model, model: sonnet")}}}
        nodes: [{{id: a, type: agent, agent: coder, prompt: "{{{{ 'é' * 250000 }}}}"}}]
    """)
    script = testing.Script({"coder": "ok"})
    async with testing.open(workspace.root, script) as project:
        done = await project.run(flow)
        logged = "agent.prompt_cut" in [event["type"] async for event in project.events(done.id)]
    prompt = script.requests[0].prompt
    assert (logged, whole_of(prompt) if is_cut else prompt) == (is_cut, "é" * 250_000)
