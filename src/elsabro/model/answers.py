"""The rules of questions: their default options, what counts as an answer, and the deadline."""

import math
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import structs

from elsabro.model.errors import BadInput
from elsabro.model.events import Closed
from elsabro.model.interrupts import (
    Field,
    Interrupt,
    InterruptSettings,
    Option,
    Question,
    QuestionType,
)
from elsabro.model.state import closed

STOPS = frozenset({"reject", "cancel", "abort", "stop"})
HOLDS = frozenset({"manual", "pause"})
GATES = frozenset({"approval", "confirmation"})
UNATTENDED, ACCEPT_VERIFIED = "--unattended", "--accept-verified"
"""What history shows as the author of an answer that one of these options gave."""
ACCEPT = "accept"
"""The id of the approval that `--accept-verified` answers."""
HIDDEN = "[secret]"

DEFAULT_OPTIONS = {
    "approval": {"approve": "Approve", "modify": "Ask for changes", "reject": "Reject"},
    "decision": {},
    "error_recovery": {
        "retry": "Try again",
        "manual": "Pause while I fix it by hand",
        "skip": "Skip this step",
        "abort": "End the run",
    },
    "input": {"submit": "Submit", "cancel": "Cancel the run"},
    "confirmation": {"confirm": "Confirm", "cancel": "Cancel"},
    "checkpoint": {"continue": "Continue", "pause": "Pause", "stop": "Stop the run"},
}
_AT_EXPIRY: dict[QuestionType, str | None] = {
    "approval": "reject",
    "confirmation": "cancel",
    "error_recovery": "manual",
}
_FEEDBACK = Field(id="feedback", label="What should change?")


def complete(question: Question) -> Question:
    """Check a definition, and fill in its options, their labels and the `feedback` field."""
    labels = DEFAULT_OPTIONS[question.type]
    given = question.options or question.display.options or [Option(id=id) for id in labels]
    options = [o if o.label else structs.replace(o, label=labels.get(o.id, o.id)) for o in given]
    ids = [option.id for option in options]
    fields = question.display.fields
    if not ids:
        raise _invalid("A decision needs `options`.")
    if question.options and question.display.options:
        raise _invalid("`options` stands both in the question and in its `display`.")
    if len(set(ids)) < len(ids) or len({field.id for field in fields}) < len(fields):
        raise _invalid("Two options, or two fields, have the same id.")
    for name in (question.default, question.unattended, *question.routes):
        if name is not None and name not in ids:
            raise _invalid(f"{name!r} is not among the options: {', '.join(ids)}.")
    fields = [_checked(field) for field in fields]
    if question.unattended == "modify":
        raise _invalid("`unattended` cannot be `modify`, which needs a person's feedback.")
    for field in fields if question.unattended not in (None, *STOPS) else ():
        if field.required and field.default is None:
            raise _invalid(f"`unattended` has no value for the required field {field.id!r}.")
    if "modify" in ids and all(field.id != _FEEDBACK.id for field in fields):
        fields = [*fields, _FEEDBACK]
    display = structs.replace(question.display, fields=fields, options=[])
    return structs.replace(question, options=options, display=display)


def _checked(field: Field) -> Field:
    """Return the field with its default checked like an answer, since a deadline may use it as
    one."""
    if field.type == "select" and not field.options:
        raise _invalid(f"The select field {field.id!r} needs `options`.")
    if field.default is None:
        return field
    if field.type == "secret":
        raise _invalid(f"The secret field {field.id!r} cannot have a default.")
    return structs.replace(field, default=_read_field(field, field.default))


def for_its_secrets(question: Question, earlier: Interrupt) -> tuple[Question, dict[str, Any]]:
    """Return a question that asks again for erased secrets alone, and the rest of its earlier
    answer.

    The rest cannot change, since later steps and approvals depend on it.
    """
    fields = [field for field in earlier.display.fields if field.type == "secret"]
    options = [o for o in earlier.options if o.id in STOPS or earlier.response in (None, o.id)]
    stands = {k: v for k, v in earlier.data.items() if all(k != field.id for field in fields)}
    display = structs.replace(question.display, fields=fields)
    return structs.replace(question, display=display, options=options), stands


def _invalid(message: str) -> BadInput:
    return BadInput("INVALID_QUESTION", message, "Correct the question's definition.")


