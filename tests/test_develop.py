"""The main job: `develop`, with real checks, scripted agents, and the real Claude Code program."""

import json
import shlex
import shutil
import subprocess
import sys
import threading
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from queue import Queue

import pytest

from elsabro import BadInput, testing
from support.flows import answer
from support.scripted_api import ScriptedAPI, say, structured, tool

DONE = {"status": "done", "summary": "I made it.", "caveats": ["Mind the gap."]}
BLOCKER = {"severity": "blocker", "path": "value", "line": 1, "problem": "It is too big."}


def planned(*tasks):
    return {"summary": "The approach.", "assumptions": ["An assumption."], "tasks": list(tasks)}


def piece(id, *needs):
    return {"id": id, "task": f"Build {id}.", "needs": needs}


def writes(reply=DONE, **files):
    def write(request, session):
        for name, text in files.items():
            (session.cwd / name).write_text(text)
        return reply

    return write


class Develop:
    """Runs `develop` unattended on a project whose one test is a script."""

    def __init__(self, workspace):
        self.workspace = workspace
        workspace.write("value", "good")
        workspace.configure(checks={"test": "cat value; grep -q good value"})

    async def __call__(self, executor, qa=None, plan=None, inputs=(), answers=None, **options):
        agents = {"elsabro-planner": plan or planned(piece("a")), "elsabro-executor": executor}
        agents["elsabro-qa"] = qa or {"findings": []}
        self.script = testing.Script(agents, answers=answers)
        async with testing.open(self.workspace.root, self.script) as project:
            inputs = {"task": "The task.", **dict(inputs)}
            return await project.run("develop", inputs, unattended=True, **options)

    def prompts(self, agent):
        return [r.prompt for r in self.script.requests if r.agent == f"elsabro-{agent}"]


@pytest.fixture
def develop(workspace):
    return Develop(workspace)


def suggested(run):
    [accept] = run.interrupts
    assert (accept.node_id, accept.expires_at) == ("accept", None)
    return [option.id for option in accept.options if option.recommended]


async def test_only_verified_work_is_suggested_or_accepted_unasked(develop, workspace):
    refactoring = planned(piece("a")) | {"refactoring": True}
    run = await develop(writes(value="good 2"), plan=refactoring)
    assert (run.verdict, suggested(run)) == ("verified", ["approve"])
    shown = run.interrupts[0].display
    assert (shown.files, shown.data["caveats"]) == (["value"], ["Mind the gap."])
    assert shown.data["cost"].endswith(" for 3 calls")
    assert "-good\n" in develop.prompts("qa")[0] and "+good 2" in develop.prompts("qa")[0]

    run = await develop(writes(value="good 2"), accept_verified=True)
    assert (run.verdict, suggested(run)) == ("attention", ["modify"])

    run = await develop(writes(value="good 2"), plan=refactoring, accept_verified=True)
    assert (run.outputs, (workspace / "value").read_text()) == ({"review": "approve"}, "good 2")


async def test_accept_verified_is_refused_for_a_flow_that_it_means_nothing_to(project, workspace):
    flow = workspace.write("flow.yaml", "nodes: [{id: gate, type: approval}]")
    with pytest.raises(BadInput, match="no approval `accept`"):
        await project.run(flow, accept_verified=True)


@pytest.mark.parametrize(
    ("plan", "executor", "verdict", "calls"),
    [
        (planned(), DONE, "unchanged", 0),
        (None, DONE, "unchanged", 1),
        (None, writes(value="bad"), "failed", 2),
        (None, testing.InTurn(*(writes(value=f"bad {n}") for n in range(9))), "failed", 4),
        (planned(piece("a"), piece("b", "a")), DONE | {"status": "blocked"}, "blocked", 1),
        (None, testing.InTurn(writes(value="x"), DONE | {"status": "blocked"}), "blocked", 2),
    ],
    ids=["no tasks", "no edit", "same failure", "three fixes", "blocked piece", "blocked fix"],
)
async def test_work_that_is_not_done_reaches_a_person_unreviewed(
    develop, plan, executor, verdict, calls
):
    run = await develop(executor, plan=plan, accept_verified=True)
    assert (run.verdict, suggested(run)) == (verdict, ["modify"])
    assert (len(develop.prompts("executor")), develop.prompts("qa")) == (calls, [])


