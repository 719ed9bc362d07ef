"""Questions and values as plain text, for channels that have nothing richer."""

import re
import shlex
from collections.abc import Sequence

from elsabro.model.interrupts import Field, Interrupt, Option
from elsabro.model.values import Json, text_of

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])")


def printable(text: str) -> str:
    """Return the text with control characters spelt out, so that it cannot steer a terminal or hide
    in it."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def markdown_text(text: str) -> str:
    """One line of Markdown in which nothing is markup, and no `@name` calls anybody."""
    escaped = _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
    return re.sub(r"(?<!\w)@(?=\w)", "@&#8203;", escaped)


def first_few(names: Sequence[str], most: int = 5) -> str:
    """The first names of a list, and how many more it has."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def outline_text(value: Json, indent: str = "") -> str:
    """A JSON value as indented lines, in full."""
    if isinstance(value, dict) and value:
        parts = [(f"{key}:", item) for key, item in value.items()]
    elif isinstance(value, list) and value:
        parts = [("-", item) for item in value]
    else:
        text = text_of(value)
        return "\n".join(indent + line for line in printable(text).split("\n"))
    lines = []
    for label, item in parts:
        body = outline_text(item, indent + "  ")
        nested = label != "-" and ("\n" in body or (isinstance(item, dict | list) and item))
        joined = f"\n{body}" if nested else f" {body[len(indent) + 2 :]}"
        lines.append(f"{indent}{printable(label)}{joined}")
    return "\n".join(lines)


def question_sections(interrupt: Interrupt) -> dict[str, Json]:
    """All that a question shows between its title and its options, by heading."""
    display = interrupt.display
    sections = {
        "": display.content,
        "Warning": display.warning,
        "Details": display.data,
        "Files": display.files,
        "Errors": display.errors,
        "Attempts": display.attempts,
        "Done": display.progress and display.progress.completed,
        "Remaining": display.progress and display.progress.remaining,
        "Finished by a fallback": interrupt.degraded or None,
        "Changed since this was asked": interrupt.changed_files or None,
    }
    return {heading: value for heading, value in sections.items() if value is not None}


def question_title(interrupt: Interrupt) -> str:
    kind = interrupt.type.replace("_", " ").capitalize()
    untitled = f"{kind}: {interrupt.node_id}" if interrupt.node_id else kind
    return printable(interrupt.display.title or untitled)


def answer_command(interrupt: Interrupt) -> str:
    suggested = min(interrupt.options, key=lambda option: not option.recommended).id
    words = ["elsabro", "interrupt", "respond", interrupt.id, suggested]
    for field in interrupt.display.fields:
        needed = field.required or (suggested, field.id) == ("modify", "feedback")
        if needed and field.default is None:
            secret = field.type == "secret"
            words += (
                ["--field-file", f"{field.id}=-"] if secret else ["--field", f"{field.id}=VALUE"]
            )
    return printable(shlex.join(words))


def field_traits(field: Field) -> str:
    traits = [" | ".join(field.options) or field.type, *["required"] * field.required]
    traits += [] if field.default is None else [f"default {outline_text(field.default)}"]
    return ", ".join(traits)


def label_of(option: Option) -> str:
    marks = " (recommended)" * bool(option.recommended) + " (dangerous)" * (
        option.style == "danger"
    )
    return f"{option.label or option.id}{marks}"


def at_deadline(interrupt: Interrupt) -> str:
    return f"{interrupt.default!r} applies" if interrupt.default else "the run is cancelled"


def question_text(interrupt: Interrupt) -> str:
    lines = [f"{question_title(interrupt)} ({interrupt.id}, {interrupt.run_id})"]
    for heading, value in question_sections(interrupt).items():
        lines.append(f"{heading}:\n{outline_text(value, '  ')}" if heading else outline_text(value))
    if interrupt.display.fields:
        lines.append("Fields:")
    for field in interrupt.display.fields:
        lines.append(printable(f"  {field.id}: {field.label or field.id} ({field_traits(field)})"))
    lines.append("Options:")
    for option in interrupt.options:
        more = f". {option.description}" if option.description else ""
        lines.append(printable(f"  {option.id}: {label_of(option)}{more}"))
    if interrupt.expires_at:
        then = at_deadline(interrupt)
        lines.append(printable(f"At {interrupt.expires_at:%Y-%m-%d %H:%M} UTC {then}."))
    return "\n".join([*lines, f"Answer with: {answer_command(interrupt)}"])
