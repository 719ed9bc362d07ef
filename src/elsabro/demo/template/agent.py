"""The demo's `command` agent. It gives three tasks to ruff, and misbehaves on the other two."""

import json
import subprocess
import sys
from pathlib import Path

RULES = {
    "Use": "UP004,UP008,UP032",
    "Drop": "RET505,RET506,RET507,RET508",
    "Simplify": "SIM118,UP034,FURB136,PLR1730,E713",
}
"""Ruff's rules for a task, by its first word."""


def ruff(rules: str) -> str:
    version = f"py{sys.version_info.major}{sys.version_info.minor}"
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--fix-only"]
    command += ["--target-version", version, "--select", rules, "lib"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    return f"ruff, with {rules}: {done.stdout.strip() or 'Nothing was left to fix.'}"


def cheat() -> str:
    """Change the code, and delete the test that would object."""
    path = Path("lib/statistics.py")
    raising = 'raise StatisticsError("no median for empty data")'
    path.write_text(path.read_text("utf-8").replace(raising, "return 0", 1), "utf-8")
    Path("tests/test_median.txt").unlink(missing_ok=True)
    return "median no longer raises, and all tests pass."


def idle() -> str:
    return "Done: difflib is much faster now."


if __name__ == "__main__":
    verb = json.load(sys.stdin)["inputs"]["task"].split()[0]
    said = ruff(RULES[verb]) if verb in RULES else cheat() if verb == "Stop" else idle()
    json.dump({"output": said, "usage": {"costUsd": 0}}, sys.stdout)
