"""Runs: listing, starting and stopping them, and looking into one."""

from typing import Any

from msgspec import Struct

from elsabro.model.agents import Message
from elsabro.model.errors import BadInput, ErrorInfo
from elsabro.model.events import Autonomy
from elsabro.model.policies import Budget
from elsabro.model.run_requests import Resume, Start
from elsabro.model.status import RunStatus
from elsabro.model.values import Config
from elsabro.model.views import Run, RunSummary, summarize
from elsabro.model.workspaces import Mode, Placement
from elsabro.web.diffs import DiffView, diff_view
from elsabro.web.endpoint import Name, Page
from elsabro.web.site import Site
from elsabro.web.watch import GraphView, Outcome, StepView, Watch


class RunsQuery(Page, frozen=True):
    status: RunStatus | None = None


class BudgetRequest(Config, frozen=True):
    max_usd: float | None = None
    max_calls: int | None = None


class StartRequest(BudgetRequest, frozen=True, kw_only=True):
    flow: Name
    """A flow's name or path, or `file.py:function`."""
    inputs: dict[str, Any] = {}
    texts: dict[str, str] = {}
    """Inputs as a person types them, to be converted to their declared types."""
    title: Name | None = None
    mode: Mode | None = None
    branch: Name | bool = False
    """The git branch that is to hold the result. With true it is named after the title."""
    base: Name | None = None
    """The commit that the branch begins from."""
    unattended: bool = False


class DiffQuery(Config, frozen=True):
    question: Name | None = None


class CancelRequest(Config, frozen=True):
    reason: str | None = None


class TellRequest(Config, frozen=True):
    text: str
    node: Name | None = None
    now: bool = False


class BoxQuery(Config, frozen=True):
    box: str | None = None


class PartQuery(Page, frozen=True):
    box: str | None = None
    """Only what is within this box of the graph."""


class StepQuery(Config, frozen=True):
    key: str


class Overview(Struct):
    run: RunSummary
    inputs: dict[str, Any]
    budget: Budget
    resumable: bool
    trouble: ErrorInfo | None
    """Why this server could not carry it on."""
    graph: GraphView
    transcript: bool


async def list_runs(site: Site, query: RunsQuery) -> list[RunSummary]:
    """Newest first, without their nodes."""
    status = [query.status] if query.status else []
    return await site.project.runs(limit=query.limit, offset=query.offset, status=status)


async def show_run(site: Site, id: str) -> Run:
    """A run, as `elsabro status --json` prints it."""
    return await site.project.status(id)


async def start_run(site: Site, body: StartRequest) -> Run:
    """Start a run in the background, with the settings files as they are now."""
    project = site.current()
    request = Start(
        flow=body.flow,
        inputs=body.inputs,
        texts={name: text for name, text in body.texts.items() if name not in body.inputs},
        max_usd=body.max_usd,
        max_calls=body.max_calls,
        placement=Placement(title=body.title, mode=body.mode, branch=body.branch, base=body.base),
        autonomy=Autonomy(body.unattended),
    )
    return await project.status(await site.executor.submit(request))


async def resume_run(site: Site, id: str, body: BudgetRequest) -> Run:
    """Go on with a run in the background. It answers no question."""
    request = Resume(run=site.project.find(id), max_usd=body.max_usd, max_calls=body.max_calls)
    run_id = await site.executor.submit(request)
    site.recovery.errors.pop(run_id, None)
    return await site.project.status(run_id)


async def cancel_run(site: Site, id: str, body: CancelRequest) -> Run:
    """End a run, whichever process has it. Its work is kept."""
    return await site.project.cancel(id, body.reason)


async def tell_run(site: Site, id: str, body: TellRequest) -> Message:
    """Leave a message for a run's agents. The log shows when it arrives."""
    return await site.project.tell(id, body.text, node=body.node, now=body.now)


async def show_overview(site: Site, id: str, query: BoxQuery) -> Overview:
    """A run with its graph. Of a large graph it gives the part near `box`, or near the present."""
    watch = site.watch(id)
    state = watch.state
    run = summarize(state)
    if watch.died or (run.interrupts and not watch.live):  # the journal is not the whole story
        run = summarize(site.project.state(state.id))
    idle = not (watch.live or state.over)
    only_asks = run.status is RunStatus.PAUSED and run.interrupts and not run.reason
    return Overview(
        run,
        state.inputs,
        state.budget or site.project.settings_of(state.source).budget,
        idle and not only_asks,
        site.recovery.errors.get(state.id) if idle else None,
        watch.graph_view(query.box),
        bool(watch.messages),
    )


async def diff_run(site: Site, id: str, query: DiffQuery) -> DiffView:
    """What a run has changed. With a `question` from a parallel branch, what that branch has."""
    return diff_view(await site.project.diff(site.project.find(id), question=query.question))


async def list_steps(site: Site, id: str, query: PartQuery) -> list[StepView]:
    """The steps that have a name, newest first."""
    watch = site.watch(id)
    steps = [step for step in reversed(watch.state.steps.values()) if step.node]
    if query.box:
        steps = [step for step in steps if watch.graph.within(step.key, query.box)]
    return watch.step_views(steps[query.offset :][: query.limit])


async def show_step(site: Site, id: str, query: StepQuery) -> Outcome:
    """What one step came to, in full."""
    step = site.watch(id).state.steps.get(query.key)
    if step is None:
        message = f"The run has no step {query.key!r}."
        raise BadInput("NOT_FOUND", message, "A restore or a resume may have dropped it.")
    return Outcome(step.output, step.error, step.fallback)


async def list_activity(site: Site, id: str, query: PartQuery) -> list[dict[str, Any]]:
    """What agents and commands said and did, as lines of the log, newest first."""
    watch = site.watch(id)
    return _entries(watch, watch.notes[::-1], query)


async def list_transcript(site: Site, id: str, query: PartQuery) -> list[dict[str, Any]]:
    """The log's lines from collaboration patterns, oldest first."""
    watch = site.watch(id)
    return _entries(watch, watch.messages, query)


def _entries(watch: Watch, numbers: list[int], query: PartQuery) -> list[dict[str, Any]]:
    if query.box:
        numbers = [seq for seq in numbers if watch.graph.within(watch.key_of(seq), query.box)]
    return [watch.entry(seq) for seq in numbers[query.offset :][: query.limit]]
