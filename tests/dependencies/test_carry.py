import os
import shutil

import pytest

MODULES = "node_modules"


@pytest.fixture
def parent(checkout, pooled):
    for name in ("a", "b"):
        checkout.write(f"{MODULES}/{name}/index.js", "1")
    return pooled("parent").sync(MODULES)


@pytest.fixture
def branches(parent, pooled):
    return [pooled(name).sync(MODULES, source=parent) for name in ("left", "right")]


def files(contents, copy):
    return {path: held for path, held in contents(copy / MODULES).items() if held is not None}


def test_the_parent_gets_what_each_branch_installed(checkout, parent, branches, contents):
    left, right = branches
    before = contents(checkout.root)
    left.write(f"{MODULES}/@scope/x/index.js", "x")
    left.write(f"{MODULES}/a/index.js", "2")
    left.write(f"{MODULES}/.cache/left", "")
    right.write(f"{MODULES}/@scope/y/index.js", "y")
    (right / f"{MODULES}/y").symlink_to(right / f"{MODULES}/@scope/y")
    shutil.rmtree(right / f"{MODULES}/b")
    parent.write(f"{MODULES}/b/__pycache__/b.pyc", "")
    for branch in (left, right, left):
        branch.carry_back(parent, MODULES)
    assert files(contents, parent) == {
        "@scope/x/index.js": "x",
        "@scope/y/index.js": "y",
        "a/index.js": "2",
        "y": parent / f"{MODULES}/@scope/y",
    }
    assert not (parent / f"{MODULES}/b").exists()
    assert contents(checkout.root) == before


@pytest.mark.parametrize("order", [1, -1])
def test_installing_afresh_undoes_no_other_branchs_work(parent, branches, contents, order):
    fresh, other = branches
    shutil.rmtree(fresh / MODULES)
    for name in ("a", "b", "new"):
        fresh.write(f"{MODULES}/{name}/index.js", "1")
    other.write(f"{MODULES}/a/index.js", "2")
    shutil.rmtree(other / f"{MODULES}/b")
    for branch in branches[::order]:
        branch.carry_back(parent, MODULES)
    assert files(contents, parent) == {"a/index.js": "2", "new/index.js": "1"}


def test_removing_a_folder_spares_what_another_branch_put_there(parent, branches, contents):
    left, right = branches
    left.write(f"{MODULES}/x/index.js", "x")
    shutil.rmtree(right / MODULES)
    for branch in branches:
        branch.carry_back(parent, MODULES)
    assert contents(parent / MODULES) == {"x": None, "x/index.js": "x"}


def test_a_venv_that_a_branch_made_is_relocated(parent, branches):
    branch, _ = branches
    branch.write("api/.venv/bin/tool", f"#!{branch.root}/api/.venv/bin/python\n").chmod(0o755)
    branch.carry_back(parent, "api/.venv")
    tool = parent / "api/.venv/bin/tool"
    assert f"{parent.root}/api/.venv/bin/python" in tool.read_text()
    assert os.access(tool, os.X_OK)
    assert (parent / f"{MODULES}/a/index.js").exists()


def test_nothing_is_written_through_a_link_in_the_parent(checkout, parent, branches, contents):
    left, right = branches
    before = contents(checkout.root)
    shutil.rmtree(parent / MODULES)
    (parent / MODULES).symlink_to(checkout / MODULES)
    left.write(f"{MODULES}/a/index.js", "2")
    left.write(f"{MODULES}/x/index.js", "x")
    shutil.rmtree(right / MODULES)
    for branch in branches:
        branch.carry_back(parent, MODULES)
    assert contents(checkout.root) == before
