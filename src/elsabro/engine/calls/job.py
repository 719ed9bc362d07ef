"""What the layers of the pipeline pass to each other."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Protocol

from elsabro import durable
from elsabro.agents.protocol import Backend, Request
from elsabro.agents.text import paragraphs, with_inputs
from elsabro.engine.calls.agents import agent_spec, agents_of
from elsabro.engine.calls.asking import Answered
from elsabro.engine.calls.call import Call, Outcome, program_of
from elsabro.engine.calls.edits import Edits
from elsabro.engine.calls.reservations import BudgetReservation
from elsabro.engine.calls.tools import Decision
from elsabro.engine.scope import current
from elsabro.engine.steps.limits import TimeLimit
from elsabro.model.agents import ConversationMemo
from elsabro.model.errors import ElsabroError
from elsabro.model.state import Step
from elsabro.model.status import SETTLED
from elsabro.model.values import digest

MAX_SCHEMA_FAILURES = 2


class Attempt:
    """One try at a call. The layer named beside an attribute sets it for the layers beneath."""

    reservation: BudgetReservation  # with_budget
    backend: Backend  # with_record
    limit: TimeLimit  # with_time_limit

    def __init__(self, request: Request) -> None:
        scope = current()
        self.request, self.key = request, scope.next_key("attempt")
        self.earlier: Step | None = scope.run.state.steps.get(self.key)
        """What the journal holds of it, if an earlier owner of the run began it."""
        self.replayed = self.earlier is not None and self.earlier.status in SETTLED
        self.given_up: ElsabroError | None = None
        """The error to record in place of the attempt, if a person ended the wait before it."""
        self.started = False
        """True once it has reached the back end."""
        self.progressed = False
        """True once the agent has made a tool call."""
        self.timeout: float | None = None
        self.on_first_answer: Callable[[], None] | None = None
        """Set for as long as nothing has ever answered at the provider's address."""


class Job:
    """One agent's part in a call, with what all of its attempts share."""

    attempt: Attempt  # with_retry

    def __init__(self, call: Call, edits: Edits) -> None:
        scope, spec = current(), agent_spec(call.agent)
        self.call, self.edits, self.run = call, edits, scope.run
        self.spec = spec.held_to_reading() if call.access == "read" else spec
        self.provider = spec.provider or call.agent
        self.has_fallback = False
        """If true, an open circuit is not waited for."""
        self.has_other_provider = False
        """If true, a provider's long wait is not sat out."""
        self.failures = 0
        self.schema_failures = 0
        """The number of replies that did not fit the schema, and were asked for again."""
        self.schema_error: str | None = None
        self.decision: Decision | None = None
        """What a person said about the tool call that the last attempt stopped at."""
        self.answers: list[Answered] = []
        """The agent's questions so far, with their answers."""
        self.answered: Answered | None = None
        """The last of those, until the agent stops at something else."""
        self._conversation = durable.memo("conversation", ConversationMemo)

    @property
    def may_ask_again(self) -> bool:
        """True if a reply that does not fit the schema would be asked for again."""
        return self.schema_failures < MAX_SCHEMA_FAILURES and not current().options.irreversible

    def request(self) -> Request:
        """The next attempt's request, less the conversation, which is no part of its digest."""
        call, prompt = self.call, with_inputs(self.call.prompt, self.call.inputs)
        if self.answers:
            prompt = paragraphs(prompt, *map(str, self.answers))
        if self.schema_error:
            prompt += f"\n\n{self.schema_error}\nReply again, with a value that fits the schema."
        return Request(
            agent=call.agent,
            model=agents_of(self.run).registry.model(call.model) or self.spec.model,
            instructions=self.spec.instructions,
            prompt=prompt,
            inputs=call.inputs,
            schema=call.schema,
            role=call.role,
            member=call.member,
            attempt=self.failures + self.schema_failures + 1,
            is_fallback=call.is_fallback,
        )

    def keep_conversation(self, conversation: str, folder: Path) -> None:
        if conversation != self.conversation():
            place = None if self.spec.access == "read" else str(folder)
            memo = ConversationMemo(self._subject(), conversation, self.call.agent, place)
            self._conversation.commit(memo)

    def conversation(self) -> str | None:
        """The conversation to continue. None if the call has been edited since it began."""
        memo = self._conversation.get()
        return memo.id if memo and memo.subject == self._subject() else None

    def inherited_conversation(self) -> str | None:
        """The conversation of the call that this one follows, until it has one of its own."""
        earlier = self.call.follows
        fits = earlier and earlier.program == program_of(self.spec) and not self.conversation()
        return earlier.conversation if earlier and fits else None

    def _subject(self) -> str:
        call = self.call
        return digest(
            self.run.secrets.redact([call.agent, self.spec.backend, call.prompt, call.inputs])
        )


Proceed = Callable[[Job], Awaitable[Outcome]]
"""Runs the rest of the pipeline."""


class Layer(Protocol):
    def __call__(self, job: Job, proceed: Proceed) -> Awaitable[Outcome]: ...
