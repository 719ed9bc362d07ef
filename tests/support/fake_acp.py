"""A small ACP agent. Its argument is a JSON list of turns, each a list of things to do."""

import json
import os
import subprocess
import sys

turns = iter(json.loads(sys.argv[1]))
chosen = []


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, /, **fields):
    send(
        method="session/update",
        params={"sessionId": "s1", "update": {"sessionUpdate": kind, **fields}},
    )


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def run_if_allowed(kind, command, given=None, path=None):
    call = {"toolCallId": command, "title": command, "kind": kind, "status": "pending"}
    update("tool_call", **call, rawInput=given, locations=path and [{"path": path}])
    kinds = ("allow_always", "allow_once", "reject_once")
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in kinds]
    asked = {"sessionId": "s1", "toolCall": call, "options": options}
    send(id="ask", method="session/request_permission", params=asked)
    answer = next(m for m in map(json.loads, sys.stdin) if m.get("id") == "ask")
    if answer["result"]["outcome"].get("optionId") == "allow_once":
        subprocess.run(command, shell=True)


def prompt(text):
    result = {"stopReason": "end_turn"}
    broken = {"codex": {"threadStatus": {"type": "systemError"}}}
    for action, *arguments in next(turns):
        if action == "fail":
            return {"error": {"code": arguments[0], "message": arguments[1]}}
        if action == "stop":
            return {"result": {"stopReason": arguments[0]}}
        {
            "say": say,
            "echo": lambda: say(text),
            "long": lambda size: say("x" * size),
            "tool": run_if_allowed,
            "cost": lambda usd: update("usage_update", cost={"amount": usd, "currency": "USD"}),
            "tokens": lambda read, written: result.update(
                usage={"inputTokens": read, "outputTokens": written}
            ),
            "chosen": lambda: say(" ".join(chosen)),
            "broken": lambda: update("session_info_update", _meta=broken),
            "novel": lambda: update("from_the_future"),
            "exit": sys.exit,
        }[action](*arguments)
    return {"result": result}


for message in map(json.loads, sys.stdin):
    match message.get("method"):
        case "initialize":
            able = {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}
            send(id=message["id"], result=able | json.loads(os.environ.get("GREETING", "{}")))
        case "session/new":
            offered = json.loads(os.environ.get("OFFERED", "{}"))
            send(id=message["id"], result={"sessionId": "s1", **offered})
        case "session/set_model" | "session/set_mode" | "session/set_config_option":
            chosen += filter(None, map(message["params"].get, ("modelId", "modeId", "value")))
            send(id=message["id"], result={})
        case "session/load":
            say("history")
            send(id=message["id"], result={})
        case "session/resume":
            send(id=message["id"], result={})
        case "session/prompt":
            send(id=message["id"], **prompt(message["params"]["prompt"][0]["text"]))
