"""The six types of question, for Python flows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import msgspec

from elsabro.model.errors import BadInput
from elsabro.model.interrupts import Display, Field, Option, Question, QuestionType
from elsabro.model.values import convert, to_json


@dataclass(frozen=True)
class TypedQuestion:
    """A question as Python code writes it: the keys of a definition and of its `display` together.

    An option may be just its id.
    """

    type: ClassVar[QuestionType]
    title: str | None = None
    content: Any = None
    data: Any = None
    warning: str | None = None
    files: Sequence[str] | None = None
    errors: Any = None
    attempts: Any = None
    progress: Mapping[str, Any] | None = None
    fields: Sequence[Field | Mapping[str, Any]] | None = None
    options: Sequence[str | Option | Mapping[str, Any]] | None = None
    routes: Mapping[str, str] | None = None
    next: str | None = None
    timeout: float | str | None = None
    """Milliseconds, or a text such as "24h". 0 means never."""
    default: str | None = None
    node_id: str | None = None
    unattended: str | None = None

    def definition(self) -> dict[str, Any]:
        given = {f.name: v for f in fields(self) if (v := getattr(self, f.name)) is not None}
        if self.options is not None:
            given["options"] = [{"id": o} if isinstance(o, str) else o for o in self.options]
        if self.node_id is not None:
            given["nodeId"] = given.pop("node_id")
        shown = given.keys() & set(Display.__struct_fields__)
        display = {name: given.pop(name) for name in sorted(shown)}
        return {"type": self.type, "display": display, **given}


class Approval(TypedQuestion):
    type = "approval"


class Decision(TypedQuestion):
    type = "decision"


class ErrorRecovery(TypedQuestion):
    type = "error_recovery"


class Input(TypedQuestion):
    type = "input"


class Confirmation(TypedQuestion):
    type = "confirmation"


class Checkpoint(TypedQuestion):
    type = "checkpoint"


def read_question(given: TypedQuestion | Mapping[str, Any]) -> Question:
    if not isinstance(given, TypedQuestion | Mapping):
        hint = 'Pass a definition, such as `elsabro.Approval(title="Go on?")`.'
        raise BadInput("INVALID_QUESTION", f"A {type(given).__name__} is no question.", hint)
    definition = given.definition() if isinstance(given, TypedQuestion) else dict(given)
    if "condition" in definition:
        raise BadInput("INVALID_QUESTION", "`condition` is for flow files.", "Use `if` in Python.")
    try:
        question = convert(to_json(definition, "the question"), Question)
    except msgspec.ValidationError as error:
        hint = "Correct the question's definition."
        raise BadInput("INVALID_QUESTION", f"Bad question: {error}", hint) from error
    if any(isinstance(o.recommended, str) for o in (*question.options, *question.display.options)):
        raise BadInput("INVALID_QUESTION", "Templates are for flow files.", "Give True or False.")
    return question
