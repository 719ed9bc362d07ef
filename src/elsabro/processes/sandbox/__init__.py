"""Having the operating system keep a process, and all that it starts, to certain files.

policy       the paths that may be written, and those that are hidden
landlock     enforces a policy on Linux, and `seatbelt` on macOS; `system` chooses between them
defaults     the credentials that every policy hides, and the devices that it allows
sandbox      a policy with the environment that makes ordinary tools work under it
tools        private caches and settings for package managers and git; `pnpm` needs more
state        the folder in which an agent's program keeps its conversations and its login
"""

from elsabro.processes.sandbox.policy import Policy
from elsabro.processes.sandbox.sandbox import Sandbox
from elsabro.processes.sandbox.state import StateFolder
from elsabro.processes.sandbox.system import confine, describe_system, why_unavailable

__all__ = ["Policy", "Sandbox", "StateFolder", "confine", "describe_system", "why_unavailable"]
