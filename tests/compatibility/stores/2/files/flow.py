"""A resume of this passes every recorded call again, so each key and digest must have held."""

import asyncio
import os

import elsabro

VOTER = {"command": ["sh", "call.sh", "vote"], "protocol": "text", "access": "read"}


def measure(path):
    with open(os.environ["LEDGER"], "a") as ledger:
        ledger.write("measure\n")
    return len(path.name)


@elsabro.flow(config={"agents": {"voter": VOTER}})
async def release(ctx):
    who = await ctx.ask(elsabro.Input(fields=[{"id": "name"}]))
    sizes = await asyncio.gather(*(ctx.step(measure, ctx.cwd / name) for name in ("a", "bb")))
    await ctx.shell("sh call.sh build")
    team = {"choices": ["ship", "wait"], "voters": {"agentType": "voter", "count": 3}}
    vote = await ctx.collab("consensus", "Ship it?", team)
    await ctx.ask(elsabro.Approval(timeout=0))
    await ctx.shell("sh call.sh ship")
    return {"name": who.data["name"], "sizes": sizes, "agreed": vote.success}