async def test_nothing_is_spent_if_the_tests_cannot_start(develop):
    run = await develop(DONE, inputs={"test": "no-such-runner"})
    assert (run.error.code, develop.script.requests) == ("CHECKS_UNUSABLE", [])


async def test_everyone_is_told_of_a_red_baseline_and_of_the_pieces_that_they_need(develop):
    plan = planned(piece("b", "a"), piece("a"))
    run = await develop(writes(other="new"), plan=plan, inputs={"test": "false"})
    first, second = develop.prompts("executor")[:2]
    assert "Build a.\n</piece>" in first and "Its report: I made it." in second
    assert all("already fails" in prompt for prompt in [first, *develop.prompts("planner")])
    assert develop.script.asked == run.interrupts


async def test_the_fixer_gets_the_goal_and_an_excerpt(develop):
    executor = testing.InTurn(writes(value="bad\n" * 700_000), writes(value="good 2"))
    await develop(executor)
    fix = develop.prompts("executor")[1]
    assert len(fix) < 15_000 and all(s in fix for s in ("The task.", "I made it.", ".log"))


@pytest.mark.parametrize(
    ("qa", "flag", "reviews"),
    [({"findings": [BLOCKER]}, "OPEN_FINDINGS", 3), (testing.failure("invalid"), "UNCHECKED", 1)],
)
async def test_a_review_that_does_not_pass_is_flagged(develop, qa, flag, reviews):
    plan = planned(piece("a")) | {"refactoring": True}
    run = await develop(writes(value="good 2"), qa, plan, answers={"accept": "approve"})
    assert ([f.code for f in run.evidence.flags], run.outputs) == ([flag], {"review": "reject"})
    assert len(develop.prompts("qa")) == len(develop.prompts("executor")) == reviews


async def test_accept_shows_no_verdict_of_earlier_files(develop, workspace):
    def edit_meanwhile(request, session):
        [value] = Path.home().rglob("run_" + "?" * 12 + "/files/*/value")
        value.write_text("bad")
        return {"findings": []}

    plan = planned(piece("a")) | {"refactoring": True}
    run = await develop(writes(value="good 2"), edit_meanwhile, plan, accept_verified=True)
    assert (run.interrupts[0].display.data["verdict"], suggested(run)) == ("failed", ["modify"])


async def test_feedback_can_unblock_work_and_a_rejection_leaves_the_checkout(develop, workspace):
    executor = testing.InTurn(DONE | {"status": "blocked"}, writes(value="good 2"))
    run = await develop(executor)
    async with testing.open(workspace.root, develop.script) as project:
        run = await answer(project, run, "modify", feedback="Use two.")
        assert run.verdict == "attention"
        assert all("Use two." in develop.prompts(agent)[-1] for agent in ("executor", "qa"))
        assert (await answer(project, run, "reject")).status == "CANCELLED"
    assert (workspace / "value").read_text() == "good"


async def test_the_flow_of_the_first_release_still_runs_to_its_end(workspace):
    """A run that was under way at the upgrade has its own copy of it."""
    flow = Path(__file__).parent / "evidence" / "first_release_develop.yaml"
    vote = {"decision": "approve", "confidence": 1, "reasoning": "Sound."}
    executor = testing.InTurn(writes("Done.", a=""), writes("Done.", fixed=""))
    agents = {"elsabro-planner": {"tasks": ["a"]}, "elsabro-executor": executor, "*": vote}
    async with testing.open(workspace.root, testing.Script(agents)) as project:
        run = await project.run(flow, {"task": "It.", "test": "test -e fixed"}, mode="inPlace")
        run = await answer(project, await answer(project, run, "approve"), "approve")
    assert (run.status, run.outputs) == ("COMPLETE", {"review": "approve"})


TESTS = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
TESTS += ["referencing/tests/test_exceptions.py"]
CORE = "referencing/_core.py"
METHOD = "    def uris(self):\\n        return list(self._resources)[:1]\\n\\n"
NEW_TEST = """
def test_uris_are_sorted():
    from referencing import Registry, Resource
    registry = Registry().with_resources((uri, Resource.opaque({})) for uri in "dcbae")
    assert registry.uris() == list("abcde")
"""


