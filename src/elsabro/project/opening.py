"""Opening a project, and running one flow in it from a script."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Unpack

from elsabro.api.checkpoints import recover
from elsabro.api.programs import Flow
from elsabro.config import find_root
from elsabro.durable import Listener
from elsabro.engine.runtime import Runtime
from elsabro.engine.test_double import TestDouble
from elsabro.garbage import collected_less_often
from elsabro.model.errors import BadInput
from elsabro.model.interrupts import Interrupt
from elsabro.model.time import Clock
from elsabro.model.values import to_json
from elsabro.model.views import Run
from elsabro.project.facade import Project, RunOptions
from elsabro.project.settings import load_settings
from elsabro.store import open_store


@asynccontextmanager
async def open(
    path: str | os.PathLike[str] = ".",
    *,
    config: Mapping[str, Any] | None = None,
    on_interrupt: Callable[[Interrupt], object] | None = None,
    on_event: Listener | None = None,
    clock: Clock | None = None,
    stand_in: TestDouble | None = None,
    search: bool = True,
    create: bool = True,
) -> AsyncIterator[Project]:
    """Open the project that `path` is in, or with `search=False` the one whose root it is.

    `config` is merged over the settings files. `on_interrupt`, plain or async, is told of each
    question. With `create=False` a project that has no store is not given one: use it to read.
    """
    start = Path(path).resolve()
    if not start.is_dir():
        raise BadInput("NOT_FOUND", f"{start} is not a folder.", "Name the project's folder.")
    root = find_root(start) if search else start
    overrides = to_json(dict(config or {}), "config")
    written, settings = load_settings(root, overrides)
    url = os.environ.get("ELSABRO_STORE") or settings.cluster.store
    url = overrides.get("cluster", {}).get("store", url)
    store = open_store(root, settings.checkpointing.storage.directory, url, create=create)
    try:
        project = Project(
            Runtime(store, root, written, clock=clock, test_double=stand_in), overrides
        )
        project.settings, project.driving.cluster = settings, settings.cluster
        project.runtime.notify_urls = settings.notify.urls
        project.runtime.on_interrupt += filter(None, [on_interrupt])
        project.runtime.listeners += filter(None, [on_event])
        try:
            with collected_less_often():
                await recover(project.runtime)
                yield project
        finally:
            await project.close()
    finally:
        await store.close()


def run(
    flow: Flow,
    inputs: Mapping[str, Any] | None = None,
    *,
    path: str | os.PathLike[str] = ".",
    wait: bool = False,
    **options: Unpack[RunOptions],
) -> Run:
    """`Project.run` for scripts: it blocks until the run ends or pauses."""

    async def once() -> Run:
        async with open(path) as project:
            return await project.run(flow, inputs, wait=wait, **options)

    return asyncio.run(once())
