import pytest

from elsabro.workspace import dependencies
from support import Workspace


class Pooled(Workspace):
    """A workspace with the record of its copies."""

    def __init__(self, root, checkout):
        super().__init__(root)
        self.record = root.with_name(f"{root.name}.record")
        self._checkout = checkout.root

    def sync(self, *paths, source=None):
        origin = source.root if source else self._checkout
        dependencies.sync(origin, self.root, paths, self.record, self._checkout)
        return self

    def release(self):
        dependencies.release(self.root, self.record)

    def move(self, name):
        self.root = self.root.rename(self.root.with_name(name))

    def carry_back(self, parent, *paths):
        dependencies.carry_back(self.root, parent.root, paths, self.record)


@pytest.fixture
def checkout(workspace):
    return workspace


@pytest.fixture
def pooled(checkout, tmp_path):
    return lambda name="pooled": Pooled(tmp_path / name, checkout)


@pytest.fixture
def contents():
    """Reads all beneath a folder: a file's text, a link's target, or None for a folder."""

    def read(path):
        if path.is_symlink():
            return path.readlink()
        return None if path.is_dir() else path.read_text()

    return lambda top: {str(path.relative_to(top)): read(path) for path in top.rglob("*")}
