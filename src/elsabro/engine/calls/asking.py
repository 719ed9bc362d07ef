"""Putting an agent's question to a person."""

from dataclasses import dataclass
from typing import Any

from elsabro.agents.protocol import AgentQuestion, Reply, ToolCall
from elsabro.engine.questions import ask
from elsabro.engine.scope import current
from elsabro.engine.steps import gates
from elsabro.model.agents import Remark
from elsabro.model.errors import ElsabroError
from elsabro.model.events import Remarked
from elsabro.model.interrupts import Display, Field, Question
from elsabro.model.time import Duration
from elsabro.model.values import convert, plain

_NOBODY = (
    "Nobody is here to answer. Make your best assumption, say in your reply what you assumed, and"
    " ask nothing more."
)
_MOST_UNANSWERED = 5


@dataclass(frozen=True, slots=True)
class Answered:
    question: str
    answer: str
    call: ToolCall | None
    """The tool call that asked, if the agent's program can go on at it."""

    def __str__(self) -> str:
        return f"You asked: {self.question}\n\nThe answer: {self.answer}"


def describe(reply: Reply) -> dict[str, Any]:
    """What is recorded of a question, so that a replay asks the same."""
    return {"question": plain(reply.question), "call": plain(reply.held)}


async def answer(agent: str, held: dict[str, Any], earlier: list[Answered]) -> Answered:
    """Wait for a person's answer. In an unattended run the agent is told to assume one."""
    scope, asked = current(), convert(held["question"], AgentQuestion)
    call = convert(held["call"], ToolCall) if held["call"] else None
    if not scope.run.state.unattended and scope.run.settings.interrupts.enabled:
        given = await ask(_question(agent, asked))
        await gates.obey(given)
        return Answered(asked.text, given.data["answer"], call)
    if len(earlier) >= _MOST_UNANSWERED:
        message = f"{agent} keeps asking, and nobody is here to answer: {asked.text}"
        raise ElsabroError("INVALID_OUTPUT", message, "Answer that in its prompt.")
    remark = Remark("question", asked.text, agent, scope.node)
    if scope.run.secrets.redact(remark) not in scope.run.state.remarks:
        scope.run.emit(Remarked(remark))
    return Answered(asked.text, _NOBODY, call)


def _question(agent: str, asked: AgentQuestion) -> Question:
    first, _, rest = asked.text.strip().partition("\n")
    unlisted = [f"- {option}" for option in asked.options if f"- {option}: " not in rest]
    display = Display(
        title=f"{agent} asks: {first}",
        content="\n".join([rest, *unlisted]).strip() or None,
        fields=[Field(id="answer", label="Answer", required=True, options=[*asked.options])],
    )
    return Question(type="input", trigger="agent_question", display=display, timeout=Duration(0))
