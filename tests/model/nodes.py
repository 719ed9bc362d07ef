"""The node types of generated flows.

Each says three things: how a flow file writes it, how a Python flow does it, and which calls it
must make. `at` is the suffix that the items and passes around a node give to its labels. In a flow
file it is a template. To add a type, subclass `Node`: it is then generated too.
"""

import asyncio
from dataclasses import dataclass
from typing import Literal

import elsabro
from model import effects

TYPES = []


@dataclass(frozen=True)
class Call:
    """A call that a flow must make, and what holds for it."""

    label: str
    lane: tuple[str, ...]
    """The branches that it is in. Calls follow one another if one's lane begins the other's."""
    gate: Literal["approval", "destructive"] | None = None
    writes: bool = False
    fails: Literal["once", "always"] | None = None
    discarded: bool = False
    """True if it writes a file that must not be delivered."""


class Refused(Exception):
    """How a Python flow stops at a gate that was not passed."""


@dataclass
class Node:
    id: str
    weight = 1
    has_children = False

    def __init_subclass__(cls):
        if not cls.__name__.startswith("_"):
            TYPES.append(cls)

    @classmethod
    def draw(cls, id, chance, children):
        """Make a random one. Each call of `children` makes a list of nodes."""
        return cls(id, children()) if cls.has_children else cls(id)

    def written(self, at, files):
        """Return it as nodes of a flow file, and add to `files` the sub-flows that they need."""
        raise NotImplementedError

    async def run(self, ctx, at):
        raise NotImplementedError

    def calls(self, at, lane):
        yield Call(self.id + at, lane)

    def command(self, at, how="succeed"):
        return ["sh", effects.SCRIPT, self.id + at, how]

    def shell_node(self, at, how="succeed", **keys):
        return {"id": self.id, "type": "shell", "run": self.command(at, how), **keys}

    def python_node(self, at, **keys):
        call = {"call": "model.effects:step", "with": {"label": self.id + at}}
        return {"id": self.id, "type": "python", **call, **keys}

    async def python_step(self, ctx, at, **options):
        await ctx.call(effects.step, [self.id + at], name=self.id, **options)


def written(nodes, at, files):
    return [entry for node in nodes for entry in node.written(at, files)]


async def run(nodes, ctx, at):
    for node in nodes:
        await node.run(ctx, at)


def calls(nodes, at="", lane=()):
    return [call for node in nodes for call in node.calls(at, lane)]


class Function(Node):
    def written(self, at, files):
        return [self.python_node(at)]

    async def run(self, ctx, at):
        await self.python_step(ctx, at)


@dataclass
class Command(Node):
    """A command that may leave a process behind, or fail and be retried, resumed or passed over."""

    how: Literal["succeed", "linger", "retry", "resume", "continue"] = "succeed"
    weight = 2

    @classmethod
    def draw(cls, id, chance, children):
        return cls(id, chance.choice(["succeed", "linger", "retry", "resume", "continue"]))

    @property
    def _behaviour(self):
        failing = {"retry": "fail-once", "resume": "fail-once", "continue": "fail"}
        return failing.get(self.how, self.how)

    @property
    def _retry(self):
        return {"attempts": 2 if self.how == "retry" else 1, "delay": 1}

    def written(self, at, files):
        keys = {"retry": {"retry": self._retry}, "continue": {"onError": "continue"}}
        return [self.shell_node(at, self._behaviour, **keys.get(self.how, {}))]

    async def run(self, ctx, at):
        try:
            await ctx.shell(self.command(at, self._behaviour), name=self.id, retry=self._retry)
        except elsabro.ElsabroError:
            if self.how != "continue":
                raise

    def calls(self, at, lane):
        fails = {"fail-once": "once", "fail": "always"}.get(self._behaviour)
        yield Call(self.id + at, lane, fails=fails)


