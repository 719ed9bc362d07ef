"""The INTERVAL checkpoint, which is also taken during one long call."""

from elsabro.durable import log
from elsabro.engine.checkpoints.labels import label, wanted
from elsabro.engine.run import LiveRun
from elsabro.model.errors import ElsabroError
from elsabro.model.time import Timer


class _Interval:
    def __init__(self, run: LiveRun) -> None:
        self._run = run
        self._timer: Timer | None = None
        if wanted(run, "INTERVAL"):
            self._wait()

    def _wait(self) -> None:
        run = self._run
        seconds = run.settings.checkpointing.auto_save.interval_minutes * 60
        self._timer = run.clock.call_later(seconds, lambda: run.in_background(self._save()))

    async def _save(self) -> None:
        run = self._run
        track = run.storage.track(run)
        try:
            before = dict(run.state.trees)
            for copy in {folder for folder in track.at_work if folder.branch is not None}:
                await copy.record(run, "")
            tree = await run.folder.record(run, "")
            last = track.last_saved or (before.get(None), 0)
            if (tree, len(run.state.steps)) != last or run.state.trees != before:
                label(run, "INTERVAL", tree)
        except ElsabroError as error:  # the work itself goes on, and the next try may do better
            log.warning("No checkpoint was taken of %s: %s", run.id, error)
        if not run.stopping:
            self._wait()

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()


def start_interval(run: LiveRun) -> Timer:
    return _Interval(run)
