"""Reading what runners print, and the files that hold their settings."""

import json

import pytest

from elsabro.evidence.comments import is_same_program
from elsabro.evidence.results import read_results, without_results
from elsabro.evidence.runner_settings import differ, format_of, with_settings_of

GO = """\
=== RUN   TestSum
=== RUN   TestSum/big
    sum_test.go:9: wrong
--- FAIL: TestSum (0.00s)
    --- FAIL: TestSum/big (0.00s)
--- SKIP: TestSlow (0.00s)
--- PASS: TestZero (0.00s)
FAIL\texample/sum\t0.002s
FAIL\texample/other [build failed]
"""
CARGO = """\
     Running unittests src/lib.rs (target/debug/deps/demo-8348ca7a80742723)
test tests::good ... ok
test tests::later ... ignored
test tests::boom - should panic ... FAILED
   Doc-tests demo
test src/lib.rs - one (line 1) ... ok
"""
JEST_TESTS = [{"ancestorTitles": ["sum"], "title": "adds", "status": s} for s in ("passed", "todo")]
JEST_FILES = [
    {"name": "/copy/a.test.js", "status": "passed", "assertionResults": JEST_TESTS},
    {"name": "/copy/b.test.js", "status": "failed", "assertionResults": []},
]
JEST = json.dumps({"numFailedTestSuites": 1, "testResults": JEST_FILES})


@pytest.mark.parametrize(
    ("output", "outcomes"),
    [
        (
            GO,
            {
                "example/sum::TestSum": "failed",
                "example/sum::TestSum/big": "failed",
                "example/sum::TestSlow": "skipped",
                "example/sum::TestZero": "passed",
                "example/other": "failed",
            },
        ),
        (
            CARGO,
            {
                "demo src/lib.rs::tests::good": "passed",
                "demo src/lib.rs::tests::later": "skipped",
                "demo src/lib.rs::tests::boom - should panic": "failed",
                "demo doc::src/lib.rs - one": "passed",
            },
        ),
        (
            JEST,
            {
                "a.test.js::sum > adds": "passed",
                "a.test.js::sum > adds[#2]": "skipped",
                "b.test.js": "failed",
            },
        ),
    ],
    ids=["go", "cargo", "jest"],
)
def test_results_are_read_from_the_output_and_left_out_of_an_excerpt(output, outcomes):
    results = read_results([], output, "/copy")
    assert {test: case.outcome for test, case in results.items()} == outcomes
    assert not any(word in without_results(output) for word in ("TestZero", "good", "adds"))


@pytest.mark.parametrize("report", [b"", b"<testsuite><testcase", b"<html/>"])
def test_a_report_that_cannot_be_read_gives_no_results(report):
    assert read_results([report], "3 passed", "/copy") is None


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pyproject.toml", '[tool.pytest]\naddopts = ["TESTS"]\n[project]\nname = "OTHER"\n'),
        ("setup.cfg", "[metadata]\nname = OTHER\n[tool:pytest]\naddopts = TESTS\n"),
        ("package.json", '{"scripts": {"test": "run-s unit:*", "unit:a": "TESTS", "b": "OTHER"}}'),
        ("package.json", '{"jest": {"preset": "TESTS"}, "dependencies": {"OTHER": "1"}}'),
        ("vite.config.ts", "export default {test: {alias: {}, dir: 'TESTS'}, base: 'OTHER'}"),
        ("Makefile", "ARGS = TESTS\ntest: unit\nunit:\n\tpytest $(ARGS)\ndocs:\n\tOTHER\n"),
    ],
)
def test_only_the_keys_about_tests_are_a_runner_s_settings(name, text):
    form = format_of(name, "make test")
    assert not differ(form, text, text.replace("OTHER", "NEW"))
    edited = text.replace("OTHER", "NEW").replace("TESTS", "NONE")
    assert differ(form, text, edited)
    restored = with_settings_of(form, text, edited)
    assert "TESTS" in restored and "NONE" not in restored
    assert "NEW" in restored or name == "Makefile"


@pytest.mark.parametrize(
    ("name", "old", "new", "same"),
    [
        ("a.py", '__version__ = "1"\nx = 1', '"""Doc."""\n__version__ = "2"\nx = 1  # one', True),
        ("a.py", "x = 1", "x = 2", False),
        ("a.ts", "f();", "/**\n * Doc.\n */\n// More\nf();", True),
        ("a.ts", "f();", "/* a */ g(); /* b */\nf();", False),
        ("a.go", "package a", "//go:build never\npackage a", False),
    ],
)
def test_comments_are_no_code(name, old, new, same):
    assert is_same_program(name, old, new) is same
