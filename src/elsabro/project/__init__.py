"""The Python API. The command line, the page and the MCP server are thin layers over it."""

from elsabro.api.driving import Started
from elsabro.api.redaction import redact_streams
from elsabro.durable import Follower
from elsabro.project.facade import Project, RunOptions
from elsabro.project.opening import open, run
from elsabro.project.settings import budget_config
from elsabro.project.setup import doctor, find_claude, schema

__all__ = [
    "Follower",
    "Project",
    "RunOptions",
    "Started",
    "budget_config",
    "doctor",
    "find_claude",
    "open",
    "redact_streams",
    "run",
    "schema",
]
