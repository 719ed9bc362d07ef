"""One module a back end. Each is imported on first use, since its library takes seconds."""

from importlib import import_module
from importlib.util import find_spec
from typing import cast

from elsabro.agents.protocol import Backend
from elsabro.model.agents import AgentSpec
from elsabro.model.errors import BadInput
from elsabro.model.extras import install_hint

_EXTRAS = {
    "claude": ("claude_agent_sdk", "claude"),
    "model": ("pydantic_ai", "models"),
    "acp": ("genai_prices", "acp"),
    "codex": ("codex_cli_bin", "codex"),
}


def backend_for(spec: AgentSpec) -> Backend:
    """Keep it for as long as a run calls that agent: it remembers what it has loaded."""
    name = spec.backend or "claude"
    if name in _EXTRAS and find_spec(_EXTRAS[name][0]) is None:
        raise BadInput(
            "AGENT_UNAVAILABLE",
            f"The `{name}` back end is not installed.",
            install_hint(f"elsabro[{_EXTRAS[name][1]}]"),
        )
    module = import_module(f"{__name__}.{name}")
    return cast(Backend, getattr(module, f"{name.title()}Backend")())
