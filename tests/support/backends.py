"""Calling a back end as the engine does, and looking at the processes that it starts."""

import asyncio
import sys
from pathlib import Path

import psutil

from elsabro.agents.backends import backend_for
from elsabro.agents.protocol import Request, Session, UserMessage, read_file
from elsabro.agents.registry import Registry
from elsabro.model.agents import Usage
from elsabro.model.settings import Settings
from elsabro.model.values import convert
from elsabro.processes import Launcher, Processes
from elsabro.threads import Threads
from support import eventually

FAKE_ACP = [sys.executable, "-S", str(Path(__file__).with_name("fake_acp.py"))]


class Inbox:
    def __init__(self):
        self._queue, self.arrived = asyncio.Queue(), []
        self.receive, self.is_empty = self._queue.get, self._queue.empty

    def tell(self, text, now=False):
        self._queue.put_nowait(UserMessage(text, text, now))

    def acknowledge(self, message):
        self.arrived.append(message.text)


class Caller:
    """Stands in for the engine, and keeps all that a back end reports."""

    def __init__(self, root):
        self.root, self.cwd, self.processes = root, root, Processes()
        self.activity, self.usage, self.conversation = [], Usage(), None
        self.judge = lambda call: "allow"
        self.inbox, self.refused = Inbox(), []
        self.within_budget = lambda: asyncio.sleep(0)
        self.missing_tools = []
        self.in_flight, self.cut_off = False, 0

    def _request_cut_off(self):
        self.cut_off, self.in_flight = self.cut_off + self.in_flight, False

    def _remark(self, kind, text):
        {"refused_write": self.refused, "missing_tool": self.missing_tools}[kind].append(text)

    async def call(self, agent, prompt="Do it.", *, schema=None, **lent):
        """`lent` holds further fields of the session, such as `continues` and `answer`."""
        settings = convert({"agents": {"tested": agent}}, Settings)
        spec = Registry(self.root, settings).check("tested")
        request = Request(
            agent="tested",
            model=spec.model,
            instructions=spec.instructions,
            prompt=prompt,
            schema=schema,
            conversation=self.conversation,
        )
        session = Session(
            root=self.root,
            cwd=self.cwd,
            launcher=Launcher(self.processes, "run_1", "step", self.cwd, spec.env),
            threads=Threads(),
            activity=lambda kind, text: text and self.activity.append((kind, text)),
            spent=lambda used: setattr(self, "usage", self.usage + used),
            requesting=lambda in_flight: setattr(self, "in_flight", in_flight),
            request_cut_off=self._request_cut_off,
            remember=lambda conversation: setattr(self, "conversation", conversation),
            judge=self.judge,
            within_budget=self.within_budget,
            inbox=self.inbox,
            remark=self._remark,
            original=lambda path: read_file(self.root / path),
            tool_running=lambda running: None,
            **lent,
        )
        return await backend_for(spec).call(spec, request, session)


def sh(script, **keys):
    """A `command` agent."""
    return {"command": ["sh", "-c", script], **keys}


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def soon(condition):
    return await asyncio.to_thread(eventually, condition)


async def cancel(task):
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()
