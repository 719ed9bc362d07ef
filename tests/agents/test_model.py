import pytest

from elsabro.model.agents import Usage
from elsabro.model.errors import BadInput, ElsabroError
from support.scripted_api import SONNET_USD, Fault, Turn, say

SONNET = {"backend": "model", "model": "sonnet"}


async def test_an_alias_is_an_anthropic_model_with_a_price(caller, api):
    api.script = [say('One\n{"n": 1}')]
    agent = {**SONNET, "instructions": "Be brief.", "maxTokens": 77}
    reply = await caller.call(agent, schema={"type": "object", "required": ["n"]})
    [asked] = api.requests
    assert asked.body["model"].startswith("claude-sonnet-") and asked.body["max_tokens"] == 77
    assert "Be brief." in asked.text and '"required": ["n"]' in asked.text
    assert reply.output == {"n": 1}
    assert caller.usage == Usage(0, SONNET_USD, 1000, 100)
    assert caller.activity == [("text", "One"), ("text", '{"n": 1}')]


async def test_a_local_model_is_held_to_the_schema_and_never_sees_the_openai_key(
    caller, api, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "precious")
    local = {"model": "tiny:1b", "baseUrl": f"{api.url}/v1", "maxTokens": 77}
    await caller.call(local, schema={"type": "object"})
    assert caller.usage == Usage(0, None, 1000, 100)
    await caller.call({**local, "env": {"OPENAI_API_KEY": "its-own"}})
    await caller.call({**local, "model": "openai:gpt-6.1-sol"})
    first = api.requests[0].body
    assert (first["model"], first["response_format"]["type"]) == ("tiny:1b", "json_schema")
    assert first["max_tokens"] == api.requests[2].body["max_completion_tokens"] == 77
    keys = [asked.headers["authorization"].removeprefix("Bearer ") for asked in api.requests]
    assert keys == ["none", "its-own", "precious"]


@pytest.mark.parametrize("odd", [{"oneOf": [{"required": ["a"]}]}, {"properties": {"a b": {}}}])
async def test_a_schema_that_an_api_would_refuse_is_asked_for_in_words(caller, api, odd):
    await caller.call({"model": "m", "baseUrl": f"{api.url}/v1"}, schema={"type": "object", **odd})
    assert "response_format" not in api.requests[0].body and next(iter(odd)) in api.requests[0].text


@pytest.mark.parametrize(
    ("fault", "code", "wait"),
    [
        (Fault(429, headers={"retry-after": 7}), "RATE_LIMIT", 7000),
        (Fault(200), "UNAVAILABLE", None),
        (Turn("Half", stop=None), "UNAVAILABLE", None),
        (Fault(400, "You have reached your specified API usage limits."), "AUTH", None),
    ],
)
async def test_anthropic_is_asked_once(caller, api, fault, code, wait):
    api.faults = [fault]
    with pytest.raises(ElsabroError) as raised:
        await caller.call(SONNET)
    assert (raised.value.code, raised.value.retry_after, len(api.requests)) == (code, wait, 1)


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"model": "openai:gpt-6.1-sol"}, "export OPENAI_API_KEY"),
        ({"model": "haiku"}, "export ANTHROPIC_API_KEY"),
        ({"model": "gpt-6.1-sol"}, "VENDOR:MODEL"),
        ({"model": "nobody:m"}, "Check its `model`"),
        ({"model": "m", "baseUrl": "localhost:11434"}, "http://"),
    ],
)
async def test_what_is_missing_is_said_before_any_request(caller, keys, advice):
    with pytest.raises(BadInput) as raised:
        await caller.call({"backend": "model", **keys})
    assert advice in raised.value.hint


async def test_a_server_may_omit_usage_but_not_the_end_of_its_reply(caller, api):
    local = {"model": "gpt-5.5", "baseUrl": f"{api.url}/v1"}
    api.faults = [Turn("Whole", usage=False), Turn("Half", stop=None, usage=False)]
    assert ((await caller.call(local)).output, caller.usage) == ("Whole", Usage())
    with pytest.raises(ElsabroError) as raised:
        await caller.call(local)
    assert raised.value.code == "UNAVAILABLE"
