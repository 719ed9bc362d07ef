import sys

import pytest

from elsabro.agents.registry import Registry
from elsabro.model.errors import BadInput
from elsabro.model.settings import Settings
from elsabro.model.values import convert

SUBAGENT = """\
---
name: reviewer
description: Use this agent when: code has changed. <example>Context: a "fix"
user: "Review it" and more</example>
tools: Read, Bash(git diff:*), Bash(npm run a,b)
model: inherit
color: red
hooks:
  Stop: []
---

Review 日本語.

---
Be kind.
"""


@pytest.fixture
def registry(workspace):
    return lambda default=None, **given: Registry(workspace.root, convert(given, Settings), default)


@pytest.mark.parametrize(
    "saved", [SUBAGENT, "\ufeff" + SUBAGENT.replace("\n", "\r\n")], ids=["clean", "windows"]
)
def test_a_subagent_file_loads_as_people_save_it(workspace, registry, saved):
    path = workspace.write(".claude/agents/team/any name.md", saved.encode())
    found = registry()
    spec = found.resolve("reviewer")
    assert spec.description.startswith("Use this agent when: code has changed.")
    assert spec.tools == ["Read", "Bash(git diff:*)", "Bash(npm run a,b)"]
    assert spec.instructions == "Review 日本語.\n\n---\nBe kind."
    assert (spec.backend, spec.model, spec.access) == ("claude", None, "write")
    assert (spec.partition, found.files) == ("reviewer", {path})


@pytest.mark.parametrize(
    ("keys", "tools"),
    [
        ("tools:\n- Read\n- Grep", ["Read", "Grep"]),
        ("tools: [Read, Edit]\naccess: read", ["Read"]),
        ("tools: *", ["Read", "Grep", "Glob", "Skill", "AskUserQuestion", "Edit", "Write", "Bash"]),
        (
            "tools:\ndisallowedTools: Write, Edit, Bash, Skill",
            ["Read", "Grep", "Glob", "AskUserQuestion"],
        ),
        ("tools: []", []),
    ],
)
def test_the_ways_to_write_tools(workspace, registry, keys, tools):
    workspace.write(".planning/agents/a.md", f"---\n{keys}\n---\n".encode())
    assert registry().resolve("a").allowed_tools == tools


def test_the_first_found_wins_and_the_listing_says_where_it_is(workspace, registry):
    for folder, names in ((".planning", "a b"), (".claude", "a b elsabro-qa")):
        for name in names.split():
            workspace.write(f"{folder}/agents/{name}.md", f"---\n---\n{folder}")
    workspace.write(".claude/agents/README.md", "# Our agents")
    listing = registry(agents={"a": {"instructions": "settings"}}).listing()
    assert [(e.name, e.origin, e.spec.instructions) for e in listing[:3]] == [
        ("a", "settings", "settings"),
        ("b", ".planning/agents/b.md", ".planning"),
        ("elsabro-qa", ".claude/agents/elsabro-qa.md", ".claude"),
    ]
    assert [entry.origin for entry in listing[3:]] == ["built-in"] * 5


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"# Notes", "front matter"),
        (b"---\naccess: maybe\n---\n", "access"),
        (b"---\ntimeout: soon\n---\n", "duration"),
        (b"---\ndescription: caf\xe9\n---\n", "UTF-8"),
    ],
)
def test_an_unusable_file_is_an_error_only_when_it_is_named(workspace, registry, content, words):
    workspace.write(".claude/agents/broken.md", content)
    assert registry().resolve("elsabro-qa")
    assert words in registry().listing()[0].problem
    with pytest.raises(BadInput, match=rf"\.claude/agents/broken\.md.*{words}"):
        registry().resolve("broken")


def test_an_unknown_name_comes_with_near_ones(registry):
    with pytest.raises(BadInput) as raised:
        registry().resolve("elsabro-planer")
    assert raised.value.code == "AGENT_NOT_FOUND" and "'elsabro-planner'" in raised.value.hint


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        ({"backend": "claude", "command": ["x"]}, "cannot have `command`"),
        ({"command": ["x"], "baseUrl": "u"}, "cannot have `baseUrl`"),
        ({"backend": "acp", "command": ["x"], "protocol": "text"}, "cannot have `protocol`"),
        ({"backend": "model", "model": "m", "tools": ["Read"]}, "cannot have `tools`"),
        ({"backend": "model", "model": "m", "access": "write"}, "no tools to write with"),
        ({"backend": "command", "command": []}, "has no `command`"),
        ({"backend": "python"}, "has no `call`"),
        ({"backend": "model"}, "has no `model`"),
    ],
)
def test_keys_must_fit_the_back_end(registry, agent, words):
    with pytest.raises(BadInput, match=words):
        registry(agents={"a": agent}).resolve("a")


