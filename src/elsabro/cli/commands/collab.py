"""`collab list`, `info`, `run` and `auto`."""

from collections.abc import Iterator
from typing import Any

import click
from msgspec import structs

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, brief, styled, table
from elsabro.cli.options import (
    agent_option,
    driving_options,
    placement_options,
    sandbox_option,
    together,
)
from elsabro.cli.parsing import FILE, Group
from elsabro.cli.terminal.watching import drive
from elsabro.cli.views import collab as collab_views
from elsabro.model import documents
from elsabro.model.events import Autonomy
from elsabro.model.patterns import PatternInfo
from elsabro.model.values import text_of

_CODE = "INVALID_CONFIG"

collab = Group()

_config_option = click.option(
    "--config", type=FILE, metavar="FILE_OR_JSON", help="The pattern's keys."
)


@collab.command("list")
async def list_patterns(cli: Invocation) -> None:
    """List the patterns, and what each is best for."""

    def view(patterns: list[PatternInfo]) -> Iterator[Line]:
        rows = [[styled(pattern.name, "bold"), pattern.best_for] for pattern in patterns]
        yield from table(["pattern", "best for"], rows)
        yield styled(f"\nKeys and cost: {cli.command('collab', 'info', 'PATTERN')}", "dim")

    async with cli.open(create=False) as project:
        cli.show(project.definitions.patterns(), view)


@collab.command
@click.argument("name", metavar="PATTERN")
@click.option("--prompt", metavar="ROLE", help="Print this prompt, to copy and change.")
async def info(cli: Invocation, name: str, prompt: str | None) -> None:
    """Show a pattern's keys, prompts and cost in calls."""
    async with cli.open(create=False) as project:
        if prompt is not None:
            cli.show(project.definitions.prompt(name, prompt), lambda text: [text.rstrip()])
        else:
            cli.show(project.definitions.pattern(name), _about)


def _about(pattern: PatternInfo) -> Iterator[Line]:
    yield [styled(pattern.name, "bold"), "  ", pattern.best_for]
    yield f"Calls: {pattern.cost}\n"
    width = max((len(key.key) for key in pattern.keys), default=0) + 2
    for key in pattern.keys:
        default = "unset" if key.default is None else text_of(key.default)
        others = "".join(f" | {value}" for value in key.values if value != key.default)
        yield [key.key.ljust(width), styled(brief(default, 70), "cyan"), others]
        if key.about:
            yield styled(f"    {key.about}", "dim")
    if pattern.short_keys:
        yield f"\nShort keys: {', '.join(f'{s} ({k})' for s, k in pattern.short_keys.items())}"
    if pattern.prompts:
        yield f"\nPrompts: {', '.join(pattern.prompts)}"
        yield styled("Replace one in .planning/prompts/NAME.md; --prompt ROLE prints it.", "dim")


_team_options = together(
    click.argument("task"),
    _config_option,
    agent_option,
    driving_options,
    placement_options,
    sandbox_option,
)


@collab.command
@click.argument("pattern")
@_team_options
async def run(cli: Invocation, **params: Any) -> int:
    """Have a team work on a task."""
    return await _collaborate(cli, explain=False, **params)


@collab.command
@_team_options
@click.option("--explain", is_flag=True, help="Only say which, and why.")
async def auto(cli: Invocation, **params: Any) -> int:
    """Choose a pattern for a task, and run it."""
    return await _collaborate(cli, pattern="auto", **params)


async def _collaborate(
    cli: Invocation,
    *,
    pattern: str,
    task: str,
    config: str | None,
    agent: str | None,
    explain: bool,
    no_sandbox: bool,
    **options: Any,
) -> int:
    keys = _config(cli, config)
    async with cli.open() as project:
        request = project.team_request(pattern, task, keys, agent=agent, explain=explain)
        request = structs.replace(request, autonomy=Autonomy(no_sandbox=no_sandbox), **options)
        started = await project.begin(request)
        outputs = collab_views.chosen if explain else collab_views.draw
        return await drive(cli, project, started, wait=request.wait, outputs=outputs)


def _config(cli: Invocation, given: str | None) -> dict[str, Any]:
    if given is None:
        return {}
    inline = given.lstrip().startswith(("{", "["))
    name, text = ("--config", given) if inline else (given, cli.read(given))
    document = documents.parse(text.encode(errors="surrogateescape"), name, _CODE)
    hint = 'Write one such as {"rounds": 2}.'
    return documents.map_in(document, _CODE, "--config holds no map of keys.", hint)
