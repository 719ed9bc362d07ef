"""Node types that make calls or ask questions."""

from dataclasses import dataclass
from typing import Literal

import elsabro
from model import effects
from model.nodes.base import Call, Node, Refused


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