@pytest.mark.parametrize(
    ("agent", "access", "provider"),
    [
        ({}, "write", "claude"),
        ({"backend": "model", "model": "openai:m"}, "read", "openai"),
        ({"backend": "model", "model": "haiku"}, "read", "anthropic"),
        ({"model": "m", "baseUrl": "http://me:pw@localhost:1/v1"}, "read", "localhost:1"),
        ({"backend": "acp", "command": ["opencode", "acp"]}, "write", "opencode acp"),
        ({"command": ["x"]}, "write", "a"),
        ({"call": "m:f", "access": "read", "provider": "ours"}, "read", "ours"),
    ],
)
def test_access_and_provider_follow_from_the_back_end(registry, agent, access, provider):
    spec = registry(agents={"a": agent}).resolve("a")
    assert (spec.access, spec.provider) == (access, provider)


def test_the_six_built_in_agents(registry):
    specs = {entry.name.removeprefix("elsabro-"): entry.spec for entry in registry().listing()}
    assert {n: (s.access, s.partition, "Bash" in s.allowed_tools) for n, s in specs.items()} == {
        "analyst": ("read", "exploration", False),
        "planner": ("read", "exploration", False),
        "executor": ("write", "implementation", True),
        "quick-dev": ("write", "implementation", True),
        "qa": ("read", "verification", True),
        "verifier": ("read", "verification", True),
    }
    assert all(s.backend == "claude" and s.description and s.instructions for s in specs.values())


def test_held_to_reading_a_writer_loses_its_commands_and_a_tester_keeps_them(registry):
    found = registry(agents={"writer": {"tools": ["Read", "Edit", "Bash(make:*)"]}})
    assert found.resolve("writer").held_to_reading().allowed_tools == ["Read"]
    assert "Bash" not in found.resolve("elsabro-executor").held_to_reading().allowed_tools
    assert "Bash" in found.resolve("elsabro-qa").held_to_reading().allowed_tools


def test_settings_change_only_the_keys_of_a_built_in_that_they_give(registry):
    usual = registry().resolve("elsabro-qa")
    found = registry(
        agents={"elsabro-qa": {"command": ["x"]}, "elsabro-analyst": {"backend": "model"}},
        models={"sonnet": "claude-pinned"},
    )
    spec = found.resolve("elsabro-qa")
    assert (spec.backend, spec.model, spec.tools) == ("command", "claude-pinned", None)
    assert (spec.instructions, spec.partition) == (usual.instructions, "verification")
    assert found.resolve("elsabro-analyst").model == "claude-pinned"


def test_the_default_agent_lends_its_back_end_to_those_that_have_none(registry):
    agents = {
        "lender": {"command": ["x"], "protocol": "text", "env": {"A": 1}, "instructions": "No"},
        "local": {"model": "tiny", "baseUrl": "http://localhost:1"},
        "own": {"backend": "claude"},
    }
    found = registry("lender", agents=agents)
    spec = found.resolve("elsabro-planner")
    assert (spec.backend, spec.command, spec.protocol) == ("command", ["x"], "text")
    assert (spec.env, spec.access, spec.provider) == ({"A": 1}, "read", "elsabro-planner")
    assert spec.instructions.startswith("You are a planner")
    assert found.resolve("own").backend == "claude"
    spec = registry("local", agents=agents).resolve("elsabro-executor")
    assert (spec.model, spec.access) == ("tiny", "read")


def test_a_missing_extra_comes_with_the_command_that_installs_it(registry, monkeypatch):
    monkeypatch.setitem(sys.modules, "claude_agent_sdk", None)
    with pytest.raises(BadInput) as raised:
        registry().check("elsabro-qa")
    assert "elsabro[claude]" in raised.value.hint


@pytest.mark.parametrize(
    ("preset", "backend", "command"),
    [
        ("codex", "codex", None),
        ("gemini", "acp", ["gemini", "--acp"]),
        ("opencode", "acp", ["opencode", "acp"]),
    ],
)
def test_a_preset_needs_no_settings_and_drops_claudes_models(workspace, preset, backend, command):
    spec = Registry(workspace.root, Settings(), preset).resolve("elsabro-qa")
    assert (spec.backend, spec.command, spec.model, spec.access) == (backend, command, None, "read")
    agents = {preset: {"model": "own"}, "elsabro-qa": {"backend": preset}}
    changed = Registry(workspace.root, convert({"agents": agents}, Settings))
    assert changed.resolve("elsabro-qa") == spec
    assert (changed.resolve(preset).backend, changed.resolve(preset).model) == (backend, "own")


def test_an_agent_with_only_reading_tools_is_a_reader(workspace, registry):
    workspace.write(".planning/agents/a.md", b"---\ntools: Read, Grep, WebFetch\n---\n")
    assert registry().resolve("a").access == "read"
