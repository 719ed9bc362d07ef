import os
import random
import signal
from collections import Counter
from pathlib import Path

import pytest

from elsabro import Conflict
from elsabro.engine import opening
from support import eventually

pytestmark = pytest.mark.usefixtures("flows")


def start_stuck(workspace, ledger):
    process = workspace.spawn("run", "flows.py:stuck", "-i", f"ledger={ledger}")
    eventually(lambda: "in flight" in ledger.lines)
    return process


def let_go(ledger):
    Path(f"{ledger}.go").touch()


async def test_kill_9_at_random_moments_loses_nothing(workspace, project, ledger):
    chance, kills = random.Random(1), 5
    command = ["run", "flows.py:long", "-i", f"ledger={ledger}", "-i", "passes=200"]
    for _ in range(kills):
        enough = len(ledger.lines) + chance.randint(1, 30)
        process = workspace.spawn(*command)
        eventually(lambda enough=enough: len(ledger.lines) >= enough)
        process.kill()
        process.wait()
        eventually(lambda: project.state().status == "INTERRUPTED")
        recorded = {step.output for step in project.state().steps.values() if step.ended_at}
        ledger.add(f"killed {' '.join(filter(None, recorded))}")
        command = ["resume"]
    run = await project.resume()

    assert run.output == [f"{n}{leaf}" for n in range(200) for leaf in "abc"]
    recorded = set()
    for line in ledger.lines:
        assert line not in recorded
        recorded = set(line.split()[1:]) or recorded
    calls = Counter(line for line in ledger.lines if not line.startswith("killed"))
    assert calls.total() - len(calls) <= 3 * kills


async def test_one_owner_and_a_takeover_at_once_when_it_dies(workspace, project, ledger):
    process = start_stuck(workspace, ledger)
    with pytest.raises(Conflict, match="still alive"):
        await project.resume()
    process.kill()
    process.wait()
    eventually(lambda: project.state().status == "INTERRUPTED")
    let_go(ledger)
    assert (await project.resume()).output == "after"
    assert ledger.lines == ["before", "in flight", "in flight", "after"]


async def test_a_former_owner_can_write_nothing(workspace, project, ledger):
    process = start_stuck(workspace, ledger)
    eventually(lambda: "hang" in [step.node for step in project.state().steps.values()])
    os.kill(process.pid, signal.SIGSTOP)
    await project.runtime.owner.release(
        await opening.claim(project.runtime, project.newest(), force=True)
    )
    before = [event async for event in project.events(project.newest())]
    let_go(ledger)
    os.kill(process.pid, signal.SIGCONT)
    assert process.wait() == 5
    assert [event async for event in project.events(project.newest())] == before
    assert "after" not in ledger.lines


async def test_cancel_reaches_the_owner_in_another_process(workspace, project, ledger):
    process = start_stuck(workspace, ledger)
    assert (await project.cancel(project.newest())).status == "CANCELLED"
    assert process.wait() == 4


@pytest.mark.parametrize(("choice", "calls"), [("retry", 2), ("skip", 1)])
async def test_a_destructive_step_cut_short_is_not_run_again_unasked(
    workspace, project, ledger, choice, calls
):
    run = await project.run("flows.py:stuck", {"ledger": str(ledger), "destructive": True})
    process = workspace.spawn("interrupt", "respond", run.interrupts[0].id, "confirm")
    eventually(lambda: "in flight" in ledger.lines)
    process.kill()
    process.wait()
    eventually(lambda: project.state().status == "INTERRUPTED")
    let_go(ledger)
    [question] = (await project.resume()).interrupts
    assert (question.type, ledger.lines.count("in flight")) == ("error_recovery", 1)
    assert "outcome unknown" in question.display.title
    assert (await project.respond(question.id, choice)).output == "after"
    assert ledger.lines.count("in flight") == calls
