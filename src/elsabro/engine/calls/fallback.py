"""The layer that finds another way to an answer when an agent has failed for good."""

from functools import partial
from typing import Any

from msgspec.structs import replace

from elsabro import callables
from elsabro.contracts import fallback as rules
from elsabro.contracts.rate_limits import is_long_wait
from elsabro.durable import first_time, note_once
from elsabro.engine.calls import replies
from elsabro.engine.calls.agents import agent_spec
from elsabro.engine.calls.cache import Cache
from elsabro.engine.calls.call import Call, Outcome
from elsabro.engine.calls.edits import Edits
from elsabro.engine.calls.job import Job, Proceed
from elsabro.engine.scope import current
from elsabro.engine.steps import commands, gates
from elsabro.model.errors import ElsabroError
from elsabro.model.interrupts import Option
from elsabro.model.policies import (
    AlternativeAgent,
    Cached,
    Default,
    FallbackPolicy,
    Manual,
    Simplified,
    Skip,
    Strategy,
)
from elsabro.model.values import Json, plain
from elsabro.store import shared
from elsabro.store.database import Sql

_BRIEFER = "An earlier try at this failed. Do the least that answers it, and answer briefly."


async def with_fallback(job: Job, proceed: Proceed) -> Outcome:
    """Try the call's fallback strategies in order. Each is logged as it starts."""
    while (outcome := await _Fallbacks(job, proceed).run()) is None:  # a person chose `retry`
        job = Job(job.call, Edits())
    return outcome


def fallback_counts(db: Sql) -> dict[str, int]:
    """By strategy, how often it has ended a failed call."""
    return shared.every(db, "fallbacks", int)


def _policy(call: Call) -> FallbackPolicy | None:
    scope = current()
    if scope.options.irreversible:
        return None
    names = (scope.node, call.agent, agent_spec(call.agent).partition)
    chosen = call.fallback or rules.policy_for(scope.run.settings.resilience.fallbacks, *names)
    return chosen or (None if call.member else rules.policy_for(rules.DEFAULTS, *names[1:]))


