"""What all back ends have in common. Each class makes its kind of agent behave as asked.

`test_every_program.py` goes on with tools, holds, messages and questions, for the agent programs.
"""

import asyncio
import json
import shlex
import threading

import pytest

from elsabro.model.errors import ElsabroError
from support import programs
from support.backends import FAKE_ACP, alive, cancel, sh, soon
from support.scripted_api import Fault, say, structured, tool

STATUS = {"RATE_LIMIT": 429, "AUTH": 401, "UNAVAILABLE": 529, "INVALID_REQUEST": 400}
AWKWARD = 'ü 日本 "quotes" `ticks` $(ls) {{ x }}\nrate limit reached'


class Kind:
    def __init__(self, api, workspace, ledger):
        self.api, self.workspace, self.ledger = api, workspace, ledger
        self.hang = f"sleep 600 & echo $! >> {ledger}; wait"
        self.released = threading.Event()


class Claude(Kind):
    def saying(self, text):
        self.api.script = [say(text)]
        return {"backend": "claude"}

    def returning(self, value):
        self.api.script = [structured(value if isinstance(value, dict) else {"value": value})]
        return {"backend": "claude"}

    def failing(self, code):
        self.api.faults = [Fault(STATUS[code])] * 5
        return self.saying("too late")

    def hanging(self):
        self.api.script = [tool("Bash", command=self.hang)]
        return {"backend": "claude"}


class Model(Claude):
    def saying(self, text):
        self.api.script = [say(text)]
        return {"model": "local", "baseUrl": f"{self.api.url}/v1"}

    def returning(self, value):
        return self.saying(json.dumps(value if isinstance(value, dict) else {"value": value}))

    def hanging(self):
        agent = self.saying("")
        self.api.script = lambda _: (self.ledger.add(2**30), self.released.wait(), say(""))[-1]
        return agent


class Codex(Claude):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.program = programs.Codex(self.api)

    def saying(self, text):
        self.program.play(say(text))
        return self.program.agent()

    def returning(self, value):
        return self.saying(json.dumps(value))

    def hanging(self):
        self.program.play(self.program.running(self.hang))
        return self.program.agent()


class Acp(Kind):
    def doing(self, *actions):
        return {"backend": "acp", "command": [*FAKE_ACP, json.dumps([actions])]}

    def saying(self, text):
        return self.doing(["say", text[:3]], ["novel"], ["say", text[3:]])

    def returning(self, value):
        return self.saying(f"Here it is:\n```json\n{json.dumps(value)}\n```")

    def failing(self, code):
        number = {"AUTH": -32000, "INVALID_REQUEST": -32602, "UNAVAILABLE": 503}.get(code, -32603)
        return self.doing(["fail", number, "Too many requests" if code == "RATE_LIMIT" else "No"])

    def hanging(self):
        return self.doing(["tool", "execute", self.hang])


class Command(Kind):
    def printing(self, result):
        return sh(f"printf %s {shlex.quote(json.dumps(result))}")

    def saying(self, text):
        return self.printing({"output": text})

    returning = saying

    def failing(self, code):
        return self.printing({"error": {"kind": code.lower().removesuffix("_request")}})

    def hanging(self):
        return sh(self.hang)


class Python(Kind):
    def running(self, body):
        source = f"import subprocess, elsabro\ndef agent(request):\n    {body}\n"
        self.workspace.write("agent.py", source)
        return {"call": "agent.py:agent"}

    def saying(self, text):
        return self.running(f"return {text!r}")

    returning = saying

    def failing(self, code):
        error = "OSError()" if code == "TRANSIENT" else f"elsabro.ElsabroError({code!r}, 'No.')"
        return self.running(f"raise {error}")

    def hanging(self):
        return self.running(f"subprocess.run({self.hang!r}, shell=True)")


@pytest.fixture(params=[Claude, Codex, Model, Acp, Command, Python])
def kind(request, api, workspace, ledger):
    made = request.param(api, workspace, ledger)
    yield made
    made.released.set()


async def test_text_comes_back_as_it_was_said(kind, caller):
    assert (await caller.call(kind.saying(AWKWARD))).output == AWKWARD


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "object", "properties": {"n": {"type": "integer"}}}, {"n": 1}),
        ({"type": "array", "items": {"type": "string"}}, ["a", "b"]),
    ],
    ids=["object", "array"],
)
async def test_a_schema_gives_a_value(kind, caller, schema, value):
    assert (await caller.call(kind.returning(value), schema=schema)).output == value


@pytest.mark.parametrize("code", STATUS)
async def test_a_failure_is_classified_and_not_retried(kind, caller, api, code):
    with pytest.raises(ElsabroError) as raised:
        await caller.call(kind.failing(code))
    assert raised.value.code == code
    if code != "INVALID_REQUEST":  # which Claude Code asks again with fewer features
        assert len(api.requests) == isinstance(kind, Claude)


async def test_a_cancelled_call_leaves_nothing_at_work(kind, caller, ledger):
    call = asyncio.create_task(caller.call(kind.hanging()))
    [pid] = await soon(lambda: ledger.lines)
    await cancel(call)
    assert not alive(pid)
