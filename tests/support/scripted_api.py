"""A scripted stand-in, on loopback, for the APIs of Anthropic, OpenAI and Google.

    with ScriptedAPI([tool("Bash", command="make"), say("Built.")]) as api:
        workspace.cli("run", "flow.yaml", env=api.claude_env)

A request gets the turn whose index is the number of assistant messages in it, so a script holds
across processes. A script may also be a function from the `Asked` to a turn. `faults` are served
first, one a request. Any request is accepted: this proves the wiring, and nothing about a prompt.
"""

import json
import re
import sys
import threading
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKENS_IN, TOKENS_OUT = 1000, 100
SONNET_USD = 0.003
"""What one request costs on `sonnet`."""

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


@dataclass(frozen=True)
class Turn:
    text: str | None = None
    calls: tuple[tuple[str, dict], ...] = ()
    stop: str | None = "end_turn"
    """Anthropic's reason for the end of a turn without calls. With None the stream just ends."""
    usage: bool = True
    """False leaves the counts out of a chat completion."""


@dataclass(frozen=True)
class Fault:
    """With the status 200, a stream begins and then reports an overload."""

    status: int
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)
    kind: str | None = None
    """The error's type, if it is not the usual one for the status."""

    @property
    def body(self):
        kind = _ERROR_TYPES.get(529 if self.status == 200 else self.status, "api_error")
        return {"type": "error", "error": {"type": self.kind or kind, "message": self.message}}


def say(text):
    return Turn(text)


def tool(name, /, **arguments):
    return Turn(calls=((name, arguments),))


def structured(value):
    """How a model hands Claude Code an object that fits the schema."""
    return tool("StructuredOutput", **value)


@dataclass(frozen=True)
class Asked:
    """One request to a model."""

    body: dict
    headers: dict

    @property
    def tools(self):
        listed = self.body.get("tools", [])
        flat = [each for entry in listed for each in entry.get("functionDeclarations", [entry])]
        return [entry.get("function", entry).get("name") for entry in flat]

    @property
    def messages(self):
        return next(self.body[key] for key in ("messages", "input", "contents") if key in self.body)

    @property
    def turn(self):
        kinds = ("assistant", "model", "function_call", "custom_tool_call")
        return sum(message.get("role", message.get("type")) in kinds for message in self.messages)

    @property
    def text(self):
        """The system prompt and all messages, to search in."""
        system = [self.body.get(key) for key in ("system", "instructions", "systemInstruction")]
        return "\n".join(_strings([system, self.messages]))


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


class ScriptedAPI:
    def __init__(self, script=(), faults=(), *, tools_only=False):
        """With `tools_only`, a request that offers no tools (for a title, say) is not counted."""
        self.script, self.faults, self.tools_only = script, list(faults), tools_only
        self.requests = []
        self._listen(0)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def _listen(self, port):
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.api, self._server.is_down = self, False

    @contextmanager
    def outage(self):
        """Refuse connections, and drop those that are open at their next request."""
        self.__exit__()
        try:
            yield
        finally:
            self._listen(self._server.server_port)
            self.__enter__()

    @property
    def claude_env(self):
        """Points Claude Code here. The tests' own environment is clean, with a scratch home."""
        return {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "fake",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",  # its ten take three minutes
        }

    def answer(self, asked):
        if self.tools_only and not asked.tools:
            return say("A title")
        self.requests.append(asked)
        if self.faults:
            return self.faults.pop(0)
        if callable(self.script):
            return self.script(asked)
        return self.script[asked.turn] if asked.turn < len(self.script) else say("done")

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.is_down = True
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # clients get killed here
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        status = 426 if "upgrade" in self.headers else 404  # Codex first tries a WebSocket
        self._send(status, json.dumps(Fault(status).body))

    do_CONNECT = do_GET

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.server.is_down:
            self.close_connection = True
            return None
        path, given = self.path.partition("?")[0], {}
        if google := re.fullmatch(r"/v1beta/models/(.+):(stream)?[gG]enerateContent", path):
            path, given = "/v1beta/models", {"model": google[1], "stream": bool(google[2])}
        dialect = _DIALECTS.get(path)
        if dialect is None:
            return self.do_GET()
        body = json.loads(raw) | given
        headers = {name.lower(): value for name, value in self.headers.items()}
        turn = self.server.api.answer(Asked(body, headers))
        if isinstance(turn, Fault) and turn.status != 200:
            return self._send(turn.status, json.dumps(turn.body), turn.headers)
        if isinstance(turn, Fault):
            events = [dialect(body["model"], Turn())[1][0], _event(turn.body)]
        else:
            whole, events = dialect(body["model"], turn)
            if not body.get("stream"):
                return self._send(200, json.dumps(whole))
        return self._send(200, "".join(events), {"content-type": "text/event-stream"})

    def _send(self, status, text, headers=None):
        data = text.encode()
        self.send_response(status)
        usual = {"content-type": "application/json", "content-length": len(data)}
        for name, value in {**usual, **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)


