"""Rendering a run's log, as a summary or as the whole journal."""

import time
from typing import Any

from elsabro.cli.lines import Line, brief, duration, status_word, styled
from elsabro.cli.views.steps import name_of
from elsabro.model import events as e
from elsabro.model.keys import lineage
from elsabro.model.text import question_title
from elsabro.model.values import text_of
from elsabro.model.views import log_entry

_HEAD = {"seq", "at", "type", "key", "digest"}
_OUTPUT_NOTES = {"agent.activity", "shell.output", "process.output"}


def journal_line(seq: int, event: e.Event) -> Line:
    entry = log_entry(seq, event)
    key = styled(f"{entry['key']} " if entry.get("key") else "", "dim")
    return _line(seq, event, f"{entry['type']:<17} ", key, _pairs(entry))


class LogSummary:
    """A renderer that names steps and omits the engine's bookkeeping. It needs every event."""

    def __init__(self) -> None:
        self._under_way: dict[str, tuple[str, float]] = {}
        """Each named step's name and start, by key."""

    def line(self, seq: int, event: e.Event) -> Line | None:
        if type(event) is e.StepStarted:
            if not event.node:
                return None
            name = name_of(event.node, event.key)
            self._under_way[event.key] = name, event.at
            agent = f" ({event.agent})" if event.agent and event.agent != event.node else ""
            return _line(seq, event, f"{name} started{agent}")
        if type(event) is e.StepFinished:
            if not (begun := self._under_way.pop(event.key, None)):
                return None
            why = f": {event.error.message}" if event.error else ""
            took = f" in {duration(event.at - begun[1])}{why}"
            return _line(seq, event, f"{begun[0]} ", status_word(event.status), took)
        said = self._other(seq, event)
        return said and _line(seq, event, *said)

    def _other(self, seq: int, event: e.Event) -> list[str] | None:
        match event:
            case e.Note(name="group.size"):
                return None
            case e.Note() if event.name in _OUTPUT_NOTES:
                return [styled(f"{self._name(event.key)}│ ", "dim"), event.data["text"]]
            case e.Note():
                return [styled(f"{self._name(event.key)}{event.name} {_pairs(event.data)}", "dim")]
            case e.Remarked():
                return [styled(str(event.remark), "yellow")]
            case e.RunCreated():
                return [styled(event.source.name, "bold"), f" {_pairs(event.inputs)}"]
            case e.RunQueued():
                return ["The run is ", status_word("QUEUED")]
            case e.RunStarted():
                return ["The run is ", status_word("ACTIVE")]
            case e.RunStopped():
                why = event.error.message if event.error else event.reason
                return ["The run is ", status_word(event.status), f": {why}" if why else ""]
            case e.RunRestored():
                return [f"The run is back where it was after event {event.to}"]
            case e.Asked():
                title = question_title(event.interrupt)
                return [styled("? ", "bold yellow"), f"{event.interrupt.id} {title}"]
            case e.Closed():
                how = "expired" if event.timed_out else event.status
                facts = _pairs({"response": event.response, "by": event.by, **event.data})
                return [styled("? ", "bold yellow"), f"{event.id} {how} {facts}"]
            case e.VariablesSet() | e.BudgetSet():
                entry = log_entry(seq, event)
                return [styled(f"{entry['type']} {_pairs(entry)}", "dim")]
        return None

    def _name(self, key: str) -> str:
        return next((f"{self._under_way[k][0]} " for k in lineage(key) if k in self._under_way), "")


def _line(seq: int, event: e.Event, *parts: str) -> Line:
    clock = time.strftime("%H:%M:%S", time.localtime(event.at))
    hanging = (part if "\n" not in part else part.replace("\n", "\n" + " " * 16) for part in parts)
    return [styled(f"{seq:>5} {clock} ", "dim"), *hanging]


def _pairs(values: dict[str, Any]) -> str:
    return " ".join(
        f"{name}={brief(text_of(value), 200)}"
        for name, value in values.items()
        if value is not None and name not in _HEAD
    )
