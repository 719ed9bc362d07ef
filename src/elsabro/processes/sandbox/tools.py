"""The variables with which package managers, compilers and git work inside a sandbox.

They get caches of their own, since what lies in the user's is later run outside the sandbox.
"""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from elsabro.processes.sandbox.policy import Policy

_CACHES = {
    "XDG_CACHE_HOME": ("cache", "~/.cache"),
    "XDG_STATE_HOME": ("state", "~/.local/state"),
    "PIP_CACHE_DIR": ("pip", "~/.cache/pip"),
    "UV_CACHE_DIR": ("uv", "~/.cache/uv"),
    "UV_TOOL_DIR": ("uv-tools", "~/.local/share/uv/tools"),
    "npm_config_cache": ("npm", "~/.npm"),
    "PNPM_HOME": ("pnpm", "~/.local/share/pnpm"),
    "YARN_CACHE_FOLDER": ("yarn-classic", "~/.cache/yarn"),
    "YARN_GLOBAL_FOLDER": ("yarn", "~/.yarn/berry"),
    "BUN_INSTALL_CACHE_DIR": ("bun", "~/.bun/install/cache"),
    "CARGO_HOME": ("cargo", "~/.cargo"),
    "GOPATH": ("go", "~/go"),
    "GOMODCACHE": ("go-modules", "~/go/pkg/mod"),
    "GOCACHE": ("go-build", "~/.cache/go-build"),
    "GRADLE_USER_HOME": ("gradle", "~/.gradle"),
    "NUGET_PACKAGES": ("nuget", "~/.nuget/packages"),
    "CCACHE_DIR": ("ccache", "~/.cache/ccache"),
}
"""For each variable, the name of the private folder, and where the user's is by default."""

_BORROWED = {
    "XDG_CACHE_HOME": ("ms-playwright", "Cypress"),
    "CARGO_HOME": ("config.toml", "config"),
}
"""Entries of the user's folder that the private one links to: browsers, and settings."""

_NPM_LOGIN = re.compile(rb"(?im)^.*(_auth|_password|:username|:keyfile|://[^/\s]*@).*$")
_NO_PUSHING = Path(__file__).with_name("no_pushing.gitconfig")


def caches(policy: Policy, private: Path) -> dict[str, str]:
    """Point each tool at a folder in `private`, unless the policy opens the user's own."""
    # A hard link would let a change to the cache reach an environment of the user's.
    env = {"UV_LINK_MODE": "copy"} if sys.platform == "linux" else {}
    for variable, (name, default) in _CACHES.items():
        own = os.path.expanduser(os.environ.get(variable) or default)
        if policy.can_write(own):
            continue
        env[variable] = f"{private}/{name}"
        for entry in _BORROWED.get(variable, ()):
            if os.path.exists(f"{own}/{entry}") and not os.path.islink(env[variable]):
                with suppress(OSError):  # it is there already
                    os.makedirs(env[variable], exist_ok=True)
                    os.symlink(f"{own}/{entry}", f"{env[variable]}/{entry}")
    return env


def npm_settings(policy: Policy, temp: Path) -> dict[str, str]:
    """Give npm a copy of a hidden `.npmrc` without its logins, since it may name the registry."""
    own = Path.home() / ".npmrc"
    if not os.path.isfile(own) or policy.can_read(os.path.realpath(own)):
        return {}
    (temp / ".npmrc").write_bytes(_NPM_LOGIN.sub(b"", own.read_bytes()))
    is_moved = any(name.lower() == "npm_config_userconfig" for name in os.environ)
    return {} if is_moved else {"npm_config_userconfig": str(temp / ".npmrc")}


def git_settings(count: str, repository: Path | None) -> dict[str, str]:
    """Keep git from asking for keys that are hidden, and from pushing out of `repository`.

    `count` says how many settings the environment has already.
    """
    settings = {"commit.gpgSign": "false", "tag.gpgSign": "false", "credential.helper": ""}
    if repository:
        pattern = re.sub(r"[\\*?\[]", r"\\\g<0>", str(repository)).replace("\n", "?")
        settings[f"includeIf.gitdir:{pattern}/.git.path"] = str(_NO_PUSHING)
    first = int(count) if count.isdecimal() else 0
    added = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (key, value) in enumerate(settings.items(), first):
        added |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return added


def unused_git_settings(withheld: Iterable[str]) -> dict[str, str]:
    """Stand-ins for the numbered settings that are withheld. Git refuses to start at a gap."""
    found = (re.fullmatch(r"GIT_CONFIG_(?:KEY|VALUE)_(\d+)", name) for name in withheld)
    pair = {"KEY": "elsabro.withheld", "VALUE": "true"}
    return {f"GIT_CONFIG_{part}_{m[1]}": pair[part] for m in found if m for part in pair}
