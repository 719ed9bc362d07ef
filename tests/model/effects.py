"""The calls that generated flows make, and the ledger in which each start of one is written.

A label, such as `n3-a-2`, names one call of a flow: its node, then the items and passes around it.
A token, such as `<n3-a-2@5.1>`, names one execution of that call. The call returns its token, so
the run's log shows which executions were recorded, whatever keys the engine has for them.
"""

import itertools
import os
import re
from pathlib import Path
from typing import NamedTuple

from elsabro import testing

SCRIPT = str(Path(__file__).with_name("effect.sh"))
SECRET = "not-for-the-store"
NOTES = "notes.txt"
"""A file to which both agents and the person add lines."""
LABEL = re.compile(r"\bn\d+(?:-\w+)*")
TOKEN = re.compile(r"<n[\w-]+@[\d.]+>")

LISTENERS = []
"""Each is called with the label of a call that has begun in this process."""

_numbers = itertools.count(1)


class Execution(NamedTuple):
    token: str
    pid: int
    """Of a process that it started, or 0."""

    @property
    def label(self):
        return label_of(self.token)


def label_of(token):
    return token[1:].partition("@")[0]


def read_ledger(path):
    return [Execution(token, int(pid)) for token, pid in map(str.split, path.open())]


def step(label):
    token = f"<{label}@{os.environ['MODEL_PROCESS']}.{next(_numbers)}>"
    with open(os.environ["MODEL_LEDGER"], "a") as ledger:
        ledger.write(f"{token} 0\n")
    for listener in LISTENERS:
        listener(label)
    return token


def write(request, session):
    """An agent that puts its token in `out/LABEL`, and adds it to any file that the prompt names."""
    _refuse_conflicts(request)
    label, *shared = request.prompt.split()
    token = _write(label, session.cwd)
    for name in shared:
        with (session.cwd / name).open("a") as file:
            file.write(f"{token}\n")
    return token


def mend(request, session):
    """An agent that writes `out/LABEL`, and `out/LABEL-second` if it is told anything more."""
    _refuse_conflicts(request)
    label = LABEL.search(request.prompt)[0]
    if request.prompt != label:
        return _write(f"{label}-second", session.cwd)
    (session.cwd / "out" / f"{label}-second").unlink(missing_ok=True)  # a restore may have kept it
    return _write(label, session.cwd)


def _refuse_conflicts(request):
    """An unattended run brings a merge conflict to an agent first. These leave it to the person."""
    if NOTES in request.prompt and "`theirs`" in request.prompt:
        raise testing.failure("invalid")


def take_part(request, session):
    """A member of a team, whose task is the team's label."""
    _refuse_conflicts(request)
    team = LABEL.search(request.prompt)[0]
    match request.role:
        case "vote":
            token = step(f"{team}-{request.member.replace('-', '')}")
            return {"decision": "yes", "confidence": 0.9, "reasoning": token}
        case "plan":
            subtasks = [{"id": part, "task": f"Write {team}-{part}."} for part in ("x", "y")]
            return {"subtasks": [subtasks[0] | {"capability": step(f"{team}-plan")}, subtasks[1]]}
        case "work":
            label = re.search(r"Write ([\w-]+)\.", request.prompt)[1]
            return {"success": True, "result": _write(label, session.cwd)}
        case "synthesize":
            return {"success": True, "result": step(f"{team}-sum")}
    raise AssertionError(f"No reply for the role {request.role}")


def _write(label, folder):
    token = step(label)
    (folder / "out").mkdir(exist_ok=True)
    (folder / "out" / label).write_text(f"{token}\n")
    return token
