"""Pagination: people get one page of a list and are told of the rest, and `--json` gets all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import click

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, styled
from elsabro.cli.options import count

T = TypeVar("T")

_PAGE = 20


limit_option = click.option(
    "--limit",
    type=count,
    metavar="N",
    help=f"The most to list (default: {_PAGE}, or all with --json).",
)


def fetch_limit(cli: Invocation, limit: int | None) -> int | None:
    """Return how many to fetch: one more than is shown, which tells whether there are more."""
    if limit is None and cli.json:
        return None
    return (_PAGE if limit is None else limit) + 1


def show_page(
    cli: Invocation,
    fetched: Sequence[T],
    view: Callable[[Sequence[T]], Iterable[Line]],
    *,
    limit: int | None,
    empty: str,
    last: bool = False,
) -> None:
    """Print one page as the command's result. With `last`, it is the end of the list."""
    more = len(fetched) == fetch_limit(cli, limit)

    def lines(page: Sequence[T]) -> Iterator[Line]:
        yield from view(page) if page else [empty] * (not fetched)
        if more:
            yield styled(f"There are more than these {len(page)}: see them with --limit N.", "dim")

    cli.show(fetched[1:] if more and last else fetched[:-1] if more else fetched, lines)
