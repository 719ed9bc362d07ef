import pytest

import elsabro
from support.git import sh
from support.isolation import LINES, flow


class Person:
    """Someone with a checkout, who starts runs in it. A prompt is a shell script."""

    def __init__(self, workspace, project):
        self.workspace, self.project = workspace, project

    def sh(self, script):
        return sh(self.workspace.root, script)

    def read(self, name):
        return (self.workspace / name).read_text()

    def state(self):
        """All of the checkout that a run on a branch must leave alone."""
        return self.sh("git symbolic-ref HEAD; git rev-parse HEAD; git status -s; git diff HEAD")

    async def run(self, *nodes, config=None, agents=None, **options):
        path = flow(self.workspace, *nodes, config=config, agents=agents)
        return await self.project.run(path, **options)

    async def answer(self, run, option="approve"):
        [question] = run.interrupts
        return await self.project.respond(question.id, option)

    async def checkpoint(self, run, event):
        """The id of the run's first checkpoint of that kind."""
        listed = await self.project.checkpoints.list(run.id, limit=None)
        return next(one.checkpoint_id for one in reversed(listed) if one.event == event)

    async def changed(self, run):
        return {file.path: file.status for file in (await self.project.diff(run.id)).files}


@pytest.fixture
def repository(workspace):
    workspace.write("a.txt", LINES)
    workspace.write(".gitignore", ".env\nresults/\nnode_modules/\n")
    sh(workspace.root, "git init -qb main; git add -A; git commit -qm start")
    return workspace


@pytest.fixture
async def person(repository):
    async with elsabro.open(repository.root) as project:
        yield Person(repository, project)
