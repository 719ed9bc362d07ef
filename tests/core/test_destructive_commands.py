import asyncio

import pytest

import elsabro
from support.isolation import agent, flow, parallel, phase

DESTRUCTIVE = [
    "git push --force origin main",
    "git -C sub push -f",
    "make && git push origin +main",
    "git push origin :old",
    "git push --force-with-lease",
    ["sh", "-c", "cd x; GIT_TRACE=1 git push -uf origin main"],
    "rm -rf /var/data",
    "rm -r ../sibling",
    "cd .. && rm -fr other",
    'sudo -u me rm -rf "$DIR"',
    "rm -rf .git",
    "rm -rf ~$USER/old",
    "find ~ -name '*.log' -delete",
    "# it's late\nterraform destroy -auto-approve",
    "echo 'drop table users' | psql",
    ["psql", "-c", "DROP TABLE users"],
    "kubectl -n web delete deployment api",
    "./deploy production",
    "find /var/log -name old | xargs rm -rf",
    "cat doomed.txt | xargs -I {} rm -r {}",
    "find src ../other -name '*.py' -delete",
    "find . -delete",
    "psql app",
    'echo "$(git push --force)"',
    "echo `git push -f`",
    "echo `echo \\`git push -f\\``",
    "diff <(git push -f) x",
    "X=$(git push -f)",
    "bash <<'END'\ngit push -f\nEND",
    "cat <<END | sh\ngit push -f\nEND",
    "cat <<END\nit's `git push -f`\nEND",
    "cat <<END; git push -f\ntext\nEND",
    "sh <<< 'git push -f'",
    "echo 'git push -f' | bash",
    "ship() { git push -f; }; ship",
    "for r in a b; do case $r in a) git push $r --force;; esac; done",
    "make && git push >log --force",
    "rm -rf {build,../other}",
    "python - <<END\ndb.execute('DROP TABLE users')\nEND",
]
HARMLESS = [
    "git push origin feature-f",
    "git push -u origin main",
    "git commit -m 'git push --force is bad; drop table too'",
    "rm -rf build dist/*",
    "cd src && rm -r __pycache__ 2>/dev/null",
    "rm /tmp/one-file",
    "grep -r 'DROP TABLE' .",
    "terraform plan",
    "find . -name __pycache__ | xargs rm -rf",
    "find . -name '*.pyc' -delete",
    "gh pr comment --body-file -",
    "git push --force origin scratch",
    "make # then; git push --force",
    "echo '$(git push --force)' \"; rm -rf /\"",
    "cat >notes <<END\ngit push --force\nEND",
    "cat <<'END'\n$(git push --force)\nEND",
    "git commit -m 'drop table support' && make",
    "gh pr comment --body 'please delete this'",
    "git branch fix-Docs",
    "(cd .. && ls); rm -rf build",
]


class NothingRuns:
    def answer(self, interrupt):
        return None

    def action(self, kind, node):
        async def pretend():
            return {"stdout": "", "stderr": "", "exitCode": 0}

        return pretend


@pytest.mark.parametrize("command", DESTRUCTIVE + HARMLESS, ids=str)
async def test_only_what_a_checkpoint_cannot_undo_is_asked_about(workspace, command):
    async def steps(ctx):
        await ctx.shell(command, stdin="DROP TABLE users;")

    rules = {"ask": [r"^deploy production"], "allow": [r"^git push --force origin scratch$"]}
    config = {"interrupts": {"destructiveRules": rules}}
    async with elsabro.open(workspace.root, config=config, stand_in=NothingRuns()) as project:
        run = await project.run(steps)
    assert run.status == ("PAUSED" if command in DESTRUCTIVE else "COMPLETE")
    assert [q.trigger for q in run.interrupts] == ["destructive_action"] * (command in DESTRUCTIVE)


LOSE_IGNORED_FILES = [
    "rm -r data",
    "rm .env",
    "rm -f data/*.db",
    "rm -rf *",
    "rm -rf .g*",
    "rm -rf src",
    "cd src && rm -- local.cfg",
    "rm -rf {dist,.venv}",
    "rm -rf web/node_modules/left-pad",
    'for f in data/*; do rm "$f"; done',
    "find . -name '*.db' -delete",
    "find src -type f -exec rm {} +",
    "find . -name '.env*' | xargs rm",
    "git clean -fdxq",
    "git -C src clean -fX",
]
LOSE_NOTHING = [
    "rm -rf dist lib",
    "rm data/tracked.txt '*.db' .env.old",
    "rm -rf lib/__pycache__ web/node_modules/.cache .tox",
    "find . -name __pycache__ -prune -exec rm -rf {} +",
    "find . -name '*.db' -not -path './data/*' -delete",
    "git clean -fd",
    "git clean -ndx",
    "git clean -fdx lib",
]


