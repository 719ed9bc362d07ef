"""The command line: a face over `elsabro.project`.

The way in  `process`, then `execution` and `parsing`; each of `commands` is handed an `invocation`
Starting    `run_requests` here or `detached`, a `dry_run`, and the `recovery` prompt
Watching    `watching` has one of the `viewers` show a `feed`, with `notices`, on the `screen`; it
            reads the `keyboard`, and does the `asking`
Views       `report` a run as a `tree` by `drawing` it; `questions`, `log_lines`,
            `checkpoint_views`, `collab_views` and `snapshot_bar`
Text        `lines` go to an `output`, with `paging`; `blanking` and `printed` take what steps print
"""

from elsabro.cli.execution import execute
from elsabro.cli.parsing import parse
from elsabro.cli.process import main

__all__ = ["execute", "main", "parse"]
