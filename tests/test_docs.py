"""Every example in the manual runs, and every link in it leads somewhere."""

import json
import re
import runpy
import shlex
from contextlib import suppress
from pathlib import Path

import pytest

import elsabro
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
def test_settings_load(workspace, no_user_settings, source):
    """Without opening the project, which would connect to any server that an example names."""
    workspace.write(".planning/config.json", source)
    assert load_config(workspace.root) == json.loads(source)


@pytest.fixture
def run_program(workspace, monkeypatch):
    """Run a program, and return each of its runs as it stood when its project was closed."""
    runs, close = {}, elsabro.Project.close

    async def note_runs_and_close(project):
        runs.update({run.id: run for run in await project.runs()})
        await close(project)

    def run(source):
        runpy.run_path(str(workspace.write("example.py", source)), run_name="__main__")
        return list(runs.values())

    monkeypatch.setattr(elsabro.Project, "close", note_runs_and_close)
    monkeypatch.chdir(workspace.root)
    return run


@pytest.mark.parametrize("source", list(blocks("python")))
def test_a_program_completes_its_runs(run_program, source):
    runs = run_program(source)
    assert [(run.status, run.error) for run in runs] == [("COMPLETE", None)] * len(runs)
    assert runs or not re.search(r"\b(project|elsabro)\.(run|start)\(", source)


def test_a_program_whose_run_fails_is_noticed(run_program):
    source = """
        import elsabro

        async def flow(ctx):
            await ctx.shell("exit 1")

        elsabro.run(flow)
    """
    assert [run.status for run in run_program(source)] == ["FAILED"]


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
