"""What the fork server does once, so that no run's process has to. Import it nowhere else."""

import gc
import importlib
import signal

from elsabro.config import parse_settings

_MODULES = ("cluster.run_process", "engine.calls", "flows.files", "workspace.scan")

for _name in _MODULES:
    importlib.import_module(f"elsabro.{_name}")
parse_settings({})  # msgspec analyses the types on first use

# A collection in a child would touch every object, and so copy the pages that it shares.
gc.freeze()

# A supervisor signals the whole group. The server must outlast that, and ends with its worker.
signal.signal(signal.SIGTERM, signal.SIG_IGN)
