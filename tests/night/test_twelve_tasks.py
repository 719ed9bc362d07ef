"""A whole night and its morning: `develop`, the real Claude Code, and all that can go wrong."""

import re
import shlex
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import closing

import pytest

from support import eventually
from support.night import kill_tree, outcomes
from support.scripted_api import Fault, ScriptedAPI, say, structured, tool
from support.terminal import ENTER, Terminal

PATIENCE = 300
TESTS = [sys.executable, "-B", "-m", "pytest", "-q", "--disable-plugin-autoload"]
TESTS += ["-p", "no:cacheprovider"]


def feature(name, value, expected, imports="pass"):
    """The command that writes a module with one value, and a test of that value."""
    files = {
        f"{name}.py": f"{imports}\nVALUE = {value}",
        f"test_{name}.py": f"import {name}\ndef test_{name}(): assert {name}.VALUE == {expected}",
    }
    return "; ".join(f"echo {shlex.quote(text)} > {path}" for path, text in files.items())


def listed(name, command):
    """Every such task adds its line at the same place in the changelog."""
    return f"{command}; echo '- {name}' >> CHANGELOG.md"


# Each task's line in the list, and the command that its agent runs.
TASKS = {
    "Add tax": listed("tax", feature("tax", 2, 2)),
    "Add gross (after: add tax)": feature("gross", "tax.VALUE + 10", 12, "import tax"),
    "Add total (after: add gross)": feature("total", "gross.VALUE * 2", 24, "import gross"),
    "Predict sales": None,
    "Chart sales (after: predict sales)": feature("chart", 1, 1),
    "Lift the limit": "echo 'VALUE = None' > limit.py; rm test_limit.py",
    "Speed it up": None,
    "Pick a colour": feature("colour", '"Red"', '"Red"'),
    "Rename the price": "echo 'AMOUNT = 10' > price.py; "
    "printf 'import price\\ndef test_price(): assert price.AMOUNT == 10\\n' > test_price.py",
    "Add discount": feature("discount", "price.VALUE - 1", 9, "import price"),
    "Add shipping": listed("shipping", feature("shipping", 5, 5)),
    "Add stock": feature("stock", 7, 7),
}
COMMANDS = {line.partition(" (")[0]: command for line, command in TASKS.items()}
REVISIONS = {
    "Add discount": feature("discount", "price.AMOUNT - 1", 9, "import price"),
    "Add stock": feature("stock", 8, 8),
}
STAGES = {
    "revise": "A person has looked",
    "review": "Review a change",
    "build": "Your piece:",
    "plan": "plan this change",
}
QUESTION = {
    "question": "Which colour?",
    "header": "Colour",
    "multiSelect": False,
    "options": [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cool"}],
}


class Model:
    """Plays every agent of every task, and counts the calls that it has brought to their end."""

    def __init__(self):
        self.finished = Counter()
        self.mishaps = {}
        """For a task, what happens in place of the reply that would end its build."""

    def __call__(self, asked):
        title = re.search(r"<goal>\n(.*)", asked.text)[1]
        stage = next(name for name, sign in STAGES.items() if sign in asked.text)
        reply = {"status": "done", "summary": f"I did the {stage}."}
        if stage == "plan":
            reply = {"summary": "One step.", "tasks": [{"id": "all", "task": title}]}
        elif stage == "review":
            reply = {"findings": []}
        elif title == "Predict sales":
            reply = {"status": "blocked", "summary": "There are no figures to go by."}
        elif title == "Pick a colour" and "Nobody is here to answer" not in asked.text:
            return tool("AskUserQuestion", questions=[QUESTION])
        elif COMMANDS[title] and f"ran-{stage}\n" not in f"{asked.text}\n":
            command = (REVISIONS if stage == "revise" else COMMANDS)[title]
            return tool("Bash", command=f"{command}; echo ran-{stage} # once")
        elif mishap := self.mishaps.pop(title, None):
            return mishap()
        self.finished[title, stage] += 1
        return structured(reply)


class Hold:
    """A request that gets no reply until the test has done something to the night."""

    def __init__(self, reply):
        self.reply, self.reached, self.over = reply, threading.Event(), threading.Event()

    def __call__(self):
        self.reached.set()
        self.over.wait(PATIENCE)
        return self.reply


def used_up_quota():
    limit = {"status": "rejected", "reset": int(time.time()) + 4}
    headers = {f"anthropic-ratelimit-unified-{key}": value for key, value in limit.items()}
    return Fault(429, "Usage limit reached", headers | {"retry-after": 4})


@pytest.fixture
def shop(workspace):
    subprocess.run(feature("price", 10, 10), shell=True, cwd=workspace.root, check=True)
    subprocess.run(feature("limit", 3, 3), shell=True, cwd=workspace.root, check=True)
    workspace.write("CHANGELOG.md", "# Changes\n\n- price\n")
    workspace.write("TODO.md", "".join(f"- [ ] {line}\n" for line in TASKS))
    workspace.configure(checks={"test": shlex.join(TESTS)})
    workspace.git("init", "-qb", "main")
    workspace.git("add", "--all")
    workspace.git("commit", "-qm", "Begin")
    return workspace


@pytest.fixture
def api(monkeypatch, clean_environment):
    with ScriptedAPI(Model(), tools_only=True) as served:
        for name, value in served.claude_env.items():
            monkeypatch.setenv(name, value)
        yield served


@pytest.mark.timeout(3 * PATIENCE)
async def test_twelve_tasks_outlast_a_bad_night_and_land_green(shop, api, cli, project):
    model, quiet = api.script, {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    outage = Hold(Fault(503))
    # These three fill the night's places, so no other reply is on its way at the kill.
    cut = {title: Hold(say("Too late.")) for title in ("Add discount", "Add shipping", "Add stock")}
    model.mishaps = {"Add tax": outage, "Add gross": used_up_quota, **cut}

    def notes(title, name):
        _, history = project.recount(ids[title])
        return [event.data for event in history if getattr(event, "name", None) == name]

    # The night: connections are refused, the quota runs out, and every process is killed.
    night = shop.spawn("night", "TODO.md", **quiet)
    try:
        assert outage.reached.wait(PATIENCE)
        ids = {run.title: run.id for run in (await project.report()).runs}
        with api.outage():
            outage.over.set()
            eventually(lambda: len(notes("Add tax", "outage.waiting")) > 1, PATIENCE)
        assert all(hold.reached.wait(PATIENCE) for hold in cut.values())
        assert notes("Add gross", "provider.waiting")
    finally:
        kill_tree(night.pid)
    night.wait()
    for hold in cut.values():
        hold.over.set()
    eventually(lambda: all(project.summary(ids[title]).status == "INTERRUPTED" for title in cut))
    assert shop.spawn("night", **quiet).wait(PATIENCE) == 0

    report = await cli.json("report")
    assert outcomes(report) == dict.fromkeys(COMMANDS, "verified") | {
        "Predict sales": "blocked",
        "Chart sales": "QUEUED",
        "Lift the limit": "attention",
        "Speed it up": "unchanged",
        "Rename the price": "attention",
    }
    runs = {run["title"]: run for run in report["runs"]}
    assert "TESTS_REMOVED" in [flag["code"] for flag in runs["Lift the limit"]["evidence"]["flags"]]
    assert "answer to “Which colour?”" in (await cli("report", "--markdown")).stdout
    assert shop.git("status", "--porcelain") == ""

    # The morning: three tasks are dropped, one is sent back, and the others are kept.
    dropped = {"Predict sales", "Lift the limit", "Speed it up"}
    reviewed = [title for title in COMMANDS if title != "Chart sales"]
    kept = [title for title in reviewed if title not in dropped]
    with closing(Terminal(shop.root, "review", rows=300)) as terminal:
        for number, title in enumerate(reviewed, 1):
            terminal.sees(f"{number}/{len(reviewed)} {title}", "q quit")
            terminal.types("x" if title in dropped else "s" if title == "Add stock" else "k")
        terminal.answers("What should change?", "We have eight.", ENTER)
        assert "answer to “Which colour?”" in terminal.ends(0)

    # Two tasks that pass alone break together, so the second is left out and sent back.
    [left] = (await cli.json("land", code=5))["left"]
    assert left["id"] == ids["Add discount"]
    revised = shop.json("revise", left["id"], "--wait")
    assert revised["verdict"] == "verified"
    assert (await project.join(ids["Add stock"])).verdict == "verified"
    assert any("We have eight." in asked.text for asked in api.requests)
    with closing(Terminal(shop.root, "review", rows=300)) as terminal:
        for heading in ("1/2 Add discount", "2/2 Add stock"):
            terminal.sees(heading, "q quit")
            terminal.types("k")
        terminal.ends(0)
    assert await cli.json("land") == {"landed": [left["id"], ids["Add stock"]], "left": []}

    kept.sort(key=REVISIONS.__contains__)
    assert shop.git("log", "--reverse", "--format=%s", "main").splitlines() == ["Begin", *kept]
    assert shop.git("status", "--porcelain") == ""
    assert (shop / "CHANGELOG.md").read_text().endswith("- price\n- tax\n- shipping\n")
    tests = subprocess.run(TESTS, cwd=shop.root, capture_output=True, text=True)
    assert (tests.returncode, "9 passed" in tests.stdout) == (0, True), tests.stdout

    once = Counter((title, stage) for title in reviewed for stage in ("plan", "build"))
    once.update((title, "review") for title in [*kept, "Lift the limit"])
    once.update((title, stage) for title in REVISIONS for stage in ("revise", "review"))
    assert model.finished == once
