"""The little that snapshots need to know of a user's git repository. Nothing here writes to it."""

import os
from contextlib import suppress

from msgspec import structs

from elsabro.workspace.gitconfig import GitConfig, read_small
from elsabro.workspace.ignore import BYTE_ORDER_MARK, Layer, ignores, outward
from elsabro.workspace.stamps import stamp_of
from elsabro.workspace.untrusted import NO_FETCHING

_CONFIG_VARIABLES = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_")


class Repository:
    """The one whose `.git`, a folder or a file that points to one, is in `top`."""

    def __init__(self, top: bytes) -> None:
        self.top = top
        self._own = os.path.join(top, b".git")
        if (pointer := read_small(self._own)).startswith(b"gitdir: "):
            self._own = os.path.join(top, pointer.removeprefix(b"gitdir: ").strip())
        self._common = os.path.join(self._own, read_small(self._own + b"/commondir").strip())
        self._excludes = os.path.join(self._common, b"info/exclude")
        self._config = GitConfig(self._own, self._common, self._git)
        self._tracked: set[bytes] | None = None
        self._excludes_file = b""
        self._ignore_case = False
        self.index_version: tuple[int, ...] = ()
        """What tells the index, as of the last `refresh`, from any other."""

    def exists(self) -> bool:
        """Whether git would take its `.git` for a repository."""
        return os.path.lexists(self._own + b"/HEAD")

    def refresh(self) -> None:
        """Take notice of changes to the settings and the index."""
        settings = self._config.settings()
        self._excludes_file = os.path.join(self.top, settings.excludes_file)
        self._ignore_case = settings.ignore_case
        version: tuple[int, ...] = ()
        with suppress(OSError):
            version = (*stamp_of(os.stat(self._own + b"/index")), settings.ignore_case)
        if version != self.index_version:
            self.index_version, self._tracked = version, None

    def excludes(self) -> bytes:
        return read_small(self._excludes, follow=True).removeprefix(BYTE_ORDER_MARK)

    def first_layer(self, base: bytes = b"", lead: bytes = b"") -> Layer:
        """The rules of `core.excludesFile`, and after them those of `info/exclude`."""
        texts = filter(None, (read_small(self._excludes_file, follow=True), self.excludes()))
        return Layer(b"\n".join(texts), base, lead, self._ignore_case, is_first=True)

    def head(self) -> str | None:
        """The commit that is checked out."""
        head = read_small(self._own + b"/HEAD").strip()
        if head.startswith(b"ref: "):
            ref = head.removeprefix(b"ref: ")
            head = read_small(os.path.join(self._common, ref)).strip()
            if not head:
                packed = read_small(os.path.join(self._common, b"packed-refs"))
                head = packed[: packed.find(b" %s\n" % ref) + 1].rpartition(b"\n")[2].strip()
        return head.decode(errors="replace") or None

    def sources(self, root: bytes) -> list[bytes]:
        """Its files that have a say in what is covered in `root`, and do not lie in it."""
        above = [outer + b"/.gitignore" for outer in self.above(root)]
        return [
            self._own + b"/index",
            self._excludes,
            self._excludes_file,
            *self._config.files,
            *above,
        ]

    def above(self, root: bytes) -> list[bytes]:
        """Its folders around `root`, outermost first."""
        return [outer for outer in outward(root) if len(self.top) <= len(outer) < len(root)][::-1]

    def tracks(self, place: bytes) -> bool:
        """Whether the index has this absolute path, or one beneath it."""
        fold = bytes.lower if self._ignore_case else bytes
        if self._tracked is None:
            files = fold(self._git("ls-files", "-z")).split(b"\0") if self.index_version else []
            folders = {path.rpartition(b"/")[0] for path in files}
            self._tracked = {*files, *(outer for inner in folders for outer in outward(inner))}
        return fold(place[len(self.top) + 1 :]) in self._tracked

    def _git(self, *arguments: str) -> bytes:
        """Nothing if git is not installed, or does not take this for a repository."""
        import subprocess

        environment = {k: v for k, v in os.environ.items() if k.startswith(_CONFIG_VARIABLES)}
        environment |= {"PATH": os.environ.get("PATH", os.defpath), "GIT_OPTIONAL_LOCKS": "0"}
        environment |= NO_FETCHING
        places = [b"--git-dir", self._own, b"--work-tree", self.top]
        with suppress(OSError):
            return subprocess.run(
                ["git", "-c", "core.fsmonitor=false", *places, *arguments],
                cwd=self.top,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                start_new_session=True,  # Ctrl-C must not pass for an empty index
            ).stdout
        return b""


def repository_around(root: bytes) -> Repository | None:
    """The repository that `root` is, or is a part of. One that ignores `root` does not count."""
    for top in outward(root):
        if os.path.lexists(top + b"/.git"):
            repository = Repository(top)
            if top == root:
                return repository
            layers = [
                structs.replace(layer, base=_base(root, top, layer), lead=b"")
                for layer in rules_above(repository, root)
            ]
            return None if ignores(layers, root[len(top) + 1 :], True) else repository
    return None


def _base(root: bytes, top: bytes, layer: Layer) -> bytes:
    return (root + b"/")[len(top) + 1 : len(root) + 1 - len(layer.lead)]


def rules_above(repository: Repository, root: bytes) -> list[Layer]:
    """The rules that reach `root` from the folders above it, outermost first."""
    folders = repository.above(root)
    if not folders:
        return []
    repository.refresh()
    leads = [root[len(outer) + 1 :] + b"/" for outer in folders]
    first = repository.first_layer(lead=leads[0])
    texts = [read_small(outer + b"/.gitignore") for outer in folders]
    return [
        first,
        *(
            Layer(text, b"", lead, first.ignore_case)
            for text, lead in zip(texts, leads, strict=True)
            if text
        ),
    ]
