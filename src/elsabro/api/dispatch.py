"""Telling the workers, through Temporal, that a run needs one. Only ids and times are sent."""

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

from elsabro.durable import log
from elsabro.model.cluster import Cluster
from elsabro.model.errors import BadInput, ElsabroError
from elsabro.model.ids import RunId
from elsabro.store import Store, missing_extra, runs

if TYPE_CHECKING:
    from temporalio.client import Client
    from temporalio.runtime import Runtime

WORKFLOW, SIGNAL = "elsabro-run", "wake"

_RPC_TIMEOUT_SECONDS = 5
_POLL_SECONDS = 0.05
_EXPLANATIONS = {
    "ConnectionRefused": "connection refused",
    "dns error": "there is no such host",
    "InvalidContentType": "it does not use TLS, which an API key turns on",
    "hyper::Error": "it hung up, so it may want TLS or be some other service",
}
"""For the client's errors that are a dump of its own types."""


@cache
def _quiet_runtime() -> "Runtime":
    """The default one prints each retry, in colour, in the middle of a command's output."""
    from temporalio.runtime import Runtime, TelemetryConfig

    return Runtime(telemetry=TelemetryConfig(logging=None))


class Dispatch:
    def __init__(self, store: Store, settings: Cluster) -> None:
        self.settings = settings
        self._store = store
        self._address = ""
        self._client: Client | None = None
        self._connecting = asyncio.Lock()
        self._under_way: dict[str, tuple[float, set[RunId]]] = {}

    async def connect(self) -> "Client":
        async with self._connecting:
            if self._client is None:
                options = self._options()
                from temporalio.client import Client

                with self.explained():
                    async with asyncio.timeout(_RPC_TIMEOUT_SECONDS):
                        client = await Client.connect(**options, runtime=_quiet_runtime())
                await self.check(client)
                self._client = client
            return self._client

    async def check(self, client: "Client") -> None:
        """Raise unless the server answers, and has the namespace."""
        from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest

        request = DescribeNamespaceRequest(namespace=client.namespace)
        with self.explained():
            timeout = timedelta(seconds=_RPC_TIMEOUT_SECONDS)
            await client.workflow_service.describe_namespace(request, timeout=timeout)

    def _options(self) -> dict[str, Any]:
        settings = self.settings
        if not self._store.on_server:
            hint = "Set ELSABRO_STORE to postgresql://USER:PASSWORD@HOST/NAME."
            raise BadInput("NO_CLUSTER", "Workers need the store to be in PostgreSQL.", hint)
        try:
            from temporalio.envconfig import ClientConfig

            options = dict(ClientConfig.load_client_connect_config(settings.profile))
        except ImportError as error:
            raise missing_extra() from error
        except (RuntimeError, OSError):  # its words may quote a line that holds a key
            message = "Temporal's own settings, or a file that they name, cannot be read."
            hint = "Check `cluster.profile`, temporal.toml and the TEMPORAL_* variables."
            raise BadInput("INVALID_SETTINGS", message, hint) from None
        address = os.environ.get("ELSABRO_TEMPORAL") or settings.temporal
        own = {"target_host": address, "namespace": settings.namespace}
        options |= {name: value for name, value in own.items() if value}
        self._address = str(options.get("target_host", ""))
        if not self._address or "@" in self._address:
            hint = "Set ELSABRO_TEMPORAL to HOST:PORT."
            raise BadInput("NO_CLUSTER", "No address of a Temporal server is set.", hint)
        return options

    async def notify(self, run_id: RunId) -> None:
        """`wake` for what the store has already. A remote run is found even if this fails."""
        if queue := self._store.read(lambda db: runs.get(db, run_id)).queue:
            try:
                await self.wake(run_id, queue)
            except ElsabroError as error:
                log.warning("%s is stored. The workers will find it. %s", run_id, error.message)

    async def wake(self, run_id: RunId, queue: str) -> None:
        """Have a worker look at the run. It is harmless to do so needlessly."""
        client, timeout = await self.connect(), self.settings.heartbeat_timeout
        with self.explained():
            await client.start_workflow(
                WORKFLOW,
                args=[run_id, float(timeout)],
                id=run_id,
                task_queue=queue,
                task_timeout=timedelta(seconds=timeout),
                start_signal=SIGNAL,
                rpc_timeout=timedelta(seconds=_RPC_TIMEOUT_SECONDS),
            )

    async def follow(self, run_id: RunId, queue: str) -> None:
        """Wait a moment, and then for as long as the run is under way. All who wait share a query."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            at, busy = self._under_way.get(queue, (0, set()))
            if time.monotonic() - at >= _POLL_SECONDS:
                busy = self._store.read(lambda db: runs.under_way(db, queue))
                self._under_way[queue] = time.monotonic(), busy
            if run_id not in busy:
                return

    @contextmanager
    def explained(self) -> Iterator[None]:
        from temporalio.service import RPCError

        try:
            yield
        except (RuntimeError, ValueError, RPCError, TimeoutError) as error:
            plain = (words for sign, words in _EXPLANATIONS.items() if sign in str(error))
            said = next(plain, str(error)[:300].rstrip("."))
            raise ElsabroError(
                "TEMPORAL_UNAVAILABLE",
                f"Cannot use Temporal at {self._address}: {said or 'it does not answer'}.",
                "Check the server, ELSABRO_TEMPORAL or `cluster.temporal`, and the namespace.",
            ) from None
