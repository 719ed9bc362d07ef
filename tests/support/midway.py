"""Carrying a run to its end by fixed rules, so that two versions of elsabro can be compared."""

import subprocess
import sys
from contextlib import contextmanager

_ANSWERS = ("theirs", "approve", "confirm", "submit", "continue", "retry", "raise", "ship")
_MOST_TURNS = 20


async def advance(project, run):
    """Answer the first question or resume. Returns the run, and what was done."""
    if not run.interrupts:
        return await project.resume(run.id), f"resume when {run.status}"
    question = run.interrupts[0]
    offered = [option.id for option in question.options]
    answer = next(option for option in _ANSWERS if option in offered)
    fields = {"name": "v1"} if answer == "submit" else None
    run = await project.respond(question.id, answer, fields, by="script")
    return run, f"{answer} at {question.type}"


async def finish(project, ledger, *, remote=False):
    """Complete the newest run, and return all that a user could see of how that went."""
    earlier, turns = len(ledger.lines), []
    run = await project.status()
    while run.status != "COMPLETE":
        assert len(turns) < _MOST_TURNS, (turns, run.error)
        run, turn = await advance(project, run)
        turns.append(turn)
    if remote:
        await project.pull(run.id)
    return {
        "turns": turns,
        "calls": sorted(ledger.lines[earlier:]),
        "output": run.output,
        "files": {path.name: path.read_text() for path in sorted(project.root.glob("*.txt"))},
    }


@contextmanager
def worker(folder):
    """A worker of the cluster that the environment names, on a machine of its own."""
    folder.mkdir()
    command = [sys.executable, "-m", "elsabro", "-C", ".", "worker", "--dir", "runs"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline(), "The worker did not start."
            yield
        finally:
            process.kill()
