"""Finding the task that each `after` means."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from elsabro.model.problems import Report, refusal
from elsabro.night.lists import CODE, Entry


def resolve(entries: Sequence[Entry], known: Mapping[str, str]) -> dict[str, str]:
    """Return each predecessor's key by its dependant's, or refuse an `after` or a circle.

    `known` has the titles of earlier lists' tasks, by key. A list's own open tasks come first.
    """
    wanted = {entry.key: entry for entry in entries if not entry.ticked}
    groups = [
        {key: _folded(title) for key, title in titles.items()}
        for titles in (
            {key: entry.title for key, entry in wanted.items()},
            {entry.key: entry.title for entry in entries if entry.ticked},
            known,
        )
    ]
    report, after = Report(CODE), {}
    for key, entry in wanted.items():
        if entry.after is None:
            continue
        found = next(filter(None, (_matches(entry.after, group, key) for group in groups)), [])
        if len(found) == 1:
            after[key] = found[0]
        elif found:
            message = f"`after: {entry.after}` fits the titles of {len(found)} tasks."
            report.add(entry.problem(message, "Give more words of the one that it waits for."))
        else:
            message = f"`after: {entry.after}` fits the title of no other task."
            report.add(entry.problem(message, "Give words from the one that it waits for."))
    report.close()
    try:
        TopologicalSorter({key: [earlier] for key, earlier in after.items()}).prepare()
    except CycleError as error:
        circle = [wanted[key] for key in reversed(error.args[1])]
        message = f"These tasks wait for each other: {' → '.join(e.title for e in circle)}."
        raise refusal(CODE, [circle[0].problem(message, "Remove one `after`.")]) from None
    return after


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _matches(after: str, titles: Mapping[str, str], own: str) -> list[str]:
    """The keys of the titles that fit the words most closely."""
    words = _folded(after).strip(
        "\"'`“”\N{LEFT SINGLE QUOTATION MARK}\N{RIGHT SINGLE QUOTATION MARK}"
    )
    if not words:
        return []
    if (issue := f"#{words.lstrip('#')}") in titles and issue != own:
        return [issue]
    whole, each = re.compile(rf"(?<!\w){re.escape(words)}(?!\w)"), set(words.split())
    tests: list[Callable[[str], object]] = [
        words.__eq__,
        lambda title: words in title and whole.search(title),
        lambda title: words in title and not words[-1].isdigit(),
        lambda title: each.issubset(title.split()),
    ]
    fits = ([key for key, title in titles.items() if key != own and test(title)] for test in tests)
    return next(filter(None, fits), [])