def replace(old, new):
    edit = f"p={CORE!r}; s=open(p).read(); open(p,'w').write(s.replace('{old}', '{new}', 1))"
    return shlex.join([sys.executable, "-c", edit])


# What tells each call's prompt, and the command that it runs. The first try is wrong.
STAGES = {
    "revise": ("A person has looked", replace("The URIs.", "The URIs, sorted.")),
    "mend": ("A reviewer has read", replace("uris(self):", 'uris(self):\\n        "The URIs."')),
    "fix": ("fails its checks", replace("list(self._resources)[:1]", "sorted(self._resources)")),
    "code": ("<piece>\nBuild code", replace("    def crawl(", f"{METHOD}    def crawl(")),
    "test": ("<piece>\nBuild test", f"echo {shlex.quote(NEW_TEST)} >> {TESTS[-1]}"),
    "review": ("Review a change", None),
    "plan": ("plan this change", None),
}


class Model:
    """Answers as scripted, but hangs the first time that it is to end the fix."""

    def __init__(self):
        self.hanging, self.over = Queue(), threading.Event()
        self.replies = Counter()
        self.last = {}

    def __call__(self, asked):
        stage = next(name for name, (sign, _) in STAGES.items() if sign in asked.text)
        command = STAGES[stage][1]
        if command and f"ran-{stage}\n" not in f"{asked.text}\n":
            return tool("Bash", command=f"{command} && echo ran-{stage} # once")
        first, self.last[stage] = stage not in self.last, asked
        if stage == "fix" and first:
            self.hanging.put(stage)
            self.over.wait()
            return say("Too late.")
        self.replies[stage] += 1
        if stage == "plan":
            return structured(planned(piece("test"), piece("code")))
        if stage == "review":
            blocker = BLOCKER | {"path": CORE, "problem": "It has no docstring."}
            return structured({"findings": [] if "The URIs" in asked.text else [blocker]})
        return structured(DONE | {"summary": f"I did the {stage}."})


async def test_claude_code_gets_a_failed_check_a_blocker_and_feedback_in_its_own_conversation(
    workspace,
):
    library = find_spec("referencing").submodule_search_locations[0]
    shutil.copytree(library, workspace / "referencing", ignore=shutil.ignore_patterns("*.pyc"))
    workspace.git("init", "-q")
    workspace.git("add", "-A")
    workspace.git("commit", "-qm", "referencing")
    model = Model()

    with ScriptedAPI(model) as api:
        inputs = ["-i", "task=Add Registry.uris()", "-i", f"test={shlex.join(TESTS)}"]
        options = {"env": api.claude_env, "stderr": subprocess.DEVNULL}
        process = workspace.spawn("run", "develop", "--unattended", *inputs, **options)
        model.hanging.get(timeout=150)
        process.kill()
        process.wait()
        [first] = workspace.json("resume", env=api.claude_env, code=3)["interrupts"]
        modify = ["modify", "--field", "feedback=Say that they are sorted."]
        run = workspace.json("interrupt", "respond", first["id"], *modify, code=3, **options)
        [accept], run_folder = run["interrupts"], run["workspace"]["path"]
        run = workspace.json("interrupt", "respond", accept["id"], "approve", env=api.claude_env)
        model.over.set()

    assert (run["verdict"], run["outputs"]) == ("verified", {"review": "approve"})
    assert accept["display"]["files"] == [CORE, TESTS[-1]]
    assert model.replies == dict.fromkeys(STAGES, 1) | {"review": 3}
    assert (workspace / CORE).read_text().count('"The URIs, sorted."') == 1

    def said_by(role, stage):
        messages = model.last[stage].body["messages"]
        return json.dumps([message for message in messages if message["role"] == role])

    assert "test_uris_are_sorted" in said_by("user", "fix")
    assert f"You now work in {run_folder}" in said_by("user", "fix")
    assert "It has no docstring." in said_by("user", "mend")
    assert "Say that they are sorted." in said_by("user", "revise")
    for earlier in ("fix", "mend", "revise"):
        assert f"echo ran-{earlier}" in said_by("assistant", "revise")
    assert any(f"echo ran-{name}" in said_by("assistant", "fix") for name in ("code", "test"))
    assert said_by("assistant", "review") == "[]"
