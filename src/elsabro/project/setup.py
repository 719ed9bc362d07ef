"""What helps to set a project up, and needs no open one."""

import os
import shutil
from typing import TYPE_CHECKING, Any

from elsabro.model.errors import ElsabroError
from elsabro.project.opening import open

if TYPE_CHECKING:
    from elsabro.model.setup import Check


async def doctor(
    path: str | os.PathLike[str] = ".", *, search: bool = True, notify: bool = False
) -> "list[Check]":
    """Check this machine and a project. That the project cannot be opened is one more finding.

    With `notify` it also sends a test notice.
    """
    from elsabro.api.doctor import check_machine, check_notices, check_project, check_store, problem

    checks = [*check_machine()]
    try:
        async with open(path, search=search, create=False) as project:
            checks += check_project(project.runtime)
            checks += await check_notices(project.runtime, send=notify)
            checks.append(check_store(await project.checkpoints.verify()))
    except ElsabroError as error:
        checks.append(problem("project", error))
    return checks


def schema(*, settings: bool = False) -> dict[str, Any]:
    """Return the JSON Schema of flow files, or with `settings` that of the settings files."""
    from elsabro.flows.editor_schema import flow_schema, settings_schema

    return settings_schema() if settings else flow_schema()


def find_claude() -> str:
    """Return the path of Claude Code: the one on PATH, or else the one that agents run."""
    from elsabro.agents.backends.claude import program

    return shutil.which("claude") or program()