@dataclass
class Writer(Node):
    """An agent that writes a file of its own, and perhaps adds a line to one that others edit."""

    shared: str = ""
    weight = 5

    @classmethod
    def draw(cls, id, chance, children):
        return cls(id, chance.choice(["", "", effects.NOTES]))

    def written(self, at, files):
        prompt = f"{self.id}{at} {self.shared}"
        return [{"id": self.id, "type": "agent", "agent": "writer", "prompt": prompt}]

    async def run(self, ctx, at):
        await ctx.agent("writer", f"{self.id}{at} {self.shared}", name=self.id)

    def calls(self, at, lane):
        yield Call(self.id + at, lane, writes=True)


class MustPass(Node):
    """An agent whose first attempt fails its check, and whose second passes."""

    def _check(self, at):
        return ["test", "-e", f"out/{self.id}{at}-second"]

    def written(self, at, files):
        agent = {"id": self.id, "type": "agent", "agent": "mender", "prompt": self.id + at}
        return [agent | {"mustPass": {"run": self._check(at), "attempts": 2}}]

    async def run(self, ctx, at):
        await ctx.agent("mender", self.id + at, name=self.id, must_pass=self._check(at), attempts=2)

    def calls(self, at, lane):
        return [Call(self.id + at + suffix, lane, writes=True) for suffix in ("", "-second")]


class Modify(Node):
    """An agent, a function and an approval, at which the person sends the draft back once."""

    def written(self, at, files):
        version = f"{{{{ '-final' if 'second' in nodes.{self.id}.output else '-draft' }}}}"
        return [
            {"id": self.id, "type": "agent", "agent": "mender", "prompt": self.id + at},
            self.python_node(at + version, id=f"between_{self.id}"),
            {"id": f"ask_{self.id}", **self._question(at + version)},
        ]

    def _question(self, at):
        return {"type": "approval", "display": {"title": self.id + at}}

    async def run(self, ctx, at):
        prompt = self.id + at
        for version, going_on in (("-draft", "modify"), ("-final", "approve")):
            await ctx.agent("mender", prompt, name=self.id)
            await self.python_step(ctx, at + version)
            answer = await ctx.ask(self._question(at + version))
            if answer.response != going_on:
                raise Refused(self.id + at)
            prompt += f" {answer.data.get('feedback')}"

    def calls(self, at, lane):
        for suffix in ("", "-draft", "-second", "-final"):
            yield Call(self.id + at + suffix, lane, writes=suffix in ("", "-second"))


class Discard(Node):
    """Two items that each write a file, one at a time. The first is then discarded."""

    def written(self, at, files):
        write = {"id": f"in_{self.id}", "type": "agent", "agent": "writer", "prompt": "{{ item }}"}
        nodes = [write | {"next": [{"condition": "index == 0", "to": "discard"}]}]
        items = {"items": self._items(at), "maxConcurrent": 1}
        return [{"id": self.id, "type": "foreach", **items, "nodes": nodes}]

    def _items(self, at):
        return [f"{self.id}{at}-lost", f"{self.id}{at}-kept"]

    async def run(self, ctx, at):
        async def each(ctx, item):
            await ctx.agent("writer", item, name=f"in_{self.id}")
            if item.endswith("lost"):
                ctx.discard()

        await ctx.map(each, self._items(at), concurrency=1)

    def calls(self, at, lane):
        lost, kept = self._items(at)
        return [Call(lost, lane, discarded=True), Call(kept, lane, writes=True)]


class Destructive(Node):
    weight = 3

    def written(self, at, files):
        return [self.shell_node(at, destructive=True)]

    async def run(self, ctx, at):
        await ctx.shell(self.command(at), name=self.id, destructive=True)

    def calls(self, at, lane):
        yield Call(self.id + at, lane, gate="destructive")


