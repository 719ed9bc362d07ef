"""One request to a model's API, through pydantic-ai. The model has no tools."""

import asyncio
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from elsabro.agents import text
from elsabro.agents.failures import classify, failure
from elsabro.agents.protocol import Backend, Reply, Request, Session
from elsabro.model.agents import AgentSpec, Usage
from elsabro.model.errors import BadInput, ElsabroError
from elsabro.model.extras import install_hint
from elsabro.processes import environment
from elsabro.processes.output import Lines

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelResponse
    from pydantic_ai.models import Model
    from pydantic_ai.settings import ModelSettings

_ALIASES = {"opus": "claude-opus-5-6", "sonnet": "claude-sonnet-5-6", "haiku": "claude-haiku-5-5"}
_BUNDLED = ("anthropic", "openai")
"""The vendors whose clients the extra installs."""


class ModelBackend(Backend):
    streams = True

    def check(self, name: str, spec: AgentSpec, root: Path) -> None:
        # What is known of a bundled vendor can be checked without seconds of imports.
        if _Endpoint(name, spec, spec.model).vendor not in _BUNDLED:
            _Endpoint(name, spec, spec.model).connect()

    async def call(self, spec: AgentSpec, request: Request, session: Session) -> Reply:
        endpoint = _Endpoint(request.agent, spec, request.model or spec.model)
        async with await asyncio.to_thread(endpoint.connect) as model:
            response = await _ask(model, endpoint.settings(spec), request, session)
        if (used := response.usage).input_tokens or used.output_tokens:  # some servers omit them
            cost = None
            with suppress(LookupError, ValueError, AssertionError):  # a model with no known price
                cost = float(response.cost().total_price)
            session.spent(Usage(0, cost, used.input_tokens, used.output_tokens))
        if response.finish_reason == "length":
            message = f"The reply of {request.agent} was cut off at the model's token limit."
            raise ElsabroError("INVALID_OUTPUT", message, "Raise `maxTokens`, or ask for less.")
        if response.finish_reason == "content_filter":
            raise failure(request.agent, "INVALID_REQUEST", "the model refused to answer.")
        if not _has_reason(response):
            raise failure(request.agent, "UNAVAILABLE", "the stream ended before the reply did.")
        if response.finish_reason == "error" or not response.text:
            raise failure(request.agent, "TRANSIENT", "the model gave no reply.")
        if request.schema is None:
            return Reply(response.text)
        value = text.value_of(response.text, text.wrapped(request.schema))
        return Reply(text.unwrapped(value, request.schema))

    def address(self, spec: AgentSpec) -> str | None:
        return _Endpoint("", spec, spec.model).url


def _has_reason(response: "ModelResponse") -> bool:
    """True if the server said why the reply ended. For chat completions the library assumes so."""
    said = (response.provider_details or {}).get("finish_reason")
    return bool(said or (response.finish_reason and response.provider_name != "openai"))


