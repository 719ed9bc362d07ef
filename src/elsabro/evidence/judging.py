"""From what the parts of `verify` found to a verdict and its flags. Nothing here runs a check."""

import re
from collections import ChainMap
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from elsabro.durable import Secrets
from elsabro.evidence import inspection
from elsabro.evidence.changes import Changes
from elsabro.evidence.commands import Outcome
from elsabro.evidence.comparison import Comparison, compare
from elsabro.evidence.definitions import Definitions, titles_of
from elsabro.evidence.inspection import flag, listed
from elsabro.evidence.parts import Part
from elsabro.evidence.results import count_ran, having
from elsabro.model.evidence import INSTALL, TEST, CheckResult, Evidence, Flag, TestSummary, Verdict
from elsabro.model.ids import TreeId

Status = Literal["passed", "flaky", "still_red", "failed"]

_NOT_RUN = Part({})


@dataclass(slots=True)
class Findings:
    changes: Changes
    seen: TreeId
    secrets: Secrets
    workspace: str | None
    before: Part = _NOT_RUN
    after: Part = _NOT_RUN
    original: Part = _NOT_RUN
    """The original tests on the new code."""
    on_old_code: Part = _NOT_RUN
    """The new tests on the old code."""
    failed_install: Outcome | None = None
    """An install that fails with and without the change, and so was left out."""
    comparison: Comparison | None = None
    """None without per-test results."""

    def compare_tests(self) -> None:
        """Set `comparison` from the parts that have run."""
        before, after = self.before.results, self.after.results
        if before is not None and after is not None:
            self.comparison = compare(self.changes, before, after, self.original.results)

    def status(self, name: str) -> Status:
        renamed = self.comparison.renamed if self.comparison else None
        return status_of(name, self.after.outcomes[name], self.before.outcomes.get(name), renamed)

    @property
    def failed(self) -> bool:
        return any(self.status(name) == "failed" for name in self.after.outcomes)


def status_of(
    name: str, now: Outcome, earlier: Outcome | None, renamed: dict[str, str] | None = None
) -> Status:
    """A check is `still_red` only where it can be told that nothing new is wrong."""
    if not now.failed:
        return "flaky" if now.flaky else "passed"
    if not (earlier and earlier.failed and now.exit_code == earlier.exit_code):
        return "failed"
    if name == TEST and not (now.found_no_tests and earlier.found_no_tests):
        known = {(renamed or {}).get(test, test) for test in having(earlier.results, "failed")}
        failing = having(now.results, "failed")
        return "still_red" if failing and failing <= known else "failed"
    return "still_red" if name == TEST or _complaints(now) == _complaints(earlier) else "failed"


def _complaints(outcome: Outcome) -> list[str]:
    """What a linter printed, less the line numbers and times, which any change may shift."""
    return sorted(re.sub(r"\d+", "", outcome.excerpt.replace(outcome.log, "")).splitlines())


def result_of(name: str, outcome: Outcome, status: Status | None = None) -> CheckResult:
    output = outcome.excerpt if outcome.failed else ""
    status = status or status_of(name, outcome, None)
    return CheckResult(name, outcome.command, status, outcome.exit_code, output, outcome.log)


def judge(found: Findings) -> Evidence:
    remarks = [*inspection.inspect(found.changes, found.seen, found.secrets, found.workspace)]
    verdict: Verdict = "unchanged"
    if found.changes.paths:
        verdict = "verified"
        remarks += [remark for rule in _RULES for remark in rule(found)]
    flags = [remark for remark in remarks if isinstance(remark, Flag)]
    return Evidence(
        verdict="failed" if found.failed else "attention" if flags else verdict,
        flags=flags,
        checks=[result_of(name, o, found.status(name)) for name, o in found.after.outcomes.items()],
        tests=_summary(found),
        notes=[remark for remark in remarks if isinstance(remark, str)],
    )


def _summary(found: Findings) -> TestSummary:
    tests, after = found.comparison, found.after.results
    skipped = None if after is None else len(having(after, "skipped"))
    counts = count_ran(found.before.results), count_ran(after), skipped
    if tests is None:
        return TestSummary(*counts, broken=sorted(having(after, "failed")))
    return TestSummary(
        *counts,
        added=sorted(tests.added),
        fixed=sorted(tests.fixed),
        broken=sorted(tests.broken),
        missing=sorted(tests.missing),
    )


Remarks = Iterator[Flag | str]
"""Flags, and texts that are only notes."""


def _removed(found: Findings) -> Remarks:
    tests, after = found.comparison, found.after.results or {}
    # After a crash, tests are missing because they were never reached.
    if tests and tests.missing and all(after[test].name for test in tests.broken):
        message = f"Tests that ran before are gone or skipped: {listed(tests.missing)}."
        yield flag("TESTS_REMOVED", message, _files_of(tests.missing, found))


def _weakened(found: Findings) -> Remarks:
    before, original, after = found.before.test, found.original.test, found.after.test
    if not (before and original and after) or before.found_no_tests or before.is_unusable:
        return
    old_names = (
        {new: old for old, new in found.comparison.renamed.items()} if found.comparison else {}
    )
    if status_of(TEST, original, after, old_names) == "failed":
        known = {old_names.get(test, test) for test in having(after.results, "failed")}
        failing = having(original.results, "failed") - known
        which = f": {listed(failing)}" if failing else ""
        message = f"The original tests fail on the new code{which}. The output is in {original.log}"
        yield flag("TESTS_WEAKENED", message, _files_of(failing, found))


