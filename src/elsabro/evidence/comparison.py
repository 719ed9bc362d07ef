"""What became of each test between the starting files and the result."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import islice, product

from elsabro.evidence.changes import Changes
from elsabro.evidence.definitions import Definitions, titles_of
from elsabro.evidence.results import Case, Results, having

_MIN_LIKENESS = 0.5
_MAX_TRIED, _MAX_WORDS = 8, 300
"""They bound the work of comparing one test with others."""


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
    paths = [*changes.tests, *changes.sources]
    old_source = Definitions(map(changes.old.text, paths))
    new_source = Definitions(map(changes.new.text, paths))

    def is_recognizable(old: Case, moved: Case) -> bool:
        bodies = product(old_source.of(old)[0], new_source.of(moved)[0])
        return any(_likeness(*pair) >= _MIN_LIKENESS for pair in islice(bodies, _MAX_TRIED))

    pairs: dict[str, str] = {}
    for marks in (_same_test, _same_body, _same_function, _same_title):
        taken = set(pairs.values())
        candidates: dict[Hashable, dict[str, Case]] = defaultdict(dict)
        for case in (case for case in new if case.id not in taken):
            for mark in marks(new_source, case):
                candidates[mark][case.id] = case
        for case in (case for case in gone if case.id not in pairs):
            alike = (c for mark in marks(old_source, case) for c in candidates[mark].values())
            fitting = (
                c
                for c in islice(alike, _MAX_TRIED)
                if marks is not _same_title or is_recognizable(case, c)
            )
            if match := next(fitting, None):
                pairs[case.id] = match.id
                for mark in marks(new_source, match):
                    del candidates[mark][match.id]
    return pairs


def _same_test(source: Definitions, case: Case) -> Iterable[Hashable]:
    """The title and the body. A test whose source is not found, as a generated one, has no body."""
    return [(next(titles_of(case)), body) for body in sorted(source.of(case)[0]) or [""]]


def _same_body(source: Definitions, case: Case) -> Iterable[Hashable]:
    bodies, parameters = source.of(case)
    return [(body, parameters) for body in sorted(bodies)]


def _same_function(source: Definitions, case: Case) -> Iterable[Hashable]:
    """The cases of one function are labelled by their values, which may differ from run to run."""
    *_, (title, parameters) = titles_of(case)
    return [(case.suite, title)] if parameters and not parameters.startswith("[#") else []


def _same_title(source: Definitions, case: Case) -> Iterable[Hashable]:
    """A test may be edited as it moves, just as it may be edited where it is."""
    return [next(titles_of(case))]


def _likeness(one: str, other: str) -> float:
    first, second = (re.findall(r"\w+", body)[:_MAX_WORDS] for body in (one, other))
    return SequenceMatcher(None, first, second, autojunk=False).ratio()
