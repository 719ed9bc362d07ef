"""Enforcing a policy with Seatbelt, through the `sandbox-exec` that comes with macOS."""

from collections.abc import Sequence

from elsabro.processes.sandbox.policy import Policy

PROGRAM = "/usr/bin/sandbox-exec"

_BASE = (
    "(version 1)",
    "(allow default)",
    "(deny signal)",
    "(allow signal (target same-sandbox))",
    "(deny appleevent-send lsopen)",  # either would have a program started outside the sandbox
    "(deny file-write*)",
    '(allow file-write* (regex #"^/dev/(ttys[0-9]+|fd/[0-9]+|dtracehelper)$"))',
)


def command(policy: Policy, argv: Sequence[str]) -> list[str]:
    """The command that runs `argv` under the policy. Paths are parameters, so none is quoted."""
    reading = [
        *(("deny file-read-data", path) for path in policy.hide),
        *(("allow file-read-data", path) for path in (*policy.read, *policy.write)),
    ]
    # Of the rules that match, the last one wins.
    reading.sort(key=lambda rule: len(rule[1]))
    rules = [*(("allow file-write*", path) for path in policy.write), *reading]
    lines = [f'({action} (subpath (param "P{n}")))' for n, (action, _) in enumerate(rules)]
    parameters = [f"-DP{n}={path}" for n, (_, path) in enumerate(rules)]
    return [PROGRAM, "-p", "\n".join([*_BASE, *lines]), *parameters, "--", *argv]
