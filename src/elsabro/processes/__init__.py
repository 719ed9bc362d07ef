"""Child processes that cannot outlive their run, even if its owner is killed.

launcher   starting one: its session, mark and environment
trees      an owner's children, and when each must end
child      a running program's pipes and exit; `output` has the sinks for them
adoption   children that users' own functions start
sandbox    confining one to certain files; `temporary` gives it a folder of its own
sweep      finding and ending a tree; `watchdog` has that done once the owner is dead
"""

from elsabro.processes.launcher import Completed, Launcher, argv_of, environment
from elsabro.processes.trees import Processes

__all__ = ["Completed", "Launcher", "Processes", "argv_of", "environment"]
