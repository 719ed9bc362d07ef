"""The one notice that a night sends, in place of one for each task."""

from collections import Counter

from elsabro.durable import log
from elsabro.engine import notices
from elsabro.engine.runtime import Runtime
from elsabro.model.errors import ElsabroError
from elsabro.model.night import NightReport, Standing

_MAX_LISTED = 20


async def send_summary(runtime: Runtime, report: NightReport) -> None:
    """Send it if the night has ended, and `notify.on` has an occasion that it tells of."""
    night, stages = report.night, {standing.stage for standing in report.tasks}
    if not (night and night.ended and runtime.notify_urls):
        return
    occasions = {
        "finished": True,
        "failed": night.gave_up or "failed" in stages,
        "question": not stages.isdisjoint({"asking", "review"}),
    }
    if not any(occasions[wanted] for wanted in runtime.settings.notify.on):
        return
    words = [*map(_outcome, report.tasks)]
    tally = ", ".join(f"{count} {word}" for word, count in Counter(words).most_common())
    title = f"{runtime.root.name}: the night {'gave up' if night.gave_up else 'has ended'}. {tally}"
    lines = [f"{word}: {one.run.title}" for word, one in zip(words, report.tasks, strict=True)]
    if len(lines) > _MAX_LISTED:
        lines[_MAX_LISTED:] = [f"and {len(lines) - _MAX_LISTED:,} more"]
    spent = f"It spent ${report.spent:,.2f}. " if report.spent else ""
    try:
        await notices.send(
            runtime.notify_urls, title, "\n".join([*lines, f"{spent}See `elsabro report`."])
        )
    except ElsabroError as error:
        log.warning("The night's summary was not sent. %s", error.message)


def _outcome(standing: Standing) -> str:
    return (standing.stage == "review" and standing.run.verdict) or standing.stage
