"""The messages that people have left for a run's agents."""

from msgspec import structs

from elsabro.model.agents import Message
from elsabro.model.ids import RunId
from elsabro.store import shared
from elsabro.store.database import Sql


def add(db: Sql, run: RunId, message: Message) -> None:
    shared.put(db, f"messages/{run}", message.id, message)


def of_run(db: Sql, run: RunId) -> list[Message]:
    """Oldest first."""
    return sorted(shared.every(db, f"messages/{run}", Message).values(), key=lambda m: m.at)


def mark_delivered(db: Sql, run: RunId, message_id: str, call: str) -> None:
    if message := shared.get(db, f"messages/{run}", message_id, Message):
        add(db, run, structs.replace(message, calls=[*message.calls, call]))


def clear(db: Sql, run: RunId) -> None:
    for message in of_run(db, run):
        shared.delete(db, f"messages/{run}", message.id)
