"""Templates and conditions: that they parse, and that what they name exists."""

import re
from collections.abc import Collection, Iterator

from elsabro.flows.checks.sites import Site
from elsabro.flows.facts import FACTS
from elsabro.flows.schema import (
    Agent,
    Ask,
    Flow,
    Foreach,
    Loop,
    MustPass,
    Set,
    Shell,
    Verify,
    options_of,
    questions_of,
    written,
)
from elsabro.model import templates
from elsabro.model.errors import BadInput
from elsabro.model.interrupts import Question
from elsabro.model.problems import MAX_NESTING, Keys, Place, suggest
from elsabro.model.templates_sandbox import FUNCTIONS
from elsabro.model.values import Json, plain

_TEMPLATED = frozenset(
    "prompt inputs model stdin cwd with values pattern task config items"  # noqa: SIM905
    " maxIterations maxConcurrent riskScore"
    " test others testFiles junit install parallel refactoring blocked flags".split()
)
_EVERYWHERE = ("inputs", "nodes", "vars", "run", "error", "riskScore")
_ELSEWHERE = {
    "item": "inside a `foreach`",
    "index": "inside a `foreach`",
    "needed": "inside a `foreach` with `itemNeeds`",
    "iteration": "inside a `loop`",
    "secrets": "in the `env` of a shell node",
}
_KEYS = {
    "run": ("id", *FACTS),
    "error": ("code", "message", "severity", "hint", "retryAfter", "details"),
}
_OF_A_NODE = ("output", "status", "error", "response", "data")
_BRACES = re.compile(r"\{\{(?:(?!\{\{|\}\}).)*\}\}", re.DOTALL)


