"""Decisions about failure, free of I/O. `engine.calls` acts on them.

Guards   `retry`, `breaker`, `bulkhead` and `fallback`; each is also a `guard` to use on its own
Limits   `budget` for a run's spending, and `rate_limits` for the waits that providers ask for
Checks   `aggregate` says when a group has failed, and `destructive` when to ask before a command
"""
