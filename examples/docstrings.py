"""Have agents write a package's missing docstrings, and prove that they changed no code."""

import ast
from dataclasses import dataclass
from pathlib import Path

import elsabro

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


@dataclass
class Module:
    path: str
    missing: list[str]
    code: str


def read(root: Path, path: str) -> Module:
    tree = ast.parse((root / path).read_bytes())
    public = [node for node in tree.body if isinstance(node, Definition) and node.name[0] != "_"]
    missing = [node.name for node in public if not ast.get_docstring(node)]
    for node in public:
        if ast.get_docstring(node):
            del node.body[0]
    return Module(path, missing, ast.unparse(tree))


@elsabro.flow
async def document(ctx: elsabro.Context, package: str) -> dict[str, list[str]]:
    def survey() -> list[Module]:  # reading files is an effect, so it is a step
        paths = sorted(ctx.cwd.glob(f"{package}/**/*.py"))
        modules = [read(ctx.cwd, str(path.relative_to(ctx.cwd))) for path in paths]
        return [module for module in modules if module.missing]

    if not (modules := await ctx.step(survey)):
        return {}
    plan = {module.path: module.missing for module in modules}
    question = elsabro.Approval(
        title="Write these?", data=plan, options=["approve", "reject"], unattended="approve"
    )
    if (await ctx.ask(question)).response != "approve":
        return {}
    done = await ctx.map(write, plan)  # None for a module that was discarded
    return {path: plan[path] for path in done if path}


async def write(ctx: elsabro.Context, path: str) -> str:
    def look() -> Module:  # here `ctx.cwd` is this branch's own copy
        return read(ctx.cwd, path)

    def problem() -> str | None:
        try:
            now = look()
        except (OSError, SyntaxError) as error:
            return f"{path} cannot be read: {error}."
        if now.code != before.code:
            return f"The code of {path} has changed."
        return f"{path} still lacks: {', '.join(now.missing)}." if now.missing else None

    before = await ctx.step(look)
    prompt = f"In {path}, write a docstring for each of: {', '.join(before.missing)}."
    for _ in range(2):
        await ctx.agent("elsabro-quick-dev", prompt, conversation=path)
        if (found := await ctx.step(problem)) is None:
            return path
        prompt = f"{found} Mend that, and change nothing but docstrings."
    return ctx.discard(found)
