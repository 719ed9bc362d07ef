"""A policy, with the environment that makes ordinary tools work under it."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeVar

from elsabro.model.secret_variables import looks_secret
from elsabro.processes.sandbox import pnpm, tools
from elsabro.processes.sandbox.policy import Policy, is_within
from elsabro.processes.sandbox.state import StateFolder
from elsabro.processes.sandbox.system import confine

T = TypeVar("T")

_REFUSAL = re.compile(r"permission ?denied|not permitted|\bEACCES\b|\bEPERM\b", re.IGNORECASE)
_PATH = re.compile(r"""(?<=['"`‘])[~.]*/[^'"`’\n]+|(?<![\w/:.~'"`‘])[~.]*/[^\s'"`’:,;)]+""")
_SEARCHED_CHARACTERS = 20_000


@dataclass(frozen=True, slots=True)
class Sandbox:
    """How the processes of one step are confined."""

    policy: Policy
    cache: Path
    """A writable folder for the caches of package managers and compilers."""
    opened: tuple[str, ...] = ()
    """Those of the writable paths that hold the user's own files, outside the workspace."""
    passed: tuple[str, ...] = ()
    """Patterns for the variables that are passed although they look like secrets."""
    repository: Path | None = None
    """The workspace's repository, from which nothing is pushed."""
    state: StateFolder | None = None
    git_config: bytes | None = None
    """What git reads in the place of the user's global settings, if those are hidden."""

    def writing(self, folder: Path) -> "Sandbox":
        """This sandbox with one more writable folder."""
        write = (*self.policy.write, os.path.realpath(folder))
        return replace(self, policy=replace(self.policy, write=write))

    def withheld(self) -> set[str]:
        """The names of this process's variables that a confined one does not inherit."""
        return {
            name
            for name, value in os.environ.items()
            if looks_secret(name, value) and not any(fnmatchcase(name, p) for p in self.passed)
        }

    def start(self, argv: Sequence[str], popen: Callable[[Sequence[str]], T]) -> T:
        return confine(self.policy, argv, popen)

    @contextmanager
    def prepared(
        self, inherited: Mapping[str, str], own: Mapping[str, str | None], cwd: Path, temp: Path
    ) -> Iterator[tuple["Sandbox", dict[str, str | None]]]:
        """Make ready for one process, and yield its sandbox and variables. All of its `own` pass."""
        withheld = self.withheld()
        env: dict[str, str | None] = {
            **{name: value for name, value in inherited.items() if name not in withheld},
            **tools.unused_git_settings(withheld),
            **dict.fromkeys(("TMPDIR", "TMP", "TEMP", "CHROME_CONFIG_HOME"), str(temp)),
            **tools.caches(self.policy, self.cache),
            **tools.npm_settings(self.policy, temp),
        }
        if self.git_config is not None:
            (temp / ".gitconfig").write_bytes(self.git_config)
            env["GIT_CONFIG_GLOBAL"] = str(temp / ".gitconfig")
        with ExitStack() as stack:
            if pnpm.is_used_in(cwd) and env.get("PNPM_HOME") == str(self.cache / "pnpm"):
                env |= pnpm.variables(store := self.cache / "pnpm/store")
                if self.repository and self.policy.can_write(os.path.realpath(cwd)):
                    stack.enter_context(pnpm.using_store(cwd, store))
            env |= own
            env |= tools.git_settings(env.get("GIT_CONFIG_COUNT") or "", self.repository)
            sandbox = self.writing(temp)
            if state := self.state:
                # A back end may have made a folder for the attempt itself.
                if (given := own.get(state.variable)) and not state.is_own(Path(given)):
                    sandbox = sandbox.writing(home := Path(given))
                else:
                    state.link_into(home := temp / "state")
                env[state.variable] = str(home)
                stack.callback(state.keep_login, home)
            yield sandbox, env

    def describe(self, cwd: Path) -> str:
        """What an agent is told, so that it does not spend its turn on ways round."""
        own = [str(cwd)] if self.policy.can_write(os.path.realpath(cwd)) else []
        return (
            f"You run in a sandbox, and may write only in: {', '.join([*own, '$TMPDIR', *self.opened])}."
            " Package managers work as usual. Credentials are hidden. If something that the task"
            " needs is refused, say so in your reply."
        )

    def advice(self, output: str, cwd: Path) -> str | None:
        """The setting that would allow what a failed process's output says it was refused."""
        output = output[-_SEARCHED_CHARACTERS:]
        lines = output.splitlines()
        for number in reversed(range(len(lines))):
            if not _REFUSAL.search(lines[number]):
                continue
            # Some programs name the path first, and give the cause a few lines further down.
            for line in reversed(lines[max(number - 3, 0) : number + 1]):
                if advice := self._advice_on_paths(line, cwd):
                    return advice
        if "ERR_PNPM_UNEXPECTED_STORE" in output:
            return "pnpm needs your own store here. Add its home folder to `sandbox.write`."
        if named := sorted(self.withheld().intersection(re.findall(r"\w+", output))):
            return f"The sandbox withholds {named[0]}. To pass it, add it to `sandbox.env`."
        return None

    def _advice_on_paths(self, line: str, cwd: Path) -> str | None:
        for name in reversed(_PATH.findall(line.replace("\0", ""))):  # the first may be a program
            path = os.path.realpath(cwd / os.path.expanduser(name))
            if not self.policy.can_read(path):
                return f"The sandbox hides {path}. To show it, add it to `sandbox.read`."
            if not self.policy.can_write(path):
                return (
                    f"The sandbox keeps {path} read-only. To allow writing, {self._opening(path)}."
                )
        return None

    def _opening(self, path: str) -> str:
        """How to make a path writable, short of opening a folder such as the home as a whole."""
        place, missing = path, None
        while not os.path.exists(place):
            place, missing = os.path.dirname(place), place
        if missing and any(is_within(hidden, place) for hidden in self.policy.hide):
            return f"create {missing} and add it to `sandbox.write`"
        return f"add {place} to `sandbox.write`"
