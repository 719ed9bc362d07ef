"""Copy a project again and again, and kill the move of each copy's store one step later.

Usage: kill_the_move.py PROJECT FOLDER one|two, where the last is the number of file systems.
"""

import errno
import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

from elsabro.store import location

CHANGES = {"os.chmod", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.utime"}


def move_until(step, root, file_systems):
    steps = itertools.count()

    def before(event, args):
        opens_to_write = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
        if (event in CHANGES or opens_to_write) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)
        crosses = event == "os.rename" and ".planning" in args[0] and ".planning" not in args[1]
        if crosses and file_systems == "two":
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))

    sys.addaudithook(before)
    with location.locate(root, lambda folder: False):
        pass


def main(project, folder, file_systems):
    for step in itertools.count():
        root = shutil.copytree(project, Path(folder, str(step)))
        if os.fork() == 0:
            move_until(step, root, file_systems)
            os._exit(0)
        if (code := os.waitstatus_to_exitcode(os.wait()[1])) != -signal.SIGKILL:
            sys.exit(code)


if __name__ == "__main__":
    main(*sys.argv[1:])
