"""Reading a list of tasks, from Markdown, JSON, YAML or Python values."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from elsabro.model import documents
from elsabro.model.errors import BadInput
from elsabro.model.problems import Document, Place, Problem, Report, refusal
from elsabro.model.state import title_of
from elsabro.model.values import digest, to_json

CODE = "INVALID_TASKS"
MAX_TASKS = 1000

_AFTER = re.compile(r"\(\s*after\s*:((?:[^()]|\([^()]*\))*)\)[\s.]*$", re.IGNORECASE)
_TASK_LIST = re.compile(r"^ ?(?:[-*+]|\d+[.)])\s*\[[ xX]\]", re.MULTILINE)
_CUT_BY_COMMENT = re.compile(r"""^\s*(?:-|(?:- +)?title:) +[^\s'"{\[|>][^#:]*\s#\d""")
_SHAPE = "Write a text, or a map with `title` and any of `body`, `number` and `after`."


class Entry(Struct, frozen=True):
    """A task as its list gives it."""

    text: str
    file: str
    line: int | None = None
    number: int | None = None
    after: str | None = None
    """Words from its predecessor's title, or `#` and the number of that one's issue."""
    ticked: bool = False

    @property
    def title(self) -> str:
        return title_of(None, {"task": self.text}, "")

    @property
    def key(self) -> str:
        """What identifies it, however its text is wrapped, indented or saved."""
        if self.number is not None:
            return f"#{self.number}"
        return digest(unicodedata.normalize("NFC", self.text).split())

    def problem(self, message: str, hint: str) -> Problem:
        return Problem(self.file, self.line, message, hint)


def read_file(path: Path) -> list[Entry]:
    try:
        with path.open("rb") as file:
            data = file.read(documents.MAX_BYTES + 1)
    except OSError as error:
        hint = "Check the path. To give a task as text, use --task."
        raise BadInput("NOT_FOUND", f"Cannot read {path}: {error.strerror}.", hint) from error
    name, suffix = str(path), path.suffix.lower()
    if suffix in (".json", ".yaml", ".yml"):
        return _checked(_from_data(data, name, is_json=suffix == ".json"), name)
    return _checked(_from_markdown(_decode(data, name), name), name)


def read_piped(data: bytes) -> list[Entry]:
    """Read standard input, which has no name to tell its format by."""
    name = "standard input"
    text = _decode(data, name)
    is_json = text.lstrip().startswith(("[", "{"))
    if not is_json and _TASK_LIST.search(text):
        return _checked(_from_markdown(text, name), name)
    return _checked(_from_data(data, name, is_json=is_json), name)


def read_values(values: Sequence[Any], name: str) -> list[Entry]:
    """Read texts, or maps like those of a JSON list."""
    return _checked(_from_document(Document(name, to_json(list(values), name))), name)


def _checked(entries: list[Entry], name: str) -> list[Entry]:
    unticked = [entry for entry in entries if not entry.ticked]
    if len(unticked) > MAX_TASKS:
        message = f"The list has {len(unticked):,} tasks, and the limit is {MAX_TASKS:,}."
        raise refusal(CODE, [unticked[MAX_TASKS].problem(message, "Split it here.")])
    if not unticked:
        message = "Every task is ticked." if entries else "It holds no task."
        hint = "In Markdown, write each as `- [ ] What to do`, at the start of a line."
        raise refusal(CODE, [Problem(name, entries[0].line if entries else 1, message, hint)])
    return entries


def _decode(data: bytes, name: str) -> str:
    if len(data) > documents.MAX_BYTES:
        problem = Problem(name, None, "It is larger than the limit of 10 MB.", "Split it.")
        raise refusal(CODE, [problem])
    text = documents.decode(data, name, CODE)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise refusal(CODE, [Problem(name, line, "This is not text.", "Save the file as UTF-8.")])
    return text


def _from_markdown(text: str, name: str) -> list[Entry]:
    from elsabro.night.markdown import items

    return [
        _entry(item.first_line, item.rest, name, item.line, ticked=item.ticked)
        for item in items(text)
    ]


def _entry(first_line: str, rest: str, file: str, line: int | None, **given: Any) -> Entry:
    if found := _AFTER.search(first_line):
        first_line, given["after"] = first_line[: found.start()], found[1].strip()
    entry = Entry(f"{first_line.strip()}\n\n{rest}".strip(), file, line, **given)
    if not entry.text:
        raise refusal(CODE, [entry.problem("This task has no text.", "Say what is to be done.")])
    return entry


def _from_data(data: bytes, name: str, *, is_json: bool) -> list[Entry]:
    text = _decode(data, name)
    if not text.strip():
        return []
    if is_json:
        return _from_document(documents.parse_json(text, name, CODE))
    document = documents.parse(data, name, CODE)
    for line, written in enumerate(text.splitlines(), 1):
        if _CUT_BY_COMMENT.match(written) and written.partition("#")[2] not in str(document.value):
            message = "YAML takes the `#` and all after it for a comment."
            document.problems.append(Problem(name, line, message, "Put the text in quotes."))
    return _from_document(document)


def _from_document(document: Document) -> list[Entry]:
    report = Report(CODE)
    place, listed = report.open(document), document.value or []
    if not isinstance(listed, list):
        place.wrong("This is not a list.", "Write a list of texts, or of maps with a `title`.")
        listed = []
    entries = [entry for n, item in enumerate(listed) for entry in _from_item(item, place / n)]
    report.close()
    return entries


def _from_item(item: Any, place: Place) -> Iterator[Entry]:
    fields = item if isinstance(item, dict) else {"title": item}
    title, body, number, after = map(fields.get, ("title", "body", "number", "after"))
    if not isinstance(title, str) or not title.strip():
        quote = " Put quotes around a text with `: ` in it." * (title is None and len(fields) == 1)
        place.wrong("This task has no title.", _SHAPE + quote)
    elif not isinstance(body, str | None):
        (place / "body").wrong("`body` is not a text.", "Put it in quotes.")
    elif number is not None and not re.fullmatch(r"#?[0-9]{1,15}", str(number)):
        (place / "number").wrong(f"{number!r} is no issue's number.", "Write one such as 12.")
    elif type(after) not in (str, int, type(None)):
        (place / "after").wrong("`after` names one task.", "Give words of its title, or a number.")
    else:
        first_line, _, rest = title.strip().replace("\r\n", "\n").partition("\n")
        parts = (rest, (body or "").replace("\r\n", "\n"))
        yield _entry(
            first_line,
            "\n\n".join(part.strip("\n") for part in parts if part.strip()),
            place.document.file,
            place.document.line_of(place.keys),
            number=None if number is None else int(str(number).lstrip("#")),
            after=f"#{after}" if isinstance(after, int) else after or None,
        )
