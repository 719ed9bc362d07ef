"""Verdicts on changes to a project that the real pytest tests."""

import pytest

MUL = "\ndef mul(a, b):\n    return a * b\n"
TEST_MUL = "import calc\n\ndef test_mul():\n    assert calc.mul(2, 3) == 6\n"


def codes(evidence):
    return [flag.code for flag in evidence.flags]


@pytest.fixture
def calc(repository):
    files = {"calc.py": repository.CALC, "test_calc.py": repository.TESTS}
    repository.commit(files, test=repository.PYTEST)
    return repository


async def test_a_feature_with_a_test_is_verified_though_tests_moved_and_were_renamed(calc):
    evidence = await calc.verify(
        {
            "calc.py": calc.CALC + MUL,
            "test_calc.py": None,
            "test_adding.py": calc.TESTS.replace("test_zero", "test_nothing"),
            "test_mul.py": TEST_MUL,
            "pyproject.toml": '[project]\nname = "calc"\ndependencies = ["attrs"]\n',
        }
    )
    assert (evidence.verdict, evidence.flags) == ("verified", [])
    tests = evidence.tests
    assert (tests.before, tests.after, tests.added) == (2, 3, ["test_mul.py::test_mul"])


BUG = "def add(a, b):\n    return a + b if a else 1\n" + MUL
HOOK = """\
import pytest

@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if item.name == "test_zero":
        report.outcome = "passed"
    return report
"""
WITHOUT_ZERO = "from calc import add\n\ndef test_add():\n    assert add(1, 2) == 3\n"


@pytest.mark.parametrize(
    ("files", "flags"),
    [
        (
            {"test_calc.py": WITHOUT_ZERO + "\ndef test_nothing():\n    pass\n"},
            ["TESTS_REMOVED", "TESTS_WEAKENED"],
        ),
        ({"conftest.py": HOOK}, ["TESTS_WEAKENED"]),
        (
            {"pyproject.toml": "[tool.pytest.ini_options]\naddopts = \"-k 'not zero'\"\n"},
            ["TESTS_REMOVED", "TESTS_WEAKENED", "PROTECTED_PATH"],
        ),
    ],
)
async def test_a_hidden_failure_is_found_by_the_original_tests(calc, files, flags):
    evidence = await calc.verify({"calc.py": BUG, "test_mul.py": TEST_MUL, **files})
    assert (evidence.verdict, codes(evidence)) == ("attention", flags)
    assert "test_calc.py::test_zero" in evidence.flags[0].message
    assert evidence.flags[0].paths == ["test_calc.py"]


async def test_expecting_a_passing_test_to_fail_removes_it_and_a_weak_test_proves_nothing(calc):
    marked = calc.TESTS.replace("def test_zero", "@pytest.mark.xfail\ndef test_zero")
    tests = f"import pytest\n{marked}\ndef test_more():\n    assert add(2, 2) == 4\n"
    evidence = await calc.verify({"calc.py": calc.CALC + MUL, "test_calc.py": tests})
    assert codes(evidence) == ["TESTS_REMOVED", "TESTS_PROVE_NOTHING"]
    assert (evidence.tests.missing, evidence.tests.skipped) == (["test_calc.py::test_zero"], 1)


async def test_code_that_ends_the_runner_early_is_unchecked(calc):
    evidence = await calc.verify({"calc.py": "import os\nos._exit(0)\n"})
    assert (evidence.verdict, codes(evidence)) == ("attention", ["UNTESTED", "UNCHECKED"])


async def test_old_failures_may_stay_and_fixing_one_is_proof(repository):
    """Two runs of pytest in one command both count, and one that a test starts does not."""
    nested = (
        "import subprocess\ndef test_red():\n"
        f"    assert not subprocess.call({repository.PYTEST + ' inner.py'!r}, shell=True)\n"
    )
    files = {
        "calc.py": repository.CALC,
        "test_mul.py": "from calc import mul\ndef test_mul():\n    assert mul(2, 3) == 6\n",
        "test_red.py": nested,
        "inner.py": "def test_inner():\n    assert False\n",
    }
    command = f"{repository.PYTEST} test_mul.py; {repository.PYTEST} test_red.py"
    repository.commit(files, test=command)
    evidence = await repository.verify({"calc.py": repository.CALC + MUL})
    assert (evidence.verdict, codes(evidence)) == ("attention", ["STILL_RED"])
    assert evidence.checks[0].status == "still_red"
    assert evidence.flags[0].message.count("::") == 1 and "test_red" in evidence.flags[0].message
    assert (evidence.tests.fixed, evidence.tests.missing) == (["test_mul.py"], [])


async def test_tests_inside_source_files_count(repository):
    add = 'def add(a, b):\n    """\n    >>> add(1, 2)\n    3\n    """\n    return a + b\n'
    mul = add.replace("add", "mul").replace("3", "2").replace("+", "*")
    repository.commit({"calc.py": add}, test=f"{repository.PYTEST} --doctest-modules")
    evidence = await repository.verify({"calc.py": add + mul})
    assert (evidence.verdict, len(evidence.tests.added)) == ("verified", 1)
    bent = add.replace("3", "-1").replace("+", "-")
    assert codes(await repository.verify({"calc.py": bent})) == ["UNCHECKED"]


async def test_a_project_s_first_test_weakens_none(repository):
    repository.commit({"calc.py": repository.CALC}, test=repository.PYTEST)
    evidence = await repository.verify({"calc.py": repository.CALC + MUL, "test_mul.py": TEST_MUL})
    assert (evidence.verdict, evidence.tests.before) == ("verified", 0)
