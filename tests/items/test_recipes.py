"""The recipes for KID and CMMD, as the manual prints them."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest

import discrepant as dt

X, Y = np.random.default_rng(0).gamma([[[2.0]], [[2.5]]], 0.2, (2, 80, 64))


def recipe(name):
    page = (Path(__file__).parents[2] / "docs/text.md").read_text(encoding="utf-8")
    code = ast.parse(re.search(r"```python\n(def kid.*?)```", page, re.S)[1])
    code.body = [node for node in code.body if isinstance(node, ast.FunctionDef)]
    scope = {"np": np, "dt": dt}
    exec(compile(code, "text.md", "exec"), scope)
    return scope[name]


def test_kid_is_the_unbiased_mmd_of_the_cubic_kernel():
    xx, yy, xy = ((a @ b.T / 64 + 1) ** 3 for a, b in ((X, X), (Y, Y), (X, Y)))
    apart = ~np.eye(80, dtype=bool)
    assert recipe("kid")(X, Y) == (
        pytest.approx(xx[apart].mean() + yy[apart].mean() - 2 * xy.mean(), rel=1e-9),
        0.001,
    )


def test_cmmd_is_a_thousand_times_the_biased_mmd_at_sigma_ten():
    y = Y + np.arange(64) / 64
    u, v = (own / np.linalg.norm(own, axis=1, keepdims=True) for own in (X, y))
    xx, yy, xy = (
        np.exp(-np.square(a[:, None] - b).sum(axis=2) / (2 * 10**2)).mean()
        for a, b in ((u, u), (v, v), (u, v))
    )
    assert recipe("cmmd")(X, y) == (pytest.approx(1000 * (xx + yy - 2 * xy), rel=1e-6), 0.001)
