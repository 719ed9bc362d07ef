"""Going through the tasks that wait for a review, with one key for each thing to do."""

import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from prompt_toolkit import PromptSession
from prompt_toolkit.input import create_input
from prompt_toolkit.output.vt100 import Vt100_Output

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, styled
from elsabro.cli.terminal.keyboard import Keyboard
from elsabro.cli.views import morning as views
from elsabro.cli.views.changes import patch_lines
from elsabro.cli.views.notices import warning
from elsabro.model.answers import ACCEPT
from elsabro.model.errors import ElsabroError
from elsabro.model.interrupts import Interrupt
from elsabro.model.night import Standing
from elsabro.model.views import RunSummary
from elsabro.project import Project

_KEYS = {
    "d": "diff",
    "k": "keep",
    "s": "send back",
    "x": "drop",
    "o": "open a shell",
    "n": "next",
    "q": "quit",
}
_ANSWERS = {"k": "approve", "s": "modify", "x": "reject"}
_ERASE_LINE = "\r\x1b[K"


class Review:
    def __init__(self, cli: Invocation, project: Project) -> None:
        self._cli, self._project = cli, project
        self._keyboard, self._print = Keyboard(cli.stdin), cli.out.print

    async def go_through(self, waiting: Sequence[Standing]) -> None:
        for number, standing in enumerate(waiting, 1):
            if not await self._one(standing.run.id, f"{number}/{len(waiting)}"):
                break
        self._print("")

    async def _one(self, run_id: str, place: str) -> bool:
        """Show a task until it is dealt with. False if the person quits."""
        run = self._project.summary(run_id)
        question = next((q for q in run.interrupts if q.node_id == ACCEPT), None)
        if question is None:  # it was answered elsewhere meanwhile
            return True
        await self._show(run, question, place)
        while (key := await self._key(run, question)) not in "nq":
            try:
                if key == "d":
                    await self._page_diff(run)
                elif key == "o":
                    self._open_shell(run)
                    await self._show(run, question, place)
                elif outcome := await self._answer(run, question, _ANSWERS[key]):
                    self._print(outcome)
                    return True
            except ElsabroError as error:
                self._print(warning(self._cli.pasteable(f"{error.message} {error.hint or ''}")))
        self._print(styled("It goes on waiting.", "dim"))
        return key == "n"

    async def _show(self, run: RunSummary, question: Interrupt, place: str) -> None:
        cli, project = self._cli, self._project
        files = (await project.diff(run.id)).files
        self._print("", styled("─" * min(cli.out.columns or 100, 100), "dim"))
        self._print(*views.card(cli, project, await project.status(run.id), files, place))
        if (await project.interrupts.show(question.id)).changed_files:
            self._print(warning("Its files were edited after the checks ran."))
        self._print("")

    async def _key(self, run: RunSummary, question: Interrupt) -> str:
        offered = {option.id for option in question.options}
        keys = [key for key in _KEYS if key not in _ANSWERS or _ANSWERS[key] in offered]
        if not run.workspace.path:
            keys.remove("o")
        menu = [part for key in keys for part in (styled(key, "bold cyan"), f" {_KEYS[key]}  ")]
        out = self._cli.out
        with self._keyboard.cbreak():
            self._keyboard.discard_input()
            out.write(out.paint(out.fit(menu)))
            try:
                return await self._keyboard.choose("".join(keys))
            finally:
                out.write(_ERASE_LINE)

    async def _answer(self, run: RunSummary, question: Interrupt, option: str) -> Line | None:
        """Give an answer, and return what came of it. None if the person thinks better of it."""
        project = self._project
        if option == "modify":
            if not (comment := await self._comment()):
                return None
            await project.interrupts.answer(question.id, option, {"feedback": comment})
            await project.continue_detached(run.id)
            return [styled("↩ Sent back.", "cyan"), " It goes on in the background."]
        ended = await project.respond(question.id, option)
        if ended.error or ended.interrupts:
            return warning(f"It has more to say: `{self._cli.command('status', run.id)}`")
        if option == "approve":
            return styled("✓ Kept.", "green")
        if not run.workspace.branch:
            return styled("✗ Dropped.", "red")
        undo = self._cli.command("pull", run.id, "--branch")
        if branch := ended.workspace.branch:
            return [styled("✗ Dropped.", "red"), f" The branch {branch} stays."]
        return [styled("✗ Dropped.", "red"), styled(f" `{undo}` brings it back.", "dim")]

    async def _comment(self) -> str:
        screen = Vt100_Output.from_pty(self._cli.out.stream)
        screen.enable_cpr = False  # it would wait for the terminal to say where its cursor is
        session: PromptSession[str] = PromptSession(
            input=create_input(self._cli.stdin), output=screen
        )
        try:
            return (await session.prompt_async("What should change? ", handle_sigint=False)).strip()
        except (KeyboardInterrupt, EOFError):
            return ""

    async def _page_diff(self, run: RunSummary) -> None:
        patch = (await self._project.diff(run.id)).patch.decode(errors="backslashreplace")
        if not patch:
            self._print("No changes.")
            return
        text = "".join(f"{self._cli.out.paint(line)}\n" for line in patch_lines(patch))
        asked = subprocess.run(
            ["git", "var", "GIT_PAGER"], cwd=self._project.root, capture_output=True
        )
        pager = os.fsdecode(asked.stdout).strip() or "cat"
        # The shell exits with 127 if it cannot find the pager.
        if (
            _hand_over(pager, shell=True, input=text.encode(), env={"LESS": "FRX", **os.environ})
            == 127
        ):
            self._cli.out.write(text)

    def _open_shell(self, run: RunSummary) -> None:
        self._print(
            styled("This is the task's workspace. Edits here are kept. `exit` returns.", "dim")
        )
        try:
            _hand_over([os.environ.get("SHELL") or "sh"], cwd=run.workspace.path)
        except OSError as error:
            self._print(warning(f"Cannot open a shell there: {error}."))


def _hand_over(command: str | list[str], **options: Any) -> int:
    """Give the terminal to another program, and return its exit code."""
    with _ctrl_c_passed_on():
        return subprocess.run(command, **options).returncode


@contextmanager
def _ctrl_c_passed_on() -> Iterator[None]:
    """Block SIGINT's effect here, where the event loop would take it as the end of the review."""
    handler, wakeup = signal.signal(signal.SIGINT, lambda *_: None), signal.set_wakeup_fd(-1)
    try:
        yield
    finally:
        signal.set_wakeup_fd(wakeup)
        signal.signal(signal.SIGINT, handler)
