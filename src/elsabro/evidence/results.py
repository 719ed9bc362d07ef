"""Per-test results, read from JUnit XML or from what Go, Cargo and Jest print."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

Outcome = Literal["passed", "failed", "skipped"]


class Case(Struct, frozen=True, array_like=True, gc=False):
    """The result of one test."""

    suite: str
    """The file, class or package that holds it."""
    name: str
    """Empty for the failure of a whole suite, such as a file that cannot be imported."""
    outcome: Outcome
    """A test that is expected to fail counts as skipped."""
    file: str | None = None

    @property
    def id(self) -> str:
        return "::".join(filter(None, [self.suite, self.name]))


Results = dict[str, Case]

_GO_TEST = re.compile(r"^ *--- (PASS|FAIL|SKIP): (\S+) \(")
_GO_PACKAGE = re.compile(r"^(ok  |FAIL)\t(\S+)")
_CARGO_TARGET = re.compile(r"^ +(?:Running (?:unittests )?(\S+) \(.*/(.+)-\w+\)|Doc-tests (\S+))$")
_CARGO_TEST = re.compile(r"^test (.+) \.\.\. (ok|FAILED|ignored)")
_JEST_REPORT = '{"numFailedTestSuites":'
_UNEXPECTED_PASS = re.compile(r"^XPASS (\S.*?)(?: - .*| ?)$", re.MULTILINE)
_PASSING_LINE = re.compile(r"=== (RUN|PAUSE|CONT) | *--- PASS: |test .* \.\.\. ok$")
_OUTCOMES: dict[str, Outcome] = {
    **dict.fromkeys(("PASS", "ok", "passed"), "passed"),
    **dict.fromkeys(("FAIL", "FAILED", "failed"), "failed"),
}


def read_results(reports: Iterable[bytes], output: str, folder: str) -> Results | None:
    """The results of a command that ran in `folder`, or None if it gave none that can be read."""
    lines = output.splitlines()
    sources = [*map(_junit, reports), _go(lines), _cargo(lines), _jest(lines)]
    if all(source is None for source in sources):
        return None
    # JUnit XML shows a test that is expected to fail as passed, if it passes.
    expected_to_fail = set(_UNEXPECTED_PASS.findall(output))
    results: Results = {}
    seen: Counter[str] = Counter()
    for found in (case for source in sources for case in source or ()):
        suite, name = (text.replace(f"{folder}/", "") for text in (found.suite, found.name))
        case = Case(suite, name, found.outcome, found.file and found.file.replace(f"{folder}/", ""))
        if case.id in expected_to_fail:
            case = replace(case, outcome="skipped")
        seen[case.id] += 1
        if name and seen[case.id] > 1:
            case = replace(case, name=f"{name}[#{seen[case.id]}]")
        results[case.id] = case
    return results


def having(results: Results | None, *outcomes: Outcome) -> set[str]:
    return {test for test, case in (results or {}).items() if case.outcome in outcomes}


def count_ran(results: Results | None) -> int | None:
    if results is None:
        return None
    return sum(bool(case.name) and case.outcome != "skipped" for case in results.values())


def without_results(output: str) -> str:
    """A command's output, less the lines that are printed only to give per-test results."""
    lines = output.splitlines()
    return "\n".join(x for x in lines if not (_PASSING_LINE.match(x) or x.startswith(_JEST_REPORT)))


def _junit(report: bytes) -> list[Case] | None:
    from junitparser import JUnitXml, JUnitXmlError, Skipped

    try:
        suites = list(JUnitXml.fromstring(report))
    except (JUnitXmlError, SyntaxError, ValueError, LookupError):
        return None
    cases = []
    for test in (test for suite in suites for test in suite):
        problems = [not isinstance(result, Skipped) for result in test.result]
        outcome: Outcome = "failed" if any(problems) else "skipped" if problems else "passed"
        # junitparser has no public way to an attribute outside the schema.
        suite, name, file = test.classname or "", test.name or "", test._elem.get("file")
        module = (file or "").removesuffix(".py").replace("/", ".")
        if file and f"{suite}.".startswith(f"{module}."):  # spell it as pytest's node id
            suite = file + suite.removeprefix(module).replace(".", "::")
        if name == suite or (not suite and name == module):  # Vitest's and pytest's whole file
            suite, name = file or suite, ""
        cases.append(Case(suite, name, outcome, file))
    return cases


def _go(lines: list[str]) -> list[Case] | None:
    """`go test -v` prints a package's tests, and then the package."""
    if not any(line.startswith("=== RUN ") for line in lines):
        return None
    cases: list[Case] = []
    tests: list[tuple[str, Outcome]] = []
    panicked = False
    for line in lines:
        if test := _GO_TEST.match(line):
            tests.append((test[2], _OUTCOMES.get(test[1], "skipped")))
        elif package := _GO_PACKAGE.match(line):
            cases += [Case(package[2], name, outcome) for name, outcome in tests]
            explained = not panicked and any(outcome == "failed" for _, outcome in tests)
            if package[1] == "FAIL" and not explained:
                cases.append(Case(package[2], "", "failed"))
            tests, panicked = [], False
        panicked |= line.startswith("panic: ")
    return cases


def _cargo(lines: list[str]) -> list[Case] | None:
    """`cargo test` prints a target, and then its tests."""
    cases, suite = [], None
    for line in lines:
        if target := _CARGO_TARGET.match(line):
            suite = f"{target[2]} {target[1]}" if target[1] else f"{target[3]} doc"
        elif suite and (test := _CARGO_TEST.match(line)):
            name = re.sub(r" \(line \d+\)", "", test[1])  # a doctest's, which any edit shifts
            cases.append(Case(suite, name, _OUTCOMES.get(test[2], "skipped")))
    return cases if suite else None


class _JestTest(Struct, rename="camel"):
    ancestor_titles: list[str]
    title: str
    status: str
    failing: bool = False


class _JestFile(Struct, rename="camel"):
    name: str
    status: str
    assertion_results: list[_JestTest]

    def cases(self) -> Iterator[Case]:
        for test in self.assertion_results:
            outcome = _OUTCOMES.get(test.status, "skipped")
            outcome = "skipped" if test.failing and outcome == "passed" else outcome
            yield Case(
                self.name, " > ".join([*test.ancestor_titles, test.title]), outcome, self.name
            )
        if self.status == "failed" and all(t.status != "failed" for t in self.assertion_results):
            yield Case(self.name, "", "failed", self.name)


class _JestReport(Struct, rename="camel"):
    test_results: list[_JestFile]


def _jest(lines: list[str]) -> list[Case] | None:
    """`jest --json` prints its report as one line."""
    reports = []
    for line in lines:
        if line.startswith(_JEST_REPORT):
            with suppress(msgspec.DecodeError):
                reports.append(msgspec.json.decode(line, type=_JestReport))
    files = [file for report in reports for file in report.test_results]
    return [case for file in files for case in file.cases()] if reports else None
