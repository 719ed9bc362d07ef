"""The reference pages are complete, and true to the schemas."""

import json
import re
from pathlib import Path

from elsabro.api.dry_run import dry_run
from elsabro.config import parse_settings
from elsabro.flows.editor_schema import flow_schema, settings_schema

DOCS = Path(__file__).parents[2] / "docs"


def keys_of(schema, definitions, path=()):
    """Each setting, with NAME for a key that the user chooses."""
    schema = max(schema.get("anyOf", [schema]), key=lambda choice: "$ref" in choice)
    schema = definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    inner = schema.get("properties", {})
    if schema.get("additionalProperties") and path[-1] != "NAME":
        inner = {"NAME": schema["additionalProperties"]}
    for key, value in inner.items():
        yield from keys_of(value, definitions, (*path, key))
    if not inner:
        yield ".".join(path)


def settings_rows():
    for section in (DOCS / "settings.md").read_text().split("\n## ")[1:]:
        for key, default in re.findall(r"^\| `(\S+)` \| (.*?) \|", section, re.M):
            yield f"{section.split()[0]}.{key}", default


def test_the_settings_page_has_every_key_and_no_other():
    schema = settings_schema()
    real = set(keys_of(schema, schema["$defs"])) - {"$schema"}
    assert sorted(key for key, _ in settings_rows()) == sorted(real)


def test_the_defaults_on_the_settings_page_are_the_real_ones():
    def nested(keys, value):
        return {keys[0]: nested(keys[1:], value)} if keys else value

    stated = [(k.split("."), v[1:-1]) for k, v in settings_rows() if re.fullmatch("`[^`]*`", v)]
    assert len(stated) > 50
    for keys, default in stated:
        unsaid = parse_settings(nested(keys[:-1], {}))
        assert parse_settings(nested(keys, json.loads(default))) == unsaid, keys


def test_the_flows_page_has_every_key_of_a_file_and_of_its_nodes():
    schema, page = flow_schema(), (DOCS / "flows.md").read_text()
    kinds = [
        schema["$defs"][n["$ref"][8:]] for n in schema["properties"]["nodes"]["items"]["anyOf"]
    ]
    work = [kind["properties"] for kind in kinds if "onError" in kind["properties"]]
    words = {key for keys in (schema["properties"], *work) for key in keys} - {"$schema"}
    words |= {kind["properties"]["type"]["const"] for kind in kinds}
    assert {word for word in words if f"`{word}`" not in page} == set()


async def test_the_stubs_on_the_flows_page_do_what_it_says(project, workspace, write):
    (stubs,) = re.findall(r"```text\n(plan:.*?)```", (DOCS / "flows.md").read_text(), re.S)
    flow = write("""
        - {id: plan, type: agent, agent: elsabro-planner}
        - {id: test, type: shell, run: x, retry: 2}
        - {id: review, type: agent, agent: elsabro-qa, fallback: [], onError: continue}
        - {id: login, type: input, display: {fields: [{id: user}]}}
        - {id: accept, type: approval}
    """)
    run = (await dry_run(project, flow, stubs=workspace.write("stubs.yaml", stubs))).run
    assert run.nodes["plan"].output == {"tasks": ["parser", "docs"]}
    assert (run.nodes["review"].error.message, run.nodes["login"].data) == (
        "Overloaded",
        {"user": "ada"},
    )
    assert run.status == "CANCELLED"
