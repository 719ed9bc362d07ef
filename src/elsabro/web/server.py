"""Listening on loopback, and carrying runs on meanwhile."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import Context
from dataclasses import dataclass, field

import uvicorn

from elsabro.model.errors import BadInput, Conflict
from elsabro.project import Project
from elsabro.web.app import make_app
from elsabro.web.site import Site

_HOST = "127.0.0.1"
_USUAL_PORT = 7417


@dataclass(frozen=True)
class Server:
    origin: str
    token: str = field(repr=False)
    _stopped: asyncio.Task[None] = field(repr=False)

    @property
    def url(self) -> str:
        """The link for a person. Whoever has it can do all that the page can."""
        return f"{self.origin}/?token={self.token}"

    async def wait(self) -> None:
        """Until cancelled."""
        await asyncio.shield(self._stopped)


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the caller's, who has runs to stop as well."""
        yield


@asynccontextmanager
async def serving(
    project: Project, port: int | None = None, *, process_per_run: bool = False
) -> AsyncIterator[Server]:
    """Serve the page while in the block. Port 0 is any; None is the usual one if that is free.

    Runs go on in this process, where the project's callbacks hear of them. With `process_per_run`
    each has a process of its own, and is interrupted when the block ends.
    """
    site = Site(project, process_per_run=process_per_run)
    with _listen(port) as listener:
        port, token = listener.getsockname()[1], secrets.token_urlsafe(32)
        config = uvicorn.Config(
            make_app(site, token, port),
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        http = _Uvicorn(config)
        # An empty context keeps these out of any run in whose step the server was started.
        answering = asyncio.create_task(http.serve([listener]), context=Context())
        recovering = asyncio.create_task(site.recovery.watch(), context=Context())
        try:
            while not (http.started or answering.done()):
                await asyncio.sleep(0.001)
            yield Server(f"http://{_HOST}:{port}", token, answering)
        finally:
            site.closing = http.should_exit = True
            try:
                await asyncio.gather(answering, _stop(recovering))
            finally:
                if site.processes:
                    await site.processes.close()


async def _stop(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])


def _listen(port: int | None) -> socket.socket:
    if port is not None and not 0 <= port <= 65535:
        raise BadInput("INVALID_ARGUMENT", f"{port} is no port.", "Give one up to 65535.")
    try:
        listener = socket.create_server((_HOST, _USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        message = f"Cannot listen on port {port}: {error.strerror}."
        raise Conflict("PORT_UNAVAILABLE", message, "Name another, or leave out --port.") from error
    # Accepted sockets inherit this. Without it a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
