"""The argument types and options that several commands share."""

import math
from collections.abc import Callable, Mapping
from functools import reduce, wraps
from typing import Any

import click

from elsabro.model.errors import BadInput
from elsabro.model.workspaces import Mode, Placement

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


def flags_of(given: Mapping[str, object]) -> list[str]:
    """Spell the parameters that are set as they are typed, such as `--dry-run`."""
    return [f"--{name.replace('_', '-')}" for name, value in given.items() if value]


def at_most_one(**given: object) -> None:
    """Refuse options that exclude each other. Each keyword is an option's name."""
    if len(flags := flags_of(given)) > 1:
        raise BadInput("USAGE", f"{' and '.join(flags)} do not go together.", "Give one of them.")


def together(*decorators: Decorator) -> Decorator:
    """Combine several of click's decorators into one, keeping their order."""
    return lambda handler: reduce(lambda inner, outer: outer(inner), reversed(decorators), handler)


def branch_option(help: str) -> Decorator:
    """Make the option `--branch [NAME]`. Its value is the name, True without one, or False."""
    return click.option(
        "--branch",
        is_flag=False,
        flag_value="",
        metavar="[NAME]",
        callback=lambda _ctx, _option, name: name is not None and (name or True),
        help=help,
    )


def placement_options(handler: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that say where a run works, and pass them on as one `placement`."""

    @click.option("--isolated", is_flag=True, help="Work in a workspace of its own.")
    @click.option("--in-place", is_flag=True, help="Work in your checkout.")
    @branch_option("Put the work on a new git branch, and leave your checkout alone.")
    @click.option("--base", metavar="REF", help="Where that branch begins (default: HEAD).")
    @click.option("--title", help="The run's name in lists, and in its commits.")
    @click.option("--remote", is_flag=True, help="Hand it to a cluster's workers, and follow it.")
    @wraps(handler)
    def with_placement(*args: object, isolated: bool, in_place: bool, **params: Any) -> Any:
        at_most_one(isolated=isolated, in_place=in_place)
        mode: Mode | None = "isolated" if isolated else "inPlace" if in_place else None
        fields = {name: params.pop(name) for name in ("branch", "base", "title", "remote")}
        return handler(*args, placement=Placement(mode=mode, **fields), **params)

    return with_placement


agent_option = click.option(
    "--agent", metavar="NAME", help="Lend this agent's back end to all that have none."
)
sandbox_option = click.option(
    "--no-sandbox", is_flag=True, help="Let agents and checks run with your rights."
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
