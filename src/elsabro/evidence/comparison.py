"""What became of each test between the starting files and the result."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import partial

from elsabro.evidence.changes import Changes
from elsabro.evidence.definitions import Definitions, titles_of
from elsabro.evidence.results import Case, Results, having


@dataclass(frozen=True, slots=True)
class Comparison:
    """Sets of test ids. A test that moved or was renamed goes by its new id."""

    renamed: dict[str, str]
    added: set[str]
    fixed: set[str]
    broken: set[str]
    still_failing: set[str]
    missing: set[str]
    """They ran before, and are gone or skipped."""


def compare(
    changes: Changes, before: Results, after: Results, original: Results | None = None
) -> Comparison:
    """`original` has the original tests on the new code, with those that could not load before."""
    hidden = tuple(case.suite for case in before.values() if not case.name)
    revealed = {t: case for t, case in (original or {}).items() if case.suite.startswith(hidden)}
    known = revealed | before
    gone = [case for test, case in known.items() if case.name and test not in after]
    new = [case for test, case in after.items() if case.name and test not in known]
    renamed = _pair(changes, gone, new) if gone and new else {}

    def earlier(*outcomes: str) -> set[str]:
        return {renamed.get(t, t) for t, case in known.items() if case.outcome in outcomes}

    failed_before = {renamed.get(test, test) for test in having(before, "failed")}
    ran, failing = having(after, "passed", "failed"), having(after, "failed")
    # A suite that could not load is no longer listed once it can: its tests are.
    loading = {
        suite
        for suite in hidden
        if any(case.name and case.suite.startswith(suite) for case in after.values())
    }.difference(after)
    return Comparison(
        renamed=renamed,
        added=({case.id for case in new} & ran).difference(renamed.values()),
        fixed=failed_before & (having(after, "passed") | loading),
        broken=failing - failed_before,
        still_failing=failing & failed_before,
        missing=earlier("passed", "failed") - ran - loading,
    )


def _pair(changes: Changes, gone: list[Case], new: list[Case]) -> dict[str, str]:
    """Give each test that is gone the new one that it has become, if there is one."""
    paths = [*changes.tests, *changes.code]
    old_source = Definitions(map(changes.old.text, paths))
    new_source = Definitions(map(changes.new.text, paths))
    pairs: dict[str, str] = {}
    for marks in (_same_test_elsewhere, _same_body, _same_function):
        taken = set(pairs.values())
        pairs |= _match(
            [case for case in gone if case.id not in pairs],
            [case for case in new if case.id not in taken],
            partial(marks, old_source),
            partial(marks, new_source),
        )
    return pairs


def _same_test_elsewhere(source: Definitions, case: Case) -> Iterable[Hashable]:
    """The title and the body. A test whose source is not found, as a generated one, has no body."""
    return [(next(titles_of(case)), body) for body in sorted(source.of(case)[0]) or [""]]


def _same_body(source: Definitions, case: Case) -> Iterable[Hashable]:
    bodies, parameters = source.of(case)
    return [(body, parameters) for body in sorted(bodies)]


def _same_function(source: Definitions, case: Case) -> Iterable[Hashable]:
    """The cases of one function are labelled by their values, which may differ from run to run."""
    *_, (title, parameters) = titles_of(case)
    return [(case.suite, title)] if parameters and not parameters.startswith("[#") else []


def _match(
    gone: list[Case],
    new: list[Case],
    old_marks: Callable[[Case], Iterable[Hashable]],
    new_marks: Callable[[Case], Iterable[Hashable]],
) -> dict[str, str]:
    """Pair tests that share a mark, each at most once."""
    candidates: dict[Hashable, list[str]] = defaultdict(list)
    for case in reversed(new):
        for mark in new_marks(case):
            candidates[mark].append(case.id)
    pairs: dict[str, str] = {}
    for case in gone:
        for waiting in (candidates[mark] for mark in old_marks(case)):
            while waiting and waiting[-1] in pairs:
                waiting.pop()
            if waiting:
                pairs[waiting.pop()] = case.id
                break
    return {old: new for new, old in pairs.items()}
