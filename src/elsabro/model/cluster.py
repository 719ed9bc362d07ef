"""Settings for more than one machine. They may hold passwords, so no run keeps a copy."""

from elsabro.model.time import Duration
from elsabro.model.values import Config


class Cluster(Config, frozen=True):
    store: str | None = None
    temporal: str | None = None
    profile: str | None = None
    """The profile in Temporal's own settings, where TLS and the API key are set."""
    namespace: str | None = None
    task_queue: str = "elsabro"
    heartbeat_timeout: Duration = Duration(10)
    """A worker that is silent for so long has lost its runs."""

    def __post_init__(self) -> None:
        if self.heartbeat_timeout < 2:
            raise ValueError("`heartbeatTimeout` must be at least 2s")
        if not (self.task_queue and self.task_queue.isprintable()):
            raise ValueError("`taskQueue` must be a name")
