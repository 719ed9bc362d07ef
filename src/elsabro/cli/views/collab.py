"""Rendering a collaboration's result in brief. `--json` and the log have the full texts."""

import shutil
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from elsabro.cli.lines import Line, brief, plural, styled, table
from elsabro.model.text import outline_text, printable
from elsabro.model.values import text_of

Metrics = Mapping[str, Any]

_MARKS = {
    "done": ("✓", "green"),
    "failed": ("✗", "red"),
    "skipped": ("–", "yellow"),
    "waiting": ("·", "dim"),
}
_ENTRIES = 12


def draw(outputs: Mapping[str, Any]) -> list[Line]:
    metrics, success = outputs["metrics"], outputs["success"]
    lines: list[Line] = [outline_text(metrics)] if metrics else []
    # A user's own pattern may have a built-in's name, and metrics of another shape.
    with suppress(KeyError, TypeError):
        lines = list(_VIEWS[outputs["pattern"]](metrics))
    verdict = styled("Success", "bold green") if success else styled("No success", "bold red")
    lines += [*[""] * bool(lines), [verdict, f" ({outputs['stopReason'].replace('_', ' ')})"]]
    if outputs["result"] is not None:
        lines.append(outline_text(outputs["result"]))
    return lines


def chosen(choice: dict[str, Any]) -> list[Line]:
    return [["Pattern: ", styled(choice["pattern"], "bold"), f". {choice['reason']}"]]


def _gist(value: Any, taken: int) -> str:
    """As much of a value as fits beside `taken` columns."""
    return brief(printable(text_of(value)), max(_columns() - taken, 24))


def _columns() -> int:
    return shutil.get_terminal_size((100, 24)).columns


def _bar(score: float) -> str:
    filled = round(score * 5)
    return f"{'█' * filled}{'░' * (5 - filled)} {score:.2f}"


def _votes(metrics: Metrics) -> Iterator[Line]:
    votes = [*metrics["votes"], *filter(None, [metrics.get("tieBreak")])]
    if not votes:
        return
    taken = sum(max(len(v[key] or "no vote") for v in votes) for key in ("member", "decision"))
    taken = min(taken, 45) + 17
    rows = [
        [vote["member"], styled("no vote", "red"), "", styled(_gist(vote["error"], taken), "red")]
        if vote["decision"] is None
        else [
            vote["member"],
            styled(brief(vote["decision"], 35), "bold"),
            _bar(vote["confidence"]),
            _gist(vote["reasoning"], taken),
        ]
        for vote in votes
    ]
    yield styled(f"Round {metrics['rounds']}", "bold")
    yield from table(["member", "vote", "confidence", "why"], rows)


def _debate(metrics: Metrics) -> Iterator[Line]:
    number = None
    for speech in metrics["transcript"]:
        if speech["round"] != number:
            number = speech["round"]
            yield styled(f"Round {number}" if number else "Positions", "bold")
        who = f"  {speech['member']}{' rebuts' * (speech['role'] == 'rebut')}".ljust(19)
        colour = "cyan" if speech["member"] == "advocate" else "magenta"
        yield [styled(who, colour), _gist(speech["text"], 20)]
    if judgment := metrics["judgment"]:
        yield styled("Judgment", "bold")
        for side, score in metrics["strengthOfArguments"].items():
            yield f"  {side.ljust(17)}{_bar(score)}"
        for paragraph in printable(judgment["reasoning"]).splitlines():
            yield textwrap.fill(paragraph, _columns(), initial_indent="  ", subsequent_indent="  ")


def _part(part: Mapping[str, Any], stem: str, last: bool) -> Iterator[Line]:
    mark, colour = _MARKS[part["status"]]
    name, who = brief(part["id"], 30), part.get("member", "not started")
    who += f", attempt {part['attempts']}" if part.get("attempts", 0) > 1 else ""
    branch, beneath = (f"{stem}└─ ", f"{stem}   ") if last else (f"{stem}├─ ", f"{stem}│  ")
    task = _gist(part["task"], len(branch + name + who) + 8)
    head = [styled(branch, "dim"), styled(f"{mark} ", colour), styled(name, "bold")]
    yield [*head, styled(f" ({who}) ", "dim"), task]
    if "error" in part and not part.get("parts"):
        yield [
            styled(beneath, "dim"),
            styled(f"  {_gist(part['error'], len(beneath) + 3)}", colour),
        ]
    yield from _parts(part.get("parts", []), beneath)


def _parts(parts: list[Any], stem: str = "") -> Iterator[Line]:
    for number, part in enumerate(parts, 1):
        yield from _part(part, stem, number == len(parts))


def _delegations(metrics: Metrics) -> Iterator[Line]:
    yield styled("supervisor", "bold")
    yield from _parts(metrics["subtasks"])


def _hierarchy(metrics: Metrics) -> Iterator[Line]:
    yield styled(metrics["tree"]["member"], "bold")
    yield from _parts(metrics["tree"].get("parts", []))


def _turns(metrics: Metrics) -> Iterator[Line]:
    if metrics["parts"]:
        yield styled(f"Round {metrics['rounds']}", "bold")
        yield from _parts(metrics["parts"])


def _blackboard(metrics: Metrics) -> Iterator[Line]:
    entries = sorted(metrics["blackboard"], key=lambda e: (e["type"] != "solution", -e["quality"]))
    rows = [
        [
            _bar(entry["quality"]),
            styled(entry["type"], "green" if entry["type"] == "solution" else ""),
            f"{entry['member']} #{entry['iteration']}",
            _gist(entry["data"], 46),
        ]
        for entry in entries[:_ENTRIES]
    ]
    yield styled(f"Blackboard after {plural(metrics['iterations'], 'iteration')}", "bold")
    if rows:
        yield from table(["quality", "type", "from", "entry"], rows)
    if len(entries) > _ENTRIES:
        yield styled(f"and {len(entries) - _ENTRIES} more", "dim")
    if failures := metrics["failures"]:
        head = f"{plural(len(failures), 'turn')} failed. The last, of {failures[-1]['member']}: "
        yield styled(head + _gist(failures[-1]["error"], len(head) + 1), "red")


_VIEWS: Mapping[str, Callable[[Metrics], Iterator[Line]]] = {
    "supervisor": _delegations,
    "hierarchical": _hierarchy,
    "consensus": _votes,
    "debate": _debate,
    "round-robin": _turns,
    "swarm": _blackboard,
}
