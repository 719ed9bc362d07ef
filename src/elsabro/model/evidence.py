"""The `checks` settings, and the evidence that running them gives. Journals hold the evidence."""

from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct
from msgspec.structs import replace

from elsabro.model.time import Duration
from elsabro.model.values import Config

Verdict = Literal["unchanged", "failed", "attention", "verified", "blocked"]
FlagCode = Literal[
    "TESTS_REMOVED",
    "TESTS_WEAKENED",
    "TESTS_PROVE_NOTHING",
    "UNTESTED",
    "PROTECTED_PATH",
    "STILL_RED",
    "UNCHECKED",
    "FLAKY",
    "SECRET",
    "OPEN_FINDINGS",
]
Command = Annotated[str, Meta(pattern=r"\S")]

TEST, INSTALL = "test", "install"
"""The names of the two checks that are not among `others`."""

_EXPECTED_OF_A_REFACTORING = ("UNTESTED", "TESTS_PROVE_NOTHING")


class CheckSettings(Config, frozen=True):
    test: Command | None = None
    others: dict[str, Command] = {}
    test_files: tuple[str, ...] | None = None
    """Patterns as in `.gitignore`. None stands for the usual names."""
    junit: str | tuple[str, ...] = ()
    install: Command | None = None
    parallel: Annotated[int, Meta(ge=1)] = 2
    timeout: Duration = Duration(30 * 60)

    def __post_init__(self) -> None:
        for name in self.others.keys() & {TEST, INSTALL}:
            raise ValueError(f"`others` has {name!r}, which is the name of a key beside it")
        for pattern in self.junit_patterns:
            path = PurePosixPath(pattern)
            if path.is_absolute() or ".." in path.parts or not path.parts:
                raise ValueError(f"`junit` has {pattern!r}, which is not a path inside the project")

    @property
    def junit_patterns(self) -> tuple[str, ...]:
        return (self.junit,) if isinstance(self.junit, str) else self.junit

    @property
    def commands(self) -> dict[str, str]:
        """The checks by name, in the order in which they run."""
        return ({TEST: self.test} if self.test else {}) | self.others


class Flag(Struct, frozen=True, forbid_unknown_fields=True):
    """Something about a change that a person should look at."""

    code: FlagCode
    message: str
    paths: list[str] = []


class CheckResult(Struct, frozen=True, rename="camel"):
    name: str
    command: str
    status: Literal["passed", "flaky", "still_red", "failed"]
    """`flaky` passed at the second attempt. `still_red` fails only as it did before the change."""
    exit_code: int | None
    """None if it was stopped, because it took too long or printed too much."""
    output: str = ""
    """The start and end of what it printed, unless it passed."""
    log: str | None = None
    """The path of a file with all that it printed."""


class TestSummary(Struct, frozen=True):
    """What per-test results show. Without them the counts are None and the lists are empty."""

    before: int | None = None
    """How many tests ran on the starting files."""
    after: int | None = None
    skipped: int | None = None
    """How many were skipped or expected to fail on the result."""
    added: list[str] = []
    fixed: list[str] = []
    broken: list[str] = []
    """They fail, and did not fail before. A new test that fails is among them."""
    missing: list[str] = []


class Baseline(Struct, frozen=True):
    """The checks on a run's starting files."""

    passed: bool
    checks: list[CheckResult] = []
    tests: int | None = None
    """How many tests ran, if there are per-test results."""
    failing: list[str] = []


class Declarations(Struct, frozen=True, kw_only=True):
    """What a flow knows about its change, and no check can show."""

    refactoring: bool = False
    blocked: str | None = None
    """Why the task cannot be done."""
    flags: list[Flag] = []


class Evidence(Struct, frozen=True):
    verdict: Verdict
    flags: list[Flag] = []
    checks: list[CheckResult] = []
    tests: TestSummary = TestSummary()
    notes: list[str] = []
    """What could not be checked, and what else is worth knowing and needs no attention."""
    reason: str | None = None
    """Why the work is `blocked`."""

    def declaring(self, declared: Declarations) -> Self:
        """This evidence with a flow's declarations taken into account."""
        excused = _EXPECTED_OF_A_REFACTORING if declared.refactoring else ()
        flags = [*(flag for flag in self.flags if flag.code not in excused), *declared.flags]
        notes = [f"Declared a refactoring. {f.message}" for f in self.flags if f.code in excused]
        verdict = "blocked" if declared.blocked else self.verdict
        if verdict in ("attention", "verified") and flags != self.flags:
            verdict = "attention" if flags else "verified"
        return replace(
            self, verdict=verdict, flags=flags, notes=self.notes + notes, reason=declared.blocked
        )
