"""Telling people of a question, or of a run's end. A channel that fails harms no run."""

import asyncio
import html
import inspect
import sys
from collections.abc import Callable
from functools import partial

import msgspec

from elsabro.durable import detached, log
from elsabro.engine import notices
from elsabro.engine.run import LiveRun
from elsabro.model.errors import ElsabroError
from elsabro.model.events import Note
from elsabro.model.interrupts import Interrupt
from elsabro.model.notices import Occasion
from elsabro.model.status import RunStatus
from elsabro.model.text import printable, question_text, question_title
from elsabro.store import tasks
from elsabro.store.database import Sql

NOTIFY_TIMEOUT_SECONDS = 10
"""Seconds for a webhook, and for callbacks that are still at work when the project is closed."""
_Send = Callable[[Interrupt], object]


def announce(run: LiveRun, interrupt: Interrupt) -> None:
    wanted, runtime = run.settings.interrupts.notifications, run.runtime
    channels = [("callback", callback) for callback in runtime.on_interrupt]
    if wanted.console and runtime.console:
        channels.append(("console", runtime.console))
    if wanted.sound:
        channels.append(("sound", lambda _: print("\a", end="", file=sys.stderr, flush=True)))
    if url := wanted.webhook:
        channels.append(("webhook", partial(_post_in_thread, url)))
    if _wants_notice(run, "question"):
        channels.append(("notice", partial(_notice_of_question, run)))
    for name, send in channels:
        run.in_background(_begin(run, name, send, interrupt))


async def announce_end(run: LiveRun) -> None:
    """Send the notice of a run that has completed or failed. An error's text is not in it."""
    state = run.state
    error = state.stop and state.stop.error
    occasion: Occasion = "failed" if error else "finished"
    if state.status in (RunStatus.COMPLETE, RunStatus.FAILED) and _wants_notice(run, occasion):
        what = f"It failed with {error.code}." if error else "It is complete."
        verdict = f" The verdict is {state.evidence.verdict}." if state.evidence else ""
        try:
            await _notice(run, occasion, f"{what}{verdict}\nSee `elsabro status {run.id}`.")
        except ElsabroError as failure:
            log.warning("The notice for %s failed: %s", run.id, failure.message)


def _wants_notice(run: LiveRun, occasion: Occasion) -> bool:
    """A night tells of its tasks in one summary, and a task completes by being kept."""

    def is_covered(db: Sql) -> bool:
        if tasks.get(db, run.id) is None:  # as on a worker
            return tasks.allowance(db, run.id) is not None
        return occasion == "finished" or tasks.is_running(db, tasks.night(db))

    runtime = run.runtime
    wanted = runtime.notify_urls and not runtime.test_double and occasion in run.settings.notify.on
    return bool(wanted) and not run.store.read(is_covered)


async def _notice_of_question(run: LiveRun, interrupt: Interrupt) -> None:
    body = f"{question_title(interrupt)}\nSee `elsabro interrupt show {interrupt.id}`."
    await _notice(run, "question", body)


async def _notice(run: LiveRun, occasion: Occasion, body: str) -> None:
    title = f"{occasion.capitalize()}: {run.state.title}"
    await notices.send(run.runtime.notify_urls, *run.secrets.redact([title, body]))


async def _begin(run: LiveRun, channel: str, send: _Send, interrupt: Interrupt) -> None:
    await run.flush()  # whoever is told can answer at once
    sending = detached(_send(run, channel, send, interrupt))
    if channel == "callback":  # it may answer, and then waits for the run's release
        run.runtime.callbacks.add(sending)
        sending.add_done_callback(run.runtime.callbacks.discard)
    else:
        await sending


async def _send(run: LiveRun, channel: str, send: _Send, interrupt: Interrupt) -> None:
    try:
        if inspect.isawaitable(sent := send(interrupt)):
            await sent
    except Exception as error:
        # A webhook's address is its password, and some errors quote it.
        quotes = channel == "webhook" and not isinstance(error, OSError)
        said = type(error).__name__ + ("" if quotes else f": {error}")
        if run.released.is_set():
            log.warning("The %s for %s failed: %s", channel, interrupt.id, printable(said))
        else:
            data = {"channel": channel, "id": interrupt.id, "error": said}
            run.emit(Note("notification.failed", data=data))


async def _post_in_thread(url: str, interrupt: Interrupt) -> None:
    async with asyncio.timeout(NOTIFY_TIMEOUT_SECONDS):
        await asyncio.to_thread(_post, url, interrupt)


def _post(url: str, interrupt: Interrupt) -> None:
    import urllib.request

    # Slack reads `text`, where these three characters would make mentions and links.
    text = html.escape(question_text(interrupt), quote=False)
    body = msgspec.json.encode({"text": text, "mrkdwn": False, "interrupt": interrupt})
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    urllib.request.urlopen(request, timeout=NOTIFY_TIMEOUT_SECONDS).close()
