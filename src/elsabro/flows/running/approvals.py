"""An approval holds for the flow as it was when it was given.

`resume --reload` can change what follows a gate that was passed. A node that has changed since
then is put to a person before it runs.
"""

from msgspec import structs

from elsabro import durable
from elsabro.engine import questions
from elsabro.engine.steps import gates
from elsabro.flows.running.frames import Approval, Program
from elsabro.flows.running.visits import Visit
from elsabro.flows.schema import Agent, Block, Node
from elsabro.model.interrupts import Display, Question
from elsabro.model.values import digest, plain


def fingerprint(program: Program, node: Node) -> str:
    """A digest of what the node itself would do, without the nodes inside it."""
    if isinstance(node, Block):
        return digest(structs.replace(node, nodes=[]))
    agent = program.run.state.source.agents.get(node.agent) if isinstance(node, Agent) else None
    return digest([node, agent])


def _fingerprints(program: Program, edition: str) -> durable.Memo[dict[str, dict[str, str]]]:
    """The fingerprints of one edition's nodes, by file and id."""
    return program.run.memo(f"@edition/{edition}", dict[str, dict[str, str]])


def keep_edition(program: Program) -> None:
    """Record the fingerprints of all nodes as they are, before an approval is asked for."""
    if not (memo := _fingerprints(program, program.body.edition)).exists:
        prints = {
            ref: {name: fingerprint(program, node) for name, node in part.nodes.items()}
            for ref, part in program.body.parts.items()
        }
        memo.set(prints)


def passed(visit: Visit, key: str, edition: str, *, renews: bool) -> None:
    """Note that an approval was passed. With `renews` it takes the place of those before it."""
    if edition != visit.frame.program.body.edition:
        visit.frame.outdated = Approval(visit.node.id, key, edition)
    elif renews:
        visit.frame.outdated = None


async def confirm_edit(visit: Visit, approval: Approval) -> None:
    """Ask before a node runs that has been edited since `approval` was given."""
    node, frame = visit.node, visit.frame
    approved = _fingerprints(frame.program, approval.edition).get() or {}
    now = fingerprint(frame.program, node)
    if approved.get(frame.ref, {}).get(node.id) == now:
        return
    display = Display(
        title=f"Run {node.id} as it is now?",
        content=f"It was edited after {approval.node} was approved.",
        data={key: value for key, value in plain(node).items() if key != "nodes"},
    )
    question = Question(type="confirmation", trigger="edited_after_approval", display=display)
    # One key for all passes and items, which so share one question.
    key = f"@edited/{digest([approval.key, frame.ref, now])}"
    await gates.obey(await questions.ask(question, about=now, key=key))
