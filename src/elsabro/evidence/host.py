"""All that gathering evidence asks of the engine: steps, snapshots, clean copies and processes."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from elsabro import durable
from elsabro.durable import Secrets, note
from elsabro.engine import sandboxing
from elsabro.engine.files import Folder, watched
from elsabro.engine.scope import current
from elsabro.engine.steps.limits import TimeLimit
from elsabro.engine.workspaces import building
from elsabro.engine.workspaces.stored import environment
from elsabro.engine.workspaces.workspace import Workspace
from elsabro.evidence.dependencies import Copies, Dependencies, choose
from elsabro.model.errors import ElsabroError
from elsabro.model.events import EvidenceGathered
from elsabro.model.evidence import Evidence
from elsabro.model.ids import TreeId
from elsabro.model.sandbox import SandboxSettings
from elsabro.model.values import Json, convert
from elsabro.processes import Launcher, argv_of
from elsabro.processes.output import Capture
from elsabro.store import shared
from elsabro.workspace import git
from elsabro.workspace.trees import Content
from elsabro.workspace.work import without_empty_folders

T = TypeVar("T")

_DOCUMENT = ".elsabro-document"
_BASELINES = "baselines"
_SHARED_FOR_SECONDS = 12 * 3600


class SharedBaseline(msgspec.Struct, frozen=True):
    document: TreeId
    at: float


class Host:
    """The run in which evidence is being gathered."""

    def __init__(self) -> None:
        self._scope = scope = current()
        self._run = run = scope.run
        self._workspace = run.folder if isinstance(run.folder, Workspace) else None
        self.settings = run.settings
        self.trees = run.storage.trees
        self.locks = (run.store.folder or run.runtime.sites.folder) / "checks"
        self.workspace_path = str(self._workspace.path) if self._workspace else None
        origin = self._workspace.origin if self._workspace else run.state.first_tree
        assert origin, "every run but a dry one begins with a snapshot"
        self.origin = durable.memo("origin", TreeId).once(lambda: origin)
        """The starting files. They are recorded, since `revise` may give the run others."""

    @property
    def latest(self) -> EvidenceGathered | None:
        return self._run.state.gathered

    @property
    def secrets(self) -> Secrets:
        return self._run.secrets

    @property
    def sandbox(self) -> SandboxSettings | None:
        return sandboxing.settings_of_checks(self._run)

    def now(self) -> float:
        return self._run.clock.now()

    async def step(
        self, name: str, request: object, action: Callable[[], Awaitable[T]], kind: type[T]
    ) -> T:
        """Do something once, and return what was recorded."""
        return convert(await durable.step(name, request, action), kind)

    async def in_thread(self, work: Callable[..., T], *arguments: Any) -> T:
        return await self._run.storage.in_thread(work, *arguments)

    @asynccontextmanager
    async def waiting_for(self, lock: AbstractAsyncContextManager[None]) -> AsyncIterator[None]:
        """Hold a lock. The wait counts toward no time limit."""
        async with AsyncExitStack() as held:
            with current().options.untimed():
                await held.enter_async_context(lock)
            yield

    async def snapshot(self) -> tuple[TreeId, TreeId]:
        """The files as they are, and as they would be delivered."""
        place = self._scope.options.folder
        await place.enter()
        seen = await place.record(self._run, self._scope.key, full=True)
        if self._workspace is None:
            return seen, seen
        work = await self._workspace.work_in(seen)
        if self._run.state.workspace.branch:
            work = await self.in_thread(without_empty_folders, self.trees, self.origin, work)
        return seen, self.keep(work)

    def keep(self, tree: TreeId) -> TreeId:
        self._run.storage.keep(self._run, tree)
        return tree

    def publish(self, event: EvidenceGathered) -> None:
        self._run.emit(event)

    async def save(self, value: object) -> TreeId:
        """Store what may be too large for the journal, compressed, for as long as the run exists."""
        edit = {_DOCUMENT: Content(msgspec.json.encode(value))}
        return self.keep(await self.in_thread(self.trees.edit, self.origin, edit))

    async def load(self, document: TreeId, kind: type[T]) -> T:
        def read() -> T:
            entry = self.trees.entry(document, _DOCUMENT)
            assert entry, "`save` made this tree"
            return msgspec.json.decode(self.trees.read(entry), type=kind)

        return await self.in_thread(read)

    def shared_baseline(self, name: str) -> SharedBaseline | None:
        store = self._run.store
        found = store.read(lambda db: shared.get(db, _BASELINES, name, SharedBaseline))
        if not found or found.at < self.now() - _SHARED_FOR_SECONDS:
            return None
        return None if self.trees.objects.missing([bytes.fromhex(found.document)]) else found

    async def share_baseline(self, name: str, document: TreeId) -> None:
        now = self.now()

        def put(db: Any) -> None:
            for other, found in shared.every(db, _BASELINES, SharedBaseline).items():
                if found.at < now - _SHARED_FOR_SECONDS:
                    shared.delete(db, _BASELINES, other)
            shared.put(db, _BASELINES, name, SharedBaseline(document, now))

        await self._run.commit(put)

    async def dependencies(self) -> tuple[Folder | None, Dependencies]:
        """The folder to copy the user's dependencies from. A worker has none."""
        run, workspace, checkout = self._run, self._workspace, self._run.runtime.checkout
        if workspace and workspace.parent is None:
            return None, Dependencies()
        await checkout.scan(run.settings)
        present = await building.find_dependencies(run, checkout)
        own = copies = None
        if workspace:
            own, links = await workspace.enter(), run.settings.workspace.link
            copies = Copies(own.path, own.dependencies, workspace.site.dependency_record, links)
        found = await self.in_thread(choose, checkout.path, present, copies, run.state.created_at)
        return own if found.from_workspace else checkout, found

    @asynccontextmanager
    async def copy(self, tree: TreeId, source: Folder | None) -> AsyncIterator["Copy"]:
        """A clean copy of a tree with the dependencies of `source`, of which nothing is kept."""
        run, scope = self._run, current()
        key = scope.next_key("copy")
        site = run.runtime.sites.site(run.id, key)
        start = self._workspace.git_start if self._workspace else git.position(run.folder.path)
        try:
            folder, stamp = await building.create(run, site, key, "a check", tree, source, start)
        except OSError as error:
            message = f"Cannot make a copy for the checks in {site.home}: {error}."
            hint = "Make room, or set XDG_CACHE_HOME to another folder, and `elsabro resume`."
            raise ElsabroError("COPY_FAILED", message, hint) from error
        try:
            env = environment(run.runtime, run.settings, site)
            await building.set_up(run, folder, stamp, env)
            sandbox = sandboxing.for_command(run, folder.path)
            launcher = Launcher(run.runtime.processes, run.id, scope.key, folder.path, env, sandbox)
            logs = run.runtime.sites.kept_files(run.id) / "checks" / _file_name(key)
            yield Copy(folder.path, launcher, logs, run.secrets.redact, self.in_thread)
        finally:
            await building.release(run, site, folder, stamp, keep=False)


