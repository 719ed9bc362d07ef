"""From a flow's name to a checked copy of it, its sub-flows, its settings and its agents."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from elsabro import config as settings_files
from elsabro.flows import finding
from elsabro.flows.body import Body, Part
from elsabro.flows.checks import declarations
from elsabro.flows.checks.agents import FlowAgents
from elsabro.flows.checks.names import Names
from elsabro.flows.checks.settings import effective_config
from elsabro.flows.checks.sites import Site, sites_of
from elsabro.flows.checks.structure import Structure
from elsabro.flows.outline import outline_of
from elsabro.flows.schema import Flow, Python, SubFlow, questions_of
from elsabro.model import shapes
from elsabro.model.events import Source
from elsabro.model.problems import MAX_NESTING, Place, Report
from elsabro.model.values import digest, plain

MAX_NODES = 100_000
_CODE = "INVALID_FLOW"


@dataclass(slots=True)
class _File:
    path: Path
    flow: Flow
    place: Place
    sites: list[Site]
    links: dict[str, str] = field(default_factory=dict)
    height: int | None = None
    """How deep its nodes nest, through sub-flows. None until those have all been read."""


def load(flow: str, root: Path, config: dict[str, Any], default_agent: str | None) -> Source:
    """Raises BadInput with all that is wrong."""
    loader = _Loader(root)
    ref = loader.read(finding.find(flow, root, (Path(), root)), 0)
    files, report = loader.files, loader.report
    main = files[ref]
    secrets = _secrets(files.values())
    config = effective_config(config, [(f.flow, f.place) for f in files.values()])
    named = FlowAgents(root, config, default_agent, main.place)
    parts: dict[str, Part] = {}
    for name, file in sorted(files.items(), key=lambda entry: entry[1].height or 0):
        Structure(file.sites).check(file.flow, file.place)
        Names(file.flow, file.sites, secrets).check(file.flow, file.place)
        declarations.check(file.flow, file.sites, file.place)
        loader.link_functions(file)
        writing_flows = {
            flow for flow, to in file.links.items() if to in parts and parts[to].writers
        }
        writers = named.check(file.sites, writing_flows)
        parts[name] = Part(file.place.document.value, file.links, writers)
    named.check_settings({site.node.id for file in files.values() for site in file.sites})
    report.close()
    read = [*(file.path for file in files.values()), *named.files, *settings_files.paths(root)]
    digests = {finding.ref_of(path, root, by_name=False): file_digest(path) for path in read}
    body = Body(parts, digests, digest([parts, named.agents]))
    return Source(
        kind="file",
        name=main.flow.name or main.path.stem,
        ref=ref,
        body=plain(body),
        outline=outline_of(main.flow),
        config=config,
        agents=named.agents,
        default_agent=default_agent,
    )


def file_digest(path: Path) -> str | None:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    except OSError:
        return None


def _secrets(files: Iterable[_File]) -> set[str]:
    """They belong to the run, whichever of its flows asks for them."""
    asked = (q for file in files for site in file.sites for q in questions_of(site.node).values())
    return {f.id for question in asked for f in question.display.fields if f.type == "secret"}


class _Loader:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._count = 0
        self.report = Report(_CODE)
        self.files: dict[str, _File] = {}
        """The main flow first."""

    def read(self, path: Path, depth: int) -> str:
        """Read a file and its sub-flows, each once, and return its ref."""
        ref = finding.ref_of(path, self._root)
        if ref in self.files:
            return ref
        document = settings_files.read_document(path, ref, _CODE)
        place = self.report.open(document)
        flow = shapes.read(document.value, Flow, place)
        file = self.files[ref] = _File(path, flow, place, list(sites_of(flow.nodes, place)))
        self._count += len(file.sites)
        if self._count > MAX_NODES:
            place.wrong(f"It has more than {MAX_NODES:,} nodes.", "Repeat work with `foreach`.")
            self.report.close()
        height = 0
        for site in file.sites:
            level = site.depth
            if isinstance(site.node, SubFlow) and site.node.flow and depth + level <= MAX_NESTING:
                with (site.place / "flow").catching():
                    level += self._link(file, site.node, site.place, depth + level)
            if depth + level > MAX_NESTING:
                site.place.wrong(f"Nodes are nested more than {MAX_NESTING} deep here.")
                self.report.close()
            height = max(height, level)
        file.height = height
        return ref

    def _link(self, file: _File, node: SubFlow, place: Place, depth: int) -> int:
        """Returns the height of the sub-flow."""
        if node.flow not in file.links:
            path = finding.find(node.flow, self._root, (file.path.parent, self._root))
            file.links[node.flow] = self.read(path, depth)
        inner = self.files[file.links[node.flow]]
        if inner.height is None:
            (place / "flow").wrong(f"{node.flow} would run itself.", "Repeat work with `loop`.")
        declarations.check_arguments(node, inner.flow, place)
        return inner.height or 0

    def link_functions(self, file: _File) -> None:
        """A Python file is looked for in the project's root, and then beside the flow."""
        checked = set()
        for site in file.sites:
            if not (isinstance(node := site.node, Python) and node.call):
                continue
            if node.call not in file.links:
                where, _, name = node.call.rpartition(":")
                beside = file.path.parent / where
                moved = beside.is_file() and not (self._root / where).is_file()
                ref = f"{finding.ref_of(beside, self._root)}:{name}" if moved else node.call
                file.links[node.call] = ref
            if (use := (node.call, *node.with_)) not in checked:
                checked.add(use)
                declarations.check_call(node, file.links[node.call], self._root, site.place)
