"""Telling people that a question waits. A channel that fails is logged and harms no run."""

import asyncio
import html
import inspect
import sys
from collections.abc import Callable
from functools import partial

import msgspec

from elsabro.durable import detached, log
from elsabro.engine.run import LiveRun
from elsabro.model.events import Note
from elsabro.model.interrupts import Interrupt
from elsabro.model.text import printable, question_text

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
    for name, send in channels:
        run.in_background(_begin(run, name, send, interrupt))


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
