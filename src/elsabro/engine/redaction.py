"""The secrets that a run knows without being told: those in variables and in `.env` files."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from elsabro.durable import Run, Secrets
from elsabro.model.errors import BadInput, ElsabroError
from elsabro.model.events import Source
from elsabro.model.secret_variables import secrets_in
from elsabro.model.values import text_of
from elsabro.model.workspaces import WorkspacePlan
from elsabro.workspace import git
from elsabro.workspace.env_files import env_files, variables_in

_IN_INPUTS = "@secrets-in-inputs"


def load(secrets: Secrets, checkout: Path, plan: WorkspacePlan, source: Source) -> None:
    """Add the secrets of this process's environment, of the agents' `env` and of `.env` files."""
    variables = [
        *os.environ.items(),
        *((k, text_of(v)) for agent in source.agents.values() for k, v in agent.env.items()),
        *(pair for file in env_files(checkout, plan.env_files) for pair in variables_in(file)),
    ]
    names: dict[str, str] = {}
    for name, value in variables:
        for secret in secrets_in(name, value):
            if not (os.path.isabs(secret) and os.path.exists(secret)):
                names.setdefault(secret, name)
    start = plan.git.head if plan.git else None
    secrets.add_variables(names, partial(_is_committed, checkout, start))


def _is_committed(checkout: Path, commit: str | None, text: str) -> bool:
    with suppress(ElsabroError, OSError):  # in doubt it is a secret
        return commit is not None and git.commit_holds(checkout, commit, text)
    return False


def note_inputs(run: Run, inputs: dict[str, Any]) -> None:
    """Record which secrets the inputs held. The journal has only their names."""
    if names := run.secrets.variables_in(inputs):
        run.memo(_IN_INPUTS, list[str]).set(names)


def concealed(run: Run, value: Any) -> Any:
    """A value that is fit to be stored, though it may have been made from the run's inputs."""
    return run.secrets.conceal(value, run.memo(_IN_INPUTS, list[str]).get() or [])


def revealed(run: Run, stored: Any) -> Any:
    """A stored value with the secrets of the run's inputs put back, and no others.

    Otherwise an agent could get any secret by printing its name.
    """
    names = run.memo(_IN_INPUTS, list[str]).get() or []
    if missing := run.secrets.missing(names):
        raise BadInput(
            "SECRET_NOT_SET",
            f"An input of {run.id} held the value of {missing[0]}, which is not stored.",
            f"Set {missing[0]} again, and `elsabro resume`.",
        )
    return run.secrets.reveal(stored, names)
