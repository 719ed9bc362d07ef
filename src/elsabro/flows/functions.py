"""Python functions as flows."""

import inspect
import sys
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar, overload

import msgspec

from elsabro import durable
from elsabro.config import parse_settings
from elsabro.context import Context
from elsabro.model.annotations import Text, hints_of
from elsabro.model.errors import BadInput, ElsabroError, did_you_mean
from elsabro.model.events import Source
from elsabro.model.mentions import agents_named
from elsabro.model.problems import Problem, refusal
from elsabro.model.settings import merge
from elsabro.model.values import convert, decode_hook, digest, to_json

FlowFunction = Callable[..., Awaitable[Any]]
F = TypeVar("F", bound=FlowFunction)

_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_OPTIONS = "__elsabro_flow__"


@overload
def flow(function: F, /) -> F: ...
@overload
def flow(
    *, name: str | None = None, config: Mapping[str, Any] | None = None
) -> Callable[[F], F]: ...
def flow(
    function: Any = None, /, *, name: str | None = None, config: Mapping[str, Any] | None = None
) -> Any:
    """Mark `async def f(ctx, ...)` as a flow. Its other parameters are its inputs.

    `config` is merged over the project's settings. It stays a function, so one flow can await
    another.
    """
    if function is None:
        return partial(flow, name=name, config=config)
    _parameters(function)
    match config:
        case {"notify": {"urls": _}}:
            message = "A flow's `config` is stored with its runs, so it cannot hold `notify.urls`."
            raise BadInput("INVALID_SETTINGS", message, "Move them to a settings file.")
    setattr(function, _OPTIONS, (name, to_json(dict(config or {}), "config")))
    return function


@lru_cache(maxsize=256)
def _parameters(function: FlowFunction) -> dict[str, inspect.Parameter]:
    parameters = list(inspect.signature(function).parameters.values())
    if not inspect.iscoroutinefunction(function) or not parameters:
        name = getattr(function, "__name__", function)
        hint = f"Write it as `async def {name}(ctx, ...)`."
        raise BadInput("INVALID_FLOW", f"{name} is not a flow.", hint)
    return {parameter.name: parameter for parameter in parameters[1:]}


@lru_cache(maxsize=256)
def reference(function: FlowFunction, root: Path) -> str:
    """How another process finds the function."""
    inner = inspect.unwrap(function)
    if inner.__globals__.get("__package__") and inner.__module__ != "__main__":
        return f"{inner.__module__}:{inner.__qualname__}"
    path = Path(inner.__code__.co_filename).resolve()
    return f"{path.relative_to(root) if path.is_relative_to(root) else path}:{inner.__qualname__}"


@lru_cache(maxsize=256)
def _code_digest(function: FlowFunction) -> str:
    """A digest of the file that defines the function, or of its bytecode if it has no file."""
    code = inspect.unwrap(function).__code__
    try:
        return digest(Path(code.co_filename).read_bytes().hex())
    except OSError:
        return digest(code.co_code.hex())


def source_of(
    function: FlowFunction, root: Path, config: dict[str, Any], default_agent: str | None
) -> Source:
    _parameters(function)
    name, own = getattr(function, _OPTIONS, (None, {}))
    source = Source(
        "python",
        name or function.__name__,
        reference(function, root),
        config=merge(config, own) if own else config,
        default_agent=default_agent,
        code=_code_digest(function),
        python=_PYTHON,
    )
    return _with_agents(source, named, root) if (named := agents_named(function)) else source


def _with_agents(source: Source, lines: Mapping[str, int], root: Path) -> Source:
    from elsabro.agents.registry import Registry

    registry = Registry(root, parse_settings(source.config), source.default_agent)
    agents, problems = {}, []
    for name, line in lines.items():
        try:
            agents[name] = registry.resolve(name)
        except BadInput as error:
            problems.append(Problem(source.ref.rpartition(":")[0], line, error.message, error.hint))
    if problems:
        raise refusal("INVALID_FLOW", problems)
    return msgspec.structs.replace(source, agents=agents)


def named_parameters(function: FlowFunction) -> dict[str, inspect.Parameter]:
    """Its inputs: all parameters but `ctx`, `*args` and `**kwargs`."""
    every = _parameters(function).items()
    return {name: p for name, p in every if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}


def bind_inputs(function: FlowFunction, given: Mapping[str, Any]) -> dict[str, Any]:
    """Check inputs against the function's parameters, and return them as JSON."""
    named = named_parameters(function)
    if not any(p.kind is p.VAR_KEYWORD for p in _parameters(function).values()):
        for name in given.keys() - named.keys():
            hint = did_you_mean(name, named) or f"Its inputs are: {', '.join(named) or 'none'}."
            raise BadInput("INVALID_INPUT", f"{function.__name__} has no input {name!r}.", hint)
    for name, parameter in named.items():
        if name not in given and parameter.default is parameter.empty:
            hint = f"Give it with -i {name}=VALUE."
            raise BadInput("INVALID_INPUT", f"The input {name!r} is required.", hint)
    kinds = hints_of(function)
    return {name: _bind(name, value, kinds.get(name, Any)) for name, value in given.items()}


def _bind(name: str, value: Any, kind: Any) -> Any:
    try:
        stored = to_json(value, f"the input {name!r}")
        try:
            convert(stored, kind)
        except msgspec.ValidationError:
            if not isinstance(value, Text):
                raise
            msgspec.json.decode(stored, type=kind, dec_hook=decode_hook)
            return msgspec.json.decode(stored)
    except ElsabroError as error:
        raise BadInput("INVALID_INPUT", error.message, error.hint) from error
    except msgspec.DecodeError as error:
        wanted = getattr(kind, "__name__", kind)
        message = f"The input {name!r} is no {wanted}: {error}"
        raise BadInput("INVALID_INPUT", message, "Lists and maps are written as JSON.") from error
    return stored


async def execute(function: FlowFunction, inputs: dict[str, Any]) -> Any:
    kinds = hints_of(function)
    typed = {name: convert(to_json(value), kinds.get(name, Any)) for name, value in inputs.items()}
    durable.check_replay(_code_digest(function), _PYTHON)
    with durable.flow_code():
        return await function(Context(), **typed)
