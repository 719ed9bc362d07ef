"""What the fork server does once, so that no run's process has to. Import it nowhere else."""

import gc
import importlib
import pkgutil
import signal

from elsabro.config import parse_settings

_PACKAGES = ("engine", "flows", "patterns", "workspace")
"""Those whose modules are otherwise imported on first use."""

importlib.import_module("elsabro.cluster.run_process")
for _name in _PACKAGES:
    _package = importlib.import_module(f"elsabro.{_name}")
    for _module in pkgutil.walk_packages(_package.__path__, f"{_package.__name__}."):
        importlib.import_module(_module.name)
parse_settings({})  # msgspec analyses the types on first use

# A collection in a child would touch every object, and so copy the pages that it shares.
gc.freeze()

# A supervisor signals the whole group. The server must outlast that, and ends with its worker.
signal.signal(signal.SIGTERM, signal.SIG_IGN)
