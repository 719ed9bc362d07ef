"""Every version opens the stores of all earlier ones, wherever they lie and however late."""

import shutil
import time
from pathlib import Path

import pytest

import elsabro
from elsabro.model.time import Clock
from elsabro.store.schema import MIGRATIONS
from support.checkpoints import first

OUTPUTS = {
    "flow": {"name": "v1", "wrote": ["wrote a", "wrote b"], "agreed": True},
    "release": {"name": "v1", "sizes": [1, 2], "agreed": True},
}


class TenYearsOn(Clock):
    def now(self):
        return time.time() + 3650 * 86400


@pytest.fixture(params=range(1, len(MIGRATIONS) + 1))
async def project(request, workspace, ledger, monkeypatch):
    kept = Path(__file__).with_name("stores") / str(request.param)
    shutil.copytree(kept / "files", workspace.root, dirs_exist_ok=True)
    shutil.copytree(
        kept, workspace / ".planning/checkpoints", ignore=shutil.ignore_patterns("files")
    )
    monkeypatch.setenv("LEDGER", str(ledger))
    async with elsabro.open(workspace.root, clock=TenYearsOn()) as opened:
        yield opened


async def paused(project, flow):
    [run] = [run for run in await project.runs(status=["PAUSED"]) if run.flow == flow]
    return run


@pytest.mark.parametrize("flow", OUTPUTS)
async def test_a_paused_run_goes_on_and_repeats_nothing(project, ledger, flow):
    run = await paused(project, flow)
    answered, waiting = await project.interrupts.history(run.id)
    assert (answered.response, answered.data) == ("submit", {"name": "v1"})
    run = await project.respond(waiting.id, "approve")
    assert (run.status, run.output, ledger.lines) == ("COMPLETE", OUTPUTS[flow], ["ship"])


async def test_its_checkpoints_bring_back_files_and_state(project, workspace, ledger):
    run = await paused(project, "flow")
    built = await first(project, run, "PHASE_COMPLETE")
    (workspace / "a.txt").unlink()
    await project.checkpoints.restore(built, everything=True)
    assert (workspace / "a.txt").read_text() == "text of a\n"
    run = await project.resume(run.id)
    assert (run.interrupts[0].node_id, set(ledger.lines)) == ("accept", {"vote"})
