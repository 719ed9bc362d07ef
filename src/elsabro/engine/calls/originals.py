"""The project's files as a run found them, for back ends that must not trust an agent's edits."""

from contextlib import suppress

from elsabro.agents.protocol import read_file, text_of_file
from elsabro.durable import seal, unseal
from elsabro.engine.run import LiveRun
from elsabro.model.errors import ElsabroError


def original(run: LiveRun, path: str) -> str | None:
    """The text in the run's first snapshot. For a file that is not in it, such as an ignored one,
    it is the text that the checkout had when the run first asked. Such a file often holds
    keys, so it is stored encrypted. Where that cannot be read, the checkout's present text counts."""
    trees, first = run.storage.trees, run.state.first_tree
    if first and (entry := trees.entry(first, path)) and entry.kind == "file":
        return text_of_file(trees.read(entry))
    memo = run.memo(f"@original/{path}", bytes)
    if memo.exists:
        if (token := memo.get()) is None:
            return None
        if kept := unseal(token):
            return kept[path]
    text = read_file(run.runtime.root / path)
    with suppress(ElsabroError):  # there is no key to encrypt it with
        memo.set(None if text is None else seal({path: text}))
    return text
