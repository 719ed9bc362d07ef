"""What must work in the sandbox with no settings. Packages come from files, not from a network."""

import zipfile

import pytest

PYTHON_AT_WORK = """
import http.server, multiprocessing, os, pty, threading, urllib.request

with multiprocessing.Pool(1) as pool:
    print(pool.map(abs, [-1]))
leader, follower = pty.openpty()
os.write(follower, b"terminal")
print(os.read(leader, 8).decode())
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.handle_request).start()
print(urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}/a.txt").read().decode())
"""


async def test_multiprocessing_a_terminal_and_a_server(repository):
    repository.commit({"work.py": PYTHON_AT_WORK})
    said = await repository.output(f"{repository.PYTHON} work.py")
    assert said.split() == ["[1]", "terminal", "first"]


async def test_gits_everyday_commands_though_the_user_signs_commits(repository, home):
    repository.workspace.git("remote", "add", "origin", "http://127.0.0.1:1/project.git")
    (home / ".gitconfig").write_text("[commit]\ngpgsign = true\n[tag]\ngpgsign = true\n")
    script = """set -e
        git switch -qc side; echo b > b.txt; git add .; git commit -qm Side; git tag -m One one
        git switch -q main; echo more >> a.txt; git stash -q; git merge -q side; git stash pop -q
        git commit -qam More; git rebase -q side; git blame -s a.txt > /dev/null; git gc -q
        git worktree add -q $TMPDIR/other side; git log --format=%s; git push origin main 2>&1 | head -3
    """
    said = await repository.output(script)
    assert said.split()[:3] == ["More", "Side", "Start"] and "no-pushing-from-the-sandbox" in said
    assert repository.workspace.git("log", "--format=%s").split() == ["More", "Side", "Start"]


async def test_in_place_in_a_linked_worktree_it_can_commit(repository, tmp_path):
    repository.workspace.git("worktree", "add", "-q", tmp_path / "linked")
    main, repository.root = repository.root, tmp_path / "linked"
    attempts = {
        "commit": "git commit -q --allow-empty -m Next",
        "hook": f"touch {main}/.git/hooks/a",
    }
    assert await repository.allowed(attempts, mode="inPlace") == {"commit"}


async def test_pip_installs_and_leaves_the_users_cache_alone(repository, home):
    with zipfile.ZipFile(home / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "print('imported')")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    python = repository.PYTHON
    script = f"{python} -m pip install -q --no-index -t target ~/*.whl && {python} target/tiny.py"
    assert await repository.output(script) == "imported"
    assert not (home / ".cache/pip").exists()


@pytest.mark.needs("opencode")  # which npm installs
async def test_npm_has_the_users_settings_without_their_logins(repository, home):
    (home / ".npmrc").write_text("save-exact=true\n//example.invalid/:_authToken=made-up\n")
    repository.commit(
        {"package.json": {}, "tiny/package.json": {"name": "tiny", "version": "1.0.0"}}
    )
    script = """set -e
        npm install --offline --no-audit --install-links ./tiny > /dev/null
        ls node_modules; cat $npm_config_userconfig; ! cat ~/.npmrc
    """
    assert (await repository.output(script)).split() == ["tiny", "save-exact=true"]


@pytest.mark.needs("chromium")
async def test_a_headless_browser(repository):
    repository.commit({"page.html": "<p id=a></p><script>a.innerText = 6 * 7</script>"})
    offline = "--host-resolver-rules='MAP * ~NOTFOUND'"
    script = f"chromium --headless --no-sandbox {offline} --dump-dom file://$PWD/page.html"
    assert ">42<" in await repository.output(script)


async def test_each_tools_cache_is_private_and_writable_unless_the_users_is_opened(
    repository, home
):
    (home / ".cargo").mkdir()
    (home / ".cargo/config.toml").write_text("[net]\n")
    names = "UV_CACHE_DIR PNPM_HOME CARGO_HOME GOPATH GOMODCACHE GOCACHE XDG_CACHE_HOME"
    attempts = {name: f'mkdir -p "${{{name}:?}}/new"' for name in names.split()}
    attempts["settings"] = "grep net $CARGO_HOME/config.toml && ! echo >> $CARGO_HOME/config.toml"
    assert await repository.allowed(attempts) == set(attempts)
    opened = {"sandbox": {"write": ["~/.cargo"]}}
    assert await repository.output("echo ${CARGO_HOME:-unset}", opened) == "unset"
