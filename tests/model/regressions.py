"""Faults that random scenarios have found, each cut down to a short script."""

from model.actions import Answer, Fork, HandEdit, Restore, ResumeFrom, Start
from model.nodes import Destructive, Parallel, Phase, Question, Secret, Writer
from model.processes import AtCommit
from model.scenarios import finish, scenario
from model.world import Setup

SCRIPTS = []


def script(function):
    SCRIPTS.append(function)
    return function


@script
def restoring_a_forks_first_checkpoint_keeps_a_persons_edit(folder, figures):
    with scenario(folder, Setup("file", "inPlace", [Question("n1")]), figures) as world:
        for action in (Start(), Fork(-1), HandEdit("checkout", "mine.txt"), Restore(0)):
            world.do(action)


@script
def an_edit_during_a_pause_is_not_taken_for_that_of_a_killed_call(folder, figures):
    setup = Setup("file", "inPlace", [Destructive("n1")])
    for commit in range(2, 6):
        with scenario(folder.with_suffix(f".{commit}"), setup, figures) as world:
            world.do(Start())
            world.do(HandEdit("checkout", "mine.txt"))
            world.do(Answer("confirm"), AtCommit("before", commit))
            world.do(Restore(0))


@script
def an_erased_secret_is_asked_for_again_after_a_restore(folder, figures):
    with scenario(folder, Setup("file", "inPlace", [Secret("n1")]), figures) as world:
        for action in (Start(), Answer("submit"), ResumeFrom("n1"), Restore(-1)):
            world.do(action)
        finish(world)


@script
def a_questions_checkpoint_holds_what_was_merged_while_it_was_prepared(folder, figures):
    branches = [Phase("n2", [Writer("n3"), Question("n4")]), Writer("n5")]
    with scenario(folder, Setup("file", "branch", [Parallel("n1", branches)]), figures) as world:
        world.do(Start())
        events = [checkpoint.event for checkpoint in world.seen.checkpoints]
        world.do(Restore(events.index("INTERRUPT")))
        finish(world)
