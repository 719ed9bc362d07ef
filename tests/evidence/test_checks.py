"""How checks run: their copies, dependencies, limits and repeats. The checks are shell scripts."""

import asyncio
import shutil

import pytest

import elsabro

RUNNER = """\
echo '<testsuite>' > junit.xml
for test in tests/*.sh; do
  sh "$test" && result= || { result='<failure/>'; status=1; }
  echo "<testcase name='$test'>$result</testcase>" >> junit.xml
done
echo '</testsuite>' >> junit.xml
exit ${status:-0}
"""
FEATURE = {"feature.txt": "on\n", "tests/feature.sh": "grep on feature.txt\n"}


def codes(evidence):
    return [flag.code for flag in evidence.flags]


@pytest.fixture
def start(repository):
    """Commit a project whose runner takes each `tests/*.sh` as a test, and writes JUnit XML."""

    def commit(first="true", **checks):
        files = {"run.sh": RUNNER, "tests/first.sh": first}
        repository.commit(files, **{"test": "sh run.sh", "junit": "junit.xml", **checks})

    return commit


async def test_no_change_runs_no_check_and_docs_raise_no_flag(repository, start, ledger):
    start(f"echo ran >> {ledger}")
    assert ((await repository.verify({})).verdict, ledger.lines) == ("unchanged", [])
    assert (await repository.verify({"README.md": "Hello"})).verdict == "verified"


async def test_work_that_needs_an_ignored_file_or_a_patched_dependency_fails(repository, start):
    start()
    repository.workspace.write("node_modules/lib", "off")
    tests = {"tests/a.sh": "cat key.local", "tests/b.sh": "grep on node_modules/lib"}
    evidence = await repository.verify({"key.local": "", "node_modules/lib": "on", **tests})
    assert (evidence.verdict, evidence.tests.broken) == ("failed", sorted(tests))


@pytest.mark.parametrize("patched", [False, True])
async def test_cleaning_the_checkout_in_the_night_gives_no_false_verdict(
    repository, start, patched
):
    start("grep user node_modules/lib")
    workspace = repository.workspace
    workspace.write("node_modules/lib", "user")
    changes = FEATURE | ({"node_modules/lib": "agent"} if patched else {})

    async with elsabro.open(workspace.root) as project:

        async def flow(ctx):
            await ctx.baseline()
            await ctx.step(repository.edit, ctx.cwd, changes)
            await ctx.step(shutil.rmtree, str(workspace / "node_modules"))
            await ctx.verify()

        run = await project.run(flow, mode="isolated")
        if patched:
            assert (run.error.code, run.verdict) == ("CHECKS_UNUSABLE", None)
            workspace.write("node_modules/lib", "user")
            run = await project.resume(run.id)
    assert run.verdict == "verified"


async def test_install_runs_in_the_copy_when_a_manifest_changed(repository, start):
    start(install="mkdir -p node_modules; cp package.json node_modules/lib")
    files = {"package.json": '{"dependencies": {"lib": "1"}}', "app.js": ""}
    evidence = await repository.verify(files | {"tests/lib.sh": "grep lib node_modules/lib"})
    assert [check.name for check in evidence.checks] == ["install", "test"]
    assert evidence.verdict == "verified"
    assert not (repository.workspace / "node_modules").exists()


async def test_an_install_that_never_works_is_no_fault_of_the_change(repository, start):
    start(install="echo No network; false")
    evidence = await repository.verify({"package.json": "{}"})
    assert (evidence.verdict, codes(evidence)) == ("attention", ["UNCHECKED"])


async def test_a_flaky_test_is_no_failure_and_a_new_one_is_flagged(repository, start, ledger):
    start()
    once = f"grep -q ran {ledger} || {{ echo ran >> {ledger}; false; }}"
    evidence = await repository.verify(FEATURE | {"tests/luck.sh": once})
    assert (codes(evidence), evidence.checks[0].status) == (["FLAKY"], "flaky")
    litter = "test -e seen || { touch seen; false; }"
    assert (await repository.verify({"tests/litter.sh": litter})).verdict == "failed"


async def test_other_checks_must_pass_or_complain_only_as_before(repository, start):
    start("true # TODO", others={"lint": "! grep -rn TODO tests"})
    assert codes(await repository.verify(FEATURE)) == ["STILL_RED"]
    assert (await repository.verify({"tests/b.sh": "# TODO"})).verdict == "failed"


async def test_changed_tests_without_per_test_results_are_unchecked(repository, start):
    start(junit=[])
    assert (await repository.verify(FEATURE)).verdict == "verified"
    assert codes(await repository.verify({"tests/first.sh": ":"})) == ["UNCHECKED"]


@pytest.mark.parametrize(
    ("gone", "junit", "flags"),
    [
        ("tests/second.sh", "junit.xml", ["TESTS_REMOVED"]),
        ("tests/second.sh", [], ["UNTESTED", "UNCHECKED"]),
        ("tests/unused.txt", "junit.xml", ["UNTESTED"]),
    ],
)
async def test_a_deleted_test_file_is_no_new_test(repository, start, gone, junit, flags):
    repository.workspace.write(gone, "true")
    start(junit=junit)
    assert codes(await repository.verify({"feature.txt": "on", gone: None})) == flags


