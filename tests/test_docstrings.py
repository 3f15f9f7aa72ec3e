"""Docstring examples run as a reader would run them: in an empty folder, with nothing imported."""

import doctest
import importlib
import inspect
from pathlib import Path

import pytest
from sklearn.base import BaseEstimator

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
        if "import torch" in example.docstring:
            pytest.importorskip("torch")
        runner.run(example, out=failures.append)
    assert not failures, "".join(failures)
    assert runner.tries > 0


def public_objects():
    modules = [discrepant]
    for module in modules:
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.ismodule(value):
                modules.append(value)
            else:
                yield value


def missing_sections(function):
    text = inspect.getdoc(function)
    if not text:
        yield "a docstring"
    elif inspect.signature(function).return_annotation not in (None, "None") and "Returns:" not in text:
        yield "Returns"


def test_every_public_name_says_what_it_returns_and_has_an_example():
    missing = set()
    for value in public_objects():
        if ">>> " not in (value.__doc__ or ""):
            missing.add(f"{value.__name__} lacks an example")
        functions = [value]
        if inspect.isclass(value):
            methods = inspect.getmembers(value, inspect.isfunction)
            functions = [method for name, method in methods if not name.startswith("_") and is_ours(method)]
        for function in functions:
            missing |= {f"{function.__qualname__} lacks {section}" for section in missing_sections(function)}
    assert not missing, "\n".join(sorted(missing))


def is_ours(method):
    """Whether we wrote it, rather than inherit it from scikit-learn or replace one of its methods."""
    return method.__module__.startswith("discrepant") and not hasattr(BaseEstimator, method.__name__)
