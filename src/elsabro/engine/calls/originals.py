"""The project's files as a run found them, for back ends that must not trust an agent's edits."""

from elsabro.agents.protocol import read_file, text_of_file
from elsabro.engine.run import LiveRun
from elsabro.model.agents import ORIGINAL_FILES


def original(run: LiveRun, path: str) -> str | None:
    """The text in the run's first snapshot. For a file that is not in it, such as an ignored one,
    it is the text that the checkout had when the run first asked."""
    trees, first = run.storage.trees, run.state.first_tree
    if first and (entry := trees.entry(first, path)) and entry.kind == "file":
        return text_of_file(trees.read(entry))
    memo = run.memo(ORIGINAL_FILES + path, str)
    if not memo.exists:
        memo.set(read_file(run.runtime.root / path))
    return memo.get()
