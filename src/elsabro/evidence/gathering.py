"""`verify` and `baseline`: which parts run, and in what order."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from elsabro.evidence import host as engine
from elsabro.evidence.changes import Changes
from elsabro.evidence.detection import detect_checks
from elsabro.evidence.files import TreeFiles
from elsabro.evidence.host import Host
from elsabro.evidence.judging import Findings, judge, result_of, status_of
from elsabro.evidence.parts import Part, Parts, Suspect
from elsabro.evidence.results import count_ran, having
from elsabro.model.errors import ElsabroError
from elsabro.model.events import EvidenceGathered
from elsabro.model.evidence import INSTALL, TEST, Baseline, CheckSettings, Declarations, Evidence
from elsabro.model.ids import TreeId
from elsabro.model.values import argument, digest
from elsabro.workspace.dependencies.kinds import DEPENDENCY_NAMES

Output = TypeVar("Output", Baseline, Evidence)

_FRESH_SECONDS = 600


class _Subject(Struct, frozen=True):
    """What one `verify` judges."""

    seen: TreeId
    work: TreeId
    basis: str
    """A digest of the starting files, the changes and the checks."""
    known: Evidence | None
    """What the run's last `verify` gathered, if that had the same basis and did not fail."""


async def baseline(overrides: Mapping[str, Any], *, reuse: bool = True) -> Baseline:
    """Run the checks on the starting files, unless it may `reuse` another run's result.

    `overrides` has keys of `checks`.
    """
    if double := engine.test_double():
        given = await double()
        return _scripted(given, Baseline(given["exitCode"] == 0))
    host = Host()
    checks = await _resolve_checks(host, overrides)
    _require_commands(checks)
    part = await Parts(host, checks).baseline(reuse=reuse)
    _require_usable(part, part)
    results = [result_of(name, outcome) for name, outcome in part.outcomes.items()]
    failing = sorted(having(part.results, "failed"))
    return Baseline(not part.failed, results, count_ran(part.results), failing)


async def verify(overrides: Mapping[str, Any], declared: Declarations) -> Evidence:
    """Judge the run's changes so far, and make that the run's evidence."""
    if double := engine.test_double():
        given = await double()
        made = Evidence("failed" if given["exitCode"] else "verified")
        return await engine.publish_scripted(_scripted(given, made).declaring(declared))
    host = Host()
    checks = await _resolve_checks(host, overrides)

    async def look() -> _Subject:
        seen, work = await host.snapshot()
        changed = await host.in_thread(host.trees.diff, host.origin, work)
        excluded = host.trees.snapshot(seen).excluded
        files = [change for change in changed if change.is_file]
        basis = digest((host.origin, files, excluded, checks))
        last = host.latest
        reusable = last and last.basis == basis and last.measured.verdict != "failed"
        return _Subject(seen, work, basis, last.measured if last and reusable else None)

    subject = await host.step("files", checks, look, _Subject)
    findings = None if subject.known else await _gather(host, checks, subject)

    async def conclude() -> Evidence:
        measured = await host.in_thread(judge, findings) if findings else subject.known
        assert measured
        evidence = measured.declaring(declared)
        host.publish(EvidenceGathered(subject.seen, evidence, measured, subject.basis))
        return evidence

    return await host.step("verdict", (subject.basis, declared), conclude, Evidence)


async def verify_tree(tree: TreeId, overrides: Mapping[str, Any]) -> Evidence:
    """Judge other files as a change of the run's starting files. It is not the run's evidence."""
    host = Host()
    subject = _Subject(host.keep(tree), tree, basis="", known=None)
    findings = await _gather(host, await _resolve_checks(host, overrides), subject)
    return await host.in_thread(judge, findings)


