"""What the requests to one server share."""

from functools import lru_cache, partial
from typing import NamedTuple

from elsabro.model.ids import RunId
from elsabro.project import Project
from elsabro.web.watch import Watch

_WATCHED_RUNS = 8
_NAMED_RUNS = 4096


class RunName(NamedTuple):
    flow: str
    title: str


class Site:
    def __init__(self, project: Project, *, process_per_run: bool) -> None:
        self.project = project
        self.processes = project.run_processes(attached=True) if process_per_run else None
        self.executor = self.processes or project
        """Carries out the runs, and all else that imports a user's Python code."""
        self.recovery = project.recovery_service(self.executor.continue_run)
        self.closing = False
        self._watch = lru_cache(_WATCHED_RUNS)(partial(Watch, project))
        self.name_of = lru_cache(_NAMED_RUNS)(self._name_of)

    def current(self) -> Project:
        """The project, with the settings files as they are now and not as the server found them."""
        self.project.refresh()
        return self.project

    def _name_of(self, run_id: RunId) -> RunName:
        run = self.project.summary(run_id)
        return RunName(run.flow, run.title)

    def watch(self, run: str) -> Watch:
        """The run as it is now, at the cost of the events since somebody last asked."""
        watch = self._watch(self.project.find(run))
        watch.catch_up()
        return watch
