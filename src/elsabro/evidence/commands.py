"""Running one check in a copy, and keeping what it printed and reported."""

import asyncio
import os
import re
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from elsabro.evidence.host import Copy
from elsabro.evidence.results import Results, having, read_results, without_results
from elsabro.model.evidence import TEST, CheckSettings

_EXCERPT_HEAD, _EXCERPT_TAIL = 2000, 6000
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_OWN_REPORT = re.compile(r"""--junit-?xml[= ]['"]?(?!/|\.\.)([\w./-]+)""")
_NO_TESTS = re.compile(r"(?im)^=* ?no (tests ran|tests found|test files found)")
_NOT_STARTED = re.compile(
    r"(?m)^\S*python[\d.]*: (No module named|can't open file)|^sh: \d+: cannot open"
    r"|^make(\[\d+\])?: \*\*\* (No rule to make target|.* Error 12[67]$)"
    r"|^npm (error|ERR!) (Missing script|enoent)|^error: Failed to spawn"
    r"|^ImportError: Couldn't import Django"
)


class Outcome(Struct, frozen=True):
    """What one check came to on one set of files."""

    command: str
    exit_code: int | None
    excerpt: str
    log: str
    results: Results | None = None
    flaky: bool = False
    flaky_tests: set[str] = set()
    advice: str | None = None
    """The setting that would allow what the sandbox seems to have refused it."""

    @property
    def failed(self) -> bool:
        """A failing test counts even if the command hides it behind exit code 0."""
        return self.exit_code != 0 or bool(having(self.results, "failed"))

    @property
    def is_unusable(self) -> bool:
        """True if it could not start or did not end, and so says nothing about the files."""
        if self.exit_code is None:
            return True
        could_not_start = self.exit_code in (126, 127) or _NOT_STARTED.search(self.excerpt)
        return self.exit_code != 0 and not self.results and bool(could_not_start)

    @property
    def found_no_tests(self) -> bool:
        """Most runners count that as a failure."""
        return self.failed and not self.results and bool(_NO_TESTS.search(self.excerpt))

    def repeated(self, again: "Outcome") -> "Outcome":
        """Combine a failure with a second attempt. A test that passed in either one is flaky."""
        first, second = self.results or {}, again.results or {}
        passed = having(first, "passed") | having(second, "passed")
        flaky = (having(first, "failed") | having(second, "failed")) & passed
        results = again.results and {
            test: replace(case, outcome="passed") if test in flaky else case
            for test, case in second.items()
        }
        failed_each_time = having(first, "failed") and having(second, "failed")
        only_flaky = (
            failed_each_time and having(first, "failed") | having(second, "failed") == flaky
        )
        exit_code = 0 if only_flaky and again.exit_code else again.exit_code
        outcome = replace(again, exit_code=exit_code, results=results, flaky_tests=flaky)
        return replace(outcome, flaky=not outcome.failed)


async def run_check(copy: Copy, name: str, command: str, checks: CheckSettings) -> Outcome:
    patterns = [*checks.junit_patterns, *_OWN_REPORT.findall(command)] if name == TEST else []
    for stale in _report_files(copy.path, patterns):
        stale.unlink()
    with _pytest_reports() as (folder, options, piped):
        env: dict[str, str | None] = {"CI": "true", "PYTEST_CURRENT_TEST": None}
        if name == TEST:
            env["PYTEST_ADDOPTS"] = f"{os.environ.get('PYTEST_ADDOPTS', '')} {options}"
        exit_code, printed, advice = await copy.run(command, env, checks.timeout, folder)

    def conclude() -> Outcome:
        output = copy.redact(_ESCAPE.sub("", printed))
        log = copy.write_log(name, output)
        results = None
        if name == TEST:
            reports = re.split(rb"(?=<\?xml )", bytes(piped))
            reports += [file.read_bytes() for file in _report_files(copy.path, patterns)]
            redacted = (copy.redact(r.decode(errors="replace")).encode() for r in reports if r)
            results = read_results(redacted, output, str(copy.path))
        # The copy is about to go, and whoever reads this works in another folder.
        shown = without_results(output).replace(f"{copy.path}/", "").strip()
        excerpt, refused = _excerpt(shown, log), advice and copy.redact(advice)
        return Outcome(copy.redact(command), exit_code, excerpt, log, results, advice=refused)

    outcome: Outcome = await copy.in_thread(conclude)
    return outcome


def _report_files(folder: Path, patterns: list[str]) -> list[Path]:
    """The files that match, but for those that a link leads to outside the folder."""
    found = {file.resolve() for pattern in patterns for file in folder.glob(pattern)}
    return sorted(f for f in found if f.is_file() and f.is_relative_to(folder.resolve()))


def _excerpt(text: str, log: str) -> str:
    if (left_out := len(text) - _EXCERPT_HEAD - _EXCERPT_TAIL) <= 0:
        return text
    gap = f"[{left_out:,} characters are left out. All of the output is in {log}]"
    return f"{text[:_EXCERPT_HEAD]}\n\n{gap}\n\n{text[-_EXCERPT_TAIL:]}"


@contextmanager
def _pytest_reports() -> Iterator[tuple[Path, str, bytearray]]:
    """Yield a folder, options for pytest, and the buffer that gets every pytest's report.

    The reports go through a pipe, since a second pytest in one command would overwrite a file.
    pytest expands variables in the path, and leaves one that is not set as it is. So a pytest that
    a test starts, for which PYTEST_CURRENT_TEST is set, writes elsewhere and is not counted.
    """
    loop, received = asyncio.get_running_loop(), bytearray()
    with tempfile.TemporaryDirectory(prefix="elsabro-") as folder:
        pipe = Path(folder, "$PYTEST_CURRENT_TEST", "junit.xml")
        pipe.parent.mkdir()
        os.mkfifo(pipe)
        descriptor = os.open(pipe, os.O_RDWR | os.O_NONBLOCK)

        def drain() -> None:
            with suppress(BlockingIOError):
                while data := os.read(descriptor, 2**16):
                    received.extend(data)

        loop.add_reader(descriptor, drain)
        options = [f"--junitxml={pipe}", "-o", "junit_family=xunit1", "-rfEX"]
        try:
            yield Path(folder), shlex.join([*options, "--continue-on-collection-errors"]), received
        finally:
            loop.remove_reader(descriptor)
            drain()
            os.close(descriptor)
