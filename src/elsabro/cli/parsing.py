"""Parsing a command line with click. Nothing here prints, exits or runs a command."""

import os
from collections.abc import Awaitable, Callable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from elsabro.cli.command_table import COMMANDS, GROUPS
from elsabro.model.errors import BadInput, did_you_mean
from elsabro.model.version import __version__

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

COMPLETION_VARIABLE = "_ELSABRO_COMPLETE"
"""A shell sets this, to its name and `_complete`, when it asks for completions."""


class Parsed(NamedTuple):
    """A command that is ready to run."""

    handler: Callable[..., Awaitable[int | None]]
    """It takes an `Invocation` and the `params`, and returns the exit code or None for 0."""
    params: dict[str, Any]
    root: str | None
    json: bool


class InfoRequested(Exception):
    """The command line asks for the `help` or the `version`, and for nothing to be run."""

    def __init__(self, name: str, text: str) -> None:
        self.name, self.text = name, text


def _keep(ctx: click.Context, option: click.Parameter, value: object) -> None:
    """Store an option for the whole command line, before or after the command's name."""
    if value:
        ctx.meta[str(option.name)] = value


def _inform(ctx: click.Context, option: click.Parameter, wanted: bool) -> None:
    if wanted and not ctx.resilient_parsing:
        text = ctx.get_help() if option.name == "help" else __version__
        raise InfoRequested(str(option.name), text)


def _info_option(*names: str, help: str) -> click.Option:
    return click.Option(
        names, is_flag=True, is_eager=True, expose_value=False, callback=_inform, help=help
    )


class PathType(click.Path):
    """A path that shells complete. The command checks it, so that errors keep their codes."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value


FILE, FOLDER = PathType(), PathType(file_okay=False)

_COMMON_OPTIONS = [
    click.Option(
        ["-C", "root"],
        type=FOLDER,
        metavar="DIR",
        expose_value=False,
        callback=_keep,
        help="The project's root.",
    ),
    click.Option(
        ["--json"], is_flag=True, expose_value=False, callback=_keep, help="Print one JSON value."
    ),
    _info_option("-h", "--help", help="Print this help."),
]


class Command(click.Command):
    """A command with an async callback. Invoking it only returns what there is to run."""

    allow_extra_args = True  # click's own refusal would repeat them, and one may be a secret

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*self.params, *_COMMON_OPTIONS]

    def invoke(self, ctx: click.Context) -> Parsed:
        if ctx.args:
            raise _not_taken(ctx, ctx.args[0])
        assert self.callback
        root = ctx.meta.get("root")
        return Parsed(self.callback, ctx.params, root and os.path.abspath(root), "json" in ctx.meta)


command = click.command(cls=Command)
"""A decorator that makes a command of an async function."""


class Group(click.Group):
    """A command that has subcommands, listed in the order of their definition."""

    command_class = Command

    def __init__(self, **options: Any) -> None:
        super().__init__(invoke_without_command=True, subcommand_metavar="COMMAND ...", **options)

    def invoke(self, ctx: click.Context) -> Parsed:
        parsed: Parsed | None = super().invoke(ctx)
        if parsed is None:
            names = ", ".join(self.list_commands(ctx))
            raise _usage_error(ctx, "needs a command", f"Choose one of: {names}.")
        return parsed

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*self.params, *_COMMON_OPTIONS]

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


class _Root(Group):
    """The `elsabro` command. It imports a subcommand's module only when that is typed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        target, summary = COMMANDS[cmd_name]
        module, _, name = target.partition(":")
        found: click.Command = getattr(import_module(f"elsabro.cli.commands.{module}"), name)
        found.help = summary
        return found

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for heading, group in GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), text) for name, (_, text) in group.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem[str]]":
        from click.shell_completion import CompletionItem

        names = [name for name in COMMANDS if name.startswith(incomplete)]
        commands = [CompletionItem(name, help=COMMANDS[name][1]) for name in names]
        return [*commands, *click.Command.shell_complete(self, ctx, incomplete)]


ROOT = _Root(
    name="elsabro",
    params=[_info_option("--version", help="Print the version.")],
    help="Leave AI coding agents working on a repository: durable, gated, in budget, undoable.",
    epilog="Exit codes: 0 complete, 1 failed, 2 bad input, 3 paused, 4 cancelled, 5 conflict.",
    context_settings={"max_content_width": 100},
)


def parse(words: Sequence[str]) -> Parsed:
    """Parse the words after `elsabro`. Raises BadInput for wrong ones, or `InfoRequested`."""
    asks_help = not words or words[0] == "help"
    try:
        with ROOT.make_context("elsabro", [*words[1:], "--help"] if asks_help else [*words]) as ctx:
            return ROOT.invoke(ctx)
    except click.UsageError as error:
        raise _explain(error) from None


def _explain(error: click.UsageError) -> BadInput:
    """Turn click's error into one that names the next step."""
    if (ctx := error.ctx) is None:
        return BadInput("USAGE", error.format_message(), "See the command's `--help`.")
    match error:
        case click.NoSuchOption():
            return _not_taken(ctx, error.option_name)
        case click.exceptions.NoSuchCommand(command_name=word):
            return _usage_error(ctx, f"has no command {word!r}", _similar_command(ctx, word))
        case click.MissingParameter(param=click.Argument() as argument):
            name, about = argument.get_help_record(ctx)
            return _usage_error(ctx, f"needs {name}", about and f"{about} {_see_help(ctx)}")
    return BadInput("USAGE", error.format_message(), _see_help(ctx))


def _not_taken(ctx: click.Context, word: str) -> BadInput:
    name = word.partition("=")[0]  # what follows may be a secret
    params = ctx.command.get_params(ctx)
    options = [flag for param in params if isinstance(param, click.Option) for flag in param.opts]
    hint = did_you_mean(name, options) if name.startswith("-") else None
    if not hint and "--input" in options:
        hint = "Give a flow's inputs as -i NAME=VALUE."
    return _usage_error(ctx, f"does not take {name!r}", hint)


def _similar_command(ctx: click.Context, word: str) -> str | None:
    """Suggest `checkpoint restore` for `restore`, or else a name that is spelt alike."""
    assert isinstance(ctx.command, Group)
    names = ctx.command.list_commands(ctx)
    nested = [
        f"`{ctx.command_path} {name} {word}`"
        for name in names
        if isinstance(group := ctx.command.get_command(ctx, name), Group) and word in group.commands
    ]
    return f"Did you mean {' or '.join(nested)}?" if nested else did_you_mean(word, names)


def _usage_error(ctx: click.Context, problem: str, hint: str | None) -> BadInput:
    return BadInput("USAGE", f"`{ctx.command_path}` {problem}.", hint or _see_help(ctx))


def _see_help(ctx: click.Context) -> str:
    return f"See `{ctx.command_path} --help`."