def _proof(found: Findings) -> Remarks:
    """Some test must tell the new code from the old."""
    if found.failed:
        return
    changes, on_old_code = found.changes, found.on_old_code.test
    gained, edited = inspection.inline_tests(changes, found.before.results, found.after.results)
    if edited:
        message = "Tests inside source files changed, and their originals could not be run."
        yield flag("UNCHECKED", message, edited)
    if not changes.code:
        return
    tests, written = found.comparison, [path for path in changes.tests if changes.new.entry(path)]
    if on_old_code and found.after.test and _tells_apart(on_old_code, found.after.test):
        if not any(
            case.name and case.outcome == "failed" for case in (on_old_code.results or {}).values()
        ):
            yield "The new tests fail on the old code as a whole. It may be that they only cannot load."
    elif tests and tests.added and (gained or not written):
        yield "Tests inside source files were added. They cannot be run on the old code."
    elif changes.tests and tests and tests.missing and not tests.added:
        return  # There are no new tests to judge, and TESTS_REMOVED says what happened.
    elif on_old_code and written:
        yield flag("TESTS_PROVE_NOTHING", "The new tests pass on the old code too.", written)
    elif not (written or edited or _has_fixed_a_test(found)):
        message = "Code changed, no test was added or edited, and no failing test was fixed."
        yield flag("UNTESTED", message, changes.code)


def _tells_apart(on_old_code: Outcome, on_new_code: Outcome) -> bool:
    """True if the new tests fail on the old code, and not only by those that fail on the new."""
    failing = having(on_old_code.results, "failed")
    unreliable = having(on_new_code.results, "failed") | on_new_code.flaky_tests
    return bool(failing - unreliable) if failing else on_old_code.failed


def _has_fixed_a_test(found: Findings) -> bool:
    if found.comparison:
        return bool(found.comparison.fixed)
    before, after = found.before.test, found.after.test
    return bool(before and after and before.failed and not after.failed)


def _protected(found: Findings) -> Remarks:
    if paths := found.changes.protected:
        message = f"Settings of CI, hooks, the test runner or agents changed: {listed(paths)}."
        yield flag("PROTECTED_PATH", message, paths)


def _still_red(found: Findings) -> Remarks:
    for name, outcome in found.after.outcomes.items():
        if outcome.failed and (earlier := found.before.outcomes.get(name)) and earlier.failed:
            tests = found.comparison.still_failing if found.comparison and name == TEST else set()
            which = f": {listed(tests)}" if tests else ""
            message = f"`{outcome.command}` failed before and still does{which}."
            message += " What follows the failure may never have run."
            yield flag("STILL_RED", f"{message} {earlier.advice}" if earlier.advice else message)


def _unchecked(found: Findings) -> Remarks:
    changes, before, after = found.changes, found.before, found.after
    if install := found.failed_install:
        message = (
            f"`{install.command}` fails on the starting files too, so the checks ran without it."
        )
        yield flag("UNCHECKED", f"{message} The output is in {install.log}", changes.manifests)
    elif INSTALL not in after.outcomes and changes.manifests:
        yield f"{listed(changes.manifests)} changed, and the checks ran without an install."
    if after.dependencies_changed:
        message = "The checks ran with your checkout's dependencies, which changed during the run."
        yield flag("UNCHECKED", message)
    if found.failed:
        return
    if not after.test:
        yield flag("UNCHECKED", "There is no test command.") if changes.tests else "No tests ran."
    elif before.results and after.results is None:
        yield flag("UNCHECKED", "The tests gave per-test results before, and give none now.")
    elif before.results and found.original.test and found.original.results is None:
        if not found.original.test.failed:
            yield flag("UNCHECKED", "The original tests gave no per-test results on the new code.")
    elif not found.comparison:
        if existing := [path for path in changes.tests if changes.old.entry(path)]:
            message = (
                "Existing tests changed, and without per-test results one may have gone unseen."
            )
            yield flag("UNCHECKED", f"{message} Set `checks.junit`.", existing)
        else:
            yield "There are no per-test results, so only exit codes were compared."


def _flaky(found: Findings) -> Remarks:
    for name, outcome in found.after.outcomes.items():
        tests, earlier = outcome.flaky_tests, found.before.outcomes.get(name)
        if added := found.comparison and tests & found.comparison.added:
            message = f"New tests both failed and passed: {listed(added)}."
            yield flag("FLAKY", message, _files_of(added, found))
        elif tests:
            yield f"Tests both failed and passed: {listed(tests)}."
        elif outcome.flaky:
            message = f"`{outcome.command}` failed, and passed at the second attempt."
            is_new = name == TEST and found.changes.tests and not (earlier and earlier.flaky)
            yield flag("FLAKY", message, found.changes.tests) if is_new else message


def _files_of(tests: Collection[str], found: Findings) -> list[str]:
    """The files that hold some tests, as far as that can be told. Else the changed test files."""
    changes, parts = found.changes, (found.after, found.before, found.original)
    known = ChainMap(*(part.results or {} for part in parts))
    cases = [known[test] for test in tests if test in known]
    named = {case.file or case.suite for case in cases}
    titles = {title for case in cases for title, _ in titles_of(case)}

    def defines_one(path: str) -> bool:
        texts = (changes.old.text(path), changes.new.text(path))
        return not titles.isdisjoint(Definitions(texts).bodies)

    paths = [path for path in named if changes.old.entry(path) or changes.new.entry(path)]
    return paths or [*filter(defines_one, changes.tests)] or changes.tests


_RULES = (_removed, _weakened, _proof, _protected, _still_red, _unchecked, _flaky)
