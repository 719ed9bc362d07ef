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