@dataclass
class Gate(Node):
    """A function behind an approval, a confirmation or a `before` gate.

    It is in a phase, so that there is a checkpoint between the answer and the call.
    """

    type: Literal["approval", "confirmation", "before"] = "approval"
    weight = 3

    @classmethod
    def draw(cls, id, chance, children):
        return cls(id, chance.choice(["approval", "confirmation", "before"]))

    def _question(self, at):
        type = "approval" if self.type == "before" else self.type
        return {"type": type, "display": {"title": self.id + at}}

    def written(self, at, files):
        phase = {"id": f"do_{self.id}", "type": "phase", "nodes": [self.python_node(at)]}
        if self.type == "before":
            return [phase | {"interrupt": {"before": self._question(at)}}]
        return [{"id": f"ask_{self.id}", **self._question(at)}, phase]

    async def run(self, ctx, at):
        if (await ctx.ask(self._question(at))).response not in ("approve", "confirm"):
            raise Refused(self.id + at)
        async with ctx.phase(f"do_{self.id}"):
            await self.python_step(ctx, at)

    def calls(self, at, lane):
        yield Call(self.id + at, lane, gate="approval")


@dataclass
class Question(Node):
    """A question that guards nothing. An unattended run answers the decision itself."""

    type: Literal["decision", "checkpoint", "error_recovery"] = "decision"

    @classmethod
    def draw(cls, id, chance, children):
        return cls(id, chance.choice(["decision", "checkpoint", "error_recovery"]))

    def _question(self, at):
        option = {"decision": "left", "checkpoint": "continue", "error_recovery": "skip"}[self.type]
        keys = {"options": [{"id": option}]} | ({"unattended": "left"} if option == "left" else {})
        return {"type": self.type, "display": {"title": self.id + at}, **keys}

    def written(self, at, files):
        return [{"id": self.id, **self._question(at)}]

    async def run(self, ctx, at):
        await ctx.ask(self._question(at))

    def calls(self, at, lane):
        return []


class Secret(Node):
    """A question for a secret, and a command that prints it."""

    def _question(self, at):
        field = {"id": "token", "type": "secret", "required": True}
        return {"type": "input", "display": {"title": self.id + at, "fields": [field]}}

    def written(self, at, files):
        use = self.shell_node(at, env={"SECRET": "{{ secrets.token }}"})
        return [{"id": f"ask_{self.id}", **self._question(at)}, use]

    async def run(self, ctx, at):
        if (await ctx.ask(self._question(at))).response != "submit":
            raise Refused(self.id + at)
        await ctx.shell(self.command(at), name=self.id, env={"SECRET": ctx.secret("token")})


class Route(Node):
    """A function that is visited twice, by a counter and a jump back, and a node that is skipped."""

    def written(self, at, files):
        count = f"count_{self.id}"
        add = {"id": f"add_{self.id}", "type": "set", "values": {count: f"{{{{ {count} + 1 }}}}"}}
        return [
            {"id": f"set_{self.id}", "type": "set", "values": {count: 0}},
            self.python_node(f"{at}-{{{{ {count} }}}}"),
            add | {"next": [{"condition": f"{count} < 2", "to": self.id}]},
            self.python_node(at, id=f"skip_{self.id}", condition=f"{count} < 2"),
        ]

    async def run(self, ctx, at):
        for count in range(2):
            await ctx.set({f"count_{self.id}": count})
            await self.python_step(ctx, f"{at}-{count}")

    def calls(self, at, lane):
        return [Call(f"{self.id}{at}-{count}", lane) for count in range(2)]


class Verify(Node):
    """The project's checks. Runs share their results, so the model does not count them as calls."""

    def written(self, at, files):
        return [{"id": self.id, "type": "verify", "test": "true"}]

    async def run(self, ctx, at):
        await ctx.verify(name=self.id, test="true")

    def calls(self, at, lane):
        return []


class _Team(Node):
    def written(self, at, files):
        team = {"pattern": self.pattern, "task": self.id + at, "config": self.config}
        return [{"id": self.id, "type": "collab", **team}]

    async def run(self, ctx, at):
        result = await ctx.collab(self.pattern, self.id + at, self.config)
        assert result.success, result


