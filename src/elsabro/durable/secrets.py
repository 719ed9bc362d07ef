"""Secret answers: encrypted in the store, and redacted wherever they turn up."""

import base64
import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec import structs

from elsabro.model.answers import HIDDEN
from elsabro.model.errors import ElsabroError
from elsabro.model.ids import InterruptId
from elsabro.model.interrupts import Display, Field, Progress

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

T = TypeVar("T")

_TEXT_FIELDS = {
    *("output", "error", "fallback", "reason", "data", "values", "interrupt", "message", "hint"),
    *("details", "label", "description", "display", "prompt", "inputs"),
    *Display.__struct_fields__,
    *Progress.__struct_fields__,
}
"""Fields that can hold text from a step. Keys, ids and memos are left alone, whatever the secret
is: they steer the run, and a route to `test` must hold when that is also the password."""
_MIN_LENGTH_IN_KEYS = 6
"""Inside a map's key, a shorter secret is likelier to be part of some ordinary word."""


class Secrets:
    """One run's secrets."""

    def __init__(self) -> None:
        self.by_question: dict[InterruptId, dict[str, str]] = {}
        self.passed: set[str] = set()
        """The keys of the questions with secrets that the flow has passed since it was last
        started."""
        self.values: frozenset[str] = frozenset()
        self._pattern: re.Pattern[str] | None = None

    def unlock(self, sealed: dict[InterruptId, bytes]) -> None:
        """Decrypt the stored secrets.

        A question whose secret cannot be decrypted is asked again.
        """
        if not sealed:
            return
        from cryptography.fernet import InvalidToken

        try:
            cipher = _cipher()
        except ElsabroError:  # whoever answers again is told why
            return
        for question, token in sealed.items():
            try:
                self.by_question[question] = msgspec.json.decode(cipher.decrypt(token))
            except InvalidToken:
                continue
        self.values = frozenset(v for group in self.by_question.values() for v in group.values())
        forms = sorted({f for v in self.values for f in _forms(v)} - {""}, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, [HIDDEN, *forms])))

    def redact(self, value: T) -> T:
        return value if self._pattern is None else self._redact(value, self._pattern)

    def _redact(self, value: Any, pattern: re.Pattern[str]) -> Any:
        if isinstance(value, str):
            return pattern.sub(HIDDEN, value)
        if isinstance(value, list | tuple):
            return [self._redact(item, pattern) for item in value]
        if isinstance(value, dict):
            return {self._key(k, pattern): self._redact(item, pattern) for k, item in value.items()}
        if isinstance(value, msgspec.Struct):
            fields = _TEXT_FIELDS | {"default"} if isinstance(value, Field) else _TEXT_FIELDS
            names = fields.intersection(value.__struct_fields__)
            redacted = {name: self._redact(getattr(value, name), pattern) for name in names}
            return structs.replace(value, **redacted)
        return value

    def _key(self, key: Any, pattern: re.Pattern[str]) -> Any:
        if not isinstance(key, str):
            return key
        whole = key in self.values
        return pattern.sub(
            lambda m: HIDDEN if whole or len(m[0]) >= _MIN_LENGTH_IN_KEYS else m[0], key
        )


def _forms(secret: str) -> set[str]:
    """Return the forms in which programs may print a secret.

    Logs are kept by line, so its longer lines count too.
    """
    import json
    from urllib.parse import quote, quote_plus

    quoted = [
        repr(secret),
        ascii(secret),
        json.dumps(secret),
        json.dumps(secret, ensure_ascii=False),
    ]
    return {
        *(secret, secret.strip(), secret.replace("'", "'\"'\"'")),
        *(quote(secret), quote(secret, safe=""), quote_plus(secret)),
        *(text[1:-1] for text in quoted),
        *(line.strip() for line in secret.splitlines() if len(line) > 7),
    }


def seal(secrets: dict[str, str]) -> bytes | None:
    return _cipher().encrypt(msgspec.json.encode(secrets)) if secrets else None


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
