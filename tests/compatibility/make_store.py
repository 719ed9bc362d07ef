"""Keep a store as this version writes it: `python tests/compatibility/make_store.py`.

Run it when a new format is released. The stores of earlier formats stay as they are.
"""

import asyncio
import os
import shutil
import tempfile
from pathlib import Path

import elsabro
from elsabro.store.schema import MIGRATIONS

HERE = Path(__file__).parent


async def pause_runs(root):
    async with elsabro.open(root, search=False) as project:
        for flow in ("flow.yaml", "flow.py:release"):
            run = await project.run(flow, mode="inPlace")
            run = await project.respond(run.interrupts[0].id, "submit", {"name": "v1"}, by="script")
            assert run.status == "PAUSED", run.error


def main():
    kept = HERE / "stores" / str(len(MIGRATIONS))
    with tempfile.TemporaryDirectory() as scratch:
        root = shutil.copytree(HERE / "project", Path(scratch, "project"))
        os.environ |= {"HOME": scratch, "LEDGER": os.devnull}
        asyncio.run(pause_runs(root))
        shutil.rmtree(kept, ignore_errors=True)
        shutil.copytree(root, kept / "files", ignore=shutil.ignore_patterns(".planning"))
        for database in root.glob(".planning/checkpoints/*.db"):
            shutil.copy(database, kept)


if __name__ == "__main__":
    main()
