import shlex
import sys
import textwrap

import pytest

import elsabro

CALC = "def add(a, b):\n    return a + b\n"
TESTS = """\
from calc import add

def test_add():
    assert add(1, 2) == 3

def test_zero():
    assert add(0, 0) == 0
"""


def edit(folder, files):
    for name, text in files.items():
        path = folder / name
        if text is None:
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text))


class Repository:
    """A project in git, and runs that change it and verify the change."""

    CALC, TESTS = CALC, TESTS
    edit = staticmethod(edit)
    PYTEST = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {shlex.quote(sys.executable)} -m pytest -q"

    def __init__(self, workspace):
        self.workspace = workspace
        workspace.git("init", "-q")

    def commit(self, files, **checks):
        for name, text in {".gitignore": "/.venv\nnode_modules\n*.local\n", **files}.items():
            self.workspace.write(name, text)
        self.workspace.configure(checks=checks)
        self.workspace.git("add", "-A")
        self.workspace.git("commit", "-qm", "Start")

    async def run(self, flow, **options):
        async with elsabro.open(self.workspace.root) as project:
            return await project.run(flow, **{"mode": "isolated", **options})

    async def verify(self, files, **options):
        """The evidence for a change, which is left on a branch."""

        @elsabro.flow
        async def change(ctx):
            await ctx.step(edit, ctx.cwd, files)
            await ctx.verify(**options)

        run = await self.run(change, branch=True)
        assert run.status == "COMPLETE", run.error
        assert run.verdict == run.evidence.verdict
        return run.evidence


@pytest.fixture
def repository(workspace):
    return Repository(workspace)
