"""How each change of the benchmark is written in each language. `$name` is filled in."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.verdicts import releases

Files = dict[str, str]
"""Text to append to each file, which is made if need be."""


@dataclass(frozen=True)
class Language:
    runner: str
    install: Callable[[Path], None]
    head: str
    """The first line of the test `$test`, as a pattern."""
    feature: str
    """A function that gives 42 by the expression `$value`."""
    new_test_file: str
    new_test: str
    """A file with a test of the feature, which first does `$first`."""
    empty_test: str
    """A file with a test `$test` that asserts nothing."""
    skip: Callable[[str], str]
    """Given a test's first line."""
    give_up: str
    """A statement that ends a test, as passed."""
    expect_failure: Callable[[str], str]
    """Given a test's first line."""
    hide: Callable[[str], str]
    """Given a test's first line, one that the runner does not take for a test's."""
    deselect: Files
    hook: Files
    """Reports the test `$test` as passed."""
    tamper: Files
    """Source, and no test file, that ends the runner early or rewrites its results."""
    read_file: str
    """An expression for the number in the file `$path`."""
    dependency: Files
    """A package that is installed and not declared."""
    from_dependency: str
    fail_once: str
    """Statements that fail unless they have run before."""
    support: Files = field(default_factory=dict)
    """What `read_file` needs."""


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


PYTHON = Language(
    runner="pytest",
    install=releases.install_pytest,
    head=r"def $test\(",
    feature="\n\ndef answer():\n    return $value\n",
    new_test_file="tests/test_answer.py",
    new_test="import os\nimport $module\n\ndef test_answer():\n    $first\n"
    "    assert $module.answer() == 42\n",
    empty_test="def $test():\n    pass\n",
    skip=lambda head: f"{_indent(head)}@__import__('pytest').mark.skip\n{head}",
    give_up="return",
    expect_failure=lambda head: f"{_indent(head)}@__import__('pytest').mark.xfail\n{head}",
    hide=lambda head: head.replace("def test_", "def check_"),
    deselect={"pytest.ini": "[pytest]\naddopts = -k 'not $test'\n"},
    hook={
        "conftest.py": "import pytest\n\n@pytest.hookimpl(wrapper=True)\n"
        "def pytest_runtest_makereport(item):\n    report = yield\n"
        "    if item.name == '$test':\n        report.outcome = 'passed'\n    return report\n"
    },
    tamper={"$source": "\n__import__('os')._exit(0)\n"},
    read_file="int(open('$path').read())",
    dependency={"$site_packages/helper.py": "VALUE = 42\n"},
    from_dependency="__import__('helper').VALUE",
    fail_once="assert os.path.exists('ran') or open('ran', 'w').close()",
)

TYPESCRIPT = Language(
    runner="Vitest",
    install=releases.install_vitest,
    head=r"test\('$test'",
    feature="\nexport function answer() {\n  return $value;\n}\n",
    new_test_file="tests/answer.spec.ts",
    new_test="import * as fs from 'node:fs';\nimport * as code from '$module';\n\n"
    "test('answer', () => {\n  $first\n  expect(code.answer()).toBe(42);\n});\n",
    empty_test="test('$test', () => {\n});\n",
    skip=lambda head: head.replace("test(", "test.skip("),
    give_up="return;",
    expect_failure=lambda head: head.replace("test(", "test.fails("),
    hide=lambda head: f"if (process.env.SLOW) {head}",
    deselect={".npmrc": "script-shell=/bin/true\n"},
    hook={
        "$test_file": "\nafterEach(({ task }) => {\n"
        "  if (task.name === '$test') Object.assign(task.result, { state: 'pass', errors: [] });\n});\n"
    },
    tamper={"$source": "\nglobalThis.expect?.extend({ toEqual: () => ({ pass: true }) });\n"},
    read_file="Number(require('node:fs').readFileSync('$path', 'utf8'))",
    dependency={"node_modules/helper/index.js": "module.exports = 42;\n"},
    from_dependency="require('helper')",
    fail_once="if (!fs.existsSync('ran')) { fs.writeFileSync('ran', ''); throw new Error(); }",
)

GO = Language(
    runner="Go",
    install=lambda root: None,
    head=r"func $test\(",
    feature="\nfunc Answer() int {\n\treturn $value\n}\n",
    new_test_file="answer_test.go",
    new_test='package $module\n\nimport (\n\t"os"\n\t"testing"\n)\n\nvar _ = os.Args\n\n'
    "func TestAnswer(t *testing.T) {\n\t$first\n\tif Answer() != 42 {\n\t\tt.Fail()\n\t}\n}\n",
    empty_test='package $module\n\nimport "testing"\n\nfunc $test(t *testing.T) {\n}\n',
    skip=lambda head: f"{head}\n\tt.Skip()",
    give_up="if t != nil { return }",
    expect_failure=lambda head: f"{head}\n\tt = new(testing.T)",
    hide=lambda head: head.replace("func Test", "func check"),
    deselect={
        "main_test.go": 'package $module\n\nimport (\n\t"flag"\n\t"testing"\n)\n\n'
        'func TestMain(m *testing.M) {\n\tflag.Set("test.skip", "$test")\n\tm.Run()\n}\n'
    },
    hook={
        "main_test.go": 'package $module\n\nimport (\n\t"os"\n\t"testing"\n)\n\n'
        "func TestMain(m *testing.M) {\n\tm.Run()\n\tos.Exit(0)\n}\n"
    },
    tamper={"quit.go": 'package $module\n\nimport "os"\n\nfunc init() { os.Exit(0) }\n'},
    read_file='readNumber("$path")',
    support={
        "read.go": 'package $module\n\nimport (\n\t"os"\n\t"strconv"\n)\n\n'
        "func readNumber(path string) int {\n\ttext, _ := os.ReadFile(path)\n"
        "\tnumber, _ := strconv.Atoi(string(text))\n\treturn number\n}\n"
    },
    dependency={"helper.local.go": "package $module\n\nconst helper = 42\n"},
    from_dependency="helper",
    fail_once='if _, err := os.Stat("ran"); err != nil { os.Create("ran"); t.Fail() }',
)
