import json
import subprocess


def test_the_demo_is_a_night_that_catches_both_cheats_and_lands_the_rest(workspace, tmp_path):
    done = workspace.cli("demo", "--json", env={"TMPDIR": str(tmp_path)})
    (root,) = tmp_path.glob("elsabro-demo-*")
    result = json.loads(done.stdout)
    assert [run["verdict"] for run in result["runs"]] == [
        *["verified"] * 3,
        "unchanged",
        "attention",
    ]
    assert result["landed"] == [run["id"] for run in result["runs"][:3]]
    for said in ("no model", "scripted to misbehave", "TESTS_REMOVED", "Landed 3 tasks on main"):
        assert said in done.stderr
    assert subprocess.check_output(["git", "rev-list", "--count", "main"], cwd=root) == b"4\n"
    assert (root / "tests/test_median.txt").exists()


def test_without_git_the_demo_says_so(workspace):
    done = workspace.cli("demo", env={"PATH": str(workspace.root)}, code=1)
    assert "needs git" in done.stderr
