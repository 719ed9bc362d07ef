import os
import subprocess
import sys

import pytest

from elsabro.workspace.dependencies import environment


@pytest.fixture
def folder(checkout, tmp_path):
    checkout.git("init", "-q")
    checkout.write(".gitignore", ".venv\nnode_modules\n.tools\nincluded\n")
    checkout.write(".worktreeinclude", "included")
    checkout.write("venv/.gitignore", "*")
    return tmp_path / "not-built"


def test_paths_lead_into_the_workspace_if_it_will_have_them(checkout, folder, monkeypatch):
    moving = [".venv/bin", "web/node_modules/.bin", "scripts", "included/bin"]
    staying = [f"{checkout.root}{path}" for path in ("/.tools/bin", "/venv/bin", "2/bin")]
    staying += ["/usr/bin", "", "bin"]
    monkeypatch.setenv("PATH", ":".join([*(str(checkout / path) for path in moving), *staying]))
    monkeypatch.setenv("VIRTUAL_ENV", str(checkout / ".venv"))
    monkeypatch.setenv("PYTHONPATH", str(checkout.root))
    monkeypatch.setenv("NODE_PATH", "/usr/lib/node_modules")
    monkeypatch.setenv("GIT_DIR", str(checkout / ".git"))
    env = environment(checkout.root, folder, [])
    assert env["PATH"].split(":") == [*(str(folder / path) for path in moving), *staying]
    assert env["VIRTUAL_ENV"] == str(folder / ".venv")
    assert env["PYTHONPATH"].split(":")[1:] == [str(folder)]
    assert env["GIT_DIR"] == str(folder / ".git")
    assert env.keys().isdisjoint({"NODE_PATH", "UV_NO_SYNC", "GIT_INDEX_FILE"})
    assert str(folder / ".tools/bin") in environment(checkout.root, folder, [], [".tools"])["PATH"]


def test_a_venv_that_is_a_link_is_known_by_its_real_path(checkout, folder, tmp_path, monkeypatch):
    (checkout / ".venv").symlink_to(tmp_path / "elsewhere")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "elsewhere"))
    assert environment(checkout.root, folder, [])["VIRTUAL_ENV"] == str(folder / ".venv")


def test_uv_never_installs_the_workspace_in_the_users_environment(checkout, folder, monkeypatch):
    checkout.write(".venv/pyvenv.cfg", "")
    monkeypatch.setenv("UV_PROJECT_ENVIRONMENT", "/opt/environment")
    assert environment(checkout.root, folder, [".venv"])["UV_NO_SYNC"] == "1"
    assert environment(checkout.root, folder, [])["UV_PROJECT_ENVIRONMENT"] == str(folder / ".venv")


def test_installs_share_no_files_with_the_users(checkout, folder):
    checkout.write("pnpm-lock.yaml", "")
    env = environment(checkout.root, folder, [])
    assert env["npm_config_package_import_method"] == "clone-or-copy"
    assert env.get("UV_LINK_MODE") == (None if sys.platform == "darwin" else "copy")


def test_an_editable_install_outside_the_project_imports_the_workspace(checkout, pooled, tmp_path):
    copy, outside = pooled(), tmp_path / "outside"
    for place in (checkout, copy):
        place.write("src/project.py", "print(__file__)")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", outside], check=True)
    (site,) = outside.glob("lib/*/site-packages")
    (site / "project.pth").write_text(str(checkout / "src"))
    env = os.environ | environment(checkout.root, copy.root, [])
    printed = subprocess.check_output([outside / "bin/python", "-c", "import project"], env=env)
    assert printed.decode().strip() == str(copy / "src/project.py")


HOOK = """
import importlib.machinery, sys

class Editable:
    def find_spec(name, path=None, target=None):
        folder = {{"project": "{0}", "moved": "{0}"}}.get(name, "{0}/project")
        return importlib.machinery.PathFinder.find_spec(name, [folder])

sys.meta_path.append(Editable)
"""


@pytest.mark.parametrize("module", ["project.kept", "project.deleted", "moved"])
def test_an_import_hook_outside_finds_nothing_that_the_workspace_has_lost(
    checkout, pooled, tmp_path, module
):
    copy, outside = pooled(), tmp_path / "outside"
    for place in (checkout, copy):
        place.write("project/__init__.py", "")
        place.write("project/kept.py", "print(__file__)")
    checkout.write("project/deleted.py", "")
    checkout.write("moved.py", "")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", outside], check=True)
    (site,) = outside.glob("lib/*/site-packages")
    (site / "hook.py").write_text(HOOK.format(checkout.root))
    (site / "hook.pth").write_text("import hook")
    env = os.environ | environment(checkout.root, copy.root, [])
    command = [outside / "bin/python", "-c", f"import {module}"]
    done = subprocess.run(command, env=env, cwd=outside, capture_output=True, text=True)
    if module == "project.kept":
        assert done.stdout.strip() == str(copy / "project/kept.py")
    else:
        assert f"No module named '{module}'" in done.stderr
