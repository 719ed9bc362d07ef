import os
import shutil
import signal
import subprocess
import sys

import pytest

MODULES = "node_modules"


@pytest.fixture(autouse=True)
def installed(checkout):
    for name in ("a", "b", "@scope/c"):
        checkout.write(f"{MODULES}/{name}/index.js", f"I am {name}")
        checkout.write(f"{MODULES}/{name}/lib/more.js", "more")
    (checkout / f"{MODULES}/a/index.js").chmod(0o755)
    (checkout / f"{MODULES}/.bin").mkdir()
    (checkout / f"{MODULES}/.bin/a").symlink_to("../a/index.js")


def sh(folder, script):
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)


def identity(path):
    return path.stat().st_ino, path.stat().st_ctime_ns


CHANGES = [
    "echo 'I am x' | head -c 6 | dd of=a/index.js conv=notrunc 2>/dev/null",
    "cp -p a/index.js ../t; printf 'I am x' > a/index.js; touch -r ../t a/index.js",
    "rm -r a; mkdir -p .cache/x new; echo x > .cache/x/y",
    "rm -r a; ln -s @scope/c a",
    "rm -r a .bin/a; echo file > a; mkdir .bin/a; echo x > .bin/a/x",
    "mv a/lib a/moved; chmod 644 a/index.js; chmod 555 a",
]


def test_a_copy_is_equal_and_shares_nothing(checkout, pooled, contents):
    checkout.write("config/local/key.pem", "key").chmod(0o600)
    os.mkfifo(checkout / "config/pipe")
    copy = pooled().sync(MODULES, f"{MODULES}/a", "config/local/key.pem", "config/pipe", "absent")
    assert contents(copy / MODULES) == contents(checkout / MODULES)
    assert contents(copy / "config") == {"local": None, "local/key.pem": "key"}
    for path in (f"{MODULES}/a/index.js", "config/local/key.pem"):
        made, original = (copy / path).stat(), (checkout / path).stat()
        assert (made.st_mode, made.st_mtime_ns) == (original.st_mode, original.st_mtime_ns)
        assert made.st_nlink == 1


@pytest.mark.parametrize("released", [True, False], ids=["released", "abandoned"])
@pytest.mark.parametrize("script", CHANGES)
def test_nothing_of_a_run_is_left_for_the_next(checkout, pooled, contents, script, released):
    before, copy = contents(checkout / MODULES), pooled().sync(MODULES)
    untouched = identity(copy / f"{MODULES}/b/index.js")
    sh(copy / MODULES, script)
    if released:
        copy.release()
    copy.move("elsewhere")
    copy.sync(MODULES)
    assert contents(copy / MODULES) == contents(checkout / MODULES) == before
    assert os.access(copy / f"{MODULES}/a/index.js", os.X_OK)
    assert identity(copy / f"{MODULES}/b/index.js") == untouched


@pytest.mark.parametrize("script", CHANGES)
def test_a_change_in_the_source_is_copied_and_no_more(checkout, pooled, contents, script):
    copy = pooled().sync(MODULES)
    untouched = identity(copy / f"{MODULES}/b/index.js")
    copy.release()
    sh(checkout / MODULES, script)
    copy.sync(MODULES)
    assert contents(copy / MODULES) == contents(checkout / MODULES)
    assert identity(copy / f"{MODULES}/b/index.js") == untouched


def test_equal_files_of_another_source_are_reused(pooled, contents):
    parent, copy = pooled("parent").sync(MODULES), pooled().sync(MODULES)
    untouched = identity(copy / f"{MODULES}/b/index.js")
    sh(parent / MODULES, CHANGES[1])
    copy.release()
    copy.sync(MODULES, source=parent)
    assert contents(copy / MODULES) == contents(parent / MODULES)
    assert identity(copy / f"{MODULES}/b/index.js") == untouched


def test_copies_that_are_not_wanted_go_and_tracked_files_in_their_place_stay(checkout, pooled):
    for path in ("config/local/key", ".env"):
        checkout.write(path, "ignored")
    copy = pooled().sync(MODULES, "config/local/key", ".env")
    copy.release()
    copy.write(".env", "tracked here")
    copy.sync(f"{MODULES}/a")
    assert not (copy / "config").exists()
    assert os.listdir(copy / MODULES) == ["a"]
    assert (copy / ".env").read_text() == "tracked here"


def test_a_copy_that_went_with_its_folder_is_made_again(checkout, pooled, contents):
    copy = pooled().sync(MODULES)
    copy.release()
    shutil.rmtree(copy / MODULES)
    assert contents(copy.sync(MODULES) / MODULES) == contents(checkout / MODULES)


@pytest.mark.parametrize("link", ["web", f"web/{MODULES}", f"web/{MODULES}/a"])
def test_nothing_is_removed_through_a_link_that_a_run_made(checkout, pooled, contents, link):
    shutil.copytree(checkout / MODULES, checkout / f"web/{MODULES}")
    before, copy = contents(checkout.root), pooled().sync(f"web/{MODULES}")
    shutil.rmtree(copy / link)
    (copy / link).symlink_to(checkout / link)
    copy.release()
    copy.sync(f"web/{MODULES}").sync()
    assert contents(checkout.root) == before


def test_a_damaged_record_costs_only_time(checkout, pooled, contents):
    copy = pooled().sync(MODULES)
    copy.write(f"{MODULES}/left", "by a run")
    copy.record.write_bytes(copy.record.read_bytes()[:50])
    assert contents(copy.sync(MODULES) / MODULES) == contents(checkout / MODULES)


INTERRUPTED = """
import os, shutil, signal, sys
from pathlib import Path
from elsabro.workspace.dependencies import sync

source, folder, record = map(Path, sys.argv[1:])
def interrupt(event, _, seen=[]):
    if event == "os.utime":
        seen.append(event)
        if len(seen) == 2:
            {action}
sys.addaudithook(interrupt)
sync(source, folder, ["node_modules"], record, source)
"""


def interrupted(checkout, copy, action):
    script = INTERRUPTED.format(action=action)
    return subprocess.run([sys.executable, "-c", script, checkout.root, copy.root, copy.record])


@pytest.mark.parametrize("wanted", [[MODULES], []], ids=["finished", "removed"])
def test_what_a_kill_left_is_mended(checkout, pooled, contents, wanted):
    copy = pooled()
    killed = interrupted(checkout, copy, "os.kill(os.getpid(), signal.SIGKILL)")
    assert killed.returncode == -signal.SIGKILL
    assert (copy / MODULES).exists()
    copy.sync(*wanted)
    assert contents(copy / MODULES) == (contents(checkout / MODULES) if wanted else {})


def test_a_source_that_vanishes_meanwhile_leaves_no_half_copy(checkout, pooled):
    copy = pooled()
    assert interrupted(checkout, copy, "shutil.rmtree(source / 'node_modules')").returncode == 0
    assert not (copy / MODULES).exists()
