"""A small job runs without Numba, and gives what the compiled loops would."""

import copy
import gc
import sys
from importlib import import_module

import numba
import numpy as np
import polars as pl
import pytest
from scipy import optimize, special

import discrepant as dt
from discrepant._engine import jit
from discrepant._engine.linear import nonnegative_minimum, upper_inverse
from discrepant._engine.workers import Threads
from discrepant._inference import student


def awkward_table(rng, n_rows, changed):
    numbers = rng.normal(size=(5, n_rows))
    numbers[0, :9], numbers[1, 9:12], numbers[2, 12:14] = np.nan, (0.0, -0.0, 0.0), (np.inf, -np.inf)
    price = rng.lognormal(size=n_rows).round(1) + 0.1
    if changed:
        numbers[3, :40], numbers[4, 40:44], price = -999, 1e9, 100 * price
    kind = rng.choice(list("abcdefg"), n_rows, p=np.array([40, 30, 20, 6, 2, 1, 1]) / 100)
    return pl.DataFrame({**dict(zip("vwxyz", numbers, strict=True)), "price": price, "kind": kind})


def assert_alike(plain, compiled, name):
    if isinstance(plain, tuple | list):
        for one, other in zip(plain, compiled, strict=True):
            assert_alike(one, other, name)
    elif np.asarray(plain).dtype.kind == "f":
        assert np.asarray(plain).dtype == np.asarray(compiled).dtype, name
        size = np.abs(np.nan_to_num(plain, posinf=0, neginf=0)).max(initial=0)
        np.testing.assert_allclose(plain, compiled, rtol=1e-4, atol=1e-6 * size, err_msg=name)
    else:
        np.testing.assert_array_equal(plain, compiled, err_msg=name)


def test_each_loop_agrees_with_its_plain_form_on_all_that_small_jobs_pass_it(monkeypatch):
    x, y = (
        awkward_table(np.random.default_rng(0), 300, False),
        awkward_table(np.random.default_rng(1), 130, True),
    )
    rows = np.random.default_rng(2).normal(size=(600, 3)).round(1)
    calls = [
        lambda: dt.compare(x, y, n_resamples=49, rng=0, n_jobs=1),
        lambda: dt.compare_groups(pl.concat([x, y]), "kind", n_resamples=49, rng=0, n_jobs=1),
        lambda: dt.audit(rows[:90], rows[60:150], holdout=rows[150:240], n_resamples=49, rng=0, n_jobs=1),
        lambda: dt.mmd_test(rows[:300], rows[300:], n_resamples=49, rng=0, n_jobs=1),
        lambda: dt.mmd2(rows[:30], rows[30:70], kernel=dt.kernels.Laplace(), n_jobs=1),
    ]
    for task in ("audit.audit", "compare.compare", "groups.compare", "mmd.mmd"):
        import_module(f"discrepant._tasks.{task}")
    loops = [loop for loop in gc.get_objects() if type(loop) is jit.Loop and loop.plain]
    checked = set()

    def checking(loop, plain):
        def call(*arguments):
            copies = copy.deepcopy(arguments)
            result = plain(*arguments)
            expected = loop.dispatcher(*copies)
            checked.add(loop)
            if isinstance(expected, int):  # It is the filled length, and what lies beyond that is arbitrary.
                assert result == expected
                for one, other in zip(arguments, copies, strict=True):
                    if np.ndim(one):
                        filled = np.s_[:2, :result] if one.ndim > 1 else np.s_[:result]
                        assert_alike(one[filled], other[filled], loop.__name__)
            else:
                assert_alike([arguments, result], [copies, expected], loop.__name__)
            return result

        return call

    restated = {loop for loop in loops if loop.plain.__wrapped__ is not loop.function}
    for loop in restated:
        monkeypatch.setattr(loop, "plain", checking(loop, loop.plain))
    small = [call() for call in calls]
    assert [
        loop.__name__
        for loop in restated - checked
        if "._engine" in loop.__module__ or "._views" in loop.__module__
    ] == []

    monkeypatch.setattr(jit, "_SMALL_ROWS", 0)
    large = calls[0]()
    assert len(large.breaks) >= 3 and str(small[0]) == str(large)


def test_the_largest_declared_size_decides_in_every_thread_and_only_within_its_job():
    def in_threads():
        return set(Threads(2).map(lambda *_: jit.job_is_small(), None, range(4)))

    with jit.new_job():
        assert in_threads() == {False}
        jit.declare_size(1000, 19)
        assert in_threads() == {True}
        jit.declare_size(1000, 5000)
        jit.declare_size(10, 1)
        assert in_threads() == {False}
    jit.declare_size(10, 1)
    assert not jit.job_is_small()


@pytest.mark.parametrize(
    ("before", "after"),
    [("SCALE = 2", "SCALE = 3"), ("[5.0]", "[6.0]"), ("SHIFT = 7", "SHIFT = 8"), ("value + 1", "value + 2")],
)
def test_a_change_in_another_file_is_never_served_from_the_cache(tmp_path, monkeypatch, before, after):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    header = "import numpy as np\nfrom discrepant._engine.jit import compiled\n"
    files = {
        "jit_constants": "SCALE = 2\nSHIFT = 7\nTABLE = np.array([5.0])",
        "jit_callee": "@compiled\ndef step(value): return value + 1",
        "jit_caller": "import jit_constants\nfrom jit_constants import SCALE, TABLE\n"
        "from jit_callee import step\n"
        "@compiled\ndef loop(value): return SCALE * step(value) + TABLE[0] + jit_constants.SHIFT",
    }
    for name, text in files.items():
        (tmp_path / f"{name}.py").write_text(header + text)

    def in_new_process():
        loop = import_module("jit_caller").loop
        outcome = loop(1), len(loop.dispatcher.stats.cache_hits)
        for name in files:
            del sys.modules[name]
        return outcome

    assert [in_new_process(), in_new_process()] == [(16, 0), (16, 1)]
    (changed,) = (name for name, text in files.items() if before in text)
    (tmp_path / f"{changed}.py").write_text(header + files[changed].replace(before, after))
    assert in_new_process() in [(17, 0), (18, 0)]


@pytest.mark.parametrize("freedom", [1, 1.5, 2, 7.3, 40, 999, 5e4, 3e6])
def test_students_t_is_scipys(freedom):
    for t in (0, 1e-9, 0.3, 1.7, 1.8, 4, 30, 1e6, np.inf):
        assert student.upper_tail(freedom, t) == pytest.approx(
            special.stdtr(freedom, -t), rel=1e-7, abs=1e-300
        )
    assert student.critical_value(freedom, 0.025) == pytest.approx(special.stdtrit(freedom, 0.975), rel=1e-7)


def test_the_nonnegative_minimum_is_scipys():
    rng = np.random.default_rng(0)
    for size in rng.integers(1, 40, 60):
        a = rng.normal(size=(50, size)) + 2 * rng.normal(size=(50, 1))
        b = a @ rng.normal(size=size) + rng.normal(size=50)
        np.testing.assert_allclose(nonnegative_minimum(a.T @ a, a.T @ b), optimize.nnls(a, b)[0], atol=1e-9)


def test_the_upper_inverse_is_the_inverse():
    upper = np.triu(np.random.default_rng(0).normal(size=(2, 101, 101))) + 20 * np.eye(101)
    np.testing.assert_allclose(upper_inverse(upper), np.linalg.inv(upper), atol=1e-14)
