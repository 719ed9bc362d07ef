"""The argument types and options that several commands share."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import click

from elsabro.model.errors import BadInput

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def count(text: str | int) -> int:
    """Convert an argument to a whole number from 0."""
    text = str(text)  # click passes defaults through too
    if not (text.isascii() and text.isdigit() and len(text) <= 15):
        raise ValueError(f"{text!r} is not a whole number from 0.")
    return int(text)


def dollars(text: str) -> float:
    """Convert an argument to an amount of money."""
    try:
        if 0 <= (amount := float(text)) < math.inf:
            return amount
    except ValueError:
        pass
    raise ValueError(f"{text!r} is no amount of dollars, such as 2.50.")


def assignment(text: str) -> tuple[str, str]:
    """Split an argument of the form NAME=VALUE. The error leaves it out: it may be a secret."""
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ValueError("write it as NAME=VALUE.")
    return name, value


def at_most_one(**given: object) -> None:
    """Refuse options that exclude each other. Each keyword is an option's name."""
    flags = [f"--{name.replace('_', '-')}" for name, value in given.items() if value]
    if len(flags) > 1:
        raise BadInput("USAGE", f"{' and '.join(flags)} do not go together.", "Give one of them.")


def together(*decorators: Decorator) -> Decorator:
    """Combine several of click's decorators into one, keeping their order."""
    return lambda handler: reduce(lambda inner, outer: outer(inner), reversed(decorators), handler)


agent_option = click.option(
    "--agent", metavar="NAME", help="Lend this agent's back end to all that have none."
)
driving_options = together(
    click.option("--wait", is_flag=True, help="Stay until questions are answered from elsewhere."),
    click.option("--max-usd", type=dollars, metavar="X", help="The most that the run may spend."),
    click.option("--max-calls", type=count, metavar="N", help="The most agent calls in all."),
)
run_filter_option = click.option("--run", metavar="RUN", help="Only this run's.")
offset_option = click.option(
    "--offset", type=count, default=0, metavar="N", help="Skip the newest N."
)
newest_run_argument = click.argument("run", required=False, help="By default the newest run.")