class _Endpoint:
    """Where a model is, and the key to it."""

    def __init__(self, agent: str, spec: AgentSpec, model: str | None) -> None:
        self._agent = agent
        env = environment(spec.env)
        vendor, colon, name = (model or "").partition(":")
        self._is_local = bool(spec.base_url) and not (colon and vendor in _BUNDLED)
        if self._is_local:  # a name such as `qwen3:8b`
            vendor, name = "openai", model or ""
            env = {key: env[key] for key in spec.env}  # OpenAI's key is not for that server
        elif not colon:
            vendor, name = "anthropic", _ALIASES.get(vendor, vendor)
            if not name.startswith("claude"):
                hint = "Write VENDOR:MODEL, as in `openai:gpt-6.1-sol`, or give a `baseUrl`."
                raise self._unavailable(f"no vendor is known for {name!r}", hint)
        self.vendor, self._name = vendor, name
        prefix = vendor.partition("-")[0].upper()
        self.url = spec.base_url or env.get(f"{prefix}_BASE_URL")
        self._key = env.get(f"{prefix}_API_KEY") or (self.url and "none")
        if not self._key and vendor in _BUNDLED:
            raise self._unavailable("it has no key", f"Run `export {prefix}_API_KEY=…`.")
        if self.url and not self.url.startswith(("http://", "https://")):
            hint = "Write `baseUrl` in full, as in http://localhost:11434/v1."
            raise self._unavailable(f"{self.url!r} is no URL", hint)

    def settings(self, spec: AgentSpec) -> "ModelSettings":
        settings = self._limit(spec.max_tokens)
        if spec.effort:
            settings["thinking"] = "xhigh" if spec.effort == "max" else spec.effort
        return settings

    def _limit(self, tokens: int | None) -> "ModelSettings":
        if tokens is None:
            return {}
        # OpenAI's client says `max_completion_tokens`, which Ollama silently ignores.
        return {"extra_body": {"max_tokens": tokens}} if self._is_local else {"max_tokens": tokens}

    def connect(self) -> "Model":
        from pydantic_ai.exceptions import UserError
        from pydantic_ai.models import infer_model

        # Chat completions is the API that other servers imitate.
        kind = "openai-chat" if self.vendor == "openai" else self.vendor
        try:
            return infer_model(f"{kind}:{self._name}", self._provider)
        except (UserError, ValueError, TypeError, ImportError) as error:
            missing = install_hint("pydantic-ai-slim[VENDOR]")
            hint = f"Check its `model`. Is the vendor's package missing? {missing}"
            raise self._unavailable(str(error).rstrip("."), hint) from error

    def _provider(self, name: str) -> Any:
        from pydantic_ai.providers import infer_provider_class

        given = {"api_key": self._key, "base_url": self.url}
        provider = infer_provider_class(name)(**{k: v for k, v in given.items() if v})
        if hasattr(provider.client, "max_retries"):
            provider.client.max_retries = 0
        return provider

    def _unavailable(self, why: str, hint: str) -> BadInput:
        return BadInput(
            "AGENT_UNAVAILABLE", f"The agent {self._agent!r} cannot start: {why}.", hint
        )


async def _ask(
    model: "Model", settings: "ModelSettings", request: Request, session: Session
) -> "ModelResponse":
    from pydantic_ai import exceptions, messages
    from pydantic_ai.direct import model_request_stream
    from pydantic_ai.models import ModelRequestParameters
    from pydantic_ai.output import OutputObjectDefinition

    schema = None if request.schema is None else text.wrapped(request.schema)
    parameters = ModelRequestParameters()
    # Anthropic's own mode takes only a subset of JSON Schema, so there the prompt alone asks.
    native = model.system == "openai" and model.profile.get("supports_json_schema_output")
    if schema and native and text.api_takes(schema):
        wanted = OutputObjectDefinition(schema, "reply", strict=False)
        parameters = ModelRequestParameters(output_mode="native", output_object=wanted)
    prompt = text.paragraphs(request.prompt, text.schema_note(schema))
    lines = Lines(partial(session.activity, "text"))
    try:
        async with model_request_stream(
            model,
            [messages.ModelRequest.user_text_prompt(prompt, instructions=request.instructions)],
            model_settings=settings,
            model_request_parameters=parameters,
        ) as stream:
            async for event in stream:
                session.activity("log", "")
                match event:
                    case (
                        messages.PartStartEvent(part=messages.TextPart(content=said))
                        | messages.PartDeltaEvent(delta=messages.TextPartDelta(content_delta=said))
                    ) if said:
                        lines(said.encode(errors="replace"))
            lines(b"")
            return stream.get()
    except exceptions.ModelAPIError as error:
        # Its kind says more than its status, and an error in mid-stream has none.
        if isinstance(
            error, exceptions.ModelAuthenticationError | exceptions.ModelQuotaExceededError
        ):
            code = "AUTH"
        elif isinstance(error, exceptions.ModelRequestRejectedError):
            code = "INVALID_REQUEST"
        else:
            status = getattr(error, "status_code", None)
            code = classify(str(error), status)
            if code == "TRANSIENT" and status in (None, 200):  # the connection, or the stream
                code = "UNAVAILABLE"
        wait = error.retry_after and error.retry_after * 1000
        raise failure(request.agent, code, str(error), wait) from error
    except exceptions.AgentRunError as error:
        raise failure(request.agent, "TRANSIENT", str(error)) from error
    except exceptions.UserError as error:
        raise failure(request.agent, "INVALID_REQUEST", str(error)) from error