class _Fallbacks:
    """One pass over a call's own agent and then its strategies."""

    def __init__(self, job: Job, proceed: Proceed) -> None:
        self._job, self._proceed = job, proceed
        self._call, self._edits, self._policy = job.call, job.edits, _policy(job.call)
        self._strategies = rules.plan(self._policy, job.call.agent) if self._policy else []
        self._cache: Cache | None = None
        self._tried: list[dict[str, Any]] = []

    async def run(self) -> Outcome | None:
        """Return the outcome, or None if a person wants it all tried again."""
        job = self._job
        # This also finds a misspelt alternative before the first agent has been paid.
        elsewhere: list[Strategy] = [
            strategy
            for strategy in self._strategies
            if isinstance(strategy, AlternativeAgent)
            and agent_spec(strategy.agent).provider != job.spec.provider
        ]
        if self._policy:
            self._cache = await Cache.open(job, self._policy)
        try:
            return await self._ask_own_agent(job, bool(elsewhere))
        except ElsabroError as raised:
            error = raised
        if elsewhere and is_long_wait(error) and not error.details.get("gaveUp"):
            self._strategies = [s for s in self._strategies if s not in elsewhere]
            try:
                return await self._try_each(error, elsewhere, hurried=True)
            except ElsabroError as raised:
                if rules.is_final(raised):
                    raise
            await self._edits.undo(self._call.agent)
            try:
                return await self._ask_own_agent(Job(self._call, self._edits), False)
            except ElsabroError as raised:
                error = raised
        told_to = error.details.get("gaveUp") and not current().options.irreversible
        strategies = self._strategies or ([Manual()] if told_to else [])
        if rules.is_final(error) or not (strategies or self._tried):
            raise error
        return await self._try_each(error, strategies, hurried=False)

    async def _ask_own_agent(self, job: Job, has_other_provider: bool) -> Outcome:
        job.has_fallback, job.has_other_provider = bool(self._strategies), has_other_provider
        outcome = await self._proceed(job)
        if self._cache:
            await self._cache.keep(outcome.output)
        return outcome

    async def _try_each(
        self, error: ElsabroError, strategies: list[Strategy], *, hurried: bool
    ) -> Outcome | None:
        """Try strategies in order. If `hurried`, none waits long: the own agent is still an option."""
        rescues = [
            (self._label(s), partial(self._try, s, error, hurried, n < len(strategies)))
            for n, s in enumerate(strategies, 1)
        ]
        agent = self._call.agent
        return await rules.first_that_works(agent, error, rescues, ElsabroError, self._tried)

    def _label(self, strategy: Strategy) -> dict[str, Any]:
        """Name a strategy, and the agent whose answer it would give."""
        own = rules.calls_agent(strategy) or isinstance(strategy, Cached)
        agent = strategy.agent if isinstance(strategy, AlternativeAgent) else self._call.agent
        return {"type": strategy.__struct_config__.tag, "agent": agent if own else None}

    async def _try(
        self, strategy: Strategy, error: ElsabroError, hurried: bool, has_next: bool
    ) -> Outcome | None:
        label, first = self._label(strategy), plain(error.info)
        other = strategy.agent if isinstance(strategy, AlternativeAgent) else None
        reason = {"reason": strategy.reason} if isinstance(strategy, Skip) else {}
        told = {"agent": self._call.agent, "error": first, "alternative": other, **reason}
        note_once("fallback.started", strategy=label["type"], **told)
        if isinstance(strategy, Manual):
            _count("manual")
            await self._ask_person(strategy, error)
            return None
        output = await self._output(strategy, hurried, has_next)
        _count(label["type"])
        return Outcome(output, {**label, "originalError": first, **reason})

    async def _output(self, strategy: Strategy, hurried: bool, has_next: bool) -> Json:
        call = replace(self._call, is_fallback=True)
        match strategy:
            case AlternativeAgent(agent=agent):
                await self._edits.undo(agent)
                inputs = rules.simpler_inputs(strategy, call.inputs)
                call = replace(call, agent=agent, inputs=inputs, model=None)
            case Simplified(call=str(reference)):
                return await _function(reference, Job(call, self._edits))
            case Simplified(prompt=prompt):
                call = replace(call, prompt=prompt or f"{call.prompt}\n\n{_BRIEFER}".lstrip())
            case Cached():
                assert self._cache is not None
                return await self._cache.recall()
            case Default(default_value=value):
                return value
            case _:
                return None
        job = Job(call, self._edits)
        job.has_fallback, job.has_other_provider = hurried or has_next, hurried
        return (await self._proceed(job)).output

    async def _ask_person(self, strategy: Manual, error: ElsabroError) -> None:
        question = gates.failure_question(error, strategy.title)
        failures = [
            f"{t['type']}: {t['error']['code']}: {t['error']['message']}" for t in self._tried
        ]
        display = replace(question.display, errors=[*question.display.errors, *failures])
        options = [Option(id=option) for option in strategy.options]
        await gates.recover(replace(question, trigger="fallback", display=display, options=options))


async def _function(reference: str, job: Job) -> Json:
    """Call the function of a `simplified` strategy with the request, as a `python` agent is."""
    scope = current()
    function = callables.load(reference, scope.run.runtime.definitions)
    # What a script or a stub says of the node is meant for its agent, and not for this function.
    node, scope.node = scope.node, reference
    try:
        output = await commands.function_step("simplified", function, [job.request()], {})
    finally:
        scope.node = node
    return replies.accept(output, job.call.schema, reference)


def _count(strategy: str) -> None:
    def add_one(db: Sql) -> None:
        shared.put(db, "fallbacks", strategy, (shared.get(db, "fallbacks", strategy, int) or 0) + 1)

    if first_time("counted"):
        current().run.attach(add_one)
