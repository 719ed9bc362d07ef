"""The credentials that every sandbox hides, and the devices that every one allows."""

import glob
import os
import sys
from functools import cache

import platformdirs

_IN_HOME = (
    *(".ssh", ".gnupg", ".netrc", ".git-credentials", ".password-store", ".pki", ".vault-token"),
    *(".aws", ".azure", ".kube", ".oci", ".boto", ".s3cfg", ".docker/config.json", ".fly"),
    *(".terraformrc", ".terraform.d/credentials.tfrc.json", ".pulumi/credentials.json"),
    *(".pgpass", ".my.cnf", ".npmrc", ".pypirc", ".gem/credentials", ".env"),
    *(".cargo/credentials", ".cargo/credentials.toml", ".cache/huggingface/token"),
    *(".claude.json", ".claude/.credentials.json", ".codex/auth.json"),
    *(".gemini/oauth_creds.json", ".gemini/.env", ".local/share/opencode/auth.json"),
    *(".bash_history", ".zsh_history", ".psql_history", ".local/share/keyrings"),
    *(".local/share/kwalletd", ".mozilla", ".thunderbird", "snap/firefox", "snap/chromium", ".var"),
    *("Library/Cookies", "Library/Safari", "Library/Application Support/Google/Chrome"),
    *("Library/Application Support/Firefox", "Library/Application Support/BraveSoftware"),
    "Library/Application Support/Microsoft Edge",
)
_IN_CONFIG = (
    *("git/credentials", "gh", "hub", "glab-cli", "github-copilot", "gcloud", "doctl", "rclone"),
    *("op", "sops", "containers/auth.json", "pypoetry/auth.toml", "temporalio", "mozilla"),
    *("google-chrome", "chromium", "BraveSoftware", "microsoft-edge", "vivaldi", "opera"),
)
_NAMED_BY = {
    **dict.fromkeys(("GNUPGHOME", "NETRC", "GH_CONFIG_DIR", "KUBECONFIG", "PGPASSFILE"), ""),
    **dict.fromkeys(("AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS"), ""),
    **dict.fromkeys(("CLOUDSDK_CONFIG", "AZURE_CONFIG_DIR"), ""),
    "DOCKER_CONFIG": "/config.json",
    "CARGO_HOME": "/credentials.toml",
    "CLAUDE_CONFIG_DIR": "/.credentials.json",
    "CODEX_HOME": "/auth.json",
}
"""Variables that move credentials, each with the rest of the path."""

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts")
_GRAPHICS = ("dri", "kfd", "dxg", "nvidia*")
_SOCKETS = (
    *("/var/run/docker.sock", "/run/podman/podman.sock", "/run/containerd/containerd.sock"),
    *("~/.docker/run/docker.sock", "$XDG_RUNTIME_DIR/docker.sock", "$XDG_RUNTIME_DIR/bus"),
    *("$XDG_RUNTIME_DIR/podman/podman.sock", "/tmp/tmux-*/*", "/tmp/.X11-unix/X*"),
    "$SSH_AUTH_SOCK",
)


def hidden() -> list[str]:
    """The places of credentials, resolved. One that is empty today may hold some tomorrow."""
    home = os.path.realpath(os.path.expanduser("~"))
    config = os.path.realpath(os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config")
    paths = [
        *(f"{home}/{name}" for name in _IN_HOME),
        *(f"{config}/{name}" for name in _IN_CONFIG),
        *(os.environ[name] + rest for name, rest in _NAMED_BY.items() if os.environ.get(name)),
        platformdirs.user_config_dir("elsabro"),
    ]
    if sys.platform == "linux":
        paths.append("/dev")  # where root could read every file from the disk itself
    return [os.path.realpath(p) if os.access(p, os.F_OK) else os.path.abspath(p) for p in paths]


@cache
def devices() -> tuple[str, ...]:
    """The writable paths that hold nobody's files."""
    found = [path for name in (*_DEVICES, *_GRAPHICS) for path in glob.glob(f"/dev/{name}")]
    # A browser's own sandbox writes to /proc/self. Root could set up the kernel there.
    return (*found, "/proc") if sys.platform == "linux" and os.geteuid() else tuple(found)


def open_sockets() -> list[str]:
    """This user's sockets through which a process could have another act outside the sandbox."""
    patterns = (os.path.expanduser(os.path.expandvars(pattern)) for pattern in _SOCKETS)
    return [path for pattern in patterns for path in glob.glob(pattern) if os.access(path, os.W_OK)]
