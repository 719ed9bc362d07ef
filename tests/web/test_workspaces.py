"""Runs' workspaces, branches and diffs, through the API and on the page."""

from pathlib import Path

import pytest
from playwright.async_api import expect

import elsabro
from support.web import MARKUP, button, reaches

FLOW = """
nodes:
  - id: edit
    type: shell
    run: echo new >> a.txt && mv old.txt moved.txt && printf '\\0' > b.bin && echo 1 > result.csv
  - {id: gate, type: approval}
"""


@pytest.fixture(autouse=True)
def repository(workspace):
    workspace.write(".gitignore", "*.csv\n")
    workspace.write("a.txt", "first\n")
    workspace.write("old.txt", "It will be renamed.\n")
    workspace.write(".planning/flows/edit.yaml", FLOW)
    workspace.git("init", "-q")
    workspace.git("config", "user.name", "Ada")
    workspace.git("config", "user.email", "ada@example.com")
    workspace.git("add", ".")
    workspace.git("commit", "-qm", "Begin")


async def test_a_run_is_started_on_a_branch_and_its_diff_is_its_own(workspace, project, api):
    run = await api.post("runs", flow="edit", title="Tidy up", branch="tidy", base="HEAD")
    run = await reaches(project, run["id"], "PAUSED")
    assert (run.title, run.workspace.branch) == ("Tidy up", "tidy")
    workspace.write("mine.txt", "a person's\n")
    files = (await api.get(f"runs/{run.id}/diff"))["files"]
    assert [(file["path"], file["status"], file["text"]) for file in files] == [
        ("a.txt", "modified", "@@ -1 +1,2 @@\n first\n+new\n"),
        ("b.bin", "added", "It is a binary file."),
        ("moved.txt", "renamed", "No line differs."),
    ]
    assert [asked["runTitle"] for asked in await api.get("interrupts")] == ["Tidy up"]
    assert {each["runTitle"] for each in await api.get("checkpoints")} == {"Tidy up"}

    body = {"flow": "edit", "branch": True, "mode": "inPlace"}
    refused = await api.http.post("/api/runs", json=body)
    assert (refused.status_code, refused.json()["error"]["code"]) == (400, "INVALID_ARGUMENT")


async def test_a_file_that_is_too_large_to_show_is_only_named(project, api):
    async def flow(ctx):
        await ctx.shell("seq 200000 > large.txt")

    [file] = (await api.get(f"runs/{(await project.run(flow)).id}/diff"))["files"]
    assert (file["added"], "too large" in file["text"]) == (200_000, True)


@pytest.mark.needs("chromium")
async def test_the_page_starts_a_run_on_a_branch_and_says_where_its_work_is(project, page):
    await button(page, "Start a run").click()
    await button(page.get_by_role("dialog"), "edit").click()
    await page.get_by_label("Title").fill(MARKUP)
    await page.get_by_label("Where it works").select_option("branch")
    await page.get_by_label("Branch name").fill("tidy")
    await button(page.get_by_role("dialog"), "Start").click()

    await expect(page.get_by_role("heading", level=1)).to_have_text(f"{MARKUP} Paused")
    where = page.get_by_role("region", name="Workspace")
    await expect(where).to_contain_text((await project.status()).workspace.path)
    await button(page, "Approve").click()
    await expect(where).to_contain_text("result.csv")
    await expect(where).to_contain_text("Result branch tidy")
    await button(page, "Files").click()
    await expect(page.locator("summary", has_text="renamed")).to_contain_text("old.txt → moved.txt")
    await page.get_by_role("link", name="Runs", exact=True).click()
    await expect(page.locator(".run-row")).to_contain_text(f"{MARKUP} On the branch tidy")


@pytest.mark.needs("chromium")
async def test_a_question_in_a_parallel_branch_shows_that_branch_s_edits(project, page, replies):
    def write(request, session):
        Path(session.cwd, f"{request.prompt}.txt").write_text(f"made by {request.prompt}\n")
        return "done"

    async def branch(ctx, name):
        await ctx.agent("elsabro-executor", name)
        await ctx.ask(elsabro.Approval(title=f"Keep {name}?"))

    async def flow(ctx):
        await ctx.map(branch, ["left", "right"])

    replies["*"] = write
    await project.run(flow)
    card = page.get_by_role("article", name="Keep left?")
    await card.get_by_text("This branch's edits").click()
    await expect(card.locator(".line.good")).to_contain_text(["made by left"])
    await expect(card.locator(".change")).to_have_count(1)


@pytest.mark.needs("chromium")
async def test_a_restore_names_the_changes_that_it_keeps_and_can_take_those_too(
    workspace, project, page
):
    await project.run("edit", mode="inPlace")
    mine = workspace.write("mine.txt", "a person's\n")
    await page.get_by_role("link", name="Checkpoints").click()
    await page.get_by_role("link", name="Run started").click()
    await button(page, "Restore").click()
    dialog = page.get_by_role("dialog")
    await expect(dialog).to_contain_text("Keeps the changes of others in 1 filemine.txt")
    await page.get_by_label("Also take back").check()
    await expect(dialog.locator(".notice.bad")).to_contain_text("mine.txt")
    await button(dialog, "Restore").click()
    await expect(page.get_by_role("status")).to_contain_text("Restored")
    assert not mine.exists()
