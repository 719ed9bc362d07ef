"""Telling from a variable's name and value whether it holds a secret."""

import os
import re
from collections.abc import Iterable
from urllib.parse import unquote

SEALED = re.compile(r"\[secret:(?P<name>[^]\n]+?):(?P<token>gAAAA[\w=-]+)\]", re.ASCII)
"""What a run's stored flow and settings have in the place of a secret: its name and ciphertext."""

_SECRET_NAME = re.compile(
    r"(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY)(_|$)"
    r"|(^|_)(KEYS?|PASS|PAT|AUTH|AUTHORIZATION|COOKIE|DSN|JWT|WEBHOOK|CONNECTION_STRING)(_|$)"
    r"|_PWD$|^OTEL_\w+_HEADERS$|^(BW|OP)_SESSION",
    re.IGNORECASE,
)
_HARMLESS_NAME = re.compile(r"GIT_CONFIG_KEY_\d+|ELSABRO_STEP_KEY|\w*PUBLIC_KEY")
_NEEDED_TO_INSTALL = re.compile(r"PROXY$|INDEX|REGISTRY$", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
LOGIN_IN_HEADER = re.compile(
    r"(?:authorization|token): *(?:\w+ +)?(?P<token>[\w.~+/=-]+)", re.IGNORECASE
)
_ORDINARY = re.compile(r".{0,7}|[\d.:]{0,15}|[A-Za-z][a-z_.-]{0,14}|[~.]?(/[a-z\d_.-]+)+/?", re.S)
"""Anything short, a number or an address, a word, or a path."""


def is_ordinary(value: str) -> bool:
    """True if a value is likely to turn up in text that has nothing to do with the secret."""
    return _ORDINARY.fullmatch(value.strip()) is not None


def looks_secret(name: str, value: str) -> bool:
    """True if a sandbox withholds the variable. A proxy's or a package index's address passes."""
    if _has_secret_name(name):
        return True
    return bool(secrets_in(name, value)) and not _NEEDED_TO_INSTALL.search(name)


def secrets_in(name: str, value: str) -> list[str]:
    """What to redact of a variable: all of its value, or the login in an address or a header."""
    found = [value] if _has_secret_name(name) else _header_logins(value)
    for password in _PASSWORD_IN_URL.findall(value):
        found += dict.fromkeys([password, unquote(password)])
    return [secret for secret in found if not is_ordinary(secret)]


def named_secrets(variables: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Each secret that the variables hold, with the name of the first that holds it."""
    names: dict[str, str] = {}
    for name, value in variables:
        for secret in secrets_in(name, value):
            if not (os.path.isabs(secret) and os.path.exists(secret)):
                names.setdefault(secret, name)
    return names


def is_env_file(name: str) -> bool:
    """True for the name of a file such as `.env.local`, and false for a template of one."""
    is_template = name.endswith((".example", ".sample", ".template", ".dist"))
    return (name.startswith(".env.") or name.endswith((".env", ".envrc"))) and not is_template


def _header_logins(value: str) -> list[str]:
    """An address may have the user `x-access-token`, which is no header."""
    return LOGIN_IN_HEADER.findall(_PASSWORD_IN_URL.sub("", value))


def _has_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _HARMLESS_NAME.fullmatch(name)
