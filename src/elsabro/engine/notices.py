"""Sending a notice to a phone, a chat or mail, through Apprise."""

import asyncio
import logging
import re
from collections.abc import Sequence
from importlib.util import find_spec

from elsabro.model.errors import BadInput, ElsabroError
from elsabro.model.extras import install_hint
from elsabro.model.text import printable

_TIMEOUT_SECONDS = 30


def check(urls: Sequence[str]) -> None:
    """Raise BadInput if a notice could not be sent. No message quotes a URL, which is a password."""
    if not urls:
        return
    if not find_spec("apprise"):
        message = "`notify.urls` needs Apprise, which is not installed."
        raise BadInput("NOTIFY_FAILED", message, install_hint("elsabro[notify]"))
    logging.getLogger("apprise").disabled = True  # its messages quote URLs
    from apprise import Apprise

    if wrong := [str(n) for n, url in enumerate(urls, 1) if not Apprise().add(url)]:
        message = f"Apprise cannot read number {', '.join(wrong)} of `notify.urls`."
        raise BadInput("NOTIFY_FAILED", message, "Its manual gives the form for each service.")


async def send(urls: Sequence[str], title: str, body: str) -> None:
    """Send to every URL, and then raise if one did not take the notice."""
    sent = await asyncio.gather(*(_send_one(url, _inert(title), _inert(body)) for url in urls))
    if failed := [str(number) for number, arrived in enumerate(sent, 1) if not arrived]:
        check(urls)
        message = f"The notice did not reach number {', '.join(failed)} of `notify.urls`."
        raise ElsabroError("NOTIFY_FAILED", message, "Check that address, and the network.")


async def _send_one(url: str, title: str, body: str) -> bool:
    def notify() -> bool:
        check([url])
        from apprise import Apprise, NotifyFormat

        return bool(Apprise(url).notify(body, title, body_format=NotifyFormat.TEXT))

    try:
        return await asyncio.wait_for(asyncio.to_thread(notify), _TIMEOUT_SECONDS)
    except Exception:  # its text may quote the URL
        return False


def _inert(text: str) -> str:
    """Text in which no `@everyone` or `<!channel>` calls anybody in a chat."""
    return re.sub(r"(?<!\w)@(?=\w)|<(?=[!@#])", "\\g<0>\N{ZERO WIDTH SPACE}", printable(text))
