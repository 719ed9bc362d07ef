"""Finding the value in a reply, and the meaning of a refusal."""

from datetime import UTC, datetime

import jsonschema_rs
import pytest

from elsabro.agents.failures import classify, reset_delay
from elsabro.agents.text import value_of, wrapped


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (' {"a": [1]}\n', {"a": [1]}),
        ("true", True),
        ("Like so:\r\n```json\r\n3\r\n```\r\nDone.", 3),
        ('Not {"a": 1} [see 2], but {"a": {"b": 2}}.', {"a": {"b": 2}}),
        ("```py\nx\n```\nThe list:\n[1, 2]", [1, 2]),
        ('A draft:\n```json\n{"ok": true}\n```\nOn reflection: {"ok": false}', {"ok": False}),
    ],
)
def test_the_last_value_in_a_reply_counts(text, value):
    assert value_of(text, {}) == value


@pytest.mark.parametrize(
    "text",
    ['{"a": {"ok": true}, "b": ', 'Not {"ok": true} but {"ok": fal', "No.", "NaN", "[" * 100_000],
    ids=["cut", "second cut", "prose", "nan", "deep"],
)
def test_a_broken_reply_stays_text_for_the_schema_to_refuse(text):
    assert value_of(text, {}) == text


def test_where_text_is_wanted_it_is_not_searched():
    assert value_of("42", None) == value_of("42", {"type": "string"}) == "42"
    assert value_of('"yes"', {"type": "string"}) == "yes"


@pytest.mark.parametrize(
    ("said", "status", "code"),
    [
        ("You've hit your weekly limit", None, "RATE_LIMIT"),
        ("Not logged in · Please run /login", None, "AUTH"),
        ("Your credit balance is too low", 400, "AUTH"),
        ("insufficient_quota", 429, "AUTH"),
        ("Prompt is too long", None, "INVALID_REQUEST"),
        ("Connection refused", None, "UNAVAILABLE"),
    ],
)
def test_a_refusal_is_known_by_its_words(said, status, code):
    assert classify(said, status) == code


@pytest.mark.parametrize(
    ("said", "seconds"),
    [
        ("limit reached ∙ resets 3pm", 3 * 3600),
        ("You've hit your limit · resets 9:30am (UTC)", 21.5 * 3600),
        ("Your limit will reset at 3pm (Europe/Paris).", 2 * 3600),
        ("resets Jan 3, 12am (UTC)", 36 * 3600),
        ("usage limit reached|1798805100", 300),
        ("Please try again in 1m30.5s.", 90.5),
        ("retry after 20 seconds", 20),
        ("resets 11:59am", None),
        ("resets 3pm (No/Where)", None),
        ("slow down", None),
    ],
)
def test_the_time_at_which_a_limit_resets_is_read(said, seconds):
    assert reset_delay(said, datetime(2027, 1, 1, 12, tzinfo=UTC)) == (seconds and seconds * 1000)


def test_a_schema_that_is_no_object_keeps_its_references_when_it_is_wrapped():
    schema = {
        "type": "array",
        "prefixItems": [{"$ref": "#/$defs/name"}, {"$ref": "#/prefixItems/0"}],
        "items": {"$ref": "#/$defs/branch"},
        "$defs": {
            "name": {"type": "string"},
            "branch": {"properties": {"default": {"$ref": "#"}}},
        },
    }
    validator = jsonschema_rs.validator_for(wrapped(schema))
    assert validator.is_valid({"value": ["a", "b", {"default": ["c"]}]})
    assert not validator.is_valid({"value": ["a", 1]})
    assert not validator.is_valid({"value": ["a", "b", {"default": [1]}]})
