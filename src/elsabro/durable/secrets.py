"""Redacting secrets wherever they turn up, and encrypting secret answers for the store."""

import base64
import hashlib
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache, partial
from itertools import chain, count
from mmap import mmap
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import msgspec
from msgspec import structs

from elsabro.model.answers import HIDDEN
from elsabro.model.errors import ElsabroError
from elsabro.model.ids import InterruptId
from elsabro.model.interrupts import Display, Field, Interrupt, Progress
from elsabro.model.secret_variables import is_ordinary
from elsabro.model.values import serialized

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

T = TypeVar("T")

_TEXT_FIELDS = {
    *("output", "error", "fallback", "reason", "data", "values", "interrupt", "message", "hint"),
    *("details", "label", "description", "display", "prompt", "inputs", "remark", "text"),
    *Display.__struct_fields__,
    *Progress.__struct_fields__,
}
"""Fields that can hold text from a step. Keys, ids and memos are left alone, whatever the secret
is: they steer the run, and a route to `test` must hold when that is also the password."""
_MIN_LENGTH_IN_KEYS = 6
"""Inside a map's key, a shorter secret is likelier to be part of some ordinary word."""


class Secrets:
    """The secrets that one run knows: its own answers, other runs' answers, and variables."""

    def __init__(self) -> None:
        self.by_question: dict[InterruptId, dict[str, str]] = {}
        self.passed: set[str] = set()
        """The keys of the questions with secrets that the flow has passed since it was last
        started."""
        self.answers: frozenset[str] = frozenset()
        self.values: frozenset[str] = frozenset()
        """The secrets of all three kinds."""
        self.flow_has_placeholders = False
        """True once the flow has been handed a command's or function's result that holds one."""
        self._variables: dict[str, str] = {}
        """For each value, the name that stands for it."""
        self._is_public: Callable[[str], bool] = lambda secret: False
        self._secret_of: dict[str, str] = {}
        """For each form that a secret may take, the secret."""
        self._pattern: re.Pattern[str] | None = None

    def unlock(self, sealed: dict[InterruptId, bytes]) -> None:
        """Decrypt the stored secrets.

        A question whose secret cannot be decrypted is asked again.
        """
        if not sealed:
            return
        for question, token in sealed.items():
            if secrets := unseal(token):
                self.by_question[question] = secrets
        self.add_answers(v for group in self.by_question.values() for v in group.values())

    def add_answers(self, values: Iterable[str]) -> None:
        self.answers = self.answers.union(values)
        self._add(self.answers)

    def add_others(self, answers: Iterable[str]) -> None:
        """Add what other runs were told, but for ordinary words, which this run may well need."""
        self._add(value for value in answers if not is_ordinary(value))

    def exempt(self, is_public: Callable[[str], bool]) -> None:
        """Let public values pass. `is_public` is slow, so it is asked once a value turns up."""
        self._is_public = cache(is_public)

    def add_variables(self, names: Mapping[str, str]) -> None:
        """Add values with their names."""
        for value, name in names.items():
            if value in self._variables:
                continue
            taken = self._variables.values()
            choices = chain([name], (f"{name}#{number}" for number in count(2)))
            self._variables[value] = next(choice for choice in choices if choice not in taken)
        self._add(names)

    def _add(self, values: Iterable[str]) -> None:
        if new := set(values) - self.values:
            self.values |= new
            self._secret_of |= {form: v for v in new for form in _forms(v) if form}
            self._secret_of |= {value: value for value in self.values if value}
            forms = map(re.escape, sorted(self._secret_of, key=len, reverse=True))
            marks = map(re.escape, [HIDDEN, *map(_mark, self._variables.values())])
            self._pattern = re.compile("|".join([*marks, *forms]))

    def found_in(self, data: bytes | mmap) -> set[str]:
        """The secrets that a file's contents hold as they are."""
        found = (value for value in self.values if value and data.find(os.fsencode(value)) >= 0)
        return {value for value in found if not self._is_public(value)}

    def variables_in(self, value: object) -> list[str]:
        """The names that `redact` would put into a value."""
        if not self._variables:
            return []
        before, after = repr(value), repr(self.redact(value))
        names = self._variables.values()
        return [name for name in names if after.count(_mark(name)) > before.count(_mark(name))]

    def variables_among(self, texts: Iterable[str]) -> dict[str, str]:
        """The secret variables that the texts hold as they are: each value, with its name."""
        whole = "\0".join(texts)
        return {v: n for v, n in self._variables.items() if v in whole and not self._is_public(v)}

    def placeholders_in(self, value: object) -> set[str]:
        """The variables whose placeholders a value holds."""
        data = serialized(value) if self._variables else b""
        if b"[secret:" not in data:
            return set()
        return {name for name in self._variables.values() if os.fsencode(_mark(name)) in data}

    def value_of(self, name: str) -> str | None:
        return next((value for value, own in self._variables.items() if own == name), None)

    def missing(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name not in self._variables.values()]

    def conceal(self, value: T, names: Collection[str]) -> T:
        """Redact just some variables, in a way that `reveal` undoes."""
        return _replaced(value, {v: _mark(n) for v, n in self._variables.items() if n in names})

    def reveal(self, value: T, names: Collection[str]) -> T:
        return _replaced(value, {_mark(n): v for v, n in self._variables.items() if n in names})

    def redact(self, value: T) -> T:
        if (pattern := self._pattern) is None:
            return value
        return cast(T, _map_text(value, partial(pattern.sub, self._hide), self._redact_key))

    def _hide(self, match: re.Match[str]) -> str:
        secret = self._secret_of.get(match[0])
        if secret in self.answers:
            return HIDDEN
        if secret is None or self._is_public(secret):
            return match[0]
        return _mark(self._variables[secret]) if secret in self._variables else HIDDEN

    def _redact_key(self, key: str) -> str:
        assert self._pattern, "`redact` has checked"
        shortest = 0 if key in self.values else _MIN_LENGTH_IN_KEYS
        return self._pattern.sub(lambda m: self._hide(m) if len(m[0]) >= shortest else m[0], key)


