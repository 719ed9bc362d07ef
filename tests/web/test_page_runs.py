import asyncio

import pytest
from playwright.async_api import expect

from elsabro.testing import Priced, failure
from support.web import MARKUP, button, reaches

pytestmark = pytest.mark.needs("chromium")

REVIEW = """
name: review
description: Looks, then asks
inputs:
  depth: {type: integer}
nodes:
  - {id: look, type: agent, agent: elsabro-analyst, prompt: "Look {{ inputs.depth + 1 }} deep"}
  - {id: gate, type: approval}
  - {id: constructor, type: set, values: {done: true}}
"""


async def test_a_run_is_started_watched_and_answered(workspace, project, page, replies):
    go_on = asyncio.Event()

    async def look(request, session):
        session.activity("tool", f"Read {MARKUP}")
        await go_on.wait()
        return Priced(f"{request.prompt} {MARKUP}", cost_usd=1.25)

    replies["*"] = look
    workspace.write(".planning/flows/review.yaml", REVIEW)
    await button(page, "Start a run").click()
    await button(page, "Looks, then asks").click()
    await expect(page.get_by_label("depth")).to_be_focused()
    await page.keyboard.type("2")
    await button(page.get_by_role("dialog"), "Start").click()

    await expect(button(page, "look: Active")).to_contain_text(f"Read {MARKUP}")
    await expect(button(page, "gate: Pending")).to_be_visible()
    await expect(page.locator(".canvas path")).to_have_count(2)
    go_on.set()
    await expect(button(page, "look: Complete")).to_contain_text("$1.25")
    await expect(page.locator(".figures")).to_contain_text("$1.25 of $25.00")
    await button(page, "Approve").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text("review Complete")

    await button(page, "look: Complete").click()
    await expect(page.locator("summary")).to_have_count(1)
    await page.locator("summary").click()
    await expect(page.locator(".opened .output")).to_have_text(f"Look 3 deep {MARKUP}")
    await button(page, "Activity").click()
    await expect(page.locator(".log-row")).to_contain_text([f"Read {MARKUP}"])
    await expect(page.locator("main img")).to_have_count(0)


async def test_a_run_is_resumed_and_cancelled(project, page):
    attempts = []

    async def work():
        attempts.append(None)
        if len(attempts) == 1:
            raise ValueError(MARKUP)
        await asyncio.Event().wait()

    async def flaky(ctx):
        await ctx.step(work)

    run = await project.run(flaky)
    await page.get_by_role("link", name="Failed flaky").click()
    await expect(page.get_by_role("alert")).to_contain_text(MARKUP)
    await button(page, "Resume").click()
    await expect(button(page, "work: Active")).to_be_visible()
    await button(page, "Tell").click()
    await page.get_by_label("Message").fill("Hurry")
    await button(page, "Send").click()
    await expect(page.get_by_role("dialog")).to_be_hidden()
    await button(page, "Cancel run").click()
    await page.get_by_label("Reason").fill("Enough")
    await page.keyboard.press("Enter")
    ended = await reaches(project, run.id, "CANCELLED")
    assert (ended.reason, [remark.text for remark in ended.remarks]) == ("Enough", ["Hurry"])
    await expect(page.get_by_label("Remarks")).to_have_text("No agent got your message: Hurry")
    await expect(page.get_by_role("heading", level=1)).to_have_text("flaky Cancelled")


async def test_runs_are_paged_and_filtered(project, page):
    async def plain(ctx):
        pass

    async def broken(ctx):
        raise ValueError("the oldest")

    await project.run(broken)
    await asyncio.gather(*(project.run(plain) for _ in range(50)))
    await page.get_by_role("link", name="Runs", exact=True).click()
    await expect(page.locator(".run-row")).to_have_count(50)
    await button(page, "Older").click()
    await expect(page.locator(".run-row")).to_contain_text(["the oldest"])
    await page.get_by_label("Status").select_option("ACTIVE")
    await expect(page.get_by_text("no such runs")).to_be_visible()


async def test_a_patterns_transcript_is_read(project, page, replies):
    verdict = {"decision": "tabs", "reasoning": "r", "advocateScore": 1, "criticScore": 0}
    replies["*"] = lambda request, _: verdict if request.role == "judge" else f"I say {MARKUP}"

    async def argue(ctx):
        await ctx.collab("debate", "Tabs or spaces?", {"rounds": 1, "format": "free-form"})

    await project.run(argue)
    await page.get_by_role("link", name="Complete argue").click()
    await button(page, "Transcript").click()
    await expect(page.get_by_text("Debate: Tabs or spaces?")).to_be_visible()
    await expect(page.locator(".turn")).to_contain_text([f"I say {MARKUP}"] * 4 + ["decisiontabs"])


async def test_breakers_and_slots_are_shown_and_a_breaker_is_reset(
    workspace, project, page, replies
):
    async def hang(request, session):
        await asyncio.Event().wait()

    async def call(ctx, agent):
        await ctx.agent(agent, "Work", retry=1, fallback=[])

    replies |= {"elsabro-analyst": failure(), "elsabro-planner": hang}
    workspace.configure(resilience={"circuitBreaker": {"failureThreshold": 1}})
    project.refresh()
    await page.get_by_role("link", name="Guards").click()
    await expect(page.get_by_text("No agent has been called")).to_be_visible()
    await project.run(call, {"agent": "elsabro-analyst"})
    await project.start(call, {"agent": "elsabro-planner"})
    await expect(page.get_by_role("region", name="Slots")).to_contain_text("1 of 10")
    await expect(page.get_by_role("region", name="Running now")).to_contain_text("elsabro-planner")
    async with page.expect_response("**/prioritize") as asked:
        await button(page, "Put its run first").click()
    assert (await asked.value).ok
    breaker = page.get_by_role("listitem").filter(has_text="elsabro-analyst 1 of 1 call failed")
    await expect(breaker).to_contain_text("Open")
    await button(breaker, "Reset").click()
    await expect(breaker).to_contain_text("Closed")
