"""What a dry run has in place of agents, commands and people: stubs, or else made-up values."""

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from msgspec import UNSET

from elsabro.agents.protocol import Request
from elsabro.api.script import ANY, InTurn, Script, failure
from elsabro.engine.scope import current
from elsabro.model import shapes
from elsabro.model.annotations import hints_of, schema_of
from elsabro.model.answers import HOLDS, STOPS
from elsabro.model.interrupts import Field, Interrupt
from elsabro.model.keys import lineage
from elsabro.model.problems import Place
from elsabro.model.samples import sample_of
from elsabro.model.values import Config, Json

_AGAIN = frozenset({"modify", "retry", *HOLDS})
_MAX_REPEATS = 10
"""How often a question gets an answer that only leads back to it."""


class Failure(Config, frozen=True):
    kind: Literal["transient", "auth", "invalid"] = "invalid"
    message: str = "A stubbed failure."


class Stub(Config, frozen=True):
    output: Any = UNSET
    error: Failure | str | None = None
    answer: str | None = None
    fields: dict[str, Any] = {}

    def line(self) -> Any:
        if self.error is None:
            return self.output
        given = Failure(message=self.error) if isinstance(self.error, str) else self.error
        return failure(given.kind, given.message)


def read_stubs(value: Json, is_question: bool, place: Place) -> list[Stub]:
    """A node's stubs, one for each visit. Any other value is its output, or a question's option."""

    def is_stub(entry: Json) -> bool:
        return isinstance(entry, dict) and bool(entry) and entry.keys() <= {*Stub.__struct_fields__}

    if isinstance(value, list) and value and (is_question or all(map(is_stub, value))):
        entries = enumerate(value)
        return [stub for i, entry in entries for stub in read_stubs(entry, is_question, place / i)]
    if is_question and isinstance(value, str):
        return [Stub(answer=value)]
    return [shapes.read(value, Stub, place) if is_question or is_stub(value) else Stub(value)]


class Stubs(Script):
    """Nothing is left to the real thing. `returns` has made-up results of fallbacks' functions."""

    def __init__(self, stubs: Mapping[str, list[Stub]], returns: Mapping[str, Json]) -> None:
        super().__init__({ANY: self._reply}, nodes={ANY: None, **returns})
        self._given: dict[str, InTurn] = {}
        self._times: Counter[tuple[str | None, str]] = Counter()
        for node, turns in stubs.items():
            if lines := [stub.line() for stub in turns if stub.line() is not UNSET]:
                self.nodes[node] = InTurn(*lines)
            if given := [stub for stub in turns if stub.answer or stub.fields]:
                self._given[node] = InTurn(*given)

    def action(
        self, node: str | None, function: Callable[..., Any] | None
    ) -> Callable[[], Awaitable[Json]] | None:
        if function is None or node in self.nodes:
            return super().action(node, function)
        return partial(self.play, _made_up_result(function))

    async def _reply(self, request: Request) -> Json:
        """The stub of a `collab` node has fields for all its members' replies."""
        made = sample_of(request.schema) if request.schema else f"(a reply of {request.agent})"
        scope = current()
        around = (scope.run.state.steps.get(key) for key in lineage(scope.key))
        team = next((s.node for s in around if s and s.kind == "collab" and s.node), None)
        if team not in self.nodes:
            return made
        given = await self.play(self.nodes[team])
        if isinstance(made, dict) and isinstance(given, dict):
            known = (request.schema or {}).get("properties", given)
            return made | {key: value for key, value in given.items() if key in known}
        return given if type(given) is type(made) else made

    def answer(self, interrupt: Interrupt) -> tuple[str, dict[str, Any]]:
        stub = self._next(self._given.get(interrupt.node_id or "")) or Stub()
        ids = [option.id for option in interrupt.options]
        option = stub.answer
        # A node may ask several questions. An option of another one is not meant for this.
        if option not in ids and interrupt.trigger not in (None, "before", "after"):
            option = None
        if option in _AGAIN and self._count(interrupt, option) > _MAX_REPEATS:
            option = None
        fields = {f.id: _made_up(f) for f in interrupt.display.fields if f.required}
        if (option := option or self._default(interrupt)) == "modify":
            fields["feedback"] = "(the field feedback)"
        return option, fields | stub.fields

    def _default(self, interrupt: Interrupt) -> str:
        """The way on. If the question comes back, the next option is tried."""
        options = sorted(interrupt.options, key=lambda option: not option.recommended)
        onward = [o.id for o in options if o.id not in STOPS and o.id not in _AGAIN]
        stops = [o.id for o in options if o.id in STOPS]
        if interrupt.type == "error_recovery" and interrupt.trigger != "on_max_iterations":
            onward = stops or onward
        choices = onward or stops or [option.id for option in options]
        return choices[(self._count(interrupt, "") - 1) % len(choices)]

    def _count(self, interrupt: Interrupt, what: str) -> int:
        self._times[interrupt.node_id, what] += 1
        return self._times[interrupt.node_id, what]


def _made_up_result(function: Callable[..., Any]) -> Json:
    with suppress(TypeError, KeyError, AttributeError):  # it declares no type that JSON has
        return sample_of(schema_of(hints_of(function)["return"]))
    return None


def _made_up(field: Field) -> Json:
    if field.default is not None:
        return field.default
    made = {"number": 1, "boolean": True, "select": field.options and field.options[0]}
    return made.get(field.type, f"(the field {field.id})")
