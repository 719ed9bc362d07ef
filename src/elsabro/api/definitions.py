"""`project.definitions`: the agents and patterns that a project's flows can name."""

from typing import TYPE_CHECKING, Any

from elsabro.agents.registry import Registry
from elsabro.engine.runtime import Runtime
from elsabro.model.patterns import PatternInfo
from elsabro.model.values import plain

if TYPE_CHECKING:
    from elsabro.patterns.catalog import Catalog


class Definitions:
    """Descriptions of the agents and patterns, with the project's present settings applied."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def agents(self) -> list[dict[str, Any]]:
        """List each agent's `name`, `origin`, `problem` and keys, but not `env`: it may be secret."""
        return [
            {"name": entry.name, "origin": entry.origin, "problem": entry.problem}
            | {key: value for key, value in (plain(entry.spec) or {}).items() if key != "env"}
            for entry in Registry(self._runtime.root, self._runtime.settings).listing()
        ]

    def patterns(self) -> list[PatternInfo]:
        """Describe every pattern."""
        from elsabro.patterns import describe

        return describe(self._runtime.settings, self._runtime.root)

    def pattern(self, name: str) -> PatternInfo:
        """Describe one pattern. Raises BadInput if the settings of any pattern are wrong."""
        catalog = self._catalog()
        pattern = catalog.find(name)
        catalog.check_settings()
        return catalog.describe(pattern)

    def prompt(self, pattern: str, role: str) -> str:
        """Return the template that a new run of a pattern would use for a role."""
        catalog = self._catalog()
        return catalog.prompt(catalog.find(pattern), role)

    def _catalog(self) -> "Catalog":
        from elsabro.patterns.catalog import Catalog

        return Catalog(self._runtime.settings, self._runtime.root)
