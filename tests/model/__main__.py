"""Runs scenarios, prints each failure and then some figures, and exits with 1 if any failed."""

import argparse
import itertools
import json
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

from model import flows, regressions, scenarios
from model.scenarios import KINDS, PLACES

_SIDES = ("before", "after")


def parse():
    parser = argparse.ArgumentParser("python -m model", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    random = commands.add_parser("random", help="random actions on random flows")
    random.add_argument("--seed", type=int, default=0, help="the first seed")
    random.add_argument("--count", type=int, default=1, help="how many seeds")
    random.add_argument("--length", type=int, default=14, help="random actions for each")
    random.add_argument("--timed", action="store_true", help="also kill between commits")
    commits = commands.add_parser("commits", help="a crash at every commit of one flow")
    commits.add_argument("--side", nargs="+", choices=_SIDES, default=_SIDES)
    commits.add_argument("--flow", choices=flows.FIXED, default="every-type")
    commands.add_parser("regressions", help="the scripts of faults that have been found")
    restores = commands.add_parser("restores", help="a restore of every checkpoint of one flow")
    for command in (commits, restores):
        command.add_argument("--kind", nargs="+", choices=KINDS, default=KINDS)
        command.add_argument("--place", nargs="+", choices=PLACES, default=PLACES)
    return parser.parse_args()


def plan(options, folder):
    """Yield each scenario, with the arguments that run it alone."""
    if options.command == "random":
        play = partial(scenarios.play_random, folder, length=options.length, timed=options.timed)
        for seed in range(options.seed, options.seed + options.count):
            arguments = f"--seed {seed} --length {options.length}" + " --timed" * options.timed
            yield arguments, partial(play, seed)
    elif options.command == "regressions":
        for script in regressions.SCRIPTS:
            yield "", partial(script, folder / script.__name__)
    elif options.command == "restores":
        for case in itertools.product(options.kind, options.place):
            arguments = "--kind {} --place {}".format(*case)
            yield arguments, partial(scenarios.restore_every_checkpoint, folder, *case)
    else:
        for case in itertools.product([options.flow], options.kind, options.place, options.side):
            arguments = "--flow {} --kind {} --place {} --side {}".format(*case)
            yield arguments, partial(scenarios.crash_at_every_commit, folder, *case)


def isolate(folder):
    """Keep the developer's home, keys and settings from every process of a scenario."""
    kept = {name: os.environ[name] for name in ("PATH", "LANG") if name in os.environ}
    (folder / "home").mkdir()
    os.environ.clear()
    os.environ |= kept | {"HOME": str(folder / "home"), "ELSABRO_SECRET_KEY": "for tests only"}
    os.environ["TMPDIR"] = tempfile.tempdir = str(folder)  # a killed process leaves files there
    for role in ("AUTHOR", "COMMITTER"):
        os.environ |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@example.invalid"}
    sys.dont_write_bytecode = True  # an edited flow could be taken for its cached self


def main():
    options, began = parse(), time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="elsabro-model-")).resolve()
    isolate(folder)
    figures = Counter(failures=0)
    for arguments, play in plan(options, folder):
        try:
            play(figures)
        except scenarios.Failure as failure:
            figures["failures"] += 1
            again = f"PYTHONPATH=tests python -m model {options.command} {arguments}"
            print(f"FAILED: {failure}\nTo run it again: {again}\n", flush=True)
    print(json.dumps({**figures, "seconds": round(time.monotonic() - began)}))
    if not figures["failures"]:
        shutil.rmtree(folder)
    sys.exit(bool(figures["failures"]))


main()
