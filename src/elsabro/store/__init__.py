"""Where everything is kept. All SQL is here, as functions over a transaction.

Tables     `runs`, `events`, `interrupts`, `checkpoints`, `leases` and `shared`, as `schema`
           defines them; `tasks` lie in `shared`, and `blobs` is a database of its own
Queries    `lookup` finds an id by its start, and `revisions` tells that something has changed
Writing    `writer` has all that is ready share one commit
Databases  `database` is what they must offer: `sqlite` with `locks`, and `postgres` with
           `postgres_session`
On disk    `location` finds the store's folder, `folder` prepares it and `relocation` moves it;
           `identity` notices a renamed folder or a replaced file
"""

import asyncio
import fcntl
import os
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from elsabro.model.errors import BadInput
from elsabro.model.extras import install_hint
from elsabro.store import folder as folders
from elsabro.store import identity, location, runs
from elsabro.store.database import Database, Migrations, Op, T
from elsabro.store.locks import LockFiles
from elsabro.store.schema import MIGRATIONS
from elsabro.store.sqlite import SqliteDatabase, unwritable
from elsabro.store.writer import Writer


class Store:
    """An open store. `read(op)` answers at once; `await write(op)` once it is on disk."""

    def __init__(
        self,
        database: Database,
        folder: Path | None,
        *,
        on_server: bool = False,
        in_git: bool = False,
    ) -> None:
        self.database = database
        self.folder = folder
        """Its private folder on this machine.

        None for a store in memory, or one that is only visited.
        """
        self.owner = int.from_bytes(os.urandom(7))
        """The number under which this process owns runs and slots."""
        self.shared = bool(database.place)
        """Whether other workspaces may use it too: it is on a server, or outside this one."""
        self.on_server = on_server
        self.identity = identity.of_folder(folder) if folder and not on_server else ""
        """A name that tells this store from a copy of it, in which the runs have the same ids."""
        self.writer = Writer(database)
        self.read = database.read
        self.write = self.writer.write
        self._siblings: dict[str, Database] = {}
        self._in_git = in_git
        self._locks = LockFiles()
        if folder:
            self._locks.open(folder / folders.USERS_LOCK, fcntl.LOCK_SH)

    async def read_async(self, op: Op[T]) -> T:
        """Read without stalling the event loop while a server is unreachable."""
        return await asyncio.to_thread(self.read, op) if self.on_server else self.read(op)

    def keep_hidden(self) -> None:
        """Put back the ignore rule of a store in the checkout, which a step may have removed."""
        if self.folder and not self._in_git:
            with suppress(OSError):  # what is wrong with the disk, the next commit reports
                folders.hide(self.folder)

    def sibling(self, name: str, migrations: Migrations) -> Database:
        """Return another database of this store.

        It is opened on first use, and closed with the store.
        """
        if name not in self._siblings:
            self._siblings[name] = self.database.sibling(name, migrations)
        return self._siblings[name]

    async def close(self) -> None:
        await self.writer.close()
        for database in (*self._siblings.values(), self.database):
            database.close()
        self._locks.close()


def in_memory() -> Store:
    return Store(SqliteDatabase(None, "runs", MIGRATIONS), None)


def open_store(
    root: Path, directory: str | None, url: str | None = None, *, create: bool = True
) -> Store:
    """Open a project's store, in `directory` if the settings name one.

    Without `create`, a project that has no store yet is not given a folder for one.
    """
    try:
        if directory is not None:
            folder = _named_folder(root, directory)
            way_back = "" if folder.is_relative_to(root) else os.path.relpath(root, folder)
            return _open(folder, url, create, place=os.fsencode(way_back).hex())
        with location.locate(root, partial(_has_owner_on_server, url)) as folder:
            return _open(folder, url, create, in_git=folder != root / folders.IN_CHECKOUT)
    except OSError as error:
        raise unwritable(error.filename or root, error) from error


def _named_folder(root: Path, directory: str) -> Path:
    if not os.path.exists(root / directory):
        directory = os.path.expanduser(directory)
    return Path(os.path.normpath(root / directory))


def _open(
    folder: Path, url: str | None, create: bool, *, in_git: bool = False, place: str = ""
) -> Store:
    if not (create or (folder / ("place" if url else "runs.db")).exists()):
        return Store(_on_server(url, "nowhere"), None, on_server=True) if url else in_memory()
    (folders.prepare_in_git if in_git else folders.prepare_in_checkout)(folder)
    database: Database
    if url:
        database = _on_server(url, folders.place(folder) + place)
    else:
        database = SqliteDatabase(folder, "runs", MIGRATIONS)
        database.place = place
    return Store(database, folder, on_server=bool(url), in_git=in_git)


def _has_owner_on_server(url: str | None, folder: Path) -> bool:
    """True if a live process owns a run of this folder. The first release holds no lock there."""
    if not (url and (folder / "place").exists()):
        return False
    with closing(_on_server(url, folders.place(folder))) as database:
        return any(row.here and row.held for row in database.read(runs.owned))


def _on_server(url: str, place: str) -> Database:
    try:
        from elsabro.store.postgres import PostgresDatabase
    except ImportError as error:
        raise missing_extra() from error
    return PostgresDatabase(url, "runs", MIGRATIONS, place)


def missing_extra() -> BadInput:
    message = "PostgreSQL and Temporal need the `cluster` extra, which is not installed."
    return BadInput("MISSING_EXTRA", message, install_hint("elsabro[cluster]"))
