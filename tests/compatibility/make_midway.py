"""Keep runs that this version left unfinished, with how it goes on to finish each.

Run `PYTHONPATH=tests python tests/compatibility/make_midway.py` when a new format is released. It
needs PostgreSQL and Temporal. It writes `midway/FORMAT.tar.xz`, which has a project for each case,
and `midway/FORMAT.json`, which has the calls made so far and the ending to expect.

Then run it under the newest Python with the argument `python`. That keeps only the runs of Python
flows, as `midway/FORMAT-pythonVERSION.*`.
"""

import asyncio
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import psycopg

import elsabro
from elsabro.store.schema import MIGRATIONS
from support import Ledger, eventually
from support.midway import advance, finish, worker
from support.servers import Postgres, Temporal, program

HERE = Path(__file__).with_name("midway")


@dataclass
class Case:
    flow: str
    turns: int = 0
    """How many times it is answered or resumed before it is left."""
    killed_in: str = ""
    """The call during which its process is killed, however many turns that takes."""
    restored: bool = False
    postgres: bool = False
    remote: bool = False


CASES = {
    "killed-in-nested-loops": Case("loops.yaml", killed_in="work-2-2"),
    "killed-after-a-jump-back": Case("routes.yaml", killed_in="build-2"),
    "paused-at-a-loop-s-limit": Case("routes.yaml", turns=1),
    "killed-in-a-loop-tried-again": Case("routes.yaml", killed_in="try-3"),
    "killed-in-a-foreach-with-copies": Case("items.yaml", killed_in="check-b"),
    "paused-inside-a-branch": Case("branches.yaml"),
    "paused-at-a-merge-conflict": Case("branches.yaml", turns=1),
    "killed-after-a-merge-conflict": Case("branches.yaml", killed_in="after"),
    "paused-before-a-node": Case("gates.yaml", turns=1),
    "paused-after-a-node": Case("gates.yaml", turns=2),
    "killed-in-a-confirmed-risky-step": Case("gates.yaml", killed_in="risky"),
    "paused-before-a-destructive-step": Case("gates.yaml", turns=4),
    "killed-in-a-confirmed-destructive-step": Case("gates.yaml", killed_in="deploy"),
    "paused-at-an-error": Case("gates.yaml", turns=5),
    "killed-past-every-gate": Case("gates.yaml", killed_in="last"),
    "killed-in-a-command-s-retry": Case("failures.yaml", killed_in="command-2"),
    "killed-in-an-agent-s-retry": Case("failures.yaml", killed_in="agent-3"),
    "killed-in-a-fallback": Case("failures.yaml", killed_in="other"),
    "paused-at-a-manual-fallback": Case("failures.yaml"),
    "failed": Case("failures.yaml", turns=1),
    "paused-at-the-budget": Case("budget.yaml"),
    "killed-with-a-raised-budget": Case("budget.yaml", killed_in="read-d"),
    "killed-in-a-supervisor-s-team": Case("teams.yaml", killed_in="make-b"),
    "killed-in-a-vote": Case("teams.yaml", killed_in="voter-2"),
    "paused-in-parallel-sub-flows": Case("nested.yaml", turns=1),
    "killed-in-a-sub-flow": Case("nested.yaml", killed_in="second-c"),
    "restored": Case("phases.yaml", restored=True),
    "python-killed-in-gather": Case("flows.py:tasks", killed_in="left-2"),
    "python-killed-in-wait-for": Case("flows.py:tasks", killed_in="bounded-2"),
    "python-killed-in-map": Case("flows.py:tasks", killed_in="check-b"),
    "python-paused": Case("flows.py:tasks"),
    "python-killed-past-a-destructive-step": Case("flows.py:tasks", killed_in="last"),
    "postgres-paused-at-a-merge-conflict": Case("branches.yaml", turns=1, postgres=True),
    "postgres-killed-in-a-foreach": Case("items.yaml", killed_in="check-b", postgres=True),
    "remote-paused-between-workers": Case("nested.yaml", turns=1, postgres=True, remote=True),
}


