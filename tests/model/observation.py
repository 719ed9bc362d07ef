"""What a person can see of a project between two actions."""

import json
import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import elsabro
from model.effects import LABEL, TOKEN


@dataclass
class Observation:
    run: elsabro.Run | None = None
    listed: str | None = None
    """The run's status in the list of runs."""
    inbox: list[elsabro.Interrupt] = field(default_factory=list)
    history: list[elsabro.Interrupt] = field(default_factory=list)
    log: list[dict] = field(default_factory=list)
    checkpoints: list = field(default_factory=list)
    """Oldest first."""
    checkout: dict[str, str] = field(default_factory=dict)

    @property
    def status(self):
        return self.run and self.run.status

    @property
    def questions(self):
        """The open ones, in an order that does not depend on timing."""
        return sorted(self.inbox, key=self.subject)

    def subject(self, question):
        """The label of the call that a question is about, or else its trigger."""
        asked = {e["interrupt"]["id"]: e for e in self.log if e["type"] == "interrupt.asked"}
        event = asked[question.id]
        if question.trigger == "outcome_unknown":  # it shows no label, but its confirmation did
            event = max(
                (e for e in asked.values() if e["interrupt"]["trigger"] == "destructive_action"),
                key=lambda e: len(os.path.commonpath([e["key"], asked[question.id]["key"]])),
            )
        trigger, display = event["interrupt"]["trigger"], event["interrupt"]["display"]
        if trigger == "destructive_action":
            return LABEL.findall(display["content"])[-1]
        return display["title"] if LABEL.fullmatch(display["title"]) else trigger

    def standing(self, until=None):
        """The events up to number `until` that no restore before then has taken back."""
        events, seq = [], len(self.log) if until is None else until
        while seq:
            event = self.log[seq - 1]
            events.append(event)
            seq = event["to"] if event["type"] == "run.restored" else seq - 1
        return events[::-1]


def recorded_tokens(events):
    outputs = [event.get("output") for event in events if event["type"] == "step.finished"]
    return set(TOKEN.findall(json.dumps(outputs)))


async def observe(project):
    seen = Observation(checkout=files_in(project.root))
    if runs := await project.runs():
        seen.run, seen.listed = await project.status(), runs[0].status
        seen.inbox = await project.interrupts.list()
        seen.history = await project.interrupts.history()
        seen.log = [event async for event in project.events(seen.run.id)]
        seen.checkpoints = (await project.checkpoints.list(seen.run.id, limit=None))[::-1]
    return seen


def files_in(root):
    files = {}
    for folder, folders, names in os.walk(root):
        folders[:] = set(folders) - {".git", ".planning"}
        for path in (Path(folder, name) for name in names if name != ".git"):
            files[str(path.relative_to(root))] = path.read_text()
    return files


def files_on_branch(root, branch):
    files = {}
    for line in git(root, "grep", "--null", "", branch).splitlines(keepends=True):
        path, text = line.removeprefix(f"{branch}:").split("\0")
        files[path] = files.get(path, "") + text
    return files


def git(root, *arguments):
    done = subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
