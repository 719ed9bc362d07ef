"""The part of a run's report that gives its verdict."""

from collections.abc import Iterator

from elsabro.cli.lines import Line, plural, styled
from elsabro.model.evidence import Evidence

_COLOURS = {"verified": "green", "failed": "red"}


def evidence_lines(evidence: Evidence) -> Iterator[Line]:
    tests = evidence.tests
    counts = {"new": len(tests.added), "fixed": len(tests.fixed), "skipped": tests.skipped}
    facts = [f"{count:,} {what}" for what, count in counts.items() if count]
    ran = "" if tests.after is None else ", ".join([f" · {plural(tests.after, 'test')}", *facts])
    colour = _COLOURS.get(evidence.verdict, "yellow")
    yield ["Verdict: ", styled(evidence.verdict, f"bold {colour}"), styled(ran, "dim")]
    if evidence.reason:
        yield f"  {evidence.reason}"
    for check in evidence.checks:
        if check.status == "failed":
            yield [styled(f"  {check.name} fails", "red"), f". Its output is in {check.log}"]
    for flag in evidence.flags:
        yield [styled(f"  {flag.code}", "yellow"), f" {flag.message}"]
    for note in evidence.notes:
        yield styled(f"  {note}", "dim")
