"""The ways to show a run in progress: plain lines, a live tree, and a tree with prompts."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, brief, cost, plural, styled
from elsabro.cli.terminal.feed import Feed
from elsabro.cli.terminal.keyboard import Keyboard
from elsabro.cli.views.notices import Choice, Notice, menu_line, warning
from elsabro.cli.views.questions import question_lines
from elsabro.model.errors import ElsabroError
from elsabro.model.interrupts import Interrupt
from elsabro.model.status import RunStatus
from elsabro.model.text import question_title
from elsabro.project import Project

_TELL = Choice("t", "tell the agents something")


class Viewer:
    """A viewer that prints plain lines on standard error."""

    steps = True

    def __init__(self, cli: Invocation, project: Project, run_id: str, *, wait: bool) -> None:
        self.cli, self.project, self.run_id, self.wait = cli, project, run_id, wait
        self.feed = Feed(project, run_id, steps=self.steps)
        self.seen: set[str] = set()
        """Questions that need not be brought up again."""

    @contextmanager
    def attached(self) -> Iterator[None]:
        with self.project.interrupts.console(self._announce):
            yield

    def print(self, *lines: Line) -> None:
        self.cli.err.print(*lines)

    def catch_up(self, *, last: bool = False) -> None:
        self.feed.poll()
        self.print(*self.feed.take(last=last))

    async def tick(self) -> None:
        self.catch_up()
        if self.wait and self.feed.tree and self.feed.tree.state.status is RunStatus.PAUSED:
            for question in self.unseen():
                self._mention(question)

    def unseen(self) -> list[Interrupt]:
        asked = self.feed.tree.state.open_questions().values() if self.feed.tree else ()
        return [question for question in asked if question.id not in self.seen]

    def _announce(self, question: Interrupt) -> None:
        """Print a new question in full, unless the command's result is about to show it."""
        self.catch_up()
        if self.wait or self.cli.json:
            self.seen.add(question.id)
            self.print(*question_lines(self.cli, question))
        else:
            self._mention(question)

    def _mention(self, question: Interrupt) -> None:
        self.seen.add(question.id)
        title = brief(question_title(question), 80)
        self.print([styled("? ", "bold yellow"), f"{question.id} waits for an answer: {title}"])


class LiveViewer(Viewer):
    """A viewer that keeps redrawing the tree of steps."""

    steps = False

    def __init__(self, cli: Invocation, project: Project, run_id: str, *, wait: bool) -> None:
        from elsabro.cli.terminal.screen import Screen

        super().__init__(cli, project, run_id, wait=wait)
        self.screen = Screen(cli.err)

    @contextmanager
    def attached(self) -> Iterator[None]:
        try:
            with super().attached():
                yield
        finally:
            self.screen.clear()

    def print(self, *lines: Line) -> None:
        self.screen.print(*lines)

    async def tick(self) -> None:
        await super().tick()
        self.draw([])

    def draw(self, footer: list[Line]) -> None:
        if self.feed.tree:
            self.screen.draw(self.feed.tree, footer)


class AskingViewer(LiveViewer):
    """A live viewer that also prompts for answers and reads menu keys."""

    def __init__(
        self, cli: Invocation, project: Project, run_id: str, leave: Callable[[], None]
    ) -> None:
        super().__init__(cli, project, run_id, wait=False)
        self.declined = False
        self._leave = leave
        self._keyboard = Keyboard(cli.stdin)
        self._menu: Notice | None = None

    @contextmanager
    def attached(self) -> Iterator[None]:
        # The question itself comes up, so it is not announced.
        with self._keyboard.cbreak(), super().attached(), self.project.interrupts.console(None):
            yield

    async def tick(self) -> None:
        self.catch_up()
        if not self.declined and (questions := self.unseen()):
            await self._ask(questions[0])
            return
        menu = self.feed.menu
        if menu is not self._menu:
            self._menu = menu
            self._keyboard.discard_input()
        footer: list[Line] = [menu_line(menu.choices)] if menu else []
        if self.declined:
            footer.append("The question stays open. Other steps end first; Ctrl-C stops them.")
        can_tell = not self.declined and bool(self.feed.tree and self.feed.tree.state.usage.calls)
        self.draw([*footer, menu_line([_TELL])] if can_tell else footer)
        key = self._keyboard.pressed()
        if can_tell and key == _TELL.key:
            await self._tell()
        for choice in menu.choices if menu else ():
            if choice.key == key:
                await self._choose(choice)

    async def _choose(self, choice: Choice) -> None:
        self.feed.menu = None
        self.print(styled(f"  {choice.label}", "cyan"))
        try:
            if choice.action:
                # Shielded, because an action that ends the run ends this viewer too.
                await asyncio.shield(choice.action())
        except ElsabroError as error:
            self.print(warning(error.message))

    async def _tell(self) -> None:
        from elsabro.cli.terminal.question_prompt import ask_for_message

        self.screen.clear()
        try:
            if text := await ask_for_message(self.cli):
                await asyncio.shield(self.project.tell(self.run_id, text))
        except ElsabroError as error:
            self.print(warning(error.message))

    async def _ask(self, question: Interrupt) -> None:
        from elsabro.cli.terminal.question_prompt import Declined, ask

        self.seen.add(question.id)
        question = await self.project.interrupts.show(question.id)
        if question.status != "pending":
            return
        self.screen.clear()
        try:
            if reply := await ask(self.cli, self.project, question, footer=self._meanwhile):
                await asyncio.shield(self.project.interrupts.answer(question.id, *reply))
        except Declined:
            self.declined = True
            self._leave()
        except ElsabroError as error:  # such as another answer, a moment sooner
            self.print(warning(error.message))

    def _meanwhile(self) -> str:
        self.feed.poll()
        tree, others = self.feed.tree, len(self.unseen())
        facts = [f"{plural(others, 'more question')} after this one"] if others else []
        if tree and tree.state.status is RunStatus.ACTIVE:
            facts += [
                f"the run goes on: {plural(tree.finished, 'step')} done",
                cost(tree.state.usage, so_far=True),
            ]
        return " · ".join(filter(None, facts))
