"""The nodes that do the work. Each renders its request, and returns it as an action to guard."""

from collections.abc import Awaitable, Callable
from functools import partial

from elsabro import durable
from elsabro.durable import Container
from elsabro.engine.agent_steps import CHECK_TIMEOUT_SECONDS, Check, Conversation, agent_action
from elsabro.engine.calls import Call
from elsabro.engine.scope import current
from elsabro.engine.steps import commands
from elsabro.engine.steps.guarded import Action
from elsabro.engine.steps.limits import within
from elsabro.flows.running.visits import Visit, expect
from elsabro.flows.schema import Agent, Collab, Leaf, MustPass, Python, Set, Shell, Verify, written
from elsabro.model import templates
from elsabro.model.events import VariablesSet
from elsabro.model.evidence import CheckSettings, Declarations
from elsabro.model.policies import FallbackPolicy
from elsabro.model.templates_sandbox import as_text
from elsabro.model.values import Json, argument, convert, to_json


def prepare(node: Leaf, visit: Visit, step: Container) -> Awaitable[Action]:
    match node:
        case Python():
            return _python(node, visit)
        case Shell():
            return _shell(node, visit)
        case Agent():
            return _agent(node, visit, step)
        case Set():
            return _set(node, visit)
        case Collab():
            return _collab(node, visit)
        case Verify():
            return _verify(node, visit)


async def _python(node: Python, visit: Visit) -> Action:
    frame, arguments = visit.frame, {}
    function = frame.program.function(frame.part.links[node.call])
    if node.with_:
        rendered = (await visit.render({"with": node.with_}))["with"]
        arguments = expect(rendered, dict, f"{node.id}: `with`", "a map")

    def work() -> Awaitable[Json]:
        own = to_json(arguments)  # a copy, since the function may change what it is given
        key = current().next_key("call")  # the same if a reload names another function
        return commands.function_step(node.call, function, (), own, timeout=node.timeout, key=key)

    return Action(work, node.call)


async def _shell(node: Shell, visit: Visit) -> Action:
    return (await _command(node, visit))(
        check=node.check, timeout=node.timeout, sandbox=node.sandbox
    )


async def _command(node: Shell | MustPass, visit: Visit) -> Callable[..., Action]:
    """Render a command, and return the function that makes its action."""
    frame = visit.frame
    secret = {name: value for name, value in node.env.items() if _names_secrets(value)}
    request = await visit.render(
        {
            "argv": None if isinstance(node.run, str) else node.run,
            "env": {name: value for name, value in node.env.items() if name not in secret},
            "stdin": node.stdin,
            "cwd": node.cwd,
        }
    )
    env = request["env"]
    if secret:  # apart from the rest, which may be stored
        await frame.fetch(secret)
        env = env | visit.evaluate(secret, frame.seeing(secrets=durable.secret_answers()))
    command = node.run if isinstance(node.run, str) else [as_text(w) for w in request["argv"]]
    stdin = None if node.stdin is None else as_text(request["stdin"])
    cwd = None if request["cwd"] is None else as_text(request["cwd"])
    return partial(commands.shell_action, command, env=env, stdin=stdin, cwd=cwd)


def _names_secrets(value: Json) -> bool:
    found = templates.templates_in(value)
    return any(name.keys[0] == "secrets" for template in found for name in template.references)


async def _agent(node: Agent, visit: Visit, step: Container) -> Action:
    given = {"prompt": node.prompt or "", "inputs": node.inputs, "model": node.model}
    request = await visit.render(given | {"fallback": to_json(node.fallback_policy)})
    inputs = expect(request["inputs"], dict, f"{node.id}: `inputs`", "a map")
    call = Call(
        agent=node.agent,
        prompt=_with_feedback(request["prompt"], visit),
        inputs=visit.frame["inputs"] | inputs if node.prompt is None else inputs,
        schema=node.output,
        model=None if request["model"] is None else as_text(request["model"]),
        priority=node.priority,
        timeout=node.timeout,
        retry=node.retry_policy,
        fallback=request["fallback"] and _fallback(request["fallback"]),
    )
    frame, conversation, check = visit.frame, None, None
    if name := frame.part.conversations.get(node.id):
        conversation = Conversation(f"{frame.key}/{name}", restarts=node.continue_ is None)
    if must := node.must_pass:
        timeout = CHECK_TIMEOUT_SECONDS if must.timeout is None else must.timeout
        command = partial(await _command(must, visit), check=False, timeout=timeout, sandbox=None)
        check = Check(command, must.attempts)
    return agent_action(call, step, conversation, check)


def _fallback(rendered: dict[str, Json]) -> FallbackPolicy:
    for strategy in rendered["strategies"]:
        texts = [key for key in ("prompt", "title", "reason") if strategy.get(key) is not None]
        strategy.update({key: as_text(strategy[key]) for key in texts})
    return convert(rendered, FallbackPolicy)


def _with_feedback(prompt: Json, visit: Visit) -> str:
    notes = (f"Feedback on an earlier attempt:\n{note}" for note in visit.frame.feedback)
    return "\n\n".join(filter(None, [as_text(prompt), *notes]))


async def _set(node: Set, visit: Visit) -> Action:
    async def work() -> Json:
        # Nothing is awaited between reading and storing, so branches can share a counter.
        frame, run = visit.frame, visit.frame.program.run
        await frame.fetch(node.values)
        values = run.secrets.redact(visit.evaluate(node.values))
        if frame.shared is run.variables:
            run.emit(VariablesSet(values))
        frame.store(values, replayed=False)
        return values

    return Action(work, node.id)


async def _collab(node: Collab, visit: Visit) -> Action:
    from elsabro import patterns

    request = await visit.render(
        {"pattern": node.pattern, "task": node.task, "config": node.config}
    )
    pattern, task = as_text(request["pattern"]), _with_feedback(request["task"], visit)

    async def work() -> Json:
        result = await patterns.collaborate(pattern, task, request["config"])
        if node.check and not result.success:
            raise patterns.failure(result)
        return to_json(result)

    return Action(
        partial(within, node.timeout, work) if node.timeout else work, f"{pattern}: {task}"
    )


async def _verify(node: Verify, visit: Visit) -> Action:
    from elsabro.evidence import gathering

    keys = (*CheckSettings.__struct_encode_fields__, *Declarations.__struct_fields__)
    own = {**await visit.render({key: written(node)[key] for key in keys if key != "timeout"})}
    given = {key: value for key in Declarations.__struct_fields__ if (value := own.pop(key))}
    declared, checks = argument(node.id, given, Declarations), own | {"timeout": node.timeout}

    async def work() -> Json:
        if node.baseline:
            return to_json(await gathering.baseline(checks))
        return to_json(await gathering.verify(checks, declared))

    return Action(work, "the project's checks")
