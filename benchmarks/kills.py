"""`kill -9` at random moments: `make kills`, or `python -m benchmarks.kills [--kills N] [--seed N]`.

The flow in kills_project/ has every type of node. It is run once in peace, and then again and
again by processes that are killed, each taking over from the last. After each kill, the ledger
that the calls keep is held against the journal. Prints JSON, and exits with 1 if a promise broke.
"""

import argparse
import asyncio
import importlib
import json
import os
import pkgutil
import random
import select
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

import elsabro
from elsabro.model.status import SETTLED

MEAN_LIFE = 0.12
"""As a share of the time that the whole run takes."""
RUN_TIMEOUT_SECONDS = 120
FIELDS = {"name": "build", "token": "not-for-the-store"}
PROMISES = ("lost", "repeated", "askedTwice", "leaked", "otherResult", "childrenLeft", "crashed")


class Entry(NamedTuple):
    """A call that began, or an answer that was accepted."""

    life: int
    pid: int
    lane: str
    run: str
    key: str


async def work(root):
    """One process's life: take the run from wherever it is to its end, answering as it asks."""
    async with elsabro.open(root) as project:
        run = await (project.status() if await project.runs() else project.run("flow.yaml"))
        while run.status in ("INTERRUPTED", "PAUSED"):
            for question in run.interrupts:
                option = question.options[0].id
                if question.node_id == "mend":
                    option = "skip"
                fields = FIELDS if question.type == "input" else None
                await project.interrupts.answer(question.id, option, fields)
                with open(os.environ["KILLS_LEDGER"], "a") as ledger:
                    ledger.write(f"{os.environ['KILLS_LIFE']} 0 answer {run.id}/{question.id}\n")
            run = await project.resume(run.id)


class Trial:
    """One run, in a project of its own."""

    def __init__(self, folder):
        self.root, self.ledger = folder / "project", folder / "ledger"
        shutil.copytree(Path(__file__).with_name("kills_project"), self.root)
        (self.root / ".planning").mkdir()
        self.ledger.touch()
        self.lives = 0
        self.log, self.recorded, self.faults = [], set(), []
        self.run, self.questions, self.in_flight = None, [], []
        self.killed_in = Counter()
        """By type of node: how many kills left one begun and not ended."""

    def live(self, seconds):
        """Let a process work for so long. Returns whether it had to be killed."""
        self.lives += 1
        ended, alive = os.pipe()
        if not (pid := os.fork()):
            os.environ |= {"KILLS_LIFE": str(self.lives), "KILLS_LEDGER": str(self.ledger)}
            try:
                asyncio.run(work(self.root))
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        os.close(alive)
        if not select.select([ended], [], [], seconds)[0]:
            os.kill(pid, signal.SIGKILL)
        os.close(ended)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if code not in (0, -signal.SIGKILL):
            self.faults.append(("crashed", f"exit {code}"))
        asyncio.run(self._audit())
        return code == -signal.SIGKILL

    def entries(self):
        lines = (line.split(" ", 3) for line in self.ledger.read_text().splitlines())
        return [Entry(int(a), int(b), lane, *key.split("/", 1)) for a, b, lane, key in lines]

    async def _audit(self):
        """On a copy of the store, so that the next process finds it as the kill left it."""
        with tempfile.TemporaryDirectory() as copy:
            store = Path(copy, ".planning/checkpoints")
            store.mkdir(parents=True)
            for path in self.root.glob(".planning/checkpoints/*.db*"):
                shutil.copy(path, store)
            log, steps = [], {}
            async with elsabro.open(copy, create=False) as project:
                if await project.runs():
                    self.run, steps = await project.status(), project.state().steps
                    self.questions = await project.interrupts.history()
                    log = [event async for event in project.events(self.run.id)]
        if log[: len(self.log)] != self.log:
            self.faults.append(("lost", "the journal lost or changed an event"))
        if FIELDS["token"] in json.dumps(log):
            self.faults.append(("leaked", "the secret is in the log"))
        unended = (step for step in steps.values() if step.node and step.status not in SETTLED)
        self.killed_in.update({step.kind for step in unended})
        recorded = {key for key, step in steps.items() if step.status in SETTLED}
        recorded |= {question.id for question in self.questions if question.response}
        entries = [entry for entry in self.entries() if entry.life == self.lives]
        for index, entry in enumerate(entries):
            if entry.key in self.recorded:
                self.faults.append(("repeated", entry.key))
            later = {other.lane for other in entries[index + 1 :]}
            relied_on = {entry.lane, "main"} & later or (entry.lane == "main" and later)
            if entry.key not in recorded and (relied_on or entry.lane == "answer"):
                self.faults.append(("lost", entry.key))
        self.in_flight += [entry for entry in entries if entry.key not in recorded]
        self.log, self.recorded = log, recorded
        self.check_children(self.lives - 1)

    def check_children(self, until):
        """Those of the last life may still be dying while the next begins, as they may for real."""
        for entry in self.entries():
            with suppress(psutil.Error):
                if entry.life <= until and entry.pid:
                    process = psutil.Process(entry.pid)
                    deadline = time.monotonic() + 10
                    while process.environ().get("ELSABRO_RUN_ID") == entry.run:
                        if time.monotonic() > deadline:
                            self.faults.append(("childrenLeft", entry.key))
                            process.kill()
                        time.sleep(0.005)

    def result(self):
        files = {
            str(path.relative_to(self.root)): path.read_text()
            for path in self.root.rglob("*")
            if path.is_file() and ".planning" not in path.parts
        }
        run = self.run
        nodes = {name: (node.status, node.response) for name, node in run.nodes.items()}
        nodes.pop("publish")  # a kill in its middle adds a question
        return {"end": (run.status, run.error), "outputs": run.output, "files": files} | nodes

    def asked(self):
        return Counter(q.node_id for q in self.questions if q.trigger != "outcome_unknown")

    def compare(self, calm):
        self.check_children(self.lives)
        ours, expected = self.result(), calm.result()
        for name in expected:
            if ours.get(name) != expected[name]:
                self.faults.append(("otherResult", f"{name}: {ours.get(name)}"))
        self.faults += [("askedTwice", node) for node in self.asked() - calm.asked()]
        starts = Counter(entry.key for entry in self.entries() if entry.lane == "irreversible")
        self.faults += [("repeated", key) for key, times in starts.items() if times > 1]


