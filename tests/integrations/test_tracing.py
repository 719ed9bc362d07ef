import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import elsabro
from elsabro.testing import Script
from elsabro.tracing import Tracer, exporting

REPLY = '{"output": "the reply", "usage": {"costUsd": 0.5, "inputTokens": 7, "outputTokens": 3}}'
AGENTS = {"helper": {"backend": "command", "command": ["echo", REPLY], "model": "small"}}


async def flow(ctx):
    async with ctx.phase("build"):
        await ctx.agent("helper", "the prompt", name="plan")
    await ctx.step(int, "not a number")


@pytest.mark.parametrize("prompts", [False, True])
async def test_spans_have_the_right_parents_and_prompts_only_when_asked(workspace, prompts):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = Tracer(provider, prompts=prompts)
    async with elsabro.open(workspace.root, config={"agents": AGENTS}, on_event=tracer) as project:
        await project.run(flow)

    spans = {span.name: span for span in exporter.get_finished_spans()}
    names = {span.context.span_id: name for name, span in spans.items()}
    assert {name: span.parent and names[span.parent.span_id] for name, span in spans.items()} == {
        "invoke_workflow flow": None,
        "build": "invoke_workflow flow",
        "plan": "build",
        "invoke_agent helper": "plan",
        "int": "invoke_workflow flow",
    }
    call = spans["invoke_agent helper"].attributes
    assert (call["gen_ai.request.model"], call["gen_ai.usage.input_tokens"]) == ("small", 7)
    assert spans["int"].attributes["error.type"] == "STEP_FAILED"
    everything = "".join(span.to_json() for span in spans.values())
    assert ["the prompt" in everything, "the reply" in everything] == [prompts] * 2


def test_the_command_line_exports_where_the_standard_variable_says(workspace):
    bodies = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    workspace.write("flows.py", "async def tiny(ctx):\n    await ctx.step(abs, -1)\n")
    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        workspace.cli("run", "flows.py:tiny", env=env)
    assert b"invoke_workflow tiny" in bodies[0]


@pytest.mark.parametrize(
    ("name", "value"), [("TRACES_EXPORTER", "none"), ("EXPORTER_OTLP_PROTOCOL", "grpc")]
)
def test_nothing_is_sent_to_an_endpoint_that_is_meant_for_something_else(monkeypatch, name, value):
    monkeypatch.setenv(f"OTEL_{name}", value)
    assert exporting() == []


@pytest.mark.parametrize(
    ("agent", "name"),
    [
        ({"model": "sonnet"}, "anthropic"),
        ({"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}, "aws.bedrock"),
        ({"backend": "gemini"}, "gcp.gemini"),
        ({"backend": "opencode", "model": "xai/grok"}, "x_ai"),
        ({"backend": "acp", "command": ["own", "--key=private"]}, None),
    ],
)
async def test_a_provider_has_the_name_that_the_conventions_give_it(workspace, agent, name):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    config, script = {"agents": {"helper": agent}}, Script({"helper": "ok"})
    tracer = Tracer(provider)
    async with elsabro.open(workspace.root, config=config, on_event=tracer, stand_in=script) as p:
        await p.run(flow)
    [call] = [span for span in exporter.get_finished_spans() if span.name == "invoke_agent helper"]
    assert call.attributes.get("gen_ai.provider.name") == name
