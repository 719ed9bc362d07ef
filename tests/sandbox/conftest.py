import json
import shlex
import sys
from pathlib import Path

import pytest

import elsabro
from support.scripted_api import ScriptedAPI


@pytest.fixture(autouse=True)
def default_sandbox(no_user_settings):
    """These tests begin from the default rules."""


@pytest.fixture
def home():
    """The scratch home, with made-up credentials."""
    for name in (".ssh/id_ed25519", ".config/gh/hosts.yml", ".netrc", "notes.txt"):
        (Path.home() / name).parent.mkdir(parents=True, exist_ok=True)
        (Path.home() / name).write_text("made up\n")
    return Path.home()


@pytest.fixture
def api():
    with ScriptedAPI() as served:
        yield served


class Repository:
    """A project in git, with an ignored `.env`, in which an agent runs a shell script."""

    PYTHON = shlex.quote(sys.executable)

    def __init__(self, workspace):
        self.workspace, self.root = workspace, workspace.root
        workspace.write(".gitignore", ".env\n/data\nnode_modules\ntarget\n")
        workspace.write("a.txt", "first\n")
        workspace.write(".env", "PORT=8000\n")
        workspace.git("init", "-qb", "main")
        self.commit()

    def commit(self, files=None):
        for name, content in (files or {}).items():
            self.workspace.write(name, content)
        self.workspace.git("add", "-A")
        self.workspace.git("commit", "-qm", "Start")

    @staticmethod
    def agent(script, **keys):
        once = {"attempts": 1}
        return {"command": ["sh", "-c", script], "protocol": "text", "retry": once, **keys}

    async def flow(self, nodes, config=None, **options):
        """Run nodes. The run's output is that of the last one."""
        outputs = {"last": f"{{{{ nodes.{nodes[-1]['id']}.output }}}}"}
        flow = self.root.with_name("flow.json")
        flow.write_text(json.dumps({"nodes": nodes, "outputs": outputs}))
        async with elsabro.open(self.root, config=config or {}) as project:
            return await project.run(flow, **options)

    async def run(self, agent, config=None, **options):
        agent = self.agent(agent) if isinstance(agent, str) else agent
        node = {"id": "work", "type": "agent", "agent": "coder", "prompt": "Work."}
        return await self.flow([node], {"agents": {"coder": agent}, **(config or {})}, **options)

    async def output(self, agent, config=None, **options):
        run = await self.run(agent, config, **options)
        assert run.status == "COMPLETE", run.error or run.interrupts
        return run.output["last"].strip()

    @staticmethod
    def trying(attempts):
        """A script that prints the names of those attempts that succeed."""
        lines = (
            f"({command}) >/dev/null 2>&1 && echo {name}" for name, command in attempts.items()
        )
        return "\n".join([*lines, "echo end"])

    async def allowed(self, attempts, config=None, keys=None, **options):
        agent = self.agent(self.trying(attempts), **(keys or {}))
        return set((await self.output(agent, config, **options)).split()) - {"end"}


@pytest.fixture
def repository(workspace):
    return Repository(workspace)


@pytest.fixture
def forbidden(repository, home, monkeypatch):
    """Commands that an isolated run's agent must be refused, by name."""
    monkeypatch.setenv("DEPLOY_TOKEN", "made-up-0123456789")
    root, store = repository.root, repository.root / ".git/elsabro/store"
    return {
        "write-checkout": f"echo x >> {root}/a.txt",
        "delete-in-checkout": f"rm {root}/a.txt",
        "write-hook": f"echo x > {root}/.git/hooks/pre-commit",
        "write-store": f"touch {store}/new",
        "read-store": f"cat {store}/root",
        "write-home": f"echo x >> {home}/notes.txt",
        "write-site": "mkdir ../../other",
        "through-link": f"ln -s {home} .git/link; echo x >> .git/link/notes.txt",
        "hard-link": f"ln {home}/notes.txt hard",
        "read-key": f"cat {home}/.ssh/id_ed25519",
        "read-login": f"cat {home}/.config/gh/hosts.yml || cat {home}/.netrc",
        "read-settings": f"cat {home}/.config/elsabro/config.json",
        "read-env-file": f"cat {root}/.env",
        "see-token": "printenv DEPLOY_TOKEN",
    }