def warm_up():
    """Import now what each process would, so that its life is spent on the run."""
    for package in ("api.checkpoints", "engine", "flows", "patterns", "processes", "workspace"):
        module = importlib.import_module(f"elsabro.{package}")
        for found in pkgutil.walk_packages(module.__path__, f"{module.__name__}."):
            importlib.import_module(found.name)
    for name in ("command", "python"):
        importlib.import_module(f"elsabro.agents.backends.{name}")
    for name in ("elsabro.project", "cryptography.fernet", "jsonschema_rs", "zstandard"):
        importlib.import_module(name)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance, began = random.Random(options.seed), time.monotonic()
    scratch = Path(tempfile.mkdtemp(prefix="elsabro-kills-"))
    (scratch / "home").mkdir()
    os.environ |= {"HOME": str(scratch / "home"), "ELSABRO_SECRET_KEY": "for this benchmark only"}
    warm_up()

    calm, start = Trial(scratch / "calm"), time.monotonic()
    calm.live(RUN_TIMEOUT_SECONDS)
    mean_life = (time.monotonic() - start) * MEAN_LIFE
    if calm.faults or calm.run.status != "COMPLETE":
        sys.exit(f"The flow fails without any kill: {calm.faults or calm.run.error}")

    figures, killed_in, faults = Counter(), Counter(), []
    while figures["kills"] < options.kills:
        figures["runs"] += 1
        trial = Trial(folder := scratch / str(figures["runs"]))
        while figures["kills"] < options.kills:
            # Now and then a long life, or a run whose replay takes long would never get further.
            if not trial.live(chance.expovariate(1 / mean_life)):
                break
            figures["kills"] += 1
        else:
            trial.live(RUN_TIMEOUT_SECONDS)
        trial.compare(calm)
        killed_in += trial.killed_in
        figures["calls"] += sum(entry.lane != "answer" for entry in trial.entries())
        figures["callsInFlight"] += len(trial.in_flight)
        figures["outcomesUnknown"] += len(trial.questions) - trial.asked().total()
        faults += [(kind, f"{folder}: {what}") for kind, what in trial.faults]
        if not trial.faults:
            shutil.rmtree(folder)

    broken = Counter(kind for kind, _ in faults)
    report = {**figures, **{kind: broken[kind] for kind in PROMISES}}
    report["killedIn"] = dict(killed_in.most_common())
    report |= {"seconds": round(time.monotonic() - began), "examples": faults[:20]}
    print(json.dumps(report, indent=2))
    if not faults:
        shutil.rmtree(scratch)
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
