"""The command line, a front end of `elsabro.project`.

`process` is the entry point. `execution` has `parsing` pick one of the `commands`, and calls it
with an `Invocation`. A command calls `Project`, and renders the result with one of the `views` as
`lines` for an `output`. All that is live or interactive is in `terminal`.
"""

from elsabro.cli.execution import execute
from elsabro.cli.parsing import parse
from elsabro.cli.process import main

__all__ = ["execute", "main", "parse"]
