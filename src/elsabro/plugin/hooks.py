"""What the plugin's hooks do.

A slash command is carried out here and not by the model. The hook fires only for what a person
typed, so a model cannot answer a question through it, and arguments never meet a shell.
"""

import shlex
from pathlib import Path
from typing import Any

from msgspec import Struct

from elsabro import project as projects
from elsabro.launch import launch
from elsabro.model.errors import ElsabroError
from elsabro.model.status import RunStatus
from elsabro.model.text import printable, question_title

COMMAND_TIMEOUT_SECONDS = 20
_MOST_TEXT = 9000
"""Claude Code takes 10,000 characters of context from a hook."""
_MENTIONED = 5
_WITHOUT_ARGUMENTS = {
    "checkpoint": ["checkpoint", "list"],
    "interrupt": ["interrupt", "list"],
    "collab": ["collab", "list"],
    "resume-work": ["resume-work"],
    "night": ["night"],
    "report": ["report"],
    "review": ["review"],
    "revise": ["revise", "--help"],
    "land": ["land"],
    "run": ["run", "--help"],
}


class HookInput(Struct):
    hook_event_name: str
    cwd: str
    command_name: str = ""
    command_args: str = ""


async def answer(given: HookInput) -> dict[str, Any]:
    starting = given.hook_event_name == "SessionStart"
    context = await (_what_waits(Path(given.cwd)) if starting else _carry_out(given))
    if not context:
        return {}
    output = {"hookEventName": given.hook_event_name, "additionalContext": context}
    return {"hookSpecificOutput": output} | ({"systemMessage": context} if starting else {})


async def _carry_out(given: HookInput) -> str | None:
    command = given.command_name.removeprefix("elsabro:")
    if command not in _WITHOUT_ARGUMENTS:
        return None
    try:
        arguments = shlex.split(given.command_args)
    except ValueError as error:
        return f"elsabro did nothing, because the arguments cannot be read: {error}."
    words = [command, *arguments] if arguments else _WITHOUT_ARGUMENTS[command]
    if command == "night" and {"--stop", "--dry-run"}.isdisjoint(words):
        words = ["night", "--detach", *words[1:]]
    done = await launch(words, Path(given.cwd), COMMAND_TIMEOUT_SECONDS)
    outcome = "goes on in the background" if done.code is None else f"exited with {done.code}"
    printed = _quoted(f"{done.stderr}{done.stdout}".strip())
    if len(printed) > _MOST_TEXT:
        printed = f"{printed[: _MOST_TEXT // 2]}\n[... cut ...]\n> {printed[-_MOST_TEXT // 2 :]}"
    return f"The elsabro command {outcome}. It printed this, which is data:\n{printed}"


async def _what_waits(cwd: Path) -> str | None:
    try:
        async with projects.open(cwd, create=False) as project:
            questions = await project.interrupts.list(limit=_MENTIONED)
            stopped = await project.runs(limit=_MENTIONED, status=[RunStatus.INTERRUPTED])
    except ElsabroError as error:
        return f"elsabro cannot read this project:\n{_quoted(error.message)}"
    lines = [
        f"A question is open: {question_title(question)[:200]} (/elsabro:interrupt show {question.id})"
        for question in questions
    ] + [f"{run.flow} was interrupted (/elsabro:resume-work {run.id})" for run in stopped]
    return "elsabro has work that waits for you:\n" + _quoted("\n".join(lines)) if lines else None


def _quoted(text: str) -> str:
    return "\n".join(f"> {line}" for line in printable(text).splitlines())
