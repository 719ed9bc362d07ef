"""A repository with a small flow for a night, whose agent does what a task's first word says."""

import os
import signal
from contextlib import suppress

import psutil

from support import eventually

AGENT = r"""
task=$(grep -o '<task>[A-Za-z0-9 ]*' | head -1 | cut -c7-)
name=$(echo "$task" | tr ' ' -)
echo "$task" >>"$0"
case "$task" in
  Hold*) echo "$PPID" >"$0.$name.new"; mv "$0.$name.new" "$0.$name"
         until [ -e "$0.go" ]; do sleep .05; done ;;
  Crash*) kill -9 "$PPID"; exit ;;
  Break*) [ -e "$0.go" ] || touch broken ;;
  Refuse*) [ -e "$0.go" ] || { echo '{"error": "Bad API key in '$$/$name'"}'; exit; } ;;
esac
case "$task" in Idle*) ;; *) echo "$task" >"$name.md" ;; esac
echo '{"output": "Wrote it.", "usage": {"costUsd": 1}}'
"""
WORK = {"id": "work", "type": "agent", "agent": "coder", "prompt": "<task>{{ inputs.task }}"}
VERIFY = {"id": "test", "type": "verify"}
ACCEPT = {
    "id": "accept",
    "type": "approval",
    "display": {"content": "{{ nodes.work.output }}", "data": {"caveats": ["Ask @bob | *now*"]}},
}


class Backlog:
    def __init__(self, workspace, ledger):
        self.workspace, self.ledger = workspace, ledger
        self.settings = {
            "agents": {"coder": {"command": ["sh", "-c", AGENT, str(ledger)]}},
            "checks": {"test": "test ! -e broken"},
        }
        workspace.configure(**self.settings)
        self.flow(WORK, VERIFY, ACCEPT)
        workspace.git("init", "-qb", "main")
        self.commit()

    def flow(self, *nodes):
        flow = {"name": "develop", "inputs": {"task": {"type": "string"}}, "nodes": nodes}
        self.workspace.write(".planning/flows/develop.json", flow)

    def commit(self):
        self.workspace.git("add", "--all")
        self.workspace.git("commit", "-qm", "Begin")

    def holder(self, task):
        """Wait until the agent of a task that begins with `Hold` is at work, and return the id of
        the process that started it."""
        path = self.ledger.path.with_name(f"{self.ledger.path.name}.{task.replace(' ', '-')}")
        eventually(path.exists)
        pid = int(path.read_text())
        path.unlink()
        return pid

    def release(self):
        """Let the agents that hold go on, and have those that fail succeed."""
        self.ledger.path.with_name(f"{self.ledger.path.name}.go").touch()

    def files_on(self, branch):
        listed = self.workspace.git("ls-tree", "--name-only", branch).split()
        return [name for name in listed if name.endswith(".md")]


def kill_tree(pid):
    """As a power cut would: no process lives to tidy up after another."""
    top = psutil.Process(pid)
    doomed = [top, *top.children(recursive=True)]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in doomed:
            with suppress(ProcessLookupError):
                os.kill(process.pid, number)


def outcomes(report):
    return {run["title"]: run["verdict"] or run["status"] for run in report["runs"]}
