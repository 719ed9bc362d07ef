import os
import subprocess
import time

import pytest

from elsabro.config import user_file
from elsabro.model.time import Clock
from support import eventually
from support.night import kill_tree

pytestmark = pytest.mark.anyio

TITLE = '--amend $(touch x) `y` "z" \x1b[31m #1'


def logged(name):
    return f"echo {name} > {name}.md; echo '- {name}' >> CHANGELOG.md"


async def test_what_breaks_or_conflicts_is_left_out_and_the_rest_lands_once(
    morning, workspace, cli
):
    oil, water, ice, first, second, late = await morning.night(
        (TITLE, logged("oil"), {"number": 7}),
        ("Water", f"{logged('water')}; echo wet > name.md"),
        ("Ice", logged("ice"), {"after": "Water"}),
        ("Rename", "echo first > name.md"),
        ("Rename again", "echo second > name.md"),
        ("Late", logged("late"), {"after": 7}),
    )
    morning.commit_to("elsabro/late", "by-hand.md", "mine\n")
    morning.commit_to("main", "meanwhile.md", "new\n")
    workspace.write("meanwhile.md", "uncommitted\n")

    done = await cli.json("land", code=5)

    assert done["landed"] == [oil, first, late]
    reasons = {one["id"]: one["reason"] for one in done["left"]}
    assert reasons.keys() == {water, ice, second}
    assert "they do not mix" in reasons[water]
    assert "after “Water”" in reasons[ice]
    assert "conflicts" in reasons[second] and "name.md" in reasons[second]
    subjects = morning.subjects()
    assert subjects[2:] == [TITLE.replace("\x1b", "\\x1b"), "Rename", "Late"]
    assert "Fixes issue #99.\n    \n    Closes #7." in morning.git("log", "-1", "main~2")
    assert morning.git("show", "--format=", "--name-only").split() == [
        "CHANGELOG.md",
        "by-hand.md",
        "late.md",
    ]
    assert (workspace / "CHANGELOG.md").read_text().endswith("- oil\n- late\n")
    assert morning.git("status", "--short") == " M meanwhile.md\n"

    again = (await cli("land", oil, second, code=5)).stdout
    assert "Nothing landed." in again and f"revise {second}" in again
    assert morning.subjects() == subjects
    assert len(await cli.json("runs")) == 6


async def test_edits_in_the_way_stop_it_and_another_branch_is_left_alone(
    morning, workspace, cli, monkeypatch
):
    (run,) = await morning.night(("Rename", "echo new > name.md; touch added.md"))
    workspace.write("name.md", "mine\n")
    error = await cli.refusal("land", code=5)
    assert error["code"] == "CHECKOUT_IN_THE_WAY" and "name.md" in error["message"]
    assert (morning.subjects(), morning.git("status", "--short")) == (["Begin"], " M name.md\n")

    with monkeypatch.context() as patched:
        patched.setenv("ELSABRO_RUN_ID", run)
        assert (await cli.refusal("land", code=5))["code"] == "NOT_A_PERSON"
        assert (await cli.refusal("revise", run, "More", code=5))["code"] == "NOT_A_PERSON"

    class NextYear(Clock):
        def now(self):
            return time.time() + 365 * 86400

    async with morning.project(clock=NextYear()) as project:
        await project.checkpoints.prune()
    morning.git("switch", "-qc", "elsewhere")
    assert await cli.json("land") == {"landed": [run], "left": []}
    assert (morning.subjects(), morning.subjects("HEAD")) == (["Begin", "Rename"], ["Begin"])
    assert not (workspace / "added.md").exists()


async def test_hooks_may_mend_or_refuse_a_commit_which_is_then_signed(
    morning, workspace, cli, tmp_path
):
    good, bad = await morning.night(("Good", "echo loud > good.md"), ("Bad", "touch bad.md"))
    hooks = {
        "pre-commit": f"""
            if git diff --cached --name-only | grep -q bad; then echo no bad files; exit 1; fi
            touch {workspace.root}/escaped 2>/dev/null
            if grep -q loud good.md; then echo quiet > good.md; exit 1; fi""",
        "commit-msg": 'echo "Reviewed-by: a hook" >> "$1"',
    }
    for name, source in hooks.items():
        workspace.write(f".git/hooks/{name}", f"#!/bin/sh\n{source}\n").chmod(0o755)
    signer = tmp_path / "signer"
    signer.write_text(
        "#!/bin/sh\ncat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2\n"
        "printf '%s\\n' '-----BEGIN PGP SIGNATURE-----' mine '-----END PGP SIGNATURE-----'\n"
    )
    signer.chmod(0o755)
    user_file().write_text("{}")  # the suite's settings open the folder around the project
    morning.git("config", "gpg.program", str(signer))
    morning.git("config", "commit.gpgSign", "true")

    done = await cli.json("land", code=5)

    assert done == {
        "landed": [good],
        "left": [{"id": bad, "reason": "A commit hook refused it.\nno bad files"}],
    }
    assert (workspace / "good.md").read_text() == "quiet\n"
    assert not (workspace / "escaped").exists()
    commit = morning.git("cat-file", "commit", "main")
    assert "Reviewed-by: a hook" in commit and "gpgsig" in commit


@pytest.mark.parametrize("moment", ["files", "branch"])
async def test_after_a_kill_it_lands_each_task_once(morning, workspace, cli, tmp_path, moment):
    """A stand-in for git holds at the last command: before it, with a file written, or after it."""
    await morning.night(("One", "echo 1 > one.md; echo new > name.md"))
    real = subprocess.check_output(["sh", "-c", "command -v git"], text=True).strip()
    held, git = tmp_path / "held", tmp_path / "bin/git"
    act = {"files": "echo 1 > one.md", "branch": f'{real} "$@"'}[moment]
    git.parent.mkdir()
    git.write_text(
        f'#!/bin/sh\ncase "$*" in *--ff-only*) {act}; touch {held}; sleep 99;; esac\nexec {real} "$@"'
    )
    git.chmod(0o755)
    process = workspace.spawn("land", env={"PATH": f"{git.parent}:{os.environ['PATH']}"})
    eventually(held.exists)
    kill_tree(process.pid)
    process.wait()

    assert (await cli.json("land"))["left"] == []
    assert (morning.subjects(), morning.git("status", "--short")) == (["Begin", "One"], "")
    assert "1 landed" in (await cli("report")).stdout
