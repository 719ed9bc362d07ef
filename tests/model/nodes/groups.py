"""Node types that hold other nodes, and teams."""

import asyncio
from dataclasses import dataclass

from model.nodes.base import Call, Node, calls, run, written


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