def _mark(name: str) -> str:
    return f"[secret:{name}]"


def _replaced(value: T, table: Mapping[str, str]) -> T:
    if not table:
        return value
    pattern = re.compile("|".join(map(re.escape, sorted(table, key=len, reverse=True))))
    replace = partial(pattern.sub, lambda match: table[match[0]])
    return cast(T, _map_text(value, replace, replace))


def _map_text(value: Any, text: Callable[[str], str], key: Callable[[str], str]) -> Any:
    """A copy of a value in which each text from a step, and each key of a map, is converted."""
    if isinstance(value, str):
        return text(value)
    if isinstance(value, list | tuple):
        return [_map_text(item, text, key) for item in value]
    if isinstance(value, dict):
        return {
            key(name) if isinstance(name, str) else name: _map_text(item, text, key)
            for name, item in value.items()
        }
    if isinstance(value, msgspec.Struct):
        fields = _TEXT_FIELDS | {"default"} if isinstance(value, Field) else _TEXT_FIELDS
        names = fields.intersection(value.__struct_fields__)
        changed = {name: _map_text(getattr(value, name), text, key) for name in names}
        return structs.replace(value, **changed)
    return value


def _forms(secret: str) -> set[str]:
    """Return the forms in which programs may print a secret.

    Logs are kept by line, so its longer lines count too.
    """
    import json
    from urllib.parse import quote, quote_plus

    raw = secret.encode(errors="surrogateescape")
    quoted = [
        repr(secret),
        ascii(secret),
        json.dumps(secret),
        json.dumps(secret, ensure_ascii=False),
    ]
    return {
        *(secret, secret.strip(), secret.replace("'", "'\"'\"'")),
        *(quote(raw), quote(raw, safe=""), quote_plus(raw)),
        *(text[1:-1] for text in quoted),
        *(line.strip() for line in secret.splitlines() if len(line) > 7),
    }


def without_secrets(
    question: Interrupt, data: dict[str, Any], secrets: dict[str, str]
) -> dict[str, Any]:
    """An answer's fields, with its own secrets redacted where a person has repeated them."""
    known = Secrets()
    known.add_answers(secrets.values())
    free = {field.id for field in question.display.fields if not field.options}
    return {name: known.redact(value) if name in free else value for name, value in data.items()}


def seal(secrets: dict[str, str]) -> bytes | None:
    return _cipher().encrypt(msgspec.json.encode(secrets)) if secrets else None


def unseal(token: bytes) -> dict[str, str] | None:
    """What `seal` was given, or None if this process does not have the same key."""
    from cryptography.fernet import InvalidToken

    with suppress(InvalidToken, ElsabroError):
        return msgspec.json.decode(_cipher().decrypt(token), type=dict[str, str])
    return None


def _cipher() -> "Fernet":
    from cryptography.fernet import Fernet

    key = os.environb.get(b"ELSABRO_SECRET_KEY") or _key_file()
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(key).digest()))


def _key_file() -> bytes:
    """Return the key, from a file outside the project, so that a copy of the project holds no
    readable secret."""
    import tempfile

    import platformdirs

    path = Path(platformdirs.user_config_dir("elsabro")) / "secret.key"
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as draft:
                draft.write(base64.b64encode(os.urandom(32)))
                os.fsync(draft.fileno())
                with suppress(FileExistsError):  # another process was first, and its key stands
                    os.link(draft.name, path)
        return path.read_bytes()
    except OSError as error:
        raise ElsabroError(
            "SECRET_KEY_UNAVAILABLE",
            f"Cannot use the key for secrets, {path}: {error.strerror}.",
            "Make that folder writable, or set ELSABRO_SECRET_KEY to a long random text.",
        ) from error
