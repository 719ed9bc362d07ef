"""Which commands an agent's `tools` cover. Codex has no tool for reading but its shell."""

import re
import shlex
from pathlib import Path

from elsabro.agents.backends.claude import rules as claude_rules
from elsabro.agents.protocol import ToolCall
from elsabro.model.agents import READING_TOOLS, AgentSpec, tool_name

_READING = (
    *("cat", "head", "tail", "nl", "wc", "ls", "pwd", "find", "rg", "grep", "sed -n"),
    *(f"git {verb}" for verb in ("status", "diff", "log", "show", "blame", "ls-files")),
)
_WRITING_OPTION = re.compile(r"-(?:exec|ok|delete|fprint|fls|-pre\b|-hostname-bin|-out|-ext-diff)")
_PRINTED_LINES = re.compile(r"(?:\d+(?:,(?:\d+|\$))?p;?)+")


def unwrapped(command: str) -> str:
    """`ls`, of `/bin/bash -lc ls`."""
    match _words(command):
        case [shell, "-c" | "-lc", source] if Path(shell).name in ("sh", "bash", "zsh"):
            return source
    return command


def covered(call: ToolCall, spec: AgentSpec, cwd: Path) -> bool:
    tools = spec.allowed_tools
    if "Bash" in tools or claude_rules.fits(call, tools, cwd):
        return True
    rules = [f"Bash({prefix}:*)" for prefix in _reading(spec)]
    return claude_rules.fits(call, [*tools, *rules], cwd) and _options_read(call.input["command"])


def note(spec: AgentSpec) -> str | None:
    """What to tell the model, since Codex passes on no reason for a refusal."""
    if "Bash" in spec.allowed_tools:
        return None
    own = [tool for tool in spec.allowed_tools if tool_name(tool) == "Bash"]
    return (
        f"You may run only these commands: {', '.join([*_reading(spec), *own]) or 'none'}. You may"
        " join them with pipes, but use no redirection, variable, substitution or comment."
    )


def _reading(spec: AgentSpec) -> tuple[str, ...]:
    return _READING if any(tool in READING_TOOLS for tool in spec.allowed_tools) else ()


def _options_read(command: str) -> bool:
    """False if an option or a script could make a reading program write, or start another."""
    if not _words(command):
        return False
    for part in _parts(command):
        if any(map(_WRITING_OPTION.match, part)):
            return False
        if part[:1] == ["sed"]:
            script, *files = part[2:] or [""]
            if not _PRINTED_LINES.fullmatch(script) or any(f.startswith("-") for f in files):
                return False
    return True


def _parts(command: str) -> list[list[str]]:
    """The words of each simple command."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=";&|\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    parts: list[list[str]] = [[]]
    for word in lexer:
        if word and not word.strip(";&|\n"):
            parts.append([])
        else:
            parts[-1].append(word)
    return parts


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return []
