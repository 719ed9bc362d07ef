"""Whether this machine and this project are ready. It calls no agent and changes nothing."""

import os
import platform
import shutil
from collections import defaultdict
from collections.abc import Iterator

from elsabro.agents.registry import Registry
from elsabro.api.init import outdated_flow
from elsabro.api.programs import Programs
from elsabro.engine import notices
from elsabro.engine.runtime import Runtime
from elsabro.flows.finding import available
from elsabro.model.checkpoints import Verification
from elsabro.model.errors import ElsabroError
from elsabro.model.setup import Check
from elsabro.model.version import __version__
from elsabro.processes import sandbox
from elsabro.processes.sandbox import defaults
from elsabro.workspace import lacking

_LITTLE_ROOM = 2**30


def problem(name: str, error: ElsabroError) -> Check:
    return Check(name, "problem", error.message, error.hint)


def check_machine() -> Iterator[Check]:
    system = f"Python {platform.python_version()} on {platform.system()}"
    yield Check("elsabro", "ok", f"{__version__}, {system}")
    if git := shutil.which("git"):
        yield Check("git", "ok", git)
    else:
        yield Check("git", "warning", "Not found.", "Install it to merge parallel agents' work.")


def check_project(runtime: Runtime) -> Iterator[Check]:
    """That it has opened shows that its settings are right and that its store can be read."""
    yield Check("project", "ok", str(runtime.root))
    free = shutil.disk_usage(runtime.store.folder or runtime.root).free
    room = f"{free / 2**30:,.1f} GB free"
    if free < _LITTLE_ROOM:
        yield Check("disk", "warning", room, "Make room, as with `elsabro checkpoint prune`.")
    else:
        yield Check("disk", "ok", room)
    yield from _check_workspaces(runtime)
    yield from _check_sandbox(runtime)
    yield from _check_flows(runtime)
    yield from _check_agents(runtime)


async def check_notices(runtime: Runtime, *, send: bool) -> list[Check]:
    if not (urls := runtime.notify_urls):
        unset = Check("notices", "problem", "None are set up.", "Set `notify.urls`.")
        return [unset] if send else []
    try:
        notices.check(urls)
        if send:
            await notices.send(urls, "elsabro", f"Notices from {runtime.root.name} arrive here.")
    except ElsabroError as error:
        return [problem("notices", error)]
    said = "A test was sent." if send else "`doctor --notify` sends a test."
    return [Check("notices", "ok", f"addresses: {len(urls)}. {said}")]


def check_store(found: Verification) -> Check:
    if found.ok:
        return Check("store", "ok", f"runs: {found.runs:,}, checkpoints: {found.checkpoints:,}")
    message = f"It is damaged. {found.problems[0].message}"
    return Check("store", "problem", message, "See all of it with `elsabro checkpoint verify`.")


def _check_workspaces(runtime: Runtime) -> Iterator[Check]:
    own = runtime.settings.workspace
    if paths := lacking.never_brought(runtime.root, own.ignore, own.include, own.link):
        message = f"A run's workspace lacks these ignored paths: {lacking.listed(paths)}."
        yield Check("workspaces", "warning", message, lacking.ADVICE)


def _check_sandbox(runtime: Runtime) -> Iterator[Check]:
    rights = "Agents and checks run with your rights."
    if (settings := runtime.settings.sandbox) is False:
        yield Check("sandbox", "warning", f"It is off. {rights}", "Remove `sandbox: false`.")
        return
    if why := sandbox.why_unavailable():
        hint = "An unattended run is refused unless you add --no-sandbox."
        yield Check("sandbox", "warning", f"{why} {rights}", hint)
        return
    yield Check("sandbox", "ok", sandbox.describe_system())
    if sockets := defaults.open_sockets():
        message = f"These sockets lead round it: {', '.join(sockets)}."
        yield Check("sandbox", "warning", message, "Stop their servers, or work as another user.")
    for name in () if settings is True else settings.write:
        path = (runtime.root / os.path.expanduser(name)).resolve()
        if not path.exists():
            message = f"`sandbox.write` has {name}, which does not exist, and so opens nothing."
            yield Check("sandbox", "warning", message, "Create it, or correct the setting.")
        elif runtime.root.is_relative_to(path):
            message = f"`sandbox.write` has {name}, which opens your checkout and its store."
            yield Check("sandbox", "warning", message, "Name only the folders that agents need.")


def _check_flows(runtime: Runtime) -> Iterator[Check]:
    programs, valid = Programs(runtime), []
    for flow in available(runtime.root):
        try:
            programs.load(flow.name)
            valid.append(flow.name)
        except ElsabroError as error:
            yield problem(f"flow {flow.name}", error)
    if valid:
        yield Check("flows", "ok", ", ".join(valid))
    if outdated := outdated_flow(runtime.root):
        yield outdated


def _check_agents(runtime: Runtime) -> Iterator[Check]:
    """Agents that lack the same thing share one check."""
    registry, ready = Registry(runtime.root, runtime.settings), []
    lacking: defaultdict[tuple[str, str | None], list[str]] = defaultdict(list)
    for name in registry.names():
        try:
            registry.check(name)
            ready.append(name)
        except ElsabroError as error:
            lacking[error.message, error.hint].append(name)
    if ready:
        yield Check("agents", "ok", ", ".join(ready))
    for (message, hint), names in lacking.items():
        yield Check("agents", "problem", f"{message} ({', '.join(names)})", hint)
