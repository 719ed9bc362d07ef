"""Choosing the sandbox of a step's processes, from the run's settings and the step's folder."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from elsabro.agents.access import Access, access_of
from elsabro.durable import log
from elsabro.engine.run import LiveRun
from elsabro.model.agents import AgentSpec
from elsabro.model.errors import BadInput
from elsabro.model.events import Note, Source
from elsabro.model.sandbox import SandboxSettings
from elsabro.model.settings import Settings
from elsabro.processes.sandbox import Policy, Sandbox, defaults, why_unavailable
from elsabro.processes.sandbox.policy import leads_out, outermost, resolved
from elsabro.store.location import git_folder
from elsabro.workspace.env_files import env_files
from elsabro.workspace.git.command import has_git
from elsabro.workspace.git.config import global_config_without_logins
from elsabro.workspace.git.discovery import repository_at
from elsabro.workspace.git.logins import global_logins, logins
from elsabro.workspace.untrusted import workspace_around

_SCRATCH_FOLDERS = resolved(["/tmp", "/dev/shm"])
_OUR_CODE = resolved([sys.prefix, __file__])


def require_if_unattended(source: Source, settings: Settings) -> None:
    """Refuse a run that nobody watches, if it is to have a sandbox and this system has none."""
    autonomy = source.autonomy
    wanted = autonomy.unattended and not autonomy.no_sandbox and settings.sandbox is not False
    if wanted and (why := why_unavailable()):
        hint = "To let agents work unwatched with your rights, add --no-sandbox."
        raise BadInput("SANDBOX_UNAVAILABLE", why, hint)


def is_wanted(run: LiveRun, own: bool | SandboxSettings | None = None) -> bool:
    """False if the run has turned the sandbox off, or an agent or node has with its `own` key."""
    if not run.state.workspace.has_sandbox or run.state.source.autonomy.no_sandbox:
        return False
    return (run.settings.sandbox if own is None else own) is not False


def for_agent(run: LiveRun, folder: Path, spec: AgentSpec) -> Sandbox | None:
    if spec.backend in ("model", "python") or not (added := _settings(run, spec.sandbox)):
        return None
    reads = spec.access == "read"
    # A reader that can run commands has a copy of its own, which is thrown away.
    own = [] if reads and not spec.runs_commands else _own_folders(run, folder)
    links = [] if reads else _links(run)
    return _sandbox(run, folder, added, own, links, access_of(spec, folder))


def for_command(run: LiveRun, folder: Path, *, asked: bool | None = None) -> Sandbox | None:
    """The sandbox of a check, a set-up, or a shell node that has `asked` for one."""
    if not (added := _settings(run, asked)):
        return None
    return _sandbox(run, folder, added, _own_folders(run, folder), _links(run), Access())


def settings_of_checks(run: LiveRun) -> SandboxSettings | None:
    """What the sandbox of a run's checks adds to the defaults. None if they have no sandbox."""
    return _settings(run, None)


def _places(run: LiveRun, names: tuple[str, ...]) -> list[Path]:
    return [run.runtime.checkout.path / os.path.expanduser(name) for name in names]


def _settings(run: LiveRun, own: bool | SandboxSettings | None) -> SandboxSettings | None:
    """The settings with an agent's or a node's `own`, or None if there is to be no sandbox."""
    state, general = run.state, run.settings.sandbox
    if not is_wanted(run, own):
        return None
    if why := why_unavailable():
        require_if_unattended(state.source, run.settings)
        if not (warned := run.memo("@no-sandbox", bool)).get():
            warned.set(True)
            run.emit(Note("sandbox.unavailable", data={"reason": why}))
            log.warning("%s Agents and checks run with your rights.", why)
        return None
    return sum((s for s in (general, own) if isinstance(s, SandboxSettings)), SandboxSettings())


def _sandbox(
    run: LiveRun,
    folder: Path,
    added: SandboxSettings,
    own: list[Path],
    links: list[Path],
    needs: Access,
) -> Sandbox:
    checkout, sites = run.runtime.checkout.path, run.runtime.sites
    cache = sites.tool_caches
    for needed in (cache, *needs.folders):
        with suppress(OSError):  # the program that needs it will say so
            needed.mkdir(0o700, parents=True, exist_ok=True)

    git_logins = resolved(global_logins())
    hide = (*defaults.hidden(), *git_logins, *resolved(_places(run, added.hide)))
    private = resolved(_private(run, folder))
    scratch = _scratch_without([*hide, *private, *resolved([checkout, sites.folder])])
    state = needs.state.writable if needs.state else []
    opened = [*links, *_places(run, added.write)]
    writable = [*own, *opened, cache, *needs.folders, *state, *scratch]
    write = (*resolved(outermost(writable)), *defaults.devices())
    # A folder is opened whole, or files that are made in it could not be read back.
    hide += tuple(path for path in private if not Policy(write).can_write(path))
    shown = [*needs.read, *state, *_places(run, added.read)]
    policy = Policy(write, hide, resolved(p for p in shown if not leads_out(p, writable)))
    passed, repository = (*needs.env, *added.env), workspace_around(folder)
    # Git does not start if it cannot read its settings.
    is_copied = not all(map(policy.can_read, git_logins)) and has_git()
    git_config = global_config_without_logins(checkout) if is_copied else None
    return Sandbox(policy, cache, resolved(opened), passed, repository, needs.state, git_config)


def _scratch_without(protected: list[str]) -> list[Path]:
    """The system's folders for temporary files, but for one that holds something to protect."""
    paths = [*protected, *_OUR_CODE]
    return [Path(s) for s in _SCRATCH_FOLDERS if not any(map(Policy((s,)).can_write, paths))]


def _own_folders(run: LiveRun, folder: Path) -> list[Path]:
    """The folder, with as much of its repository as a commit needs and can be given safely."""
    if folder != run.runtime.checkout.path:
        return [workspace_around(folder) or folder]
    git = repository_at(folder)
    # In place, `.git` itself is writable, so where it leads counts only if git agrees from there.
    if git and git.folder.parent == git.common / "worktrees":
        with suppress(OSError):
            if Path((git.folder / "gitdir").read_text().strip()) == folder / ".git":
                shared = (git.common / name for name in ("objects", "refs", "logs"))
                return [folder, git.folder, *(path for path in shared if not path.is_symlink())]
    return [folder]


def _links(run: LiveRun) -> list[Path]:
    return [run.runtime.checkout.path / link for link in run.settings.workspace.link]


def _private(run: LiveRun, folder: Path) -> Iterator[Path]:
    """The project's stores, and the files with secrets in a checkout that the step does not work in."""
    runtime = run.runtime
    if store := runtime.store.folder:
        yield store
    if git := git_folder(runtime.checkout.path):
        yield git / "elsabro"
    if folder != runtime.checkout.path:
        yield from env_files(runtime.checkout.path, run.state.workspace.env_files)
        yield from logins(git)