class Consensus(_Team):
    pattern = "consensus"
    config = {"choices": ["yes", "no"], "voters": {"agentType": "member", "count": 2}}

    def calls(self, at, lane):
        labels = [f"{self.id}{at}-voter{seat}" for seat in (1, 2)]
        return [Call(label, (*lane, label)) for label in labels]


class Supervisor(_Team):
    pattern = "supervisor"
    config = {"supervisor": {"agentType": "member"}, "workers": {"agentTypes": ["member"]}}

    def calls(self, at, lane):
        team = self.id + at
        yield Call(f"{team}-plan", lane)
        for label in (f"{team}-x", f"{team}-y"):
            yield Call(label, (*lane, label), writes=True)
        yield Call(f"{team}-sum", lane)


@dataclass
class _Group(Node):
    nodes: list[Node]
    has_children = True

    def calls(self, at, lane):
        return calls(self.nodes, at, lane)


class Phase(_Group):
    def written(self, at, files):
        return [{"id": self.id, "type": "phase", "nodes": written(self.nodes, at, files)}]

    async def run(self, ctx, at):
        async with ctx.phase(self.id):
            await run(self.nodes, ctx, at)


class Subflow(_Group):
    def written(self, at, files):
        name, nodes = f"{self.id}.json", written(self.nodes, "{{ inputs.at }}", files)
        files[name] = {"inputs": {"at": {"type": "string"}}, "nodes": nodes}
        return [{"id": self.id, "type": "flow", "flow": name, "with": {"at": at}}]

    async def run(self, ctx, at):
        await run(self.nodes, ctx, at)


class Loop(_Group):
    def written(self, at, files):
        if "iteration" in at:  # this loop would hide that of the loop around it
            return Subflow(f"around_{self.id}", [self]).written(at, files)
        nodes = written(self.nodes, at + "-p{{ iteration }}", files)
        limits = {"maxIterations": 3, "until": "iteration == 2"}
        return [{"id": self.id, "type": "loop", **limits, "nodes": nodes}]

    async def run(self, ctx, at):
        for number in (1, 2):
            await run(self.nodes, ctx, f"{at}-p{number}")

    def calls(self, at, lane):
        return [call for number in (1, 2) for call in calls(self.nodes, f"{at}-p{number}", lane)]


class Foreach(_Group):
    weight = 2

    def written(self, at, files):
        items, nodes = [f"{at}-a", f"{at}-b"], written(self.nodes, "{{ item }}", files)
        return [{"id": self.id, "type": "foreach", "items": items, "nodes": nodes}]

    async def run(self, ctx, at):
        async def each(ctx, item):
            await run(self.nodes, ctx, item)

        await ctx.map(each, [f"{at}-a", f"{at}-b"])

    def calls(self, at, lane):
        items = [f"{at}-a", f"{at}-b"]
        return [call for item in items for call in calls(self.nodes, item, (*lane, self.id + item))]


class Parallel(_Group):
    """Each child is a branch: in Python a plain task, so its agents share one workspace."""

    weight = 2

    @classmethod
    def draw(cls, id, chance, children):
        return cls(id, [*children(), *children()][:3])

    def written(self, at, files):
        branches = []
        for node in self.nodes:
            nodes = node.written(at, files)
            alone = len(nodes) == 1 and "onError" not in nodes[0]
            branches += (
                nodes if alone else [{"id": f"in_{node.id}", "type": "phase", "nodes": nodes}]
            )
        return [{"id": self.id, "type": "parallel", "nodes": branches}]

    async def run(self, ctx, at):
        await asyncio.gather(*(node.run(ctx, at) for node in self.nodes))

    def calls(self, at, lane):
        return [call for node in self.nodes for call in node.calls(at, (*lane, node.id + at))]
