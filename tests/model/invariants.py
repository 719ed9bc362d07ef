"""What must hold after every action. To add an invariant, write a function under `@invariant`."""

import json
from contextlib import suppress
from itertools import combinations

import psutil

import elsabro
from model import nodes
from model.effects import SECRET, label_of
from model.observation import files_in, files_on_branch, recorded_tokens
from model.processes import Violation, expect_to_end

INVARIANTS = []


def invariant(check):
    INVARIANTS.append(check)
    return check


def expect(condition, message):
    if not condition:
        raise Violation(message)


@invariant
def only_the_flows_calls_are_made(world, step):
    for execution in step.executions:
        expect(execution.label in world.calls, f"{execution.label} is no call of this flow.")
        expect(step.action.moves_run, f"{execution.label} ran, though nothing resumed the run.")


@invariant
def the_log_only_grows(world, step):
    before = step.before.log
    expect(step.after.log[: len(before)] == before, "The log lost or changed an event.")


@invariant
def no_finished_call_repeats(world, step):
    standing = step.after.standing(step.restored or len(step.before.log))
    finished = set(map(label_of, recorded_tokens(standing)))
    for execution in step.executions:
        label = execution.label
        expect(label not in finished, f"{label} ran again after it had finished.")
        if not world.calls[label].fails or execution.token in step.recorded:
            finished.add(label)


@invariant
def a_result_is_stored_before_the_next_call_starts(world, step):
    for first, second in combinations(step.executions, 2):
        earlier, later = world.calls[first.label], world.calls[second.label]
        if not earlier.fails and all(
            a == b for a, b in zip(earlier.lane, later.lane, strict=False)
        ):
            message = f"{later.label} ran, but the result of {earlier.label} is not in the log."
            expect(first.token in step.recorded, message)


@invariant
def no_gate_is_passed_or_reused(world, step):
    """A destructive call uses its permit up by starting, and any other by finishing."""
    for execution in step.executions:
        call = world.calls[execution.label]
        if call.gate:
            expect(call.label in world.permits, f"{call.label} ran without a fresh approval.")
            if call.gate == "destructive" or execution.token in step.recorded:
                world.permits.remove(call.label)


@invariant
def every_answer_is_the_persons_or_a_deadlines(world, step):
    for question in step.after.history:
        if question.timed_out:
            expect(question.expires_at.timestamp() <= world.now, "A question expired early.")
        elif question.answered_by == "--unattended":
            allowed = world.setup.unattended and question.response in ("left", "agent")
            expect(allowed, f"The run answered {question.response!r} by itself.")
        elif question.response:
            message = f"Nobody answered {question.response!r} about {step.after.subject(question)}."
            expect(world.answers.get(question.id) == question.response, message)


@invariant
def an_unattended_run_decides_what_it_may_and_else_waits(world, step):
    for question in step.after.inbox if world.setup.unattended else ():
        expect(question.expires_at is None, "A question has a deadline.")
        expect(question.options[0].id != "left", "It waits at a question that it may answer.")


@invariant
def discarded_work_is_named_and_never_delivered(world, step):
    lost = [call.label for call in world.calls.values() if call.discarded]
    run = step.after.run
    for files in _results(world, step.after) if run and lost else ():
        expect(not any(f"out/{label}" in files for label in lost), "Discarded work was delivered.")
    if step.after.status == "COMPLETE":
        named = [part.item for part in run.incomplete if part.status == "CANCELLED"]
        expect(sorted(named) == sorted(lost), f"The run names {named} as discarded.")


@invariant
def a_crash_asks_no_question_again(world, step):
    if step.after.status == "FAILED":
        world.happened.add("failure")
    if world.happened.isdisjoint({"restore", "stop", "failure"}):
        may_recur = ("outcome_unknown", "merge_clash", "checkout_moved")
        own = [question for question in step.after.history if question.trigger not in may_recur]
        subjects = [step.after.subject(question) for question in own]
        expect(len(set(subjects)) == len(subjects), f"One was asked twice: {subjects}")


@invariant
def the_status_is_the_same_everywhere(world, step):
    seen = step.after
    expect(seen.listed == seen.status, f"The list of runs says {seen.listed}.")
    if seen.run:
        ids = [{question.id for question in each} for each in (seen.inbox, seen.run.interrupts)]
        expect(ids[0] == ids[1], "The run and the inbox show different questions.")
    if isinstance(step.result, elsabro.Run):
        expect(step.result.status == seen.status, f"The call returned {step.result.status}.")


