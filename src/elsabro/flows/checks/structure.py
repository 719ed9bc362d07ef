"""Ids, routes, needs and questions."""

from graphlib import CycleError, TopologicalSorter

from msgspec import structs

from elsabro.flows.checks.sites import Site
from elsabro.flows.schema import (
    CONTINUE,
    DISCARD,
    END,
    Agent,
    Ask,
    Block,
    Concurrent,
    Flow,
    Foreach,
    Loop,
    Parallel,
    Work,
    options_of,
    questions_of,
    walk,
    written,
)
from elsabro.model import answers
from elsabro.model.errors import BadInput
from elsabro.model.interrupts import Question
from elsabro.model.problems import Place, suggest
from elsabro.model.templates import is_template
from elsabro.model.text import printable


class Structure:
    def __init__(self, sites: list[Site]) -> None:
        self._sites = sites
        self._by_id: dict[str, Site] = {}
        self._agents = {site.node.id: site for site in sites if isinstance(site.node, Agent)}
        self._needed = {need for site in sites for need in site.node.needs}

    def check(self, flow: Flow, place: Place) -> None:
        for site in self._sites:
            self._id(site)
        for site in self._sites:
            self._node(site)
            if isinstance(site.node, Concurrent):
                _check_group(site.node, site.place)
        for name, own in written(flow.auto_interrupts).items():
            if isinstance(own, Question):
                self._question(own, place / "autoInterrupts" / name, None)

    def _id(self, site: Site) -> None:
        node, place = site.node, site.place / "id"
        if isinstance(node, Ask) and not node.id:
            site.place.wrong("`id` is missing.")
        elif isinstance(node, Ask) and node.node_id not in (None, node.id):
            (site.place / "nodeId").wrong("`id` and `nodeId` differ.", "Keep one of them.")
        elif node.id.startswith("@") or "\n" in node.id or printable(node.id) != node.id:
            place.wrong("An id cannot start with @, or hold a control character.")
        if node.id and (first := self._by_id.setdefault(node.id, site)) is not site:
            line = first.place.document.line_of(first.place.keys)
            place.wrong(f"The id {node.id!r} is repeated.", f"Line {line} has it too.")

    def _node(self, site: Site) -> None:
        node, place = site.node, site.place
        parent = site.parent and site.parent.node
        if node.needs and not isinstance(parent, Parallel):
            (place / "needs").wrong("`needs` is for the children of a `parallel`.")
        if node.critical and not isinstance(parent, Parallel):
            (place / "critical").wrong("`critical` is for the children of a `parallel`.")
        elif node.critical and getattr(parent, "policy", None) in ("continue_all", "quorum"):
            hint = "Give the group `policy: critical_path`."
            (place / "critical").wrong("This group's policy would let its failure pass.", hint)
        if isinstance(node.next, str):
            self._route(node.next, place / "next", site)
        else:
            for index, branch in enumerate(node.next or ()):
                self._route(branch.to, place / "next" / index / "to", site)
        if isinstance(node, Ask):
            if not isinstance(node.options, str):
                self._question(node.question, place, site)
            elif node.type != "decision" or node.routes or node.display.options:
                message = "`options` can be a template only in a `decision` with no other options or `routes`."
                (place / "options").wrong(message, "Route on its `response` with `next`.")
        else:
            self._work(node, site)

    def _work(self, node: Work, site: Site) -> None:
        place = site.place
        if node.on_error not in (None, CONTINUE):
            self._route(node.on_error, place / "onError", site)
        if isinstance(node, Agent) and node.continue_ and node.continue_ not in self._agents:
            message = f"There is no agent node {node.continue_!r}."
            (place / "continue").wrong(message, suggest(node.continue_, self._agents))
        if node.retry is not None and isinstance(node, Block):
            for child in walk(node.nodes):
                if isinstance(child, Work) and child.destructive:
                    message = f"`retry` would repeat {child.id}, which is destructive."
                    (place / "retry").wrong(message, "Put `retry` on the other nodes.")
        for trigger, question in questions_of(site.node).items():
            at = place / "interrupt" / trigger
            if trigger == "on_max_iterations" and not isinstance(node, Loop):
                at.wrong(
                    f"`on_max_iterations` is for a `loop`, and {node.id} is of type {node.type}."
                )
            for key, given, meant in (
                ("nodeId", question.node_id, node.id),
                ("trigger", question.trigger, trigger),
            ):
                if given not in (None, meant):
                    (at / key).wrong(f"`{key}` is {given!r}, but this stands under {meant!r}.")
            self._question(question, at, site, guards=node.id if trigger == "before" else None)

    def _question(
        self, question: Question, place: Place, site: Site | None, guards: str | None = None
    ) -> None:
        # A default that is computed, or whose choices are, can only be checked when it is asked.
        fields = [
            structs.replace(field, default=None)
            if field.type != "secret" and is_template(str([field.default, field.options]))
            else field
            for field in question.display.fields
        ]
        try:
            display = structs.replace(question.display, fields=fields)
            answers.complete(structs.replace(question, display=display))
        except BadInput as error:
            place.wrong(error.message, error.hint if error.code == "INVALID_FIELD" else None)
        if question.next:
            self._route(question.next, place / "next", site)
        listed = place / "options" if question.options else place / "display" / "options"
        standard = answers.DEFAULT_OPTIONS[question.type]
        for index, option in enumerate(options_of(question)):
            routed = option.id in question.routes
            target = question.routes.get(option.id, option.next)
            at = place / "routes" / option.id if routed else listed / index
            if is_template(option.id):
                at.wrong("An option's `id` cannot be a template.", "Put it in the `label`.")
            elif target and target == guards and option.id in answers.STOPS:
                at.wrong(f"{option.id!r} would run the node that this question guards.")
            elif target:
                self._route(target, at, site)
            elif question.type in answers.GATES and option.id and option.id not in standard:
                message = (
                    f"The option {option.id!r} has no route, so nothing says whether it passes."
                )
                at.wrong(message, f"Give it `next`, or use one of: {', '.join(standard)}.")

    def _route(self, target: str, place: Place, site: Site | None) -> None:
        """With no `site`, it is taken from the top of the flow."""
        lists: list[Site] = []
        branch = site
        while branch and branch.parent and not isinstance(branch.parent.node, Concurrent):
            lists.append(branch.parent)
            branch = branch.parent
        group = branch and branch.parent
        if target == END:
            if END in self._by_id:
                place.wrong("`end` means the end, and a node has that id.", "Rename the node.")
            elif branch and group and branch.node.id in self._needed:
                message = (
                    f"`end` ends only the branch {branch.node.id}, so what needs it would run."
                )
                place.wrong(message, "Give those nodes a `condition`.")
        elif target == DISCARD and DISCARD not in self._by_id:
            if not (group and isinstance(group.node, Concurrent)):
                message = "`discard` ends a branch of a `parallel` or an item of a `foreach`."
                place.wrong(message, "Here, use `end`.")
            elif group.node.isolation == "none":
                message = f"`discard` cannot keep edits out, as {group.node.id} has no copies."
                place.wrong(message, "Remove its `isolation: none`.")
        elif (found := self._by_id.get(target)) is None:
            if target:
                place.wrong(f"There is no node {target!r}.", suggest(target, [*self._by_id, END]))
        elif found is branch or any(found.parent is outer for outer in lists):
            return
        elif group and not (found.parent is group and isinstance(group.node, Foreach)):
            message = f"{target!r} is outside this branch of {group.node.id}."
            place.wrong(message, "A route never leaves its branch. Put it on the group.")
        elif found.parent is not group:
            message = f"{target!r} is inside {found.parent and found.parent.node.id}."
            place.wrong(message, "A route leads to a node in its own list or an enclosing one.")


def _check_group(node: Concurrent, place: Place) -> None:
    if node.quorum is not None and node.policy != "quorum":
        (place / "quorum").wrong("`quorum` has no effect here.", "Add `policy: quorum`.")
    if isinstance(node, Foreach):
        if node.policy == "critical_path":
            (place / "policy").wrong("`critical_path` is for a `parallel`: no item is critical.")
        return
    needs = {child.id: child.needs for child in node.nodes}
    for index, child in enumerate(node.nodes):
        for need in child.needs:
            if need not in needs:
                message = f"{child.id} needs {need!r}, which is not one of its siblings."
                (place / "nodes" / index / "needs").wrong(message, suggest(need, needs))
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        at = place / "nodes" / [child.id for child in node.nodes].index(cycle[0]) / "needs"
        at.wrong(f"`needs` has a cycle: {' -> '.join(cycle[:20])}.")
