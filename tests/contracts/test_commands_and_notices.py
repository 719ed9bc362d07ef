import json
from io import StringIO

import pytest

from elsabro import cli
from elsabro.cli.views.notices import notice_of
from elsabro.model.events import Note
from elsabro.testing import FakeClock, InTurn, Script, failure
from support.calls import Gate, calling, queued, staged, until

TOUCHY = {"circuitBreaker": {"failureThreshold": 1}, "bulkhead": {"defaultLimit": 1}}


@pytest.fixture
def command(workspace):
    async def run(*words, code=0):
        out, err = StringIO(), StringIO()
        assert await cli.execute([*words, "-C", str(workspace.root)], out, err) == code
        return json.loads(out.getvalue()) if "--json" in words else out.getvalue() + err.getvalue()

    return run


def notices(project):
    """The latest notice of each kind, as a terminal would get it."""
    latest = {}

    def listen(state, event):
        if isinstance(event, Note):
            latest[event.name] = notice_of(project, state, event)

    project.runtime.listeners.append(listen)
    return latest


def text_of(notice):
    return "".join("".join(line) for line in notice.lines)


async def press(notice, key):
    await next(choice for choice in notice.choices if choice.key == key).action()


async def test_the_commands_of_a_project_that_never_ran_leave_no_store(workspace, command):
    assert await command("circuit", "status", "--json") == {}
    assert (await command("bulkhead", "status", "--json"))["globalActive"] == 0
    assert await command("fallback", "stats", "--json") == {"totalFallbacks": 0, "byStrategy": {}}
    assert "no agent 'nobody'" in await command("circuit", "reset", "nobody", code=2)
    assert not list((workspace / ".planning").iterdir())


async def test_circuit_status_and_reset_and_fallback_stats(workspace, command):
    async with staged(workspace, Script({"a": failure()}), FakeClock(4e9), resilience=TOUCHY) as p:
        await p.run(calling("a", retry=1, fallback=[{"type": "skip"}]))
    status = (await command("circuit", "status", "--json"))["a"]
    assert (list(status), status["state"]) == (
        ["state", "failures", "lastFailure", "stats"],
        "OPEN",
    )
    assert "circuit reset a" in await command("circuit", "status")
    await command("circuit", "reset", "a")
    assert (await command("circuit", "status", "--json"))["a"]["state"] == "CLOSED"
    assert (await command("fallback", "stats", "--json"))["byStrategy"] == {"skip": 1}
    assert "1 fallback so far" in await command("fallback", "stats")


async def test_bulkhead_status_shows_what_is_running_and_prioritize_takes_a_run(workspace, command):
    gate = Gate()
    async with staged(workspace, Script({"a": gate})) as project:
        run_id = await project.start(calling("a", name="build"))
        await until(lambda: gate.running)
        shown = await command("bulkhead", "status")
        assert await command("bulkhead", "prioritize", run_id, "--json") == {"runId": run_id}
        await command("bulkhead", "prioritize", "run_nothing", code=2)
    assert "1 of 10 slots" in shown and f"{run_id}  build" in shown


@pytest.mark.parametrize(
    ("key", "status", "calls"), [("r", "COMPLETE", 2), ("f", "PAUSED", 1), ("a", "CANCELLED", 1)]
)
async def test_a_trip_shows_the_stats_and_its_menu_acts(workspace, key, status, calls):
    script, clock = Script({"a": InTurn(failure(), "ok")}), FakeClock()
    async with staged(workspace, script, clock, resilience=TOUCHY) as project:
        seen = notices(project)
        run_id = await project.start(calling("a"))
        await until(lambda: clock.sleepers)
        trip = seen["circuit.changed"]
        assert "1 call, 1 failed, 1 trip" in text_of(trip)
        assert [choice.key for choice in trip.choices] == ["w", "r", "f", "a"]
        await clock.advance(1)
        assert "Waiting 29s" in text_of(await until(lambda: seen.get("circuit.waiting")))
        await press(trip, key)
        assert ((await project.join(run_id)).status, len(script.requests)) == (status, calls)
    assert key != "f" or "a failed (CIRCUIT_OPEN" in text_of(seen["fallback.started"])


async def test_a_long_wait_for_a_slot_offers_to_go_first(workspace):
    gate, clock = Gate(), FakeClock()
    async with staged(workspace, Script({"a": gate}), clock, resilience=TOUCHY) as project:
        seen = notices(project)
        for name in ("holder", "other", "mine"):
            await project.start(calling("a", name))
        await queued(project, "a", 2)
        await clock.advance(10)
        wait = seen["bulkhead.waiting"]
        assert "number 2 in the queue" in text_of(wait)
        assert [choice.key for choice in wait.choices] == ["w", "p", "a"]
        await press(wait, "p")
        await gate.finish("holder")
        assert list(await until(lambda: gate.running)) == ["mine"]
