"""One part of `verify`: some checks on one set of files, as a recorded step."""

import os
from collections.abc import Awaitable, Callable, Collection

from msgspec import Struct
from msgspec.structs import replace

from elsabro.evidence import slots
from elsabro.evidence.commands import Outcome, run_check
from elsabro.evidence.host import Host
from elsabro.evidence.results import Results
from elsabro.model.errors import ElsabroError
from elsabro.model.evidence import INSTALL, TEST, CheckSettings
from elsabro.model.ids import TreeId
from elsabro.model.values import digest

_VOLATILE_VARIABLES = ("ELSABRO_", "PWD", "OLDPWD", "SHLVL", "_")


class Part(Struct, frozen=True):
    outcomes: dict[str, Outcome]
    dependencies_changed: bool = False
    """True if agents may have changed the dependencies that it ran with."""
    age: float = 0
    """For a result that another run has shared: how many seconds old it was."""

    @property
    def test(self) -> Outcome | None:
        return self.outcomes.get(TEST)

    @property
    def failed(self) -> bool:
        return any(outcome.failed for outcome in self.outcomes.values())

    @property
    def cannot_install(self) -> bool:
        return INSTALL in self.outcomes and self.outcomes[INSTALL].failed

    @property
    def results(self) -> Results | None:
        return self.test.results if self.test else None


Suspect = Callable[[str, Outcome], bool]
"""Says whether a failed check is worth a second attempt."""


class Parts:
    def __init__(self, host: Host, checks: CheckSettings) -> None:
        self._host, self._checks = host, checks

    async def baseline(self, *, reuse: bool = True) -> Part:
        """The checks on the starting files. Runs with the same files and checks share one result."""
        host, names = self._host, list(self._checks.commands)

        async def measure() -> Part:
            _, dependencies = await host.dependencies()
            env = {k: v for k, v in os.environ.items() if not k.startswith(_VOLATILE_VARIABLES)}
            root = host.trees.snapshot(host.origin).root.id.hex()
            checks = (self._checks.commands, self._checks.junit, host.settings.workspace)
            name = digest((root, checks, dependencies.fingerprint, env, host.sandbox))
            async with host.waiting_for(slots.lock(host.locks / f"baseline-{name[:2]}")):
                if reuse and (found := host.shared_baseline(name)):
                    return replace(await host.load(found.document, Part), age=host.now() - found.at)
                part = await self._confirmed(host.origin, names, False, _is_usable)
                if not any(outcome.is_unusable for outcome in part.outcomes.values()):
                    await host.share_baseline(name, await host.save(part))
                return part

        return await self._recorded("before", host.origin, measure)

    async def run(
        self,
        name: str,
        tree: TreeId,
        names: Collection[str],
        install: bool,
        suspect: Suspect = lambda *_: False,
    ) -> Part:
        """Run the checks `names` on a tree. By default, nothing gets a second attempt."""
        return await self._recorded(
            name, tree, lambda: self._confirmed(tree, names, install, suspect)
        )

    async def _recorded(self, name: str, tree: TreeId, work: Callable[[], Awaitable[Part]]) -> Part:
        async def action() -> TreeId:
            return await self._host.save(await work())

        document = await self._host.step(name, (tree, self._checks), action, str)
        return await self._host.load(TreeId(document), Part)

    async def _confirmed(
        self, tree: TreeId, names: Collection[str], install: bool, suspect: Suspect
    ) -> Part:
        """Run checks, and what fails once more: in a fresh copy, with no other check running."""
        part = await self._attempt(tree, names, install, self._checks.parallel)
        failed = [
            n for n, outcome in part.outcomes.items() if outcome.failed and suspect(n, outcome)
        ]
        if not failed:
            return part
        if INSTALL in failed:  # no other check has run
            return await self._attempt(tree, names, install, 1)
        again = (await self._attempt(tree, failed, install, 1)).outcomes
        repeated = {
            name: part.outcomes[name].repeated(again[name]) for name in failed if name in again
        }
        return replace(part, outcomes=part.outcomes | repeated)

    async def _attempt(
        self, tree: TreeId, names: Collection[str], install: bool, parallel: int
    ) -> Part:
        host, checks = self._host, self._checks
        async with host.waiting_for(slots.slot(host.locks, parallel)):
            source, dependencies = await host.dependencies()
            if dependencies.lost and not checks.install:
                raise _lost(dependencies.lost)
            commands = {name: checks.commands[name] for name in names}
            if checks.install and (install or dependencies.lost):
                commands = {INSTALL: checks.install} | commands
            async with host.copy(tree, source) as copy:
                # The user may have been cleaning the checkout while it was copied.
                if dependencies.survive_in((await host.dependencies())[1]):
                    outcomes = {}
                    for name, command in commands.items():
                        outcomes[name] = await run_check(copy, name, command, checks)
                        if name == INSTALL and outcomes[name].failed:
                            if dependencies.lost:
                                raise _lost(dependencies.lost, outcomes[name].excerpt)
                            break
                    return Part(outcomes, dependencies.may_be_tampered)
        return await self._attempt(tree, names, install, parallel)


def _is_usable(name: str, outcome: Outcome) -> bool:
    return not outcome.is_unusable


def _lost(paths: list[str], printed: str = "") -> ElsabroError:
    return ElsabroError(
        "CHECKS_UNUSABLE",
        f"The checks need your {', '.join(paths)}. It has gone from the checkout, and the run has"
        f" changed its own copy.\n{printed}".strip(),
        "Install your dependencies again, and `elsabro resume`.",
    )