@invariant
def the_status_has_a_cause(world, step):
    seen, run = step.after, step.after.run
    changed = not step.restored and (seen.status != step.before.status or step.action.moves_run)
    expect(seen.status != "ACTIVE", "The run is ACTIVE, and no process has it.")
    if seen.status in ("COMPLETE", "CANCELLED"):
        expect(not seen.inbox, "The run has ended with a question open.")
    if seen.status == "CANCELLED":
        expect("stop" in world.happened, f"Nobody stopped the run: {run.reason}")
    if seen.status == "INTERRUPTED" and changed:
        expect(not step.succeeded or not step.action.moves_run, f"No crash: {run.reason}")
        expect("crash" in world.happened, f"No process was killed: {run.reason}")
    if seen.status == "PAUSED" and step.action.moves_run and step.succeeded:
        expect(seen.inbox, "The run has paused with nothing to ask.")
    if seen.status == "FAILED" and changed:
        refused = "stop" in world.happened and run.error.details.get("exception") == "Refused"
        can_fail = any(call.fails == "once" for call in world.calls.values())
        broke = can_fail and "COMMAND_FAILED" in repr(run.error)
        expect(refused or broke, f"The run failed: {run.error}")


@invariant
def a_complete_run_has_done_and_delivered_everything(world, step):
    if (
        step.after.status != "COMPLETE"
        or step.before.status == "COMPLETE"
        or not step.action.moves_run
    ):
        return
    tokens = {label_of(token): token for token in step.recorded}
    for call in nodes.calls(world.setup.flow):
        done = call.label in tokens or call.fails == "always"
        expect(done, f"The run is COMPLETE without {call.label}.")
    wanted = {f"out/{label}": f"{t}\n" for label, t in tokens.items() if world.calls[label].writes}
    edits = [edit for edit in world.edits if edit.place == "workspace"]
    problems = []
    for files in _results(world, step.after):
        made = {path: text for path, text in files.items() if path in wanted}
        problems.append(
            (made != wanted and f"The result has {made}, and the run made {wanted}.")
            or next((f"{e} was not delivered." for e in edits if not _holds(files, e)), None)
        )
    expect(not all(problems), problems[0])


def _results(world, seen):
    """The files of each place to which the person has asked for the work to go."""
    branch = seen.run.workspace.branch
    if world.place != "branch":
        yield seen.checkout
    if world.place == "branch" or "branch" in world.happened:
        yield files_on_branch(world.root, branch) if branch else {}


@invariant
def the_checkout_changes_only_by_delivery(world, step):
    for root, files in world.abandoned.items():
        expect(files_in(root) == files, "A fork's run changed the project that it came from.")
    if world.place == "inPlace" or not step.action.perform or "pull" in world.happened:
        return
    if world.place == "isolated":
        made = set(map(label_of, recorded_tokens(step.after.log)))
        if all(c.label in made or c.fails == "always" for c in nodes.calls(world.setup.flow)):
            return
    expect(step.after.checkout == step.before.checkout, "The checkout changed before delivery.")


@invariant
def no_line_of_the_persons_is_lost(world, step):
    by_place = {place: [] for place in ("checkout", "workspace", "checkpoint")}
    for edit in world.edits:
        by_place[edit.place].append(edit)
    for edit in by_place["checkout"]:
        expect(_holds(step.after.checkout, edit), f"{edit} is gone from the checkout.")
    if by_place["workspace"]:
        patch = world.ask(lambda project: project.diff()).patch.decode()
        for edit in by_place["workspace"]:
            expect(f"+{edit.line}" in patch, f"{edit} is gone from the run's changes.")
    if by_place["checkpoint"] and step.action.perform and not world.restore_is_unfinished:
        patches = world.ask(lambda project: _all_checkpoints(project, step.after.checkpoints))
        for edit in by_place["checkpoint"]:
            found = edit.line in patches or _holds(step.after.checkout, edit)
            expect(found, f"{edit} was taken back, and is in no checkpoint.")


async def _all_checkpoints(project, checkpoints):
    first, *others = (checkpoint.checkpoint_id for checkpoint in checkpoints)
    return "".join([p.text for id in others for p in await project.checkpoints.patches(first, id)])


def _holds(files, edit):
    return edit.line in files.get(edit.path, "")


@invariant
def no_secret_is_logged(world, step):
    expect(SECRET not in json.dumps(step.events), "The secret is in the log.")


@invariant
def no_process_outlives_the_run(world, step):
    lingering = []
    for execution in step.executions:
        with suppress(psutil.Error):
            if execution.pid and (process := psutil.Process(execution.pid)).cmdline() == _LINGERING:
                lingering.append(process)
    expect_to_end(lingering)


_LINGERING = ["sleep", "600"]