async def begin(case, root):
    async with elsabro.open(root) as project:
        run = await project.run(case.flow, remote=case.remote)
        for _ in range(20 if case.killed_in else case.turns):
            assert run.status != "COMPLETE"
            run, _ = await advance(project, run)
        if case.restored:
            kept = await project.checkpoints.list(run.id)
            [phase] = [one for one in kept if one.event == "PHASE_COMPLETE"]
            await project.checkpoints.restore(phase.checkpoint_id)


def begin_apart(case, root):
    os.environ["HANG"] = case.killed_in
    os.chdir(root)
    asyncio.run(begin(case, root))


def leave_midway(case, root, ledger):
    owner = multiprocessing.get_context("spawn").Process(target=begin_apart, args=(case, root))
    owner.start()
    if case.killed_in:
        eventually(lambda: Path(f"{ledger}.hung").exists() or not owner.is_alive())
        time.sleep(1)  # for the branches beside it to get as far as they can
        assert owner.is_alive()
        owner.kill()
    owner.join()
    assert case.killed_in or owner.exitcode == 0


async def ending(case, root, ledger):
    async with elsabro.open(root) as project:
        return await finish(project, ledger, remote=case.remote)


def dump(url):
    """Plain statements, for whichever schema they are run in."""
    pg_dump = program("postgres").with_name("pg_dump")
    options = ["--inserts", "--no-owner", "--no-privileges", "--exclude-table-data=receipts"]
    text = subprocess.check_output([pg_dump, *options, url], text=True)
    noise = ("--", "\\", "SET ", "SELECT pg_catalog")
    lines = [line for line in text.splitlines() if line and not line.startswith(noise)]
    return "\n".join(lines).replace(" public.", " ") + "\n"


def keep(case, scratch, kept, postgres):
    """The run is finished in another folder, with another home, as it will be in the test."""
    root = shutil.copytree(HERE / "project", scratch / "project")
    ledger = Ledger(scratch / "ledger")
    os.environ |= {"HOME": str(scratch / "home"), "LEDGER": str(ledger)}
    os.environ["ELSABRO_STORE"] = postgres.url() if case.postgres else ""
    with psycopg.connect(postgres.url()) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    with worker(scratch / "first") if case.remote else nullcontext():
        leave_midway(case, root, ledger)
    shutil.copytree(root, kept / "project", ignore=shutil.ignore_patterns("__pycache__", "*-shm"))
    if case.postgres:
        (kept / "postgres.sql").write_text(dump(postgres.url()))
    record = {"postgres": case.postgres, "remote": case.remote, "earlier": ledger.lines}
    os.environ["HOME"] = str(scratch / "later-home")
    root = shutil.copytree(kept / "project", scratch / "later")
    with worker(scratch / "second") if case.remote else nullcontext():
        return record | {"ending": asyncio.run(ending(case, root, ledger))}


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    records, stem, prefix = {}, str(len(MIGRATIONS)), "".join(sys.argv[1:])
    if prefix:
        stem += f"-python{sys.version_info.major}.{sys.version_info.minor}"
    cases = {name: case for name, case in CASES.items() if name.startswith(prefix)}
    with Postgres() as postgres, Temporal() as temporal, tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"ELSABRO_TEMPORAL": temporal.address, "ELSABRO_SECRET_KEY": "a test's key"}
        with tarfile.open(HERE / f"{stem}.tar.xz", "w:xz") as archive:
            for name, case in cases.items():
                kept = Path(scratch, "kept", name)
                records[name] = keep(case, Path(scratch, name), kept, postgres)
                archive.add(kept, name, filter=anonymous)
                print(name, *records[name]["ending"]["turns"], sep="; ", flush=True)
    lines = [f"{json.dumps(name)}: {json.dumps(record)}" for name, record in records.items()]
    (HERE / f"{stem}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
