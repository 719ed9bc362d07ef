"""Equals build on each other's ideas through a blackboard, with nobody in charge."""

from collections import Counter
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from elsabro.model.errors import ElsabroError
from elsabro.model.time import Duration
from elsabro.model.values import Config
from elsabro.patterns.blackboard import Blackboard, Entry
from elsabro.patterns.members import Count, Crowd, Member, Name, PatternConfig, Score, Seat
from elsabro.patterns.prompting import as_text
from elsabro.patterns.race import Race
from elsabro.patterns.team import MemberFailed, Outcome, Team

Command = Name | Annotated[tuple[str, ...], Meta(min_length=1)]

_STRIKES = 2
"""Failed turns in a row after which a member is not called again."""
_TIMEOUT = 600.0
_A_MOMENT = 0.001
"""The least time for an evaluator, since a limit of 0 is none."""
_KINDS = ["solution", "partial-solution", "constraint", "insight"]
"""A dry run takes the first. As a `Literal` they would be sorted."""


class Board(Config, frozen=True):
    enabled: bool = True
    capacity: Annotated[int, Meta(ge=1)] = 50


class Termination(Config, frozen=True):
    mode: Literal["solution-found", "convergence", "timeout", "iterations"] = "solution-found"
    threshold: Score | None = None
    timeout: Duration | None = None
    max_iterations: Count = 10


class Communication(Config, frozen=True):
    mode: Literal["broadcast", "neighbor", "pheromone"] = "broadcast"
    frequency: Literal["periodic", "continuous"] = "periodic"


class Evaluator(Member, frozen=True):
    command: Command | None = None

    def __post_init__(self) -> None:
        if self.command and (self.agent_type, self.model) != (Member().agent_type, None):
            raise ValueError("An evaluator is an agent or a `command`, not both.")


class SwarmConfig(PatternConfig, frozen=True):
    agents: Crowd = Crowd()
    blackboard: Board = Board()
    termination: Termination = Termination()
    communication: Communication = Communication()
    evaluator: Evaluator | Command | None = None

    cost = "at most members × maxIterations, + 1 for each solution that an agent evaluates"
    about = {
        "blackboard.enabled": "When off, members work blind",
        "blackboard.capacity": "Past it the weakest entries go, never the best solution",
        "termination.threshold": "The quality to reach (0.8); in convergence, the least gain (0.01)",
        "termination.timeout": "Bounds any mode; in the mode timeout it is 10m unless set",
        "communication.mode": "See all; two neighbours; or a sample weighted by trails",
        "communication.frequency": "In rounds, or with no barrier",
        "evaluator": "A member, or {command}: it reads a solution and prints a score",
    }

    def judge(self) -> Member | Command | None:
        given = self.evaluator
        return (given.command or given) if isinstance(given, Evaluator) else given

    def members(self) -> list[Member]:
        return [member for member in (self.agents, self.judge()) if isinstance(member, Member)]


class Contribution(Struct):
    type: Annotated[str, Meta(extra_json_schema={"enum": _KINDS})]
    data: Any
    quality: Score


class Evaluation(Struct):
    quality: Score


@dataclass(frozen=True, slots=True)
class Turn:
    seat: Seat
    seen: list[Entry]
    end: Entry | MemberFailed


async def swarm(team: Team, task: str, config: SwarmConfig) -> Outcome:
    """Open problems, where many attempts that feed on each other beat one plan."""
    members = _Swarm(team, config)
    if config.communication.frequency == "periodic":
        while seats := [seat for seat in members.seats if members.may_go_on(seat)]:
            name = f"iteration {team.metrics['iterations'] + 1}"
            for turn in await team.together(name, [members.begin(seat) for seat in seats]):
                assert isinstance(turn, Turn)
                members.hear(turn)
            members.take_stock(iteration_over=True)
    else:
        async with Race[Turn]() as race:
            for seat in members.seats:
                race.start(members.begin(seat)())
            heard = 0
            while race:
                turn = await race.next()
                members.hear(turn)
                heard += 1
                members.take_stock(iteration_over=heard % len(members.seats) == 0)
                if members.may_go_on(turn.seat):
                    race.start(members.begin(turn.seat)())
    return members.outcome()


