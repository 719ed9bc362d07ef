"""Whatever a program prints, its run ends with its true reply or with a named error."""

import asyncio
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import elsabro
from elsabro.model.errors import ElsabroError
from elsabro.testing import FakeClock
from support.backends import sh

KEPT = settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
NAMED = {"INVALID_OUTPUT", "TRANSIENT", "UNAVAILABLE", "RATE_LIMIT", "AUTH", "INVALID_REQUEST"}
PRINTER = sh("cat printed", access="read", retry={"attempts": 1})


def nested(leaves):
    keys = st.sampled_from(["output", "error", "type", "a"])
    return st.recursive(leaves, lambda x: st.lists(x) | st.dictionaries(keys, x), max_leaves=6)


sound = nested(st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text())
odd = nested(st.floats() | st.sampled_from([10**30, "\ud83d", "\0", "nan", "1e999", "", True, 1]))
noise = st.lists(
    st.sampled_from(["", "{", "}", "{'a': 1}", "[1", '{"type": "tool", "output": 1, "error": "x"}'])
    | st.from_regex(r"[a-z][ -z]*", fullmatch=True),
    max_size=3,
)


def some_of(*names, **shapes):
    return st.fixed_dictionaries({}, optional=dict.fromkeys(names, odd) | shapes)


results = some_of(
    "output",
    "conversation",
    "is_error",
    usage=some_of("costUsd", "inputTokens", "outputTokens"),
    error=st.none() | some_of("message", "retryAfter", kind=st.sampled_from(["auth", "novel"])),
)


@elsabro.flow
async def job(ctx, schema: dict | None = None):
    try:
        return {"reply": await ctx.agent("printer", "Print.", output=schema)}
    except ElsabroError as error:
        return {"code": error.code}


def outcome(workspace, printed, schema=None, **keys):
    async def run():
        config = {
            "agents": {"printer": PRINTER | keys},
            "interrupts": {"autoInterrupts": {"onCriticalError": False}},
            "resilience": {"circuitBreaker": {"failureThreshold": 10**6}},
        }
        async with elsabro.open(workspace.root, config=config, clock=FakeClock(auto=True)) as made:
            ran = await made.run(job, {"schema": schema})
            assert ran.status == "COMPLETE", ran.error
            assert (await made.status(ran.id)).output == ran.output
            return ran.output

    workspace.write("printed", printed)
    return asyncio.run(run())


@KEPT
@given(sound, noise, noise, st.sampled_from([None, 2, "\t"]), st.sampled_from(["\n", "\r\n"]))
def test_a_result_is_found_among_logs_and_events(workspace, value, before, after, indent, ending):
    result = json.dumps({"output": value}, indent=indent, ensure_ascii=False)
    printed = "\n".join([*before, result, *after]).replace("\n", ending)
    assert outcome(workspace, printed.encode()) == {"reply": value}


@KEPT
@given(results.map(json.dumps).map(str.encode) | st.binary())
def test_odd_values_give_a_reply_or_a_named_error(workspace, printed):
    ended = outcome(workspace, printed)
    assert ended.get("code") in NAMED or ended["reply"] == json.loads(printed)["output"]


@KEPT
@given(odd.map(json.dumps).map(str.encode) | st.binary())
def test_so_does_text_that_should_hold_a_value(workspace, printed):
    ended = outcome(workspace, printed, {"type": ["array", "object"]}, protocol="text")
    assert ended.get("code") == "INVALID_OUTPUT" or isinstance(ended["reply"], list | dict)


@pytest.mark.parametrize(
    "printed",
    [
        '{"output": "draft"}\n{"output": "the final rep',
        '{"output": "draft"}\n{"output": NaN}',
        '{\n  "output": [\n    {"output": "a part"}\n',
        '{"type": "tool_result", "output": "a listing"}',
        '{"output": ' + "[" * 100_000,
    ],
    ids=["cut off", "not JSON", "a part", "an event", "too deep"],
)
def test_nothing_stands_in_for_a_result_that_is_missing_or_broken(workspace, printed):
    assert outcome(workspace, printed) == {"code": "INVALID_OUTPUT"}


@pytest.mark.parametrize("value", ["[1e999]", "[" * 400 + "]" * 400], ids=len)
def test_a_value_that_cannot_be_stored_as_it_is_fails_the_call(workspace, value):
    ended = outcome(workspace, value, {"type": "array"}, protocol="text")
    assert ended == {"code": "INVALID_OUTPUT"}


def test_half_a_character_in_a_value_is_replaced(workspace):
    ended = outcome(workspace, '["\\ud83d"]', {"type": "array"}, protocol="text")
    assert ended == {"reply": ["\ufffd"]}