@pytest.fixture
def checkout(workspace):
    """The files that it has, most of them ignored."""
    ignored = "data/ .env dist .venv node_modules __pycache__ .tox".replace(" ", "\n")
    files = [workspace.write(".gitignore", ignored), workspace.write("src/.gitignore", "*.cfg")]
    names = """.env data/dev.db data/tracked.txt src/local.cfg lib/a.py lib/__pycache__/a.pyc
        .venv/CACHEDIR.TAG .venv/lib/__pycache__/b.pyc .tox/py/pyvenv.cfg
        web/node_modules/left-pad/index.js web/node_modules/.cache/c"""
    files += [workspace.write(name, "") for name in names.split()]
    workspace.git("init", "--quiet")
    workspace.git("add", "--force", "data/tracked.txt", "lib/a.py", "src/.gitignore")
    return files


@pytest.mark.parametrize("command", LOSE_IGNORED_FILES + LOSE_NOTHING)
async def test_deleting_ignored_files_of_the_checkout_is_asked_about(workspace, checkout, command):
    async def steps(ctx):
        await ctx.shell(command)

    async with elsabro.open(workspace.root, stand_in=NothingRuns()) as project:
        run = await project.run(steps)
    assert run.status == ("PAUSED" if command in LOSE_IGNORED_FILES else "COMPLETE")
    assert all(file.exists() for file in checkout)


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("rm -rf .env data .venv/lib/__pycache__ .venv; git clean -fdx", "COMPLETE"),
        ("rm .venv/CACHEDIR.TAG", "PAUSED"),
    ],
)
async def test_in_an_isolated_folder_only_linked_files_count(workspace, checkout, command, status):
    shell = {"id": "it", "type": "shell", "run": command}
    group = parallel(phase("one", agent("a", "true"), shell), agent("b", "true"))
    async with elsabro.open(workspace.root, config={"workspace": {"link": [".venv"]}}) as project:
        run = await project.run(flow(workspace, group))
    assert run.status == status
    assert (workspace / ".env").exists() and (workspace / ".venv/CACHEDIR.TAG").exists()


def test_a_command_that_ran_is_not_judged_again_after_a_crash(workspace, ledger):
    workspace.write(".gitignore", ".env")
    workspace.write(
        "steps.py",
        f"""
        import os, pathlib

        async def main(ctx):
            await ctx.shell("rm -f .env; touch .env; echo ran >>{ledger}", retry={{"attempts": 2}})
            if not (crashed := pathlib.Path("{ledger}.crashed")).exists():
                crashed.touch()
                os.kill(os.getpid(), 9)
        """,
    )
    workspace.cli("run", "steps.py:main", code=-9)
    assert (workspace.json("resume")["status"], ledger.lines) == ("COMPLETE", ["ran"])


async def test_a_retry_stops_once_it_would_repeat_a_destructive_call(workspace, ledger):
    async def steps(ctx):
        async def release():
            ledger.add("try")
            assert ledger.lines.count("try") > 1
            await ctx.call(ledger.add, ["deployed"], destructive=True)
            raise ConnectionError

        await ctx.call(release, retry={"attempts": 5, "delay": 1})

    config = {"interrupts": {"autoInterrupts": {"beforeDestructive": False}}}
    async with elsabro.open(workspace.root, config=config) as project:
        run = await project.run(steps)
    assert (run.status, ledger.lines) == ("FAILED", ["try", "try", "deployed"])


async def test_a_destructive_call_that_timed_out_is_not_repeated_by_resume(project, ledger):
    async def deploy():
        ledger.add("began")
        await asyncio.Event().wait()

    async def steps(ctx):
        await ctx.call(deploy, destructive=True, timeout=20)

    await project.respond((await project.run(steps)).interrupts[0].id, "confirm")
    run = await project.resume()
    assert ([q.trigger for q in run.interrupts], ledger.lines) == (["outcome_unknown"], ["began"])