def _new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:20]}"


def _event(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"


def _anthropic(model, turn):
    """The reply as one object, and as a stream's events."""
    blocks = [] if turn.text is None else [{"type": "text", "text": turn.text}]
    for name, arguments in turn.calls:
        blocks.append(
            {"type": "tool_use", "id": _new_id("toolu"), "name": name, "input": arguments}
        )
    stop = {"stop_reason": "tool_use" if turn.calls else turn.stop, "stop_sequence": None}
    usage = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT}
    head = {"id": _new_id("msg"), "type": "message", "role": "assistant", "model": model}
    opening = {**head, "content": [], "usage": {**usage, "output_tokens": 1}}
    events = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty = {**block, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        events += [
            {"type": "content_block_start", "index": index, "content_block": empty},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    if turn.stop:
        events.append({"type": "message_delta", "delta": stop, "usage": usage})
        events.append({"type": "message_stop"})
    return {**head, **stop, "content": blocks, "usage": usage}, [*map(_event, events)]


def _openai(model, turn):
    message = {"role": "assistant", "content": turn.text}
    for index, (name, arguments) in enumerate(turn.calls):
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"index": index, "id": _new_id("call"), "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(call)
    stop = {"index": 0, "finish_reason": "tool_calls" if turn.calls else turn.stop and "stop"}
    usage = {
        "prompt_tokens": TOKENS_IN,
        "completion_tokens": TOKENS_OUT,
        "total_tokens": TOKENS_IN + TOKENS_OUT,
    }
    usage = usage if turn.usage else None
    head = {"id": _new_id("chatcmpl"), "created": 1_800_000_000, "model": model}
    chunk = {**head, "object": "chat.completion.chunk"}
    events = [
        _event({**chunk, "choices": [{"index": 0, "delta": message, "finish_reason": None}]}),
        _event({**chunk, "choices": [{**stop, "delta": {}}], "usage": usage}),
        "data: [DONE]\n\n",
    ]
    choices = [{**stop, "message": message}]
    return {**head, "object": "chat.completion", "choices": choices, "usage": usage}, events


def _responses(model, turn):
    """OpenAI's Responses API. A call whose arguments are text goes to a free-form tool."""
    items = []
    if turn.text is not None:
        content = [{"type": "output_text", "text": turn.text}]
        items.append({"type": "message", "role": "assistant", "content": content})
    for name, arguments in turn.calls:
        if isinstance(arguments, str):
            call = {"type": "custom_tool_call", "input": arguments}
        else:
            call = {"type": "function_call", "arguments": json.dumps(arguments)}
        items.append({**call, "name": name, "call_id": _new_id("call")})
    usage = {
        "input_tokens": TOKENS_IN,
        "output_tokens": TOKENS_OUT,
        "total_tokens": TOKENS_IN + TOKENS_OUT,
    }
    head = {"id": _new_id("resp"), "model": model}
    events = [
        {"type": "response.created", "response": head},
        *({"type": "response.output_item.done", "item": item} for item in items),
        {"type": "response.completed", "response": {**head, "usage": usage}},
    ]
    return {**head, "output": items, "usage": usage}, [*map(_event, events)]


def _google(model, turn):
    """The Gemini API. A turn with no `stop` is a stream that ends with no reason."""
    parts = [] if turn.text is None else [{"text": turn.text}]
    parts += [{"functionCall": {"name": name, "args": given}} for name, given in turn.calls]
    ending = {"finishReason": "STOP"} if turn.stop else {}
    whole = {
        "candidates": [{"content": {"role": "model", "parts": parts}, **ending}],
        "modelVersion": model,
        "usageMetadata": {
            "promptTokenCount": TOKENS_IN,
            "candidatesTokenCount": TOKENS_OUT,
            "totalTokenCount": TOKENS_IN + TOKENS_OUT,
        },
    }
    return whole, [_event(whole)]


_DIALECTS = {
    "/v1/messages": _anthropic,
    "/v1/chat/completions": _openai,
    "/v1/responses": _responses,
    "/v1beta/models": _google,
}
