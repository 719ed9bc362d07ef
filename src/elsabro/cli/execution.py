"""Running one command line, and turning its errors into messages and exit codes."""

import asyncio
import io
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import TextIO

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, styled
from elsabro.cli.output import Output
from elsabro.cli.parsing import InfoRequested, parse
from elsabro.model.errors import BadInput, Conflict, ElsabroError


async def execute(
    words: Sequence[str],
    stdout: TextIO,
    stderr: TextIO,
    stdin: TextIO | None = None,
    *,
    program: str = "elsabro",
    is_main: bool = False,
) -> int:
    """Run the words after `elsabro` in this process. Cancelling it is like Ctrl-C.

    `is_main` says that the process exists for this command alone.
    """
    streams = stdin or io.StringIO(), Output(stdout), Output(stderr)
    cli = Invocation(*streams, program, is_main, json=wants_json(words))
    try:
        handler, params, cli.root, cli.json = parse(words)
        return await handler(cli, **params) or 0
    except InfoRequested as info:
        text = info.text
        plain = text if info.name == "help" else f"elsabro {text}"
        cli.show({info.name: text}, lambda _: [plain])
        return 0
    except ElsabroError as error:
        _print_error(cli, error)
        return 2 if isinstance(error, BadInput) else 5 if isinstance(error, Conflict) else 1
    except OSError as error:
        _print_error(cli, ElsabroError("SYSTEM_ERROR", str(error), "Fix that, and try again."))
        return 1
    except asyncio.CancelledError:
        if cli.json and not cli.shown:
            _print_error(cli, ElsabroError("INTERRUPTED", "The command was told to stop."))
        raise
    except Exception as bug:
        if cli.json and not cli.shown:
            hint = "This is a bug in elsabro. Standard error has the traceback."
            _print_error(cli, ElsabroError("INTERNAL", f"{type(bug).__name__}: {bug}", hint))
        raise


def wants_json(words: Sequence[str]) -> bool:
    """Look for `--json` without parsing, because a usage error is printed as JSON too."""
    return "--json" in takewhile("--".__ne__, words)


def _print_error(cli: Invocation, error: ElsabroError) -> None:
    hint = error.hint and cli.pasteable(error.hint)
    if cli.json and not cli.shown:
        details = {"details": error.details} if error.details else {}
        body = {"code": error.code, "message": error.message, "hint": hint, **details}
        cli.out.json({"error": body})
    else:
        cli.err.print(*_explanation(error.message, hint))


def _explanation(message: str, hint: str | None) -> Iterator[Line]:
    yield [styled("error: ", "bold red"), message]
    if hint:
        yield [styled(" hint: ", "cyan"), hint]
