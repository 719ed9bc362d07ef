"""Run the examples in lib/'s docstrings and in tests/, and write their results to junit.xml."""

import doctest
import importlib.util
import sys
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from xml.etree import ElementTree


def examples() -> Iterator[doctest.DocTest]:
    for path in sorted(Path("lib").glob("*.py")):
        # The module takes the place of its original, which some examples import by name.
        spec = importlib.util.spec_from_file_location(path.stem, path)
        assert spec and spec.loader
        module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        # Since Python 3.14, an example in fractions uses a name that its module no longer imports.
        found = doctest.DocTestFinder().find(module, extraglobs={"Decimal": Decimal})
        yield from (test for test in found if test.examples)
    for path in sorted(Path("tests").glob("*.txt")):
        yield doctest.DocTestParser().get_doctest(path.read_text(), {}, path.stem, str(path), 0)


if __name__ == "__main__":
    suite = ElementTree.Element("testsuite")
    for test in examples():
        case = ElementTree.SubElement(suite, "testcase", name=test.name)
        if doctest.DocTestRunner().run(test).failed:
            ElementTree.SubElement(case, "failure")
    ElementTree.ElementTree(suite).write("junit.xml")
    sys.exit(1 if suite.findall("*/failure") else 0)
