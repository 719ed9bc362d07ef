"""Which of a sandboxed agent's deletions are still asked about."""

import pytest

from elsabro.contracts.destructive import Coverage, why_destructive
from elsabro.model.interrupts import DestructiveRules


@pytest.mark.parametrize(
    ("command", "is_asked"),
    [
        ("rm -rf .git", False),
        ('rm -rf "$BUILD"', False),
        ("rm -rf ../checkout/src ../closed", False),
        ("rm -rf ../opened/results", True),
        ("rm -rf ..", True),
        ("rm data/measurements.csv", True),
        ("git push --force", True),
    ],
)
def test_only_what_can_reach_the_users_files(tmp_path, command, is_asked):
    workspace, checkout = tmp_path / "workspace", tmp_path / "checkout"
    opened = [str(tmp_path / "opened"), str(checkout / "data")]

    def first_ignored(paths):
        return next((str(path) for path in paths if path.parts[0] == "data"), None)

    coverage = Coverage(workspace, checkout, ["data"], first_ignored, opened)
    assert bool(why_destructive(command, coverage, workspace, DestructiveRules())) == is_asked