class _Swarm:
    """Turns run at once, but begin and are heard in one task, so the board needs no lock."""

    def __init__(self, team: Team, config: SwarmConfig) -> None:
        self._team, self._config, self._goal = team, config, config.termination
        self.seats = [config.agents.seat(f"member-{n + 1}") for n in range(config.agents.count)]
        pheromone = config.communication.mode == "pheromone"
        self._board = Blackboard(config.blackboard.capacity, by_trail=pheromone)
        self._turns: Counter[Seat] = Counter()
        self._strikes: Counter[Seat] = Counter()
        self._stop: str | None = None
        self._standing: float | None = None
        """The best solution's quality when the last iteration ended."""
        default = 0.01 if self._goal.mode == "convergence" else 0.8
        self._threshold = default if self._goal.threshold is None else self._goal.threshold
        self._limit = self._goal.timeout or (_TIMEOUT if self._goal.mode == "timeout" else None)
        self._left, self._elapsed = self._limit, team.stopwatch()
        team.metrics.update(iterations=0, converged=False, contributionCount=0)
        team.metrics.update(solutionQuality=None, blackboard=self._board.entries, failures=[])

    def may_go_on(self, seat: Seat) -> bool:
        spent = self._turns[seat] == self._goal.max_iterations or self._strikes[seat] == _STRIKES
        return not (self._stop or spent)

    def begin(self, seat: Seat) -> Callable[[], Coroutine[Any, Any, Turn]]:
        self._turns[seat] += 1
        self._team.metrics["iterations"] = max(self._turns.values())
        return partial(self._take_turn, seat, self._turns[seat], self._view(seat), self._left)

    def _view(self, seat: Seat) -> list[Entry]:
        if not self._config.blackboard.enabled:
            return []
        if self._config.communication.mode == "pheromone":
            return self._board.sample(self._team.random())
        if self._config.communication.mode == "neighbor":
            place = self.seats.index(seat)
            near = {self.seats[(place + step) % len(self.seats)].name for step in (-1, 1)}
            return [entry for entry in self._board.entries if entry.member in near]
        return list(self._board.entries)

    async def _take_turn(
        self, seat: Seat, iteration: int, seen: list[Entry], left: float | None
    ) -> Turn:
        turn: dict[str, Any] = {"iteration": iteration, "iterations": self._goal.max_iterations}
        used = self._team.stopwatch()
        try:
            said = await self._team.ask(
                seat, "contribute", Contribution, timeout=left, entries=seen, **turn
            )
            quality, judge = said.quality, self._config.judge()
            if said.type == "solution" and judge is not None:
                left = left and max(left - used(), _A_MOMENT)
                quality = await self._evaluate(judge, said.data, left)
        except MemberFailed as error:
            return Turn(seat, seen, error)
        return Turn(seat, seen, Entry(seat.name, iteration, said.type, said.data, quality))

    async def _evaluate(self, judge: Member | Command, solution: Any, left: float | None) -> float:
        team = self._team
        if isinstance(judge, Member):
            seat = judge.seat("evaluator")
            said = await team.ask(seat, "evaluate", Evaluation, timeout=left, solution=solution)
            return said.quality
        limit = min(left or _TIMEOUT, _TIMEOUT)
        printed = await team.run_command("evaluator", judge, as_text(solution), limit)
        last = printed.strip().rpartition("\n")[2]
        try:
            return float(msgspec.convert(float(last), Score))
        except (ValueError, msgspec.ValidationError):
            message = f"The evaluator's last line is no score from 0 to 1: {last[:200]!r}"
            raise MemberFailed("evaluate", ElsabroError("INVALID_OUTPUT", message)) from None

    def hear(self, turn: Turn) -> None:
        metrics = self._team.metrics
        if isinstance(turn.end, MemberFailed):
            self._strikes[turn.seat] += 1
            metrics["failures"].append({"member": turn.seat.name, "error": turn.end.message})
            return
        self._strikes[turn.seat] = 0
        self._board.add(turn.end, turn.seen)
        metrics["contributionCount"] += 1
        metrics["solutionQuality"] = self._board.best.quality if self._board.best else None

    def take_stock(self, *, iteration_over: bool) -> None:
        """Once it is time to stop, no turn begins. Those under way are paid for, and are heard."""
        if self._stop:
            return
        best, mode = self._team.metrics["solutionQuality"], self._goal.mode
        if self._limit:
            self._left = self._limit - self._elapsed()
        if self._left is not None and self._left <= 0:
            self._stop = "timeout"
        elif mode == "solution-found" and best is not None and best >= self._threshold:
            self._stop = "solution_found"
        elif iteration_over:
            before, self._standing = self._standing, best
            if mode == "convergence" and before is not None and best - before <= self._threshold:
                self._stop, self._team.metrics["converged"] = "converged", True
            self._board.evaporate()

    def outcome(self) -> Outcome:
        all_out = all(self._strikes[seat] == _STRIKES for seat in self.seats)
        reason = self._stop or ("members_failed" if all_out else "max_iterations")
        if (best := self._board.best) is None:
            return Outcome(False, None, reason)
        if self._goal.mode != "solution-found":
            return Outcome(True, best.data, reason)
        found = best.quality >= self._threshold
        return Outcome(found, best.data, "solution_found" if found else reason)
