"""Any three trees merge without losing what the favoured side did."""

import random

from elsabro.workspace.merge import merge_trees
from elsabro.workspace.trees import Content, is_leaf

PATHS = ["a", "a/a", "a/b", "a/a/a", "b", "b/a", "c"]


async def test_whatever_the_trees_each_sides_edits_stand_unless_they_conflict(project):
    folder, dice = project.runtime.checkout, random.Random(0)
    trees, empty = folder.storage.trees, (await folder.scan(project.settings)).tree

    def edited(tree, times):
        for _ in range(times):
            path = dice.choice(PATHS)
            text = f"{path} {dice.randrange(3)}\n"  # unlike any other path's, so never a rename
            tree = trees.edit(tree, {path: dice.choice([None, Content(text.encode())])})
        return tree

    def leaves(tree):
        return {path: e for path in PATHS if is_leaf(e := trees.entry(tree, path))}

    clean = 0
    for _ in range(60):
        base = edited(empty, 4)
        sides = {"ours": edited(base, 2), "theirs": edited(base, 2)}
        for favour in sides:
            merged, conflicts = merge_trees(trees, base, *sides.values(), favour)
            clean += not conflicts
            was, now = leaves(base), leaves(merged)
            for path in PATHS:
                versions = {side: leaves(tree).get(path) for side, tree in sides.items()}
                disputed = any(f"{path}/".startswith(f"{c.path}/") for c in conflicts)
                changed = [entry for entry in versions.values() if entry != was.get(path)]
                expected = versions[favour] if disputed else [*changed, was.get(path)][0]
                assert now.get(path) == expected, path
    assert 20 < clean < 110
