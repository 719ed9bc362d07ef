"""`project.revisions`: a cheap way to learn that a part of the project has changed."""

from elsabro.engine.calls.guard_state import read_with_leases
from elsabro.engine.runtime import Runtime
from elsabro.model.ids import RunId
from elsabro.store import revisions


class Revisions:
    """Each method returns a value that differs from the last one if its subject has changed."""

    def __init__(self, runtime: Runtime) -> None:
        self._read, self._now = runtime.store.read, runtime.clock.now

    def questions(self) -> object:
        return self._read(lambda db: revisions.of_questions(db, self._now()))

    def runs(self) -> object:
        return self._read(revisions.of_runs)

    def run(self, run_id: RunId) -> object:
        return self._read(lambda db: revisions.of_run(db, run_id))

    def checkpoints(self) -> object:
        return self._read(revisions.of_checkpoints)

    def guards(self) -> object:
        return self._read(read_with_leases)
