import shutil

import pytest

from support.receivers import GitHub, json_server

pytestmark = [pytest.mark.anyio, pytest.mark.needs("gh")]

TITLE = "--web $(touch x) `y` <b>"


async def test_each_task_gets_one_pull_request_however_often(morning, cli, tmp_path, monkeypatch):
    await morning.night((TITLE, "touch a.md", {"number": 7}), ("Next", "touch b.md", {"after": 7}))
    assert (await cli.refusal("land", "--pr"))["code"] == "NO_REMOTE"
    remote, only_git = tmp_path / "remote.git", tmp_path / "bin"
    morning.git("clone", "-q", "--bare", "--single-branch", ".", remote)
    morning.git("remote", "add", "origin", remote)

    only_git.mkdir()
    (only_git / "git").symlink_to(shutil.which("git"))
    with monkeypatch.context() as patched:
        patched.setenv("PATH", str(only_git))
        assert "elsabro/next into elsabro/web-touch-x-y-b" in (await cli("land", "--pr")).stdout

    github = GitHub()
    with json_server(github) as port:
        for name, value in github.env(port).items():
            monkeypatch.setenv(name, value)
        once = await cli.json("land", "--pr")
        first, second = github.pulls
        assert (first["title"], first["baseRefName"]) == (TITLE, "main")
        assert second["baseRefName"] == first["headRefName"]
        assert first["body"].startswith("Closes #7.") and "**verified**" in first["body"]
        assert "@bob" not in first["body"] and "Fixes \\#99" in first["body"]

        morning.commit_to("elsabro/next", "by-hand.md", "mine\n")
        first["state"] = "MERGED"
        twice = await cli.json("land", "--pr")

    assert len(github.pulls) == 2 and second["baseRefName"] == "main"
    for done in (once, twice):
        assert [one["url"] for one in done["pushed"]] == [first["url"], second["url"]]
    assert "by-hand.md" in morning.git("--git-dir", remote, "ls-tree", "elsabro/next")
    assert morning.subjects() == ["Begin"]
