"""The four automatic interrupts, in a flow's own words if it has any."""

from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from elsabro.engine.steps import gates
from elsabro.engine.steps.guarded import Action, Gatekeeper
from elsabro.flows.running import approvals, asking
from elsabro.flows.running.asking import Reply
from elsabro.flows.running.frames import Frame
from elsabro.flows.running.visits import Visit, expect
from elsabro.flows.schema import Agent, Collab, Python, Shell, options_of
from elsabro.model.errors import ElsabroError
from elsabro.model.interrupts import Display, Option, Question
from elsabro.model.templates import holds
from elsabro.model.values import Json, plain

_HIGH_RISK = "riskScore > 0.8"


class NodeGatekeeper(Gatekeeper):
    """Asks a node's automatic interrupts. Their answers may take the flow file's routes."""

    __slots__ = ("_visit",)

    def __init__(self, visit: Visit) -> None:
        self._visit = visit

    @property
    def has_own_gate(self) -> bool:
        return self._visit.confirmed

    async def admit(self, action: Action) -> None:
        visit = self._visit
        node, frame = visit.node, visit.frame
        if frame.outdated and not (visit.finished or visit.confirmed):
            await approvals.confirm_edit(visit, frame.outdated)
        if isinstance(node, Agent | Shell) or (frame.risk and isinstance(node, Python | Collab)):
            asking.admit(visit, await _before_risk(visit, action.what))
        if action.danger and not visit.confirmed:
            question = gates.destructive_question(action.what, action.danger)
            about = [action.what, approvals.fingerprint(frame.program, node)]
            asking.admit(visit, await _ask(visit, "beforeDestructive", question, about))

    async def recover(self, error: ElsabroError) -> None:
        visit, question = self._visit, gates.failure_question(error)
        visit.frame.names["error"] = plain(error.info)
        reply = await _ask(visit, "onCriticalError", question)
        if reply is None and gates.must_be_asked(error):
            reply = await _ask_standard(visit, "unknown", question)
        if reply is None:
            raise error
        asking.recover(visit, reply, error)


def _choice(name: str, frame: Frame) -> tuple[Question | bool, Frame]:
    """What the flow or the settings say of an automatic interrupt, and the frame that says it."""
    if name in frame.automatic:
        return frame.automatic[name]
    return gates.enabled(name), frame


async def _ask_standard(
    visit: Visit, name: str, standard: Question, about: Json = None
) -> Reply | None:
    """Ask in the engine's words. They may quote a step's output, so they are not rendered."""
    definition = structs.replace(standard, display=Display())
    return await asking.ask(visit, name, definition, shown=standard.display, about=about)


async def _ask(visit: Visit, name: str, standard: Question, about: Json = None) -> Reply | None:
    frame = visit.frame
    own, home = _choice(name, frame)
    if isinstance(own, bool):
        return await _ask_standard(visit, name, standard, about) if own else None
    own = _with_defaults(own, standard)
    if frame.branched or home.part is not frame.part:
        own = _unrouted(own, standard)
    error = {"error": frame.names["error"]} if "error" in frame.names else {}
    seen = replace(home, names=home.names | error, risk=frame["riskScore"])
    return await asking.ask(visit, name, own, frame=seen, shown=standard.display, about=about)


def _with_defaults(own: Question, standard: Question) -> Question:
    condition = standard.condition if own.condition is None else own.condition
    return structs.replace(own, trigger=own.trigger or standard.trigger, condition=condition)


def _unrouted(own: Question, standard: Question) -> Question:
    """Drop the options that have a route, for a place where routes cannot be followed."""
    kept = [o for o in options_of(own) if not (o.next or o.id in own.routes)]
    if kept == options_of(own):
        return structs.replace(own, next=None)
    options = kept + [o for o in options_of(standard) if all(o.id != k.id for k in kept)]
    display = structs.replace(own.display, options=[])
    return structs.replace(
        own, options=options, display=display, routes={}, next=None, default=None, unattended=None
    )


def reword(frame: Frame, name: str, standard: Question) -> Question | None:
    """Put into the flow's words what the engine asks inside a node, as about a tool call."""
    own, home = _choice(name, frame)
    if isinstance(own, bool) or name == "progressCheckpoints":
        return standard if own else None
    with suppress(ElsabroError):  # it names what only a node can see, such as `error`
        if own.condition is not None and not holds(own.condition, home):
            return None
        return asking.fill(
            _unrouted(_with_defaults(own, standard), standard), home, standard.display
        )
    return standard


async def _before_risk(visit: Visit, what: str) -> Reply | None:
    frame = visit.frame
    own, _ = _choice("onHighRisk", frame)
    if own is False or (own is True and frame.risk is None and "riskScore" not in frame["vars"]):
        return None
    # Decided once, since another branch may change the variable while the question is open.
    score, _ = await visit.decide("risk", ["{{ riskScore }}", frame.risk])
    frame.risk = expect(score, int | float, f"{visit.node.id}: `riskScore`", "a number")
    display = Display(
        title=f"Run {visit.node.id}, which is risky?",
        content=what,
        warning=f"Its risk score is {score:g}.",
    )
    options = [Option(id="confirm", label="Run it", style="danger"), Option(id="cancel")]
    question = Question("confirmation", None, "high_risk", _HIGH_RISK, display, options)
    about = [score, approvals.fingerprint(frame.program, visit.node)]
    return await _ask(visit, "onHighRisk", question, about)


async def after_phase(visit: Visit) -> Reply | None:
    if _choice("progressCheckpoints", visit.frame)[0] is False:
        return None
    question = gates.progress_question(visit.node.id)
    return await _ask(visit, "progressCheckpoints", question) if question else None
