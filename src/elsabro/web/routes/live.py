"""Live updates. The stream says only what has changed; the page fetches the part that it shows.

So a slow or hidden page costs nothing, misses nothing, and never falls behind a busy run.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Annotated

from msgspec import Meta
from starlette.responses import StreamingResponse

from elsabro.model.errors import ElsabroError
from elsabro.model.ids import RunId
from elsabro.model.values import Config
from elsabro.web.site import Site

_POLL = 0.05
_TOPIC = r"(inbox|runs|checkpoints|guards|run_[0-9a-z]{1,40})"


class LiveQuery(Config, frozen=True):
    topics: Annotated[str, Meta(max_length=500, pattern=f"^{_TOPIC}(,{_TOPIC})*$")]
    """Separated by commas: `inbox`, `runs`, `checkpoints`, `guards`, or a run's whole id."""


async def follow_changes(site: Site, query: LiveQuery) -> StreamingResponse:
    """Server-sent events. Each topic is named once at the start, and then whenever it changes."""
    probes = {topic: _probe(site, topic) for topic in query.topics.strip().split(",")}
    return StreamingResponse(_changes(site, probes), media_type="text/event-stream")


async def _changes(site: Site, probes: dict[str, Callable[[], object]]) -> AsyncIterator[str]:
    yield "retry: 1000\n\n"
    seen: dict[str, object] = {}
    while not site.closing:
        for topic, probe in probes.items():
            try:
                value = probe()
            except ElsabroError as error:  # the page will meet it when it fetches
                value = error.code
            if topic not in seen or seen[topic] != value:
                seen[topic] = value
                yield f"data: {topic}\n\n"
        await asyncio.sleep(_POLL)


def _probe(site: Site, topic: str) -> Callable[[], object]:
    revisions, run_id = site.project.revisions, RunId(topic)
    probes: dict[str, Callable[[], object]] = {
        "inbox": revisions.questions,
        "runs": revisions.runs,
        "checkpoints": revisions.checkpoints,
        "guards": revisions.guards,
    }
    return probes.get(topic, lambda: (revisions.run(run_id), site.recovery.errors.get(run_id)))
