"""A shell script read as the simple commands that it may run, with the grammar of tree-sitter."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

from elsabro.contracts.destructive.words import Variables, Word, literal, read_word, source_of

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ksh"})
_WRAPPERS = frozenset(
    {"sudo", "env", "command", "exec", "nohup", "time", "timeout", "nice", "xargs", "npx", "!"}
    # The grammar takes these for programs in a fragment of a script that it cannot parse.
    | {"if", "then", "else", "elif", "do", "while", "until", "{"}
)
_OWN_STATE = ("subshell", "command_substitution", "process_substitution", "function_definition")
"""A `cd` or an assignment in one of these does not hold for what follows it."""
_SUBSTITUTION = re.compile(r"(?<!\\)(?:`([^`]*)`|\$\(([^()]*)\))")
_MAX_NESTING = 20


@dataclass(frozen=True, slots=True)
class SimpleCommand:
    """One program with its arguments, without wrappers such as `sudo` or the program's folder."""

    words: list[Word]
    cwd: str | None
    """None if only running the script would tell."""
    input: str = ""
    """Its here-documents and here-strings."""
    piped_from: "SimpleCommand | None" = None

    @property
    def program(self) -> str:
        return self.words[0].text

    @property
    def argv(self) -> list[str]:
        return [word.text for word in self.words]

    @property
    def text(self) -> str:
        """All that it is given, with the values of variables."""
        values = (pattern for word in self.words if not word.is_known for pattern in word.patterns)
        return " ".join([*self.argv, *values, self.input])


@dataclass(slots=True)
class _State:
    """What a shell would know at one place in a script."""

    cwd: str | None
    variables: Variables
    stdin: str = ""
    nesting: int = 0
    last: SimpleCommand | None = None
    after_pipe: bool = False

    def inner(self) -> "_State":
        return _State(self.cwd, self.variables, nesting=self.nesting + 1)


def simple_commands(script: str | Sequence[str], cwd: str, stdin: str = "") -> list[SimpleCommand]:
    """Every command in shell source or an argument vector, whether or not it would be reached."""
    reader, state = _Reader(), _State(cwd, {}, stdin)
    if isinstance(script, str):
        reader.read(script, state)
    else:
        reader.add([literal(word) for word in script], "", state)
    return reader.commands


@cache
def _bash() -> "Language":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


def _parse(source: str) -> "Node":
    from tree_sitter import Parser

    return Parser(_bash()).parse(source.encode(errors="replace")).root_node


class _Reader:
    def __init__(self) -> None:
        self.commands: list[SimpleCommand] = []

    def read(self, source: str, state: _State) -> None:
        if state.nesting > _MAX_NESTING:
            return
        root, start = _parse(source), replace(state)
        self._walk(root, state)
        if root.has_error:  # the shell may well run what the grammar lost, so try piece by piece
            for piece in re.split(r"[\n;&|]", source.replace("\\\n", " ")):
                self._walk(_parse(piece), start)

    def _walk(self, root: "Node", state: _State) -> None:
        """Visit the nodes in source order. A long `a && b && ...` is too deep for recursion."""
        redirects: dict[int, list[Node]] = {}
        pending = [(root, state)]
        while pending:
            node, state = pending.pop()
            if node.type in _OWN_STATE:
                state = replace(state, last=None)
            if node.type == "redirected_statement":
                redirects[_last_command(node).id] = node.children_by_field_name("redirect")
            elif node.type == "command":
                self._command(node, redirects.get(node.id, []), state)
            else:
                self._other(node, state)
            pending += [(child, state) for child in reversed(node.children)]

    def _command(self, node: "Node", outer_redirects: "list[Node]", state: _State) -> None:
        words = node.children_by_field_name("name") + node.children_by_field_name("argument")
        inputs = []
        for redirect in node.children_by_field_name("redirect") + outer_redirects:
            # The grammar puts the arguments that follow a redirection inside it.
            words += redirect.children_by_field_name("destination")[1:]
            words += redirect.children_by_field_name("argument")
            inputs += [source_of(c) for c in redirect.children if c.type == "heredoc_body"]
            if redirect.type == "herestring_redirect":
                inputs.append(read_word(redirect.children[-1], state.variables).text)
        self.add([read_word(word, state.variables) for word in words], "\n".join(inputs), state)

    def _other(self, node: "Node", state: _State) -> None:
        match node.type:
            case "|" | "|&":
                state.after_pipe = True
            case "variable_assignment" | "for_statement":
                name = node.child_by_field_name("name") or node.child_by_field_name("variable")
                values = [
                    read_word(v, state.variables) for v in node.children_by_field_name("value")
                ]
                if name and values:
                    patterns = [pattern for value in values for pattern in value.patterns]
                    state.variables = {**state.variables, source_of(name): patterns}
            case "heredoc_redirect":
                # The grammar misses some substitutions in a here-document, such as backticks.
                parts = {child.type: source_of(child) for child in node.children}
                if not re.search(r"""['"\\]""", parts.get("heredoc_start", "")):
                    for match in _SUBSTITUTION.finditer(parts.get("heredoc_body", "")):
                        self.read(match[1] or match[2] or "", state.inner())
            case "command_substitution" if (
                "\\`" in (source := source_of(node)) and source[0] == "`"
            ):
                self.read(source[1:-1].replace("\\`", "`"), state.inner())

    def add(self, words: list[Word], given: str, state: _State) -> None:
        """Note one command, and then the commands of any script that it is given."""
        piped_from = state.last if state.after_pipe else None
        state.last, state.after_pipe = None, False
        if not (words := _unwrapped(words)):
            return
        command = state.last = SimpleCommand(words, state.cwd, given, piped_from)
        self.commands.append(command)
        if command.program in ("cd", "pushd", "popd"):
            state.cwd = _new_cwd(command)
        elif command.program == "eval":
            self.read(" ".join(command.argv[1:]), state.inner())
        elif command.program in _SHELLS:
            self.read(_script_of(command, state.stdin), state.inner())


def _last_command(statement: "Node") -> "Node":
    """The command that a statement's redirections are for. The grammar hangs them on a whole list."""
    node = statement.child_by_field_name("body") or statement
    while node.type in ("list", "pipeline", "negated_command"):
        node = node.children[-1]
    return node


def _unwrapped(words: list[Word]) -> list[Word]:
    """The words from the program on, without wrappers, their options and assignments."""
    previous = None
    for index, word in enumerate(words):
        name = os.path.basename(word.text)
        is_option = previous and (re.match(r"-|\d", word.text) or previous in ("-u", "-g", "-I"))
        if not (name in _WRAPPERS or is_option or re.match(r"\w+=", word.text)):
            return [word._replace(text=name), *words[index + 1 :]]
        previous = word.text
    return []


def _new_cwd(command: SimpleCommand) -> str | None:
    targets = [word for word in command.words[1:] if not word.text.startswith("-")]
    paths = targets[0].paths(command.cwd) if targets and targets[0].is_known else []
    return paths[0] if paths else None


def _script_of(shell: SimpleCommand, stdin: str) -> str:
    """The source that a shell is given by `-c` or on its input. A file of source is not read."""
    for option, value in zip(shell.argv[1:], shell.argv[2:], strict=False):
        if re.fullmatch(r"-[a-z]*c[a-z]*", option):
            return value
    source = shell.piped_from
    if shell.input or source is None:
        return shell.input or stdin
    if source.program in ("echo", "printf"):
        printed = (word for word in source.argv[1:] if not re.fullmatch(r"-[neE]+|%s.*", word))
        return " ".join(printed).replace("\\n", "\n")
    return source.input
