"""Faults that the model-based test has found, each in its smallest form."""

import elsabro

ASK = {"id": "ask", "type": "approval"}


async def test_restoring_a_forks_first_checkpoint_keeps_a_persons_edits(
    project, workspace, tmp_path
):
    await project.run(workspace.write("flow.json", {"nodes": [ASK]}))
    (newest,) = await project.checkpoints.list(limit=1)
    await project.checkpoints.fork(newest.checkpoint_id, tmp_path / "fork")
    (tmp_path / "fork/mine.txt").write_text("mine")
    async with elsabro.open(tmp_path / "fork") as fork:
        (first,) = await fork.checkpoints.list()
        restored = await fork.checkpoints.restore(first.checkpoint_id)
    assert restored.kept == ["mine.txt"]
    assert (tmp_path / "fork/mine.txt").read_text() == "mine"