@dataclass(frozen=True, slots=True)
class Copy:
    path: Path
    launcher: Launcher
    logs: Path
    redact: Callable[[str], str]
    in_thread: Callable[..., Awaitable[Any]]

    async def run(
        self, command: str, env: Mapping[str, str | None], timeout: float, writable: Path
    ) -> tuple[int | None, str, str | None]:
        """Return a command's exit code (None if it was stopped), its two streams as one, and the
        setting that would allow what the sandbox seems to have refused it.

        Whatever it leaves in the background is ended with it. `writable` is for its reports.
        """
        output, argv = Capture(), argv_of(f"exec 2>&1\n{command}")
        sandbox = self.launcher.sandbox
        launcher = replace(self.launcher, sandbox=sandbox and sandbox.writing(writable))
        note("check.started", command=command)
        try:
            with TimeLimit(timeout):
                async with launcher.start(argv, output, output, env=env) as child:
                    child.send(b"")
                    code = await child.wait()
        except ElsabroError as error:
            if error.code not in ("TIMEOUT", "OUTPUT_TOO_LARGE"):
                raise
            why = (
                f"did not end within {timeout:g} s"
                if error.code == "TIMEOUT"
                else "printed too much"
            )
            note("check.stopped", command=command, reason=why)
            return None, f"{output.text}\nThe command {why}, and was stopped.", None
        note("check.finished", command=command, exitCode=code)
        advice = launcher.advice(output.text) if code else None
        return code, f"{output.text}\n{advice}" if advice else output.text, advice

    def write_log(self, name: str, text: str) -> str:
        self.logs.mkdir(0o700, parents=True, exist_ok=True)
        path = self.logs / f"{_file_name(name)}.log"
        path.write_text(text, "utf-8", "replace")
        return str(path)


def test_double() -> Callable[[], Awaitable[Json]] | None:
    """What a dry run or a test's script has in place of the checks, if anything."""
    scope = current()
    double = scope.run.runtime.test_double
    action = double.action(scope.node, None) if double else None
    return partial(durable.step, "checks", None, action) if action else None


async def publish_scripted(evidence: Evidence) -> Evidence:
    """Make evidence that a test double gave the run's own."""
    scope = current()
    run, place = scope.run, scope.options.folder

    async def publish() -> None:
        tree = await place.record(run, scope.key) if watched(run) else None
        run.emit(EvidenceGathered(tree, evidence, evidence, basis=""))

    await durable.step("verdict", evidence, publish)
    return evidence


def _file_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "-", text, flags=re.ASCII)[-200:]