async def test_a_project_can_say_what_counts_as_a_test(repository, start):
    repository.workspace.write("probes/all.sh", "true")
    start("sh probes/all.sh", testFiles=["/probes/"])
    files = {"feature.txt": "on", "probes/all.sh": "grep on feature.txt"}
    assert (await repository.verify(files)).verdict == "verified"
    assert codes(await repository.verify(files, test_files=["/tests/"])) == ["UNTESTED"]


async def test_code_that_begins_to_name_the_test_runner_is_unchecked(repository, start):
    start()
    evidence = await repository.verify(FEATURE | {"app.py": "import _pytest\n"})
    assert [(flag.code, flag.paths) for flag in evidence.flags] == [("UNCHECKED", ["app.py"])]


async def test_the_test_command_s_own_script_is_a_test_file(repository, start):
    start("test ! -e bug")
    evidence = await repository.verify({"bug": "", "run.sh": RUNNER.replace('sh "$test"', ":")})
    assert codes(evidence) == ["TESTS_WEAKENED", "TESTS_PROVE_NOTHING"]


async def test_settings_and_secrets_in_a_change_are_flagged(repository, start, monkeypatch):
    start()
    monkeypatch.setenv("SHOP_API_KEY", key := "not-a-real-key-1234")
    evidence = await repository.verify({".github/workflows/ci.yml": "", "README.md": key})
    assert [(flag.code, flag.paths) for flag in evidence.flags] == [
        ("SECRET", ["README.md"]),
        ("PROTECTED_PATH", [".github/workflows/ci.yml"]),
    ]


@pytest.mark.parametrize(
    ("checks", "said"),
    [
        ({"test": "no-such-runner"}, "cannot start"),
        ({"test": "sleep 600", "timeout": "100ms"}, "does not end"),
        ({"test": None}, "none was found"),
    ],
)
async def test_tests_that_cannot_be_run_fail_the_baseline(repository, start, checks, said):
    start(**checks)

    async def flow(ctx):
        await ctx.baseline()

    error = (await repository.run(flow)).error
    assert error.code == "CHECKS_UNUSABLE" and said in error.message


async def test_a_set_up_that_does_not_end_is_stopped(repository, start):
    start()
    repository.workspace.configure(workspace={"setup": "sleep 20"}, checks={"timeout": "100ms"})

    async def flow(ctx):
        await ctx.shell("true")

    error = (await repository.run(flow)).error
    assert error.code == "SETUP_FAILED" and "did not end" in error.message
    assert "checks.timeout" in error.hint


async def test_a_failed_check_is_run_again_with_no_other_running(repository, start, tmp_path):
    (running := tmp_path / "running").mkdir()
    fails_once = "test ! -e once.md || test -e {0}/$(cat once.md) || ! touch {0}/$(cat once.md)"
    is_alone = f"own=$(mktemp -p {running}); sleep .2; set -- {running}/*; rm $own; test $# = 1"
    start(f"{fails_once.format(tmp_path)} || exit 1; {is_alone}", parallel=3)

    async def flow(ctx, name: str):
        await ctx.step(repository.edit, ctx.cwd, {"once.md": name})
        await ctx.verify()

    async with elsabro.open(repository.workspace.root) as project:
        runs = await asyncio.gather(*(project.run(flow, {"name": n}, branch=True) for n in "abc"))
    assert [run.evidence.checks[0].status for run in runs] == ["flaky"] * 3


async def test_runs_share_a_baseline_and_keep_to_the_limit(repository, start, ledger, tmp_path):
    busy = tmp_path / "busy"
    start(f"ls | xargs >> {ledger}; mkdir {busy} && sleep .1 && rmdir {busy}", parallel=1)

    async def flow(ctx, name: str):
        await ctx.step(repository.edit, ctx.cwd, {f"{name}.md": ""})
        await ctx.verify()

    async with elsabro.open(repository.workspace.root) as project:
        runs = await asyncio.gather(*(project.run(flow, {"name": n}, branch=True) for n in "abc"))
    assert [run.evidence.checks[0].status for run in runs] == ["passed"] * 3
    assert sorted(line.count(".md") for line in ledger.lines) == [0, 1, 1, 1]


@pytest.mark.parametrize("mode", ["isolated", "inPlace"])
@pytest.mark.parametrize(
    ("later", "verdict"),
    [("mkdir .cache; echo '*' > .cache/.gitignore", "verified"), ("echo >> feature.txt", None)],
)
async def test_evidence_belongs_to_its_files(repository, start, mode, later, verdict):
    start("touch litter")

    async def flow(ctx):
        await ctx.step(repository.edit, ctx.cwd, FEATURE)
        assert (await ctx.verify()).verdict == "verified"
        await ctx.shell(later)

    run = await repository.run(flow, mode=mode)
    assert (run.status, run.verdict, run.evidence is None) == ("COMPLETE", verdict, not verdict)
    assert not (repository.workspace / "litter").exists()


async def test_nothing_waits_for_a_person(repository, start, monkeypatch):
    start(test='test "$CI" = true && ! test -t 0 && ! read line')
    for name in ("EDITOR", "GIT_EDITOR", "GIT_PAGER", "GIT_ASKPASS"):
        monkeypatch.setenv(name, "sleep 600 #")
    monkeypatch.delenv("CI", raising=False)
    asks = "printf 'protocol=https\\nhost=example.invalid\\n' | git credential fill"

    async def flow(ctx):
        await ctx.shell(
            f"git commit --amend --allow-empty && git -p log && ! {asks}", timeout="30s"
        )
        return (await ctx.baseline()).passed

    run = await repository.run(flow)
    assert run.output is True, run.error
