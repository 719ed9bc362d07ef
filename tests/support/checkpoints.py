"""Looking at folders byte for byte, and at the store from the side."""

import os
import stat
from contextlib import closing

import apsw

from elsabro.store.location import default_folder


def store_folder(workspace):
    """Where the store lies by default: in git's folder if there is one, else in `.planning`."""
    return default_folder(workspace.root)


def contents(root, prefix=b""):
    """All that is in a folder, but for `.git` and `.planning`."""
    found = {}
    for item in os.scandir(os.fsencode(root)):
        mode = stat.S_IMODE(item.stat(follow_symlinks=False).st_mode)
        if item.name in (b".git", b".planning"):
            continue
        if item.is_symlink():
            found[prefix + item.name] = ("link", os.readlink(item))
        elif item.is_dir():
            found[prefix + item.name] = ("dir", mode)
            found |= contents(item.path, prefix + item.name + b"/")
        else:
            with open(item, "rb") as file:
                found[prefix + item.name] = ("file", mode, file.read())
    return found


def store_bytes(workspace):
    """Of stored files, once the project is closed."""
    return sum(path.stat().st_size for path in store_folder(workspace).glob("blobs.db*"))


def tamper(workspace, database, statement, *parameters):
    with closing(apsw.Connection(str(store_folder(workspace) / f"{database}.db"))) as connection:
        connection.execute(statement, parameters)
        assert connection.changes()


async def save(project, name=None, **options):
    return (await project.checkpoints.save(name, **options)).checkpoint_id


async def taken(project, run=None):
    """Oldest first."""
    return (await project.checkpoints.list(run and run.id, limit=None))[::-1]


async def events_of(project, run=None):
    return [checkpoint.event for checkpoint in await taken(project, run)]


async def first(project, run, event):
    return next(c.checkpoint_id for c in await taken(project, run) if c.event == event)
