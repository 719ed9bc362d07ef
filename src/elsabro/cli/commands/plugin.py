"""`plugin path|install`, and the `hook` that the plugin calls."""

import msgspec

from elsabro import plugin
from elsabro.cli.invocation import Invocation
from elsabro.cli.parsing import Group
from elsabro.model.errors import BadInput

plugin_group = Group()


@plugin_group.command
async def path(cli: Invocation) -> None:
    """Print the folder of the Claude Code plugin."""
    cli.show({"path": str(plugin.FOLDER)}, lambda shown: [shown["path"]])


@plugin_group.command
async def install(cli: Invocation) -> None:
    """Install the plugin into Claude Code."""
    from elsabro.project import find_claude

    said = "Installed. In a new Claude Code session, type /elsabro: to see the commands."
    cli.show({"path": str(plugin.install(find_claude()))}, lambda _: [said])


@plugin_group.command
async def hook(cli: Invocation) -> None:
    """Answer one of the plugin's hooks; Claude Code calls this."""
    from elsabro.plugin.hooks import HookInput, answer

    try:
        given = msgspec.json.decode(cli.read("-"), type=HookInput)
    except msgspec.DecodeError as error:
        hint = "Only Claude Code calls this command."
        raise BadInput("INVALID_INPUT", f"That is no hook's input: {error}", hint) from error
    cli.out.json(await answer(given))
