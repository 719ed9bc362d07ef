"""Finding a user's function by `module:function` or `file.py:function`, and calling it."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from elsabro.model.errors import BadInput, did_you_mean
from elsabro.model.values import digest
from elsabro.threads import Threads


def load(ref: str, root: Path) -> Callable[..., Any]:
    """Files and modules are looked for in the project's root first."""
    where, _, name = ref.rpartition(":")
    if not where or not name:
        raise BadInput(
            "INVALID_CALL",
            f"{ref!r} names no function.",
            "Write module:function or file.py:function.",
        )
    try:
        module = _load_file(root / where) if where.endswith(".py") else _load_module(where, root)
    except (Exception, SystemExit) as error:
        hint = 'Check the path. A script must keep its own work under `if __name__ == "__main__":`.'
        if isinstance(error, ModuleNotFoundError):
            hint = (
                f"Check the name, or install it for the Python that runs elsabro: {sys.executable}"
            )
        message = f"Cannot import {where}: {type(error).__name__}: {error}"
        raise BadInput("INVALID_CALL", message, hint) from error
    function: object = module
    for part in name.split("."):
        function = getattr(function, part, None)
    if not callable(function):
        hint = did_you_mean(name, vars(module)) or "Define it at the top level of that module."
        raise BadInput("INVALID_CALL", f"{where} has no function {name!r}.", hint)
    return function


def _load_module(name: str, root: Path) -> ModuleType:
    if str(root) not in sys.path:
        sys.path.append(str(root))
    return importlib.import_module(name)


def _load_file(path: Path) -> ModuleType:
    path = path.resolve()
    main = sys.modules["__main__"]
    if Path(getattr(main, "__file__", "")).resolve() == path:
        return main
    # The name changes with the file, so a long-lived process does not run yesterday's code.
    name = f"{path.stem}_{digest([path, path.stat().st_mtime_ns])}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            # Not the spec's loader, which would leave a __pycache__ in the workspace.
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


async def call(threads: Threads, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Await an async function; run a plain one in a thread."""
    is_async = type(function) is FunctionType and function.__code__.co_flags & inspect.CO_COROUTINE
    if is_async or inspect.iscoroutinefunction(function):  # which is slow, and knows more kinds
        return await function(*args, **kwargs)
    result = await threads.run(partial(function, *args, **kwargs))
    return await result if hasattr(result, "__await__") else result
