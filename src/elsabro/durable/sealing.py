"""Encrypting the secrets that are written in a run's flow, settings and agents.

The journal has `[secret:NAME:CIPHERTEXT]` in the place of each. The run's owner has the values.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar, cast

from msgspec import Struct, structs

from elsabro.durable.secrets import Secrets, seal, unseal
from elsabro.model.secret_variables import SEALED, named_secrets
from elsabro.model.state import RunState
from elsabro.model.values import text_of

T = TypeVar("T")

_VARIABLE_MAPS = ("env", "headers")
_REFERENCE = re.compile(r"\{\{.*\}\}|\{%.*%\}|\$\{.+\}", re.DOTALL)


class Seals:
    """The sealed secrets of one run. A value keeps its seal for as long as the run has it."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._values: dict[str, str] = {}
        """For each seal, the secret."""

    def seal(self, definition: T) -> T:
        """Return a flow or an agent as it may be stored. Its own secrets become known."""
        self._secrets.add_variables(named_secrets(written_variables(definition)))
        for value, name in self._secrets.variables_among(_texts(definition)).items():
            if value not in self._values.values() and (token := seal({name: value})):
                self._values[f"[secret:{name}:{token.decode()}]"] = value
        return self.conceal(definition)

    def conceal(self, value: T) -> T:
        """Put in the seals that the run already has."""
        if not self._values:
            return value
        seals = {secret: sealed for sealed, secret in self._values.items()}
        pattern = re.compile("|".join(map(re.escape, sorted(seals, key=len, reverse=True))))
        return cast(T, _map_all(value, lambda text: pattern.sub(lambda m: seals[m[0]], text)))

    def reveal(self, value: T) -> T:
        """Undo `conceal`. Any other seal stays as it is, since a step may have made it up."""
        if not self._values:
            return value
        replace = partial(SEALED.sub, lambda match: self._values.get(match[0], match[0]))
        return cast(T, _map_all(value, replace))

    def decrypt(self, state: RunState) -> None:
        """Learn the secrets that were sealed with this machine's key, under the names they had."""
        for match in seals_in(state):
            for name, value in (unseal(match["token"].encode()) or {}).items():
                self._values[match[0]] = value
                self._secrets.add_variables({value: name})

    def open(self, state: RunState) -> None:
        """Give a state its secrets. One that cannot be decrypted is its namesake variable's."""
        for match in seals_in(state):
            if value := self._secrets.value_of(match["name"]):
                self._values.setdefault(match[0], value)
        state.source, state.agents = self.reveal((state.source, state.agents))


def seals_in(state: RunState) -> list[re.Match[str]]:
    """The secrets of a state's flow, settings and agents that are still sealed."""
    return list(SEALED.finditer("\n".join(_texts((state.source, state.agents)))))


def written_variables(definition: object) -> Iterator[tuple[str, str]]:
    """The variables and headers to which a flow, settings or an agent give a literal value."""
    for key, item in _descendants(definition):
        if key in _VARIABLE_MAPS and isinstance(item, dict):
            for name, value in item.items():
                if not (_REFERENCE.search(text := text_of(value)) or SEALED.search(text)):
                    yield name, text


def _texts(value: object) -> list[str]:
    return [item for _, item in _descendants(value) if isinstance(item, str)]


def _descendants(value: object) -> Iterator[tuple[object, object]]:
    """All that a value holds at any depth, each with its key or index."""
    pending: list[tuple[object, object]] = [(None, value)]
    for key, item in pending:
        yield key, item
        if isinstance(item, Struct):
            pending += structs.asdict(item).items()
        elif isinstance(item, dict):
            pending += item.items()
        elif isinstance(item, list | tuple):
            pending += enumerate(item)


def _map_all(value: Any, convert: Callable[[str], str]) -> Any:
    """A copy of a value in which every text is converted."""
    if type(value) is str:
        return convert(value)
    if isinstance(value, list | tuple):
        return type(value)(_map_all(item, convert) for item in value)
    if isinstance(value, dict):
        return {key: _map_all(item, convert) for key, item in value.items()}
    if isinstance(value, Struct):
        return structs.replace(value, **_map_all(structs.asdict(value), convert))
    return value
