"""Every example in the manual runs, and every link in it leads somewhere."""

import json
import re
import runpy
import shlex
from contextlib import suppress
from pathlib import Path

import pytest

from elsabro.api.dry_run import dry_run
from elsabro.cli import parse
from elsabro.cli.parsing import InfoRequested
from elsabro.config import load_config
from elsabro.flows.body import body_of
from elsabro.model.samples import sample_of

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    for page in PAGES:
        text = page.read_text()
        for found in re.finditer(rf"^```{language}\n(.*?)^```$", text, re.M | re.S):
            line = text.count("\n", 0, found.start()) + 1
            yield pytest.param(found[1], id=f"{page.name}:{line}")


@pytest.mark.parametrize("source", list(blocks("yaml")))
async def test_a_flow_dry_runs_to_its_end(project, workspace, source):
    flow = workspace.write("example.yaml", source)
    loaded = project.validate(flow)
    declared = body_of(loaded).parts[loaded.ref].written.get("inputs", {})
    inputs = {name: sample_of(kind) for name, kind in declared.items() if "default" not in kind}
    run = (await dry_run(project, flow, inputs)).run
    assert run.status == "COMPLETE", run.error


@pytest.mark.parametrize("source", list(blocks("json settings")))
def test_settings_load(workspace, source):
    """Without opening the project, which would connect to any server that an example names."""
    workspace.write(".planning/config.json", source)
    assert load_config(workspace.root) == json.loads(source)


@pytest.mark.parametrize("source", list(blocks("python")))
def test_a_program_runs(workspace, monkeypatch, source):
    monkeypatch.chdir(workspace.root)
    names = runpy.run_path(str(workspace.write("example.py", source)), run_name="__main__")
    assert names["__name__"] == "__main__"


@pytest.mark.parametrize("source", list(blocks("sh")))
def test_commands_parse(source):
    for line in source.replace("\\\n", " ").splitlines():
        words = shlex.split(re.split(r" [|>&]", line)[0], comments=True)
        if words[:1] == ["elsabro"]:
            with suppress(InfoRequested):
                assert parse(words[1:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{path}#{anchor}"
