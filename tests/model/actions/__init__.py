"""What a person does to a project. To add an action, subclass `Action`: it is then drawn too."""

from model.actions.base import ENDED, TYPES, Action, conflict_codes
from model.actions.checkpoints import Fork, Restore, Save, Undo
from model.actions.files import CommitByHand, HandEdit, Pull
from model.actions.running import Answer, Cancel, MissDeadlines, Reload, Resume, ResumeFrom, Start

__all__ = [
    "ENDED",
    "TYPES",
    "Action",
    "Answer",
    "Cancel",
    "CommitByHand",
    "Fork",
    "HandEdit",
    "MissDeadlines",
    "Pull",
    "Reload",
    "Restore",
    "Resume",
    "ResumeFrom",
    "Save",
    "Start",
    "Undo",
    "conflict_codes",
]