class Names:
    def __init__(self, flow: Flow, sites: list[Site], secrets: set[str]) -> None:
        self._sites = sites
        self._by_id = {site.node.id: site for site in sites}
        sets = (site.node for site in sites if isinstance(site.node, Set))
        self._variables = {name for node in sets for name in node.values}
        self._keys: dict[str, Collection[str]] = {**_KEYS, "secrets": secrets}
        self._keys |= {"inputs": flow.inputs, "nodes": self._by_id, "vars": self._variables}

    def check(self, flow: Flow, place: Place) -> None:
        self._value(flow.outputs, place / "outputs", None)
        # The prompts of patterns are templates, with names of their own.
        config = {key: value for key, value in flow.config.items() if key != "collaboration"}
        for text, at in _texts({"agents": flow.agents, "config": config}, place):
            self._verbatim(text, at, f"`{at.keys[0]}` takes no templates", "Give it on a node.")
        for name, own in written(flow.auto_interrupts).items():
            if isinstance(own, Question):
                self._question(own, place / "autoInterrupts" / name, None)
        for site in self._sites:
            self._node(site)

    def _node(self, site: Site) -> None:
        node, place = site.node, site.place
        for key, value in written(node).items():
            if value and key in _TEMPLATED:
                self._value(value, place / key, site)
        self._condition(node.condition, place / "condition", site)
        if isinstance(node.next, list):
            for index, branch in enumerate(node.next):
                self._condition(branch.condition, place / "next" / index, site)
        for trigger, question in questions_of(node).items():
            seen = ("iteration",) if trigger == "on_max_iterations" else ()
            self._question(
                question, place / "interrupt" / trigger if trigger else place, site, seen
            )
        if isinstance(node, Ask) and isinstance(node.options, str):
            self._value(node.options, place / "options", site)
        elif isinstance(node, Agent):
            self._value(plain(node.fallback), place / "fallback", site)
            if check := node.must_pass:
                self._value({"cwd": check.cwd, "stdin": check.stdin}, place / "mustPass", site)
                self._command(check, place / "mustPass", site)
        elif isinstance(node, Loop):
            self._condition(node.until, place / "until", site, ("iteration",))
        elif isinstance(node, Verify):
            commands = {"test": node.test, "others": node.others, "install": node.install}
            for text, at in _texts(commands, place):
                if not _BRACES.fullmatch(text.strip()):
                    hint = "Write the command out, or have one `{{ }}` give all of it."
                    at.wrong("A check is shell source, so no value is put into it.", hint)
        elif isinstance(node, Shell):
            self._command(node, place, site)

    def _command(self, command: Shell | MustPass, place: Place, site: Site) -> None:
        self._value(command.env, place / "env", site, ("secrets",))
        if isinstance(command.run, str):
            hint = "Pass the value in `env` or `stdin`, or write `run` as a list."
            self._verbatim(command.run, place / "run", "`run` as a text is shell source", hint)
        else:
            self._value(command.run, place / "run", site)

    def _question(
        self, question: Question, place: Place, site: Site | None, seen: tuple[str, ...] = ()
    ) -> None:
        self._condition(question.condition, place / "condition", site, seen)
        self._value(plain(question.display), place / "display", site, seen)
        if question.options:
            self._value(plain(options_of(question)), place / "options", site, seen)

    def _verbatim(self, source: str, place: Place, why: str, hint: str) -> None:
        """Text that is never rendered must not look as if it would be."""
        for found in _BRACES.finditer(source):
            try:
                roots = {name.keys[0] for name in templates.template(found[0]).references}
            except BadInput:  # such as a Go template, which is the command's own affair
                roots = set(re.findall(r"\b(inputs|nodes|vars|secrets)\.\w", found[0]))
            if any(
                root in (*_EVERYWHERE, *_ELSEWHERE) or root in self._variables for root in roots
            ):
                place.wrong(f"{why}, so {found[0]} is not filled in.", hint)

    def _condition(
        self, condition: Json, place: Place, site: Site | None, seen: tuple[str, ...] = ()
    ) -> None:
        if isinstance(condition, str):
            with place.catching():
                self._references(templates.condition(condition), place, site, seen)
        elif not isinstance(condition, bool | None):
            place.wrong("A condition must be text, true or false.")

    def _value(
        self, value: Json, place: Place, site: Site | None, seen: tuple[str, ...] = ()
    ) -> None:
        for text, at in _texts(value, place):
            with at.catching():
                self._references(templates.template(text), at, site, seen)

    def _references(
        self, template: templates.Template, place: Place, site: Site | None, seen: tuple[str, ...]
    ) -> None:
        around = list(site.around()) if site else []
        visible = {*_EVERYWHERE, *FUNCTIONS, *seen}
        if any(isinstance(outer.node, Foreach) for outer in around):
            visible |= {"item", "index"}
        if any(isinstance(outer.node, Foreach) and outer.node.item_needs for outer in around):
            visible.add("needed")
        if any(isinstance(outer.node, Loop) for outer in around):
            visible.add("iteration")
        guarded = [found.keys for found in template.references if found.guarded]
        for keys, _ in template.references:
            excused = any(keys[: len(known)] == known for known in guarded)
            if keys[0] == "secrets" and "secrets" not in visible:
                excused = False
            if not excused and (problem := self._problem(keys, visible, around)):
                place.wrong(*problem)

    def _problem(self, keys: Keys, visible: set[str], around: list[Site]) -> tuple[str, str] | None:
        root = str(keys[0])
        if root not in visible:
            if root in self._variables:
                return None
            if root in _ELSEWHERE:
                return f"`{root}` is not known here.", f"It is known {_ELSEWHERE[root]}."
            for group in ("inputs", "nodes"):
                if root in self._keys[group]:
                    return f"Unknown name `{root}`.", f"Did you mean `{group}.{root}`?"
            return f"Unknown name `{root}`.", suggest(root, sorted(visible | self._variables))
        if (
            len(keys) == 1
            or root not in self._keys
            or (root == "error" and root in self._variables)
        ):
            return None
        if keys[1] not in self._keys[root]:
            return f"There is no `{root}.{keys[1]}`.", suggest(str(keys[1]), self._keys[root])
        if root == "nodes":
            if len(keys) > 2 and keys[2] not in _OF_A_NODE:
                return f"A node has no `{keys[2]}`.", suggest(str(keys[2]), _OF_A_NODE)
            for outer in self._by_id[str(keys[1])].around():
                if isinstance(outer.node, Foreach) and not any(outer is own for own in around):
                    message = f"{keys[1]} runs once for each item of {outer.node.id}."
                    return message, f"From outside, read `nodes.{outer.node.id}.output`."
        return None


def _texts(value: Json, place: Place, keys: Keys = ()) -> Iterator[tuple[str, Place]]:
    if isinstance(value, str):
        if templates.is_template(value):
            yield value, Place(place.report, place.document, place.keys + keys)
    elif isinstance(value, dict | list | tuple):
        if len(keys) >= MAX_NESTING:
            return place.wrong(f"{place.name} is nested more than {MAX_NESTING} deep.")
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(item, place, (*keys, key))
    return None
