"""Runs, nodes and agent calls as OpenTelemetry spans, made from a run's events."""

import json
import os
import re
from dataclasses import dataclass, field

from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode, TracerProvider

from elsabro.model import events as e
from elsabro.model.agents import AgentSpec, Usage
from elsabro.model.errors import ErrorInfo
from elsabro.model.ids import RunId
from elsabro.model.keys import lineage, parent_of
from elsabro.model.state import RunState
from elsabro.model.version import __version__
from elsabro.processes import environment

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_CLAUDE_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": "aws.bedrock",
    "CLAUDE_CODE_USE_VERTEX": "gcp.vertex_ai",
    "CLAUDE_CODE_USE_FOUNDRY": "azure.ai.inference",
}
_VENDORS = {
    "amazon-bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "google": "gcp.gemini",
    "google-cloud": "gcp.vertex_ai",
    "google-vertex": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
"""Those that the conventions call by another name."""


@dataclass
class _Open:
    """One run's open spans, by key. The run's own has the key ""."""

    spans: dict[str, Span]
    usage: dict[str, Usage] = field(default_factory=dict)


class Tracer:
    """Pass one as `on_event`. Each stretch of a run, from a start to a stop, is one trace."""

    def __init__(
        self, provider: TracerProvider | None = None, *, prompts: bool | None = None
    ) -> None:
        self._tracer = trace.get_tracer("elsabro", __version__, provider)
        self._prompts = os.getenv(_CAPTURE, "").lower() == "true" if prompts is None else prompts
        self._runs: dict[RunId, _Open] = {}

    def __call__(self, state: RunState, event: e.Event) -> None:
        if isinstance(event, e.RunStarted):
            self._start_run(state)
        if (run := self._runs.get(state.id)) is None:
            return
        match event:
            case e.StepStarted() if event.node or event.kind == "agent":
                self._start_step(run, state, event)
            case e.Note(name="agent.request") if span := run.spans.get(event.key):
                self._describe_call(
                    span, event, state.agents.get(state.steps[event.key].agent or "")
                )
            case e.Spent() if span := run.spans.get(event.key):
                usage = run.usage[event.key] = run.usage.get(event.key, Usage()) + event.usage
                span.set_attribute("gen_ai.usage.input_tokens", usage.input_tokens)
                span.set_attribute("gen_ai.usage.output_tokens", usage.output_tokens)
                if usage.cost_usd is not None:
                    span.set_attribute("elsabro.cost_usd", usage.cost_usd)
            case e.StepFinished() if span := run.spans.pop(event.key, None):
                if self._prompts and run.usage.get(event.key) and not event.error:
                    reply = state.steps[event.key].output
                    span.set_attribute("gen_ai.output.messages", _messages("assistant", reply))
                run.usage.pop(event.key, None)
                self._end(span, event.status, event.error)
            case e.RunStopped():
                for key, span in reversed(self._runs.pop(state.id).spans.items()):
                    self._end(span, event.status, None if key else event.error)

    def _start_run(self, state: RunState) -> None:
        attributes = {
            "gen_ai.operation.name": "invoke_workflow",
            "gen_ai.workflow.name": state.source.name,
            "elsabro.run.id": state.id,
        }
        span = self._tracer.start_span(
            f"invoke_workflow {state.source.name}", attributes=attributes
        )
        self._runs[state.id] = _Open({"": span})

    def _start_step(self, run: _Open, state: RunState, event: e.StepStarted) -> None:
        outer = (run.spans[key] for key in lineage(parent_of(event.key)) if key in run.spans)
        parent = trace.set_span_in_context(next(outer, run.spans[""]))
        attributes = {"elsabro.run.id": str(state.id), "elsabro.step.key": event.key}
        if event.node:
            name, kind = event.node, SpanKind.INTERNAL
            attributes["elsabro.node.type"] = event.kind
        else:
            name, kind = f"invoke_agent {event.agent}", SpanKind.CLIENT
            attributes["gen_ai.operation.name"] = "invoke_agent"
            attributes["gen_ai.agent.name"] = event.agent or ""
        run.spans[event.key] = self._tracer.start_span(name, parent, kind, attributes)

    def _describe_call(self, span: Span, request: e.Note, spec: AgentSpec | None) -> None:
        if model := request.data.get("model"):
            span.set_attribute("gen_ai.request.model", model)
        if spec and (provider := _provider_name(spec, model)):
            span.set_attribute("gen_ai.provider.name", provider)
        if self._prompts:
            span.set_attribute("gen_ai.input.messages", _messages("user", request.data["prompt"]))

    def _end(self, span: Span, status: str, error: ErrorInfo | None) -> None:
        span.set_attribute("elsabro.status", str(status))
        if error and status == "FAILED":
            span.set_attribute("error.type", error.code)
            span.set_status(StatusCode.ERROR, error.message if self._prompts else error.code)
        span.end()


def _provider_name(spec: AgentSpec, model: str | None) -> str | None:
    """The conventions' name for whoever serves an agent's model, where that can be told."""
    if spec.backend == "claude":
        env = environment(spec.env)
        clouds = (name for switch, name in _CLAUDE_CLOUDS.items() if env.get(switch, "0") != "0")
        return next(clouds, "anthropic")
    if spec.backend == "codex":
        return "openai"
    prefix = re.match(r"[\w-]+(?=[:/])", model or "")
    vendor = prefix[0] if prefix else None
    if spec.backend == "model" and spec.base_url:  # the API that it speaks
        vendor = "anthropic" if vendor == "anthropic" else "openai"
    elif spec.backend == "model":
        vendor = vendor or "anthropic"
    elif spec.backend != "acp":
        return spec.provider
    elif any("gemini" in os.path.basename(word) for word in spec.command or ()):
        vendor = "google"
    return vendor and _VENDORS.get(vendor, vendor)


def _messages(role: str, content: object) -> str:
    text = content if isinstance(content, str) else json.dumps(content)
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def exporting() -> list[Tracer]:
    """A tracer that sends by OTLP over HTTP, unless the `OTEL_*` variables ask for another way."""
    protocol = os.getenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.getenv(
        "OTEL_EXPORTER_OTLP_PROTOCOL"
    )
    if protocol == "grpc" or "otlp" not in (os.getenv("OTEL_TRACES_EXPORTER") or "otlp"):
        return []
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider as Provider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    service = {"service.name": os.environ.get("OTEL_SERVICE_NAME", "elsabro")}
    provider = Provider(resource=Resource.create(service))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return [Tracer(provider)]
