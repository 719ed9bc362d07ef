"""The check of each of Claude Code's tool calls.

It fails closed: in `dontAsk` mode a tool runs because this hook allowed it, and a hook that fails
or never answers blocks the call.
"""

from elsabro.agents.backends.claude import rules
from elsabro.agents.backends.claude.launch import REPLY_TOOL
from elsabro.agents.conversations import REFUSED, copy_note, in_the_original, judged
from elsabro.agents.protocol import AgentQuestion, Reply, Session, ToolCall
from elsabro.agents.wire import Message
from elsabro.model.agents import EDITING_TOOLS

_QUESTION_TOOL = "AskUserQuestion"
_NOT_COVERED = (
    "Your tools do not cover this call. They are: {}. Under such a rule every part of a command"
    " must fit it, with no redirection, variable, substitution or comment."
)
_NOT_FROM_A_SUBAGENT = (
    "This call needs a person's decision, which a subagent cannot wait for. Do not get the same"
    " effect in another way. Say in your reply that the main agent must make this call."
)


class Gate:
    def __init__(self, session: Session, tools: list[str]) -> None:
        self._session, self._tools = session, tools
        self.held: dict[str, ToolCall] = {}
        self.passed: set[str] = set()
        """The ids of the calls that were let through."""

    async def decide(self, event: Message) -> Message:
        """The answer to a PreToolUse event."""
        call = ToolCall(event["tool_use_id"], event["tool_name"], event["tool_input"])
        decision = await self._decide(call)
        match decision.get("permissionDecision"):
            case "defer" if event.get("agent_id"):
                return denial(_NOT_FROM_A_SUBAGENT)
            case "defer":
                self.held[call.id] = call
            case "allow" | None:
                self.passed.add(call.id)
        return decision

    async def _decide(self, call: ToolCall) -> Message:
        session, tools = self._session, self._tools
        if call.name == REPLY_TOOL:
            return {"permissionDecision": "allow"}
        named = rules.names(tools, call.name)
        if not (named or rules.fits(call, tools, session.cwd)):
            return denial(_NOT_COVERED.format(", ".join(tools)))
        if call.name == _QUESTION_TOOL:
            return self._answer(call)
        if call.name in EDITING_TOOLS and in_the_original(session, call.input):
            return denial(copy_note(session) or REFUSED)
        match await judged(session, call):
            case "allow":  # with no decision, Claude Code checks a rule such as Edit(docs/**) too
                return {"permissionDecision": "allow"} if named else {}
            case "hold":
                return {"permissionDecision": "defer"}
        return denial(REFUSED)

    def _answer(self, call: ToolCall) -> Message:
        asked, answer = self._session.continues, self._session.answer
        if answer is None or asked is None or asked.id != call.id:
            return {"permissionDecision": "defer"}
        answers = {question["question"]: answer for question in call.input["questions"]}
        return {"permissionDecision": "allow", "updatedInput": {**call.input, "answers": answers}}

    def stopped_at(self, call_id: str) -> Reply:
        call = self.held[call_id]
        question = _question(call.input["questions"]) if call.name == _QUESTION_TOOL else None
        return Reply(held=call, question=question)


def _question(questions: list[Message]) -> AgentQuestion:
    """Up to four questions as one text, which gets one answer."""
    is_single, parts = len(questions) == 1, []
    for question in questions:
        lines = [question["question"]]
        for option in question["options"]:
            label, description = option["label"], option.get("description")
            if description and description != label:
                lines.append(f"- {label}: {description}")
            elif not is_single:
                lines.append(f"- {label}")
        parts.append("\n".join(lines))
    labels = [option["label"] for option in questions[0]["options"]] if is_single else []
    return AgentQuestion("\n\n".join(parts), tuple(labels))


def denial(reason: str) -> Message:
    return {"permissionDecision": "deny", "permissionDecisionReason": reason}
