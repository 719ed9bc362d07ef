"""The Claude Code plugin: its files, and installing them."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from elsabro.model.errors import ElsabroError

FOLDER = Path(__file__).parent / "files"

_HOOK = "elsabro plugin hook"


def install(claude: str) -> Path:
    """Install a copy whose hooks name this very Python, so that `elsabro` need not be on PATH.

    `claude` is the path of Claude Code.
    """
    import platformdirs

    copy = Path(platformdirs.user_data_dir("elsabro")) / "plugin"
    shutil.copytree(FOLDER, copy, dirs_exist_ok=True)
    hooks = copy / "hooks" / "hooks.json"
    pinned = f"{shlex.quote(sys.executable)} -P -m {_HOOK}"
    hooks.write_text(hooks.read_text().replace(json.dumps(_HOOK), json.dumps(pinned)))
    # Claude Code keeps a copy of its own by version, so an earlier one must go first.
    _claude(claude, "uninstall", "elsabro@elsabro", check=False)
    _claude(claude, "marketplace", "add", str(copy))
    _claude(claude, "install", "elsabro@elsabro")
    return copy


def _claude(claude: str, *words: str, check: bool = True) -> None:
    done = subprocess.run(
        [claude, "plugin", *words], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if check and done.returncode:
        raise ElsabroError(
            "COMMAND_FAILED",
            f"`claude plugin {shlex.join(words)}` failed: {(done.stderr or done.stdout).strip()}",
            'Or start it with `claude --plugin-dir "$(elsabro plugin path)"`.',
        )
