"""The public interface as lines of text, each a promise to programs that use it."""

import dataclasses
import importlib
import inspect

from release.cases import CASES, app, outcome
from sklearn.base import BaseEstimator

MODULES = ["discrepant", *(f"discrepant.{name}" for name in ("kernels", "models", "plots", "testing"))]


def public(names):
    return [name for name in names if not name.startswith("_")]


def signature_lines(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    required = [p.name for p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    yield f"{name} requires ({', '.join(required)})"
    for position, parameter in enumerate(parameters):
        # A module's repr holds the folder that it was installed in.
        shown = parameter.default.__name__ if inspect.ismodule(parameter.default) else repr(parameter.default)
        default = "" if parameter.default is parameter.empty else f"={shown}"
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            yield f"{name} takes {parameter.name}{default}"
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            yield f"{name} takes {parameter.name} at position {position}"


def class_lines(name, cls):
    bases = [base for base in cls.__mro__[:-1] if base.__module__ == "builtins"]
    yield from (f"{name} is a {base.__name__}" for base in bases)
    if issubclass(cls, Exception):
        return
    yield from signature_lines(name, cls)
    for member in public(dir(cls)):
        value = getattr(cls, member)
        if inspect.isfunction(value) and not member.endswith(("_request", "_routing")):
            yield from signature_lines(f"{name}.{member}", value)


def name_lines():
    for module in map(importlib.import_module, MODULES):
        for member in module.__all__:
            name, value = f"{module.__name__}.{member}", getattr(module, member)
            yield f"{name} exists"
            if inspect.isclass(value):
                yield from class_lines(name, value)
            elif callable(value):
                yield from signature_lines(name, value)


def flag_lines():
    for name, command in {"discrepant": app, **app.commands}.items():
        for parameter in command.params:
            for flag in parameter.opts + parameter.secondary_opts:
                if flag.startswith("-"):
                    yield f"command {name} takes {flag}{'' if parameter.is_flag else ' VALUE'}"
                    if parameter.multiple:
                        yield f"command {name} repeats {flag}"


def key_lines(path, value):
    if isinstance(value, list):
        for item in value:
            yield from key_lines(f"{path}[]", item)
    # The keys of a typical row's `values` are the user's columns.
    elif isinstance(value, dict) and not path.endswith(".values"):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from key_lines(f"{path}.{key}", item)


def attributes(value):
    """The public attributes of a result or a model, or None for any other value."""
    if isinstance(value, BaseEstimator):
        names = [name for name in public(dir(type(value))) if name.endswith("_")]
        if not hasattr(value, "edges_"):  # Their log Z takes seconds, and the tests of likelihoods judge it.
            names.remove("log_z_error_")
    elif dataclasses.is_dataclass(value):
        names = public(dir(value))
    else:
        return None
    return {name: getattr(value, name) for name in names if hasattr(value, name)}


def attribute_lines(path, value):
    if isinstance(value, list | tuple):
        for item in value:
            yield from attribute_lines(f"{path}[]", item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from attribute_lines(f"{path}[{key}]", item)
    elif members := attributes(value):
        for name, item in members.items():
            yield f"{path}.{name}"
            yield from attribute_lines(f"{path}.{name}", item)
        if "to_dict" in members:
            yield from key_lines(f"{path}.to_dict()", value.to_dict())
        if isinstance(value, BaseEstimator):
            yield from (f"{path} has the parameter {name}" for name in value.get_params())


def case_lines(name):
    found = outcome(name)
    if name.startswith("command-"):
        yield f"{name}: exit status {found['status']}"
        yield from key_lines(f"{name}: json", found["json"])
    else:
        yield from attribute_lines(f"{name}: result", found)


def lines():
    return {*name_lines(), *flag_lines(), *(line for name in CASES for line in case_lines(name))}
