"""A file's bytes as a document. JSON that is right is read without importing the YAML parser."""

import json
import re
from contextlib import suppress
from functools import cache
from typing import Any, NoReturn

import msgspec

from elsabro.model.errors import BadInput
from elsabro.model.problems import (
    MAX_DEPTH,
    TOO_DEEP,
    Document,
    Keys,
    Problem,
    Report,
    excerpt,
    refusal,
)
from elsabro.model.values import is_deeper

MAX_BYTES = 10 * 2**20


def parse(data: bytes, file: str, code: str) -> Document:
    """Parse a file as JSON if its name says so, and else as YAML. Raises BadInput with `code`."""
    if len(data) > MAX_BYTES:
        hint = "Keep data in files of its own, and have a step read them."
        raise refusal(code, [Problem(file, None, "It is larger than the limit of 10 MB.", hint)])
    text = decode(data, file, code)
    return parse_json(text, file, code) if file.endswith(".json") else _yaml(text, file, code)


def decode(data: bytes, file: str, code: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        problem = Problem(file, line, "This is not UTF-8.", "Save the file as UTF-8.")
        raise refusal(code, [problem]) from error


def map_in(document: Document, code: str, complaint: str, hint: str) -> dict[str, Any]:
    """The value of a document that must be a map, with no key repeated."""
    report = Report(code)
    report.open(document)
    report.close()
    if not isinstance(document.value, dict):
        raise BadInput(code, complaint, hint)
    return document.value


def _yaml(text: str, file: str, code: str) -> Document:
    from elsabro.model import yaml

    return yaml.parse(text, file, code)


def parse_json(text: str, file: str, code: str) -> Document:
    repeated: list[Problem] = []

    def entries(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                repeated.append(Problem(file, None, f"The key `{key}` is repeated."))
            found.setdefault(key, value)
        return found

    @cache
    def lined() -> Document:
        """Parse the JSON as YAML, to learn its lines.

        Tabs and escaped surrogates, which YAML refuses, become spaces.
        """
        with suppress(BadInput):
            return _yaml(re.sub(r"\t|\\u[dD][89a-fA-F]", " ", text), file, code)
        return Document(file, None)

    def line_of(keys: Keys) -> int | None:
        return lined().line_of(keys)

    try:
        value = json.loads(text, object_pairs_hook=entries, parse_constant=_no_number)
        msgspec.json.decode(text)  # unlike `json`, it refuses half a surrogate pair
    except json.JSONDecodeError as error:
        hint = "JSON takes no comments, and no comma after the last entry."
        hint = hint if text.strip() else "The file is empty. Write {} in it, or remove it."
        message = (
            f"This is not JSON: {error.msg.removesuffix(' at')} at {excerpt(text, error.pos)}."
        )
        raise refusal(code, [Problem(file, error.lineno, message, hint)]) from error
    except RecursionError as error:
        raise refusal(code, [Problem(file, None, TOO_DEEP)]) from error
    except (ValueError, msgspec.DecodeError) as error:
        raise refusal(code, [Problem(file, None, f"This is not JSON: {error}.")]) from error
    if is_deeper(value, MAX_DEPTH):
        raise refusal(code, [Problem(file, None, TOO_DEEP)])
    return Document(file, value, line_of, repeated and (lined().problems or repeated))


def _no_number(word: str) -> NoReturn:
    raise ValueError(f"{word} is no number. Write one, or null")
