"""A repository after a night. Its agent runs the shell lines that follow `$ ` in its prompt."""

import json
import sys
from contextlib import asynccontextmanager

import elsabro
from elsabro.model.night import NightOptions

AGENT = """
import json, re, subprocess, sys
prompt = json.load(sys.stdin)["prompt"]
open(sys.argv[1], "a").write(json.dumps(prompt) + "\\n")
subprocess.run(re.findall(r"(?m)^\\$ (.*)", prompt)[-1], shell=True, check=True)
print(json.dumps({"output": "Did it, @bob. Fixes #99."}))
"""
FLOW = {
    "name": "develop",
    "inputs": {"task": {"type": "string"}},
    "nodes": [
        {"id": "work", "type": "agent", "agent": "coder", "prompt": "{{ inputs.task }}"},
        {"id": "test", "type": "verify"},
        {"id": "accept", "type": "approval", "display": {"content": "{{ nodes.work.output }}"}},
    ],
}
CHECK = "if [ -e oil.md ] && [ -e water.md ]; then echo they do not mix; exit 1; fi"


class Morning:
    def __init__(self, workspace, ledger):
        self.workspace, self.ledger, self.git = workspace, ledger, workspace.git
        self.settings = {
            "agents": {"coder": {"command": [sys.executable, "-Sc", AGENT, str(ledger)]}},
            "checks": {"test": CHECK},
        }
        workspace.configure(**self.settings)
        workspace.write(".planning/flows/develop.json", FLOW)
        workspace.write("CHANGELOG.md", "# Changes\n\n- First\n")
        workspace.write("name.md", "old\n")
        self.git("init", "-qb", "main")
        self.commit("Begin")

    def commit(self, subject):
        self.git("add", "--all")
        self.git("commit", "-qm", subject)

    @asynccontextmanager
    async def project(self, **options):
        async with elsabro.open(self.workspace.root, **options) as project:
            yield project

    async def night(self, *tasks, keep=True, **options):
        """Do tasks, each `(title, shell source, more keys)`, and return their runs' ids.

        They run in this process, which costs far less than the night's own processes.
        """
        listed = [{"title": t, "body": f"$ {run}", **dict(*more)} for t, run, *more in tasks]
        async with self.project() as project:
            nights = project.nights
            await nights.queue(nights.read(listed), NightOptions(**options))
            queued = [one.task for one in (await project.report()).tasks if one.stage == "queued"]
            for task in queued:
                if task.after:
                    await self._start_from_predecessor(project, task)
                run = await project.resume(task.run)
                if keep and run.interrupts:
                    await project.respond(run.interrupts[0].id, "approve")
            return [task.run for task in queued]

    async def _start_from_predecessor(self, project, task):
        from elsabro.store import tasks

        tip = self.git("rev-parse", project.summary(task.after).workspace.branch).strip()
        await project.runtime.store.write(lambda db: tasks.update(db, task.run, commit=tip))

    def commit_to(self, branch, name, text):
        self.git("switch", "-q", branch)
        self.workspace.write(name, text)
        self.commit(f"Edit {name} by hand")
        self.git("switch", "-q", "main")

    def subjects(self, branch="main"):
        return self.git("log", "--reverse", "--format=%s", branch).splitlines()

    def branches(self):
        return self.git("branch", "--format=%(refname:short)").split()

    def prompts(self):
        return [*map(json.loads, self.ledger.path.read_text().splitlines())]
