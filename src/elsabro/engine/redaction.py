"""The secrets that a run knows without being told: those in variables, `.env` files and git's settings."""

import os
from contextlib import suppress
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

from elsabro.durable import Run, Seals, Secrets, seals_in, written_variables
from elsabro.model.errors import BadInput, ElsabroError
from elsabro.model.events import Source
from elsabro.model.secret_variables import named_secrets
from elsabro.model.state import RunState
from elsabro.model.workspaces import WorkspacePlan
from elsabro.store.location import git_folder
from elsabro.workspace import git
from elsabro.workspace.env_files import env_files, variables_in
from elsabro.workspace.git.logins import global_logins, logins

_IN_INPUTS = "@secrets-in-inputs"
_GIT_LOGIN = "GIT_REMOTE_TOKEN"


def load(secrets: Secrets, checkout: Path, plan: WorkspacePlan, source: Source) -> None:
    """Add the secrets of the environment, the flow and settings, `.env` files and git's settings."""
    in_git = logins(git_folder(checkout)) | global_logins()
    variables = [
        *os.environ.items(),
        *written_variables(source),
        *(pair for file in env_files(checkout, plan.env_files) for pair in variables_in(file)),
        *((_GIT_LOGIN, one) for found in in_git.values() for one in found),
    ]
    secrets.exempt(partial(_is_committed, checkout, plan.git.head if plan.git else None))
    secrets.add_variables(named_secrets(variables))


def load_stored(secrets: Secrets, seals: Seals, checkout: Path, state: RunState) -> None:
    """Add a stored run's secrets, and put those of its flow and settings back in `state`."""
    seals.decrypt(state)  # first, so that they keep their names
    load(secrets, checkout, state.workspace, state.source)
    seals.open(state)


def unsealed(checkout: Path, state: RunState) -> tuple[RunState, Secrets]:
    """For one who does not own a run: a copy of its state as its owner has it, and its secrets."""
    state, secrets = copy(state), Secrets()
    load_stored(secrets, Seals(secrets), checkout, state)
    return state, secrets


def require_unsealed(state: RunState) -> None:
    """Raise if this machine lacks a secret that was written in the run's flow or settings."""
    for seal in seals_in(state):
        raise BadInput(
            "SECRET_NOT_SET",
            f"The flow or settings of {state.id} held the value of {seal['name']},"
            " which is encrypted with a key that this machine lacks.",
            f"Set {seal['name']}, or the ELSABRO_SECRET_KEY that the run began with, and"
            " `elsabro resume`. Or read the files again with `--reload`.",
        )


def _is_committed(checkout: Path, commit: str | None, text: str) -> bool:
    with suppress(ElsabroError, OSError):  # in doubt it is a secret
        return commit is not None and git.commit_holds(checkout, commit, text)
    return False


def note_inputs(run: Run, inputs: dict[str, Any]) -> None:
    """Record which secrets the inputs held. The journal has only their names."""
    if names := run.secrets.variables_in(inputs):
        run.memo(_IN_INPUTS, list[str]).set(names)


def original_inputs(checkout: Path, state: RunState) -> dict[str, Any]:
    """A stored run's inputs as they were given, for a run that starts afresh."""
    if not state.memo(_IN_INPUTS, list[str]):
        return state.inputs
    inputs: dict[str, Any] = _with_input_secrets(*unsealed(checkout, state), state.inputs)
    return inputs


def concealed(run: Run, value: Any) -> Any:
    """A value that is fit to be stored, though it may have been made from the inputs or the flow."""
    names = run.memo(_IN_INPUTS, list[str]).get() or []
    return run.seals.conceal(run.secrets.conceal(value, names))


def revealed(run: Run, stored: Any) -> Any:
    """A stored value with the secrets that `concealed` took out put back, and no others.

    Otherwise an agent could get any secret by printing its name.
    """
    return _with_input_secrets(run.state, run.secrets, run.seals.reveal(stored))


def _with_input_secrets(state: RunState, secrets: Secrets, stored: Any) -> Any:
    names = state.memo(_IN_INPUTS, list[str]) or []
    if missing := secrets.missing(names):
        raise BadInput(
            "SECRET_NOT_SET",
            f"An input of {state.id} held the value of {missing[0]}, which is not stored.",
            f"Set {missing[0]} again, and repeat the command.",
        )
    return secrets.reveal(stored, names)
