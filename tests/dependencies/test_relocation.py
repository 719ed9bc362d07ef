import json
import os
import subprocess
import sys

import pytest

FINDER = """
import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        if name == "hooked":
            return importlib.util.spec_from_file_location(name, {origin!r})
sys.meta_path.append(Finder)
"""
TOOL = (
    "import sys, hooked, pathed\nprint(sys.prefix, hooked.__file__, pathed.__file__, sep='\\n')\n"
)
SITE = f"lib/python3.{sys.version_info.minor}/site-packages"


def make_venv(checkout, place):
    """Makes what installers leave behind for two editable projects and their scripts."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", place], check=True)
    site, python = place / SITE, place / "bin/python"
    (site / "project.pth").write_text(f"{checkout / 'src'}\nimport __editable___finder\n")
    (site / "__editable___finder.py").write_text(FINDER.format(origin=str(checkout / "hooked.py")))
    (site / "project.egg-link").write_text(f"{checkout.root}\n.")
    (site / "direct_url.json").write_text(json.dumps({"url": checkout.root.as_uri()}))
    starts = {
        "plain": f"#!{python}\n",
        "pip": f"#!/bin/sh\n'''exec' {python} \"$0\" \"$@\"\n' '''\n",
        "uv": f"#!/bin/sh\n'''exec' '{python}' \"$0\" \"$@\"\n' '''\n",
    }
    for name, start in starts.items():
        (place / "bin" / name).write_text(start + TOOL)
        (place / "bin" / name).chmod(0o755)


def output(copy, script):
    done = subprocess.run(["bash", "-ec", script], cwd=copy.root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def assert_works_in(copy):
    paths = [str(copy.write(path, "")) for path in ("hooked.py", "src/pathed.py")]
    found = output(copy, '. .venv/bin/activate; echo "$VIRTUAL_ENV"; plain; pip; uv')
    assert found == [str(copy / ".venv"), *[str(copy / ".venv"), *paths] * 3]
    site = copy / f".venv/{SITE}"
    assert (site / "project.egg-link").read_text() == f"{copy.root}\n."
    assert json.loads((site / "direct_url.json").read_text()) == {"url": copy.root.as_uri()}


def test_a_venv_works_wherever_its_workspace_moves(checkout, pooled):
    make_venv(checkout, checkout / ".venv")
    copy = pooled()
    for name in ("first", "again", 'it\'s "$odd" é', "long" * 60):
        copy.move(name)
        assert_works_in(copy.sync(".venv"))
        copy.release()


def test_a_copy_of_a_copy_names_neither(checkout, pooled):
    make_venv(checkout, checkout / ".venv")
    parent = pooled("the parent's").sync(".venv")
    assert_works_in(pooled().sync(".venv", source=parent))


@pytest.mark.parametrize("how", ["linked", "moved"])
def test_a_venv_that_was_made_elsewhere_is_copied(checkout, pooled, tmp_path, how):
    make_venv(checkout, outside := tmp_path / "environments/project")
    (os.symlink if how == "linked" else os.rename)(outside, checkout / ".venv")
    copy = pooled().sync(".venv")
    assert not (copy / ".venv").is_symlink()
    assert_works_in(copy)


def test_an_interpreter_in_the_checkout_is_still_found(checkout, pooled):
    python = checkout.write(".tools/python/bin/python3", "")
    checkout.write(".venv/pyvenv.cfg", f"home = {python.parent}\n")
    (checkout / ".venv/python").symlink_to(python)
    assert (pooled().sync(".venv") / ".venv/python").resolve() == python


def test_only_installers_mentions_of_the_checkout_change(checkout, pooled):
    others = f"{checkout.root}2/x\n{checkout.root} copy/x\n/mnt{checkout.root}/x\n"
    checkout.write("node_modules/.bin/a", f'export NODE_PATH="{checkout.root}/x:{checkout.root}"')
    checkout.write("node_modules/a/bin/cli.js", f"route('{checkout.root}')")
    checkout.write("node_modules/a/other.pth", others)
    copy = pooled().sync("node_modules")
    assert output(copy, ". node_modules/.bin/a; echo $NODE_PATH") == [f"{copy.root}/x:{copy.root}"]
    assert (copy / "node_modules/a/bin/cli.js").read_text() == f"route('{checkout.root}')"
    assert (copy / "node_modules/a/other.pth").read_text() == others


@pytest.mark.parametrize("how", ["whole", "linked", "by package"])
def test_links_lead_into_the_workspace(checkout, pooled, tmp_path, how):
    checkout.write("packages/lib/index.js", "")
    checkout.write("node_modules/.pnpm/a/index.js", "")
    links = {
        "a": ".pnpm/a",
        "lib": "../packages/lib",
        "absolute": checkout / "packages/lib",
        "outside": "../../outside",
        "registered": tmp_path / "global-link",  # as `yarn link` makes
    }
    (tmp_path / "global-link").symlink_to(checkout / "packages/lib")
    for name, target in links.items():
        (checkout / "node_modules" / name).symlink_to(target)
    if how == "linked":
        (checkout / "node_modules").rename(tmp_path / "workspace2")
        (checkout / "node_modules").symlink_to("../workspace2")
    roots = [f"node_modules/{name}" for name in (".pnpm", *links)]
    copy = pooled("deeper/pooled").sync(*roots if how == "by package" else ["node_modules"])
    copy.move("moved")
    copy.sync(*roots if how == "by package" else ["node_modules"])
    assert {name: (copy / "node_modules" / name).resolve() for name in links} == {
        "a": copy / "node_modules/.pnpm/a",
        "lib": copy / "packages/lib",
        "absolute": copy / "packages/lib",
        "registered": copy / "packages/lib",
        "outside": (checkout / "node_modules/outside").resolve(),
    }


def test_a_link_from_one_copy_to_another_stays(checkout, pooled):
    checkout.write("node_modules/a/index.js", "")
    checkout.write("web/package.json", "{}")
    (checkout / "web/node_modules").symlink_to("../node_modules")
    copy = pooled().sync("node_modules", "web/node_modules")
    assert (copy / "web/node_modules").resolve() == copy / "node_modules"
