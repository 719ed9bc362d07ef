"""Shell completion. A script from `elsabro completion` calls the program back at each Tab."""

import os

from click.shell_completion import (
    BashComplete,
    CompletionItem,
    FishComplete,
    ShellComplete,
    ZshComplete,
    split_arg_string,
)

from elsabro.cli.parsing import COMPLETION_VARIABLE, ROOT


class _TcshComplete(ShellComplete):
    """Completion for tcsh, which click lacks."""

    name = "tcsh"
    source_template = (
        "complete %(prog_name)s 'p@*@`env %(complete_var)s=tcsh_complete %(prog_name)s`@'\n"
    )

    def get_completion_args(self) -> tuple[list[str], str]:
        line = os.environ["COMMAND_LINE"]
        words = split_arg_string(line)[1:]
        return (words, "") if line.endswith(" ") else (words[:-1], words[-1])

    def format_completion(self, item: CompletionItem[str]) -> str:
        """The script cannot hand paths back to tcsh to complete, so they are listed here."""
        if item.type == "plain":
            return item.value
        import glob

        pattern = f"{glob.escape(item.value)}*{'/' if item.type == 'dir' else ''}"
        paths = [os.path.join(p, "") if os.path.isdir(p) else p for p in glob.glob(pattern)]
        if len(paths) == 1 and paths[0].endswith("/"):
            paths.append(f"{paths[0]}.")  # after a sole match tcsh would end the word
        return "\n".join(paths)


SHELLS = {shell.name: shell for shell in (BashComplete, ZshComplete, FishComplete, _TcshComplete)}


def completer(shell: str) -> ShellComplete:
    """Return the object that writes a shell's script and answers its calls."""
    return SHELLS[shell](ROOT, {}, "elsabro", COMPLETION_VARIABLE)
