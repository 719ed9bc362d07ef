"""Flows whose agents are shells: a prompt is a script that edits files."""

import os
from pathlib import Path

AGENTS = {
    "sh": {
        "backend": "command",
        "command": ["sh", "-e"],
        "protocol": "text",
        "retry": {"attempts": 1},
    },
    "reader": {"backend": "command", "command": ["sh", "-e"], "protocol": "text", "access": "read"},
}
LINES = "".join(f"line {number}\n" for number in range(1, 10))


def agent(id, script, **more):
    return {"id": id, "type": "agent", "agent": "sh", "prompt": script, **more}


def phase(id, *nodes):
    return {"id": id, "type": "phase", "nodes": list(nodes)}


def parallel(*nodes, id="group", **more):
    return {"id": id, "type": "parallel", "nodes": list(nodes), **more}


def gate(id):
    return {"id": id, "type": "approval"}


def flow(workspace, *nodes, agents=None, config=None):
    """The file is outside the workspace."""
    document = {"agents": AGENTS | (agents or {}), "config": config or {}, "nodes": list(nodes)}
    return str(workspace.write("../flow.json", document))


def put(number, text, name="a.txt"):
    """A script that replaces one line of a file."""
    return f"sed '{number}s/.*/{text}/' {name} > new; mv new {name}\n"


def once_there(path):
    """A script that waits for a file."""
    return f"until [ -e '{path}' ]; do sleep 0.01; done\n"


def lines_with(**replaced):
    """`LINES`, with `l3="x"` in place of line 3."""
    return "".join(f"{replaced.get(f'l{n}', f'line {n}')}\n" for n in range(1, 10))


def copies():
    """The workspaces of parallel branches that are on the disk."""
    return [path.parent for path in Path(os.environ["HOME"]).rglob("run_*-*/files/*/.git")]


def folder_of(run):
    """Where a run that can go on has its files."""
    return Path(run.workspace.path)


def commit(workspace):
    workspace.git("init", "-q", "-b", "main")
    workspace.git("add", "-A")
    workspace.git("commit", "-q", "--allow-empty", "-m", "start")


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }
