import pytest


@pytest.fixture
def flows(workspace):
    workspace.write(
        "flows.py",
        """
        import elsabro

        async def gated(ctx, note: str = ""):
            fields = [{"id": "count", "type": "number"}]
            answer = await ctx.ask(elsabro.Approval("Ship it?", fields=fields))
            return [note, answer.response, answer.data]

        async def login(ctx):
            await ctx.ask(elsabro.Input(fields=[{"id": "key", "type": "secret", "required": True}]))

        async def writing(ctx):
            await ctx.shell("echo made > made.txt")

        def voter(request):
            return {"decision": "yes", "confidence": 1, "reasoning": "It is."}
        """,
    )
    workspace.configure(agents={"elsabro-analyst": {"backend": "python", "call": "flows.py:voter"}})
