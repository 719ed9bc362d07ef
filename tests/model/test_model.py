"""A short session of the model-based test. `make kills` is the long one."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from model import flows, nodes


def play(*arguments):
    """Run scenarios in a process that has no threads, since each action is forked from it."""
    command = [sys.executable, "-m", "model", *map(str, arguments)]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    if done.returncode:
        pytest.fail(done.stdout + done.stderr, pytrace=False)
    return json.loads(done.stdout)


def test_random_actions_on_random_flows_break_no_promise():
    """Six seeds in a row cover both kinds of flow in all three places."""
    figures = play("random", "--count", 6)
    assert figures["kills"] > 0
    assert figures["calls"] > 0


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("flow", "kind", "side"),
    [("every-type", "file", "before"), ("one-agent", "python", "after")],
)
def test_a_crash_at_every_commit_breaks_no_promise(flow, kind, side):
    figures = play("commits", "--flow", flow, "--kind", kind, "--place", "isolated", "--side", side)
    assert figures["kills"] > 0.8 * figures["points"] > 10


@pytest.mark.parametrize(("kind", "place"), [("file", "isolated"), ("python", "inPlace")])
def test_a_restore_of_every_checkpoint_breaks_no_promise(kind, place):
    assert play("restores", "--kind", kind, "--place", place)["calls"] > 3


def test_the_faults_that_were_found_stay_fixed():
    assert play("regressions")["scenarios"] > 0


def test_the_flow_that_is_crashed_has_every_type_of_node(workspace):
    def types_in(listed):
        return {t for node in listed for t in {node["type"], *types_in(node.get("nodes", []))}}

    files = {}
    written = nodes.written(flows.FIXED["every-type"], "", files)
    used = types_in([*written, *(node for file in files.values() for node in file["nodes"])])
    definitions = json.loads(workspace.cli("schema").stdout)["$defs"].values()
    keys = [definition.get("properties", {}) for definition in definitions]
    assert used == {node["type"]["const"] for node in keys if "maxVisits" in node}