def route(question: Question, response: str) -> str | None:
    """Where an answer leads. The definition's own `next` is only for answers that go on."""
    option = next(option for option in question.options if option.id == response)
    goes_on = response not in STOPS and response not in ("modify", "retry", "manual")
    return question.routes.get(response) or option.next or (question.next if goes_on else None)


def default_at_expiry(
    question: Question, settings: InterruptSettings, *, destructive: bool
) -> str | None:
    """Return the option that applies at the deadline, if any.

    `destructive` is true if the step in question has begun a destructive call.
    """
    default = question.default or {**_AT_EXPIRY, **settings.defaults}.get(question.type)
    if not settings.enabled and question.type in GATES and default not in STOPS:
        return None
    unknown = question.trigger == "outcome_unknown"
    if (destructive and default in ("retry", "modify")) or (unknown and default == "manual"):
        return None  # only a person's answer runs a destructive step a second time
    return default if any(option.id == default for option in question.options) else None


def expiry(interrupt: Interrupt, key: str, now: float) -> Closed | None:
    """Return the outcome that the deadline gives a question, or None if it has not passed."""
    if interrupt.status != "pending" or interrupt.expires_at is None:
        return None
    if (at := interrupt.expires_at.timestamp()) > now:
        return None
    if interrupt.default is None:
        return Closed(key, interrupt.id, "cancelled", timed_out=True, reason="timeout", at=at)
    data = {f.id: f.default for f in interrupt.display.fields if f.default is not None}
    return Closed(key, interrupt.id, "resolved", interrupt.default, data, timed_out=True, at=at)


def as_of(interrupt: Interrupt, now: float) -> Interrupt:
    """Return the question as it stands at a time: an overdue one is expired, even if no process has
    acted on it."""
    event = expiry(interrupt, "", now)
    return closed(interrupt, event) if event else interrupt


def read_answer(
    interrupt: Interrupt, response: str, given: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, str]]:
    """Check an answer. Returns the fields as they may be shown, and the secrets among them."""
    options = [option.id for option in interrupt.options]
    if response not in options:
        raise BadInput(
            "INVALID_OPTION",
            f"{response!r} is not an option of {interrupt.id}.",
            f"Choose one of: {', '.join(options)}.",
        )
    fields = {field.id: field for field in interrupt.display.fields}
    for name in given.keys() - fields.keys():
        hint = f"Its fields are: {', '.join(fields)}." if fields else "It takes no fields."
        raise BadInput("INVALID_FIELD", f"{interrupt.id} has no field {name!r}.", hint)
    data, secrets = {}, {}
    for name, field in fields.items():
        value = given.get(name)
        value = field.default if value is None or value == "" else value
        if value is None:
            if field.required and response not in STOPS:
                flag = "--field-file {}=PATH" if field.type == "secret" else "--field {}=VALUE"
                hint = f"Give it with {flag.format(name)}."
                raise BadInput("MISSING_FIELD", f"The field {name!r} is required.", hint)
        elif field.type == "secret":
            data[name], secrets[name] = HIDDEN, _read_field(field, value)
        else:
            data[name] = _read_field(field, value)
    if (
        response == "modify"
        and _FEEDBACK.id in fields
        and not str(data.get("feedback", "")).strip()
    ):
        hint = "Say what should change, with --field feedback=TEXT."
        raise BadInput("MISSING_FIELD", "`modify` needs feedback.", hint)
    return data, secrets


_WORDS = {"true": True, "yes": True, "false": False, "no": False}


def _read_field(field: Field, value: Any) -> Any:
    """Check one field of an answer.

    Text is converted to the field's type, since a command line gives only text.
    """
    wanted = "text"
    match field.type:
        case "number":
            wanted = "a number"
            try:
                number = msgspec.convert(value, int | float, strict=False)
                if math.isfinite(number):
                    return number
            except (msgspec.ValidationError, OverflowError):
                pass
        case "boolean":
            wanted = "true or false"
            if (truth := _WORDS.get(str(value).lower())) is not None:
                return truth
        case "select":
            wanted = f"one of: {', '.join(field.options)}"
            if value in field.options:
                return value
        case _ if isinstance(value, str):
            return value.encode(errors="backslashreplace").decode()
    shown = "That" if field.type == "secret" else repr(value)
    raise BadInput(
        "INVALID_FIELD", f"{shown} does not fit the field {field.id!r}.", f"Give {wanted}."
    )
