"""Docstring examples run as a reader would run them: in an empty folder, with nothing imported."""

import doctest
import importlib
from pathlib import Path

import pytest

import discrepant

PACKAGE = Path(discrepant.__file__).parent


def modules_with_examples():
    for path in sorted(PACKAGE.rglob("*.py")):
        if ">>> " in path.read_text(encoding="utf-8"):
            yield ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


@pytest.mark.parametrize("module", list(modules_with_examples()))
def test_examples_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failures = []
    for example in doctest.DocTestFinder().find(importlib.import_module(module), globs={}):
        runner.run(example, out=failures.append)
    assert not failures, "".join(failures)
    assert runner.tries > 0
