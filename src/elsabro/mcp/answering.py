"""`interrupt_respond`: the model names the question, and the person's client gives the answer."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from mcp.server.mcpserver import Elicit, Resolve

from elsabro.launch import launch
from elsabro.mcp.commands import Result, opened, refusal, result_of
from elsabro.model.interrupts import Field, Interrupt
from elsabro.model.text import answer_command, question_text
from elsabro.model.values import plain

_RUN_TIMEOUT_SECONDS = 20
_KINDS = {"text": str, "number": float, "boolean": bool}


def respond_tool(root: Path) -> Callable[..., Awaitable[Result]]:
    async def ask_the_person(id: str) -> Elicit[pydantic.BaseModel]:
        async with opened(root) as project:
            question = await project.interrupts.show(id)
            project.interrupts.check_open(question)
        if any(field.type == "secret" and field.required for field in question.display.fields):
            hint = f"The person answers on the page, or with `{answer_command(question)}`."
            raise refusal("SECRET_IN_ARGUMENT", "A secret never passes through MCP.", hint)
        return Elicit(question_text(question), _form(question))

    async def interrupt_respond(
        id: str, answer: Annotated[pydantic.BaseModel, Resolve(ask_the_person)]
    ) -> Result:
        """Put an open question to the person, record their answer, and carry its run on."""
        given = answer.model_dump(by_alias=True, exclude_none=True)
        option = given.pop(type(answer).model_fields["option"].alias or "option")
        fields = [f"--field={name}={_typed(value)}" for name, value in given.items()]
        words = ["-C", str(root), "interrupt", "respond", "--json", *fields, "--", id, option]
        done = await launch(words, root, _RUN_TIMEOUT_SECONDS)
        if done.code is not None:
            return result_of(done.stdout)
        async with opened(root) as project:
            going: Result = plain(await project.status((await project.interrupts.show(id)).run_id))
        return going

    return interrupt_respond


def _form(question: Interrupt) -> type[pydantic.BaseModel]:
    """No field is required here, since an answer that ends the run needs none."""
    fields = [field for field in question.display.fields if field.type != "secret"]
    name = "option"
    while name in (field.id for field in fields):
        name += "_"
    choice = _one_of([option.id for option in question.options])
    shape: dict[str, Any] = {"option": (choice, pydantic.Field(alias=name, title="Your answer"))}
    for number, field in enumerate(fields):
        about = pydantic.Field(field.default, alias=field.id, title=field.label or field.id)
        shape[f"field_{number}"] = (_kind(field), about)
    return pydantic.create_model("Answer", **shape)


def _kind(field: Field) -> Any:
    return _KINDS.get(field.type) or _one_of(field.options)


def _one_of(names: list[str]) -> Any:
    return Literal[tuple(names)]


def _typed(value: Any) -> str:
    """As a person would type it. The form has one kind of number, so 3 arrives as 3.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
