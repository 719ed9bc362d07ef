import pytest

from elsabro.store import blobs
from elsabro.store.sqlite import SqliteDatabase
from elsabro.workspace import dependencies
from elsabro.workspace.objects import Objects
from elsabro.workspace.scan import Scanner
from elsabro.workspace.trees import Trees
from elsabro.workspace.walk import ScanOptions


@pytest.fixture
def objects(checkout):
    checkout.git("init", "-q")
    database = SqliteDatabase(None, "blobs", blobs.MIGRATIONS)
    yield Objects(database)
    database.close()


@pytest.fixture
def scan(checkout, objects):
    def scan(rules, files):
        checkout.write(".gitignore", "\n".join(rules.split()))
        for path in files.split():
            checkout.write(path, "*" if path.endswith(".gitignore") else "text")
        return Scanner(objects, checkout.root, None).scan(ScanOptions())

    return scan


@pytest.fixture
def find(checkout, objects, scan):
    def find(rules, files, patterns=("/.venv", "node_modules")):
        made = scan(rules, files)
        return dependencies.find(Trees(objects), made.tree, checkout.root, made.ignored, patterns)

    return find


def test_the_default_is_the_venv_and_every_node_modules(find):
    files = """.venv/x tools/.venv/x node_modules/a/node_modules/x apps/web/node_modules/x
        dist/node_modules/x .env"""
    found = find(".venv node_modules/ dist .env", files)
    assert found == [".venv", "apps/web/node_modules", "node_modules"]
    assert find(".venv node_modules/ dist .env", files, patterns=()) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_worktreeinclude_names_more(checkout, find, encoding):
    lines = [".env*", "!.env.prod", "# note", "local/*/key.pem", "data/**", "kept", "!/.venv"]
    checkout.write(".worktreeinclude", "\r\n".join(lines).encode(encoding))
    files = """.env .env.prod .env.example local/a/key.pem local/a/other local/b/.env data/x/y
        kept/source kept/a.log .venv/pyvenv.cfg .venv/.env"""
    found = find(".env .env.prod local/ data/ *.log .venv", files)
    assert found == [".env", "data/x", "kept/a.log", "local/a/key.pem", "local/b/.env"]


def test_dependencies_that_are_not_ignored_count_unless_git_tracks_them(checkout, find):
    checkout.write("test/fixture/node_modules/x", "tracked")
    checkout.git("add", "test")
    files = ".venv/.gitignore .venv/bin/python a/b/c/d/node_modules/x node_modules/a/x.log"
    assert find("*.log", files) == [".venv", "a/b/c/d/node_modules", "node_modules"]


def test_only_the_untracked_part_of_a_folder_counts(checkout, find):
    checkout.write("node_modules/patched/index.js", "tracked")
    checkout.git("add", "node_modules")
    assert find("node_modules", "node_modules/other/index.js") == ["node_modules/other"]


def test_a_link_counts_though_the_rule_for_folders_misses_it(checkout, find, tmp_path):
    checkout.write("web/package.json", "{}")
    for link in (".venv", "web/node_modules"):
        (checkout / link).symlink_to(tmp_path)
    (checkout / "node_modules").symlink_to("nowhere")
    assert find(".venv/ node_modules/", "") == [".venv", "web/node_modules"]


def test_what_a_workspace_lacks(checkout, scan):
    files = """.venv/x api/.env build/x .env.local src/__pycache__/x.pyc .idea/x .DS_Store a.py~
        venv/.gitignore venv/pyvenv.cfg venv/CACHEDIR.TAG tagged/CACHEDIR.TAG app.db"""
    made = scan(".venv .env* build __pycache__ .idea .DS_Store *~ tagged *.db", files)
    lacking = dependencies.lacking(checkout.root, made.ignored, [".venv"])
    assert lacking == [".env.local", "api/.env", "app.db", "build", "venv"]


def test_caches_are_told_from_results(checkout):
    checkout.write("env/pyvenv.cfg", "")
    checkout.write("tagged/CACHEDIR.TAG", "")
    caches = "a/__pycache__ a.pyc .pytest_cache/v web/node_modules env env/bin tagged .next/cache"
    results = "dist build out.log app.db .coverage results/cache.csv .next .env"
    paths = f"{caches} {results}".split()
    assert [path for path in paths if dependencies.is_cache(checkout.root, path)] == caches.split()
