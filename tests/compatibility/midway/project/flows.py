"""A Python flow that uses every kind of call, in tasks of its own making."""

import asyncio
import os

import elsabro


def note(name):
    with open(os.environ["LEDGER"], "a") as ledger:
        print(name, file=ledger)
    return name


async def piece(ctx, name):
    await ctx.agent("writer", f"write-{name} {name}.txt")
    return (await ctx.shell(f"sh call.sh check-{name} {name}.txt")).stdout


async def lane(ctx, name):
    return [(await ctx.shell(f"sh call.sh {name}-{turn}")).stdout for turn in (1, 2)]


async def tasks(ctx):
    async with ctx.phase("prepare"):
        noted = await ctx.step(note, "note")
        await ctx.set(noted=noted)
        await ctx.sleep(0.001)
    lanes = await asyncio.gather(lane(ctx, "left"), lane(ctx, "right"))
    timely = await asyncio.wait_for(ctx.shell("sh call.sh timely"), 60)
    await asyncio.wait_for(lane(ctx, "bounded"), 60)
    async with asyncio.TaskGroup() as group:
        grouped = [group.create_task(ctx.step(note, name)) for name in ("one", "two")]
    try:
        await ctx.shell("sh call.sh handled fail")
    except elsabro.ElsabroError as error:
        handled = error.code
    await ctx.shell("sh call.sh again flaky 2", retry={"attempts": 2, "delay": 1})
    await ctx.checkpoint("halfway")
    pieces = await ctx.map(piece, ["a", "b", "c"], concurrency=2)
    answer = await ctx.ask(elsabro.Approval())
    await ctx.shell("sh call.sh deploy", destructive=True)
    await ctx.shell("sh call.sh last")
    return {
        "said": [ctx.vars["noted"], lanes, timely.stdout, [task.result() for task in grouped]],
        "handled": handled,
        "pieces": pieces,
        "answer": answer.response,
        "changed": await ctx.changed_files(),
    }
