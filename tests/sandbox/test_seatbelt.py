"""The command for macOS. These tests read it, and do not run it."""

from elsabro.processes.sandbox import Policy, seatbelt


def test_writing_is_denied_but_for_the_policy_and_longer_paths_come_later():
    odd = '/work/a "b") (allow default'
    policy = Policy(write=(odd,), hide=("/u/.aws", f"{odd}/key"), read=("/u/.aws/config",))
    program, _, profile, *rest = seatbelt.command(policy, ["sh", "-c", "true"])
    assert (program, rest[-4:]) == ("/usr/bin/sandbox-exec", ["--", "sh", "-c", "true"])
    assert odd not in profile and profile.count("(") == profile.count(")")

    paths = dict(parameter.removeprefix("-D").split("=", 1) for parameter in rest[:-4])
    lines = profile.splitlines()
    rules = [(line[1:].partition(" (")[0], paths[line.split('"')[1]]) for line in lines[-5:]]
    assert "(deny file-write*)" in lines[:-5]
    assert rules == [
        ("allow file-write*", odd),
        ("deny file-read-data", "/u/.aws"),
        ("allow file-read-data", "/u/.aws/config"),
        ("allow file-read-data", odd),
        ("deny file-read-data", f"{odd}/key"),
    ]
