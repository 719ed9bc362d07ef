"""What reading a change's files shows, and running its checks cannot."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator

from elsabro.durable import Secrets
from elsabro.evidence.changes import Changes
from elsabro.evidence.definitions import Definitions, doctest_examples, titles_of
from elsabro.evidence.results import Results
from elsabro.model.evidence import Flag, FlagCode
from elsabro.model.ids import TreeId
from elsabro.model.text import first_few
from elsabro.workspace.trees import shown
from elsabro.workspace.walk import HOLDS_SECRET

_TEST_RUNNER = re.compile(
    r"""^\s*(import|from)\s+(_?pytest|pluggy|unittest)\b|['"]_?pytest['".]|PYTEST_\w+
      | ['"](vitest|@vitest/\w+|@jest/\w+)['"]|\b(VITEST|JEST_WORKER_ID)\w*|__vitest|\bexpect\??\.extend\b
      | (\bglobal(This)?\.|(?<![\w.]))(before|after)(Each|All)(\?\.)?\(
      | ^\s*(import\s+)?"testing"$|"-?test\.(v|run)"
    """,
    re.MULTILINE | re.VERBOSE,
)


def flag(kind: FlagCode, message: str, paths: Iterable[str] = ()) -> Flag:
    return Flag(kind, message, sorted(map(shown, paths)))


def listed(names: Collection[str]) -> str:
    return first_few([*map(shown, sorted(names))])


def inspect(
    changes: Changes, seen: TreeId, secrets: Secrets, workspace: str | None
) -> Iterator[Flag | str]:
    """Flags and notes. `seen` is the snapshot of the run's folder, which knows what it left out."""
    earlier = set(changes.trees.snapshot(changes.before).excluded)
    left_out = [pair for pair in changes.trees.snapshot(seen).excluded if pair not in earlier]
    leaking = {os.fsdecode(path) for path, reason in left_out if reason == HOLDS_SECRET}
    outside, aware, code = [], [], set(changes.code)
    for path in changes.paths:
        old, new, entry = changes.old.text(path), changes.new.text(path), changes.new.entry(path)
        if secrets.found_in(new.encode(errors="replace")) - secrets.found_in(
            old.encode(errors="replace")
        ):
            leaking.add(path)
        is_link = entry is not None and entry.kind == "link"
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), new)) if is_link else ""
        if target.startswith(("/", "../")) or (workspace and workspace in new):
            outside.append(path)
        if path in code and _TEST_RUNNER.search(new) and not _TEST_RUNNER.search(old):
            aware.append(path)

    if leaking:
        yield flag("SECRET", f"A known secret was written to {listed(leaking)}.", leaking)
    if outside:
        message = (
            f"The checks may have used files that are not delivered, through {listed(outside)}."
        )
        yield flag("UNCHECKED", message, outside)
    if aware:
        message = (
            f"Code that is no test refers to the test runner, and could sway it: {listed(aware)}."
        )
        yield flag("UNCHECKED", message, aware)
    if unseen := [os.fsdecode(path) for path, reason in left_out if reason != HOLDS_SECRET]:
        yield f"The checks ran without files that no snapshot can hold: {listed(unseen)}."


def inline_tests(
    changes: Changes, before: Results | None, after: Results | None
) -> tuple[list[str], list[str]]:
    """The source files that gained tests, and those whose own tests were edited."""
    cases = [*(before or {}).values(), *(after or {}).values()]
    titles = {title for case in cases for title, _ in titles_of(case)}
    with_doctests = {case.file for case in cases}

    def tests_in(path: str, text: str) -> dict[str, set[str]]:
        found = {t: bodies for t, bodies in Definitions([text]).bodies.items() if t in titles}
        return found | {"": doctest_examples(text) if path in with_doctests else set()}

    gained, edited = [], []
    for path in changes.sources:
        old, new = (tests_in(path, side.text(path)) for side in (changes.old, changes.new))
        if any(bodies - old.get(title, set()) for title, bodies in new.items()):
            gained.append(path)
        if any(bodies - new[title] for title, bodies in old.items() if new.get(title)):
            edited.append(path)
    return gained, edited
