"""The process that `elsabro.api.detach` starts. It reads a request, replies, and drives the run."""

import os
import sys

import msgspec

from elsabro import project as projects
from elsabro.api.detach import Receipt
from elsabro.cli.printed import Printed
from elsabro.cli.process import run_and_exit
from elsabro.model.errors import ElsabroError
from elsabro.model.run_requests import RunRequest


async def _serve(root: str, request: RunRequest) -> int:
    pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    printed = Printed()

    def reply(receipt: Receipt) -> None:
        if not pipe.closed:
            with pipe:
                pipe.write(msgspec.json.encode(receipt))

    try:
        async with projects.open(root, search=False) as project:
            project.runtime.owns_process = True
            started = await project.begin(request)
            printed.log_to(started.run)
            reply(Receipt(await project.driving.in_background(started, wait=request.wait)))
            await started.run.released.wait()
    except ElsabroError as error:
        reply(Receipt(error=error.info, kind=type(error).__name__))
    return 0


if __name__ == "__main__":
    if os.fork():  # so that the caller has no child to wait for
        os._exit(0)
    run_and_exit(_serve(sys.argv[1], msgspec.json.decode(sys.stdin.buffer.read(), type=RunRequest)))