async def _gather(host: Host, checks: CheckSettings, subject: _Subject) -> Findings:
    changes = await host.in_thread(Changes, host.trees, host.origin, subject.work, checks)
    found = Findings(changes, subject.seen, host.secrets, host.workspace_path)
    if not changes.paths:
        return found
    _require_commands(checks)
    parts, names = Parts(host, checks), list(checks.commands)
    install = bool(changes.manifests and checks.install and not _shares_dependencies(host))

    found.before = await parts.baseline()
    found.after = await parts.run("after", subject.work, names, install, _unlike(found.before))
    if install and found.after.cannot_install:
        # If that fails on the starting files too, as with no network, the change is not at fault.
        probe = await parts.run("install", host.origin, [], install)
        if probe.cannot_install:
            found.failed_install, install = found.after.outcomes[INSTALL], False
            found.after = await parts.run(
                "after", subject.work, names, install, _unlike(found.before)
            )
    _require_usable(found.before, found.after)
    # An old failure may have had a cause outside the files, such as a database that was down.
    if found.before.age > _FRESH_SECONDS and found.before.failed:
        found.before = await parts.baseline(reuse=False)
    await host.in_thread(found.compare_tests)
    if found.failed or not checks.test or not (changes.tests or changes.settings):
        return found

    tree = host.keep(await host.in_thread(changes.original_tests_on_new_code))
    found.original = await parts.run("original-tests", tree, [TEST], install, _unlike(found.after))
    await host.in_thread(found.compare_tests)
    if changes.tests and changes.code:
        tree = host.keep(await host.in_thread(changes.new_tests_on_old_code))
        found.on_old_code = await parts.run("new-tests", tree, [TEST], install=False)
    return found


def _unlike(known: Part) -> Suspect:
    """A failure is worth a second attempt unless it is one that is `known`."""
    return lambda name, outcome: status_of(name, outcome, known.outcomes.get(name)) == "failed"


def _shares_dependencies(host: Host) -> bool:
    """True if an install in a copy would change the user's own dependencies, through a link."""
    names = (PurePosixPath(link).name.encode() for link in host.settings.workspace.link)
    return any(name in DEPENDENCY_NAMES for name in names)


async def _resolve_checks(host: Host, overrides: Mapping[str, Any]) -> CheckSettings:
    """The settings with a node's own keys. A missing test command is found in the starting files."""
    written = {
        key.replace("test_files", "testFiles"): value
        for layer in (msgspec.structs.asdict(host.settings.checks), overrides)
        for key, value in layer.items()
        if value not in (None, "")
    }
    if "test" not in written:

        async def detect() -> dict[str, Any]:
            _, dependencies = await host.dependencies()
            files = TreeFiles(host.trees, host.origin, [*dependencies.paths, *dependencies.lost])
            return await host.in_thread(detect_checks, files)

        found = await host.step("detect", None, detect, dict[str, Any])
        written |= {
            "test": found.get("test"),
            "junit": written.get("junit") or found.get("junit", ()),
        }
    checks: CheckSettings = argument("checks", written, CheckSettings)
    return checks


def _require_commands(checks: CheckSettings) -> None:
    if not checks.commands:
        raise _unusable(
            "No test command is set, and none was found.",
            "Set one with `elsabro init --test COMMAND`, and `elsabro resume --reload`.",
        )


def _require_usable(before: Part, after: Part) -> None:
    """A test command that works neither before nor after a change is no fault of the change."""
    if before.test and before.test.is_unusable and after.test and after.test.is_unusable:
        test = after.test
        if test.exit_code is None:
            what, fix = (
                "does not end",
                "Keep it from watching for changes, or raise `checks.timeout`",
            )
        else:
            what, fix = "cannot start", "Install what it needs, or set `checks.test`"
        raise _unusable(
            f"The test command `{test.command}` {what}.\n{test.excerpt[-2000:]}".strip(),
            f"{fix}. Then `elsabro resume --reload`. It runs in a clean copy, which has no ignored"
            " files but those of `workspace.include`.",
        )


def _unusable(message: str, hint: str) -> ElsabroError:
    """No step has failed, so `resume` forgets all of this `verify` and runs it again."""
    return ElsabroError("CHECKS_UNUSABLE", message, hint)


def _scripted(given: dict[str, Any], made: Output) -> Output:
    """A made-up output, with those of its fields that a script gives."""
    own = {key: value for key, value in given.items() if key in made.__struct_fields__}
    output: Output = argument("the scripted output", msgspec.to_builtins(made) | own, type(made))
    return output
