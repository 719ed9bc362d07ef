import pytest

from support.cli import Shell
from support.terminal import Terminal

FLOWS = """
import asyncio, os, threading, time
import elsabro

async def echo(ctx, count: int = 1, name: str = "", tags: list[str] = []):
    return {"count": count, "name": name, "tags": tags}

async def gate(ctx, timeout: int = 0):
    answer = await ctx.ask(elsabro.Approval(title="Ship it?", timeout=timeout))
    return answer.response

async def ask(ctx, question: dict):
    answer = await ctx.ask(question)
    return {"response": answer.response, **answer.data}

async def token(ctx):
    fields = [{"id": "token", "type": "secret", "required": True}, {"id": "n", "type": "number"}]
    answer = await ctx.ask(elsabro.Input(title="Sign in", fields=fields))
    return {"reversed": ctx.secret("token")[::-1], "n": answer.data.get("n")}

async def three(ctx):
    asked = (ctx.ask(elsabro.Approval(title=f"Part {n}?")) for n in range(3))
    return [answer.response for answer in await asyncio.gather(*asked)]

async def held(ctx):
    '''Works until the file `.planning/go` exists.'''
    await ctx.shell("echo first >> .planning/ran", name="first")
    wait = "echo $$ > .planning/pid; echo still at it; until [ -e .planning/go ]; do sleep .1; done"
    await ctx.shell(wait, name="second")
    return "released"

async def held_and_gate(ctx):
    return await asyncio.gather(held(ctx), gate(ctx))

async def fails(ctx):
    await ctx.shell("echo edited > made.txt; echo boom >&2; exit 7", name="build")

def noise():
    print("from print")
    os.system("echo from a child")

async def noisy(ctx):
    await ctx.step(noise)

async def blabs(ctx):
    await ctx.ask(elsabro.Input(fields=[{"id": "token", "type": "secret", "required": True}]))
    await ctx.step(noise)
    print("x" * 200_000)  # more than a pipe holds
    print("It is", ctx.secret("token")[:4], end="", flush=True)
    await ctx.sleep(0.05)
    print(ctx.secret("token")[4:])
    print("no end", end="")

def forever():
    threading.Thread(target=time.sleep, args=[1000], daemon=False).start()
    open(".planning/pid", "w").write(str(os.getpid()))
    time.sleep(1000)

async def stuck(ctx):
    await ctx.step(forever)

async def nothing():
    pass

async def item(ctx, n):
    await ctx.step(nothing)

async def wide(ctx, count: int):
    await ctx.map(item, range(count), concurrency=50)

async def hostile(ctx, text: str):
    await ctx.shell(["printf", "%s\\\\n", text], name="say")
    options = [{"id": "go", "label": text, "description": text}]
    await ctx.ask(elsabro.Decision(title=text, content=text, data={text: text}, options=options))
    return text

async def calls(ctx, count: int = 1):
    return [await ctx.agent("coder", "work", name="work") for _ in range(count)]
"""


@pytest.fixture(autouse=True)
def flows(workspace, monkeypatch):
    monkeypatch.chdir(workspace.root)
    workspace.write("f.py", FLOWS)


@pytest.fixture
def cli():
    return Shell()


@pytest.fixture
def terminal(workspace):
    opened = []

    def start(*args, **options):
        opened.append(Terminal(workspace.root, *args, **options))
        return opened[-1]

    yield start
    for one in opened:
        one.close()


@pytest.fixture
def coder(workspace):
    """An agent that reports its activity and a cost."""
    script = """cat > /dev/null; echo 'Reading a.py' >&2
        while [ -e "$0" ]; do sleep .1; done
        echo '{"output": "ok", "usage": {"costUsd": 0.25}}'"""
    command = ["sh", "-c", script, str(workspace / ".planning/hold")]
    workspace.configure(agents={"coder": {"command": command, "access": "read"}})
