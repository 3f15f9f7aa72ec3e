"""What holds for every model: scikit-learn's contract, names, files and chunks."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from models.truths import GRAPHS, beta_statistics, logistic_log_q
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

import discrepant as dt
from discrepant import InputError, models
from discrepant._sources import source as sources
from discrepant._table.roles import Roles
from discrepant.models import _rows
from discrepant.models._base import density_of
from discrepant.models._reading import RowReader

SAVED = Path(__file__).parent / "format1"
CLOSED_FORMS = [
    models.GaussianGraph(),
    models.NonNegativeGraph("cv", kind="gamma"),
    models.TorusGraph("ebic"),
    models.PairwiseMRF(0.02),
    models.KernelExponentialFamily(n_landmarks=20),
    models.MixedGraph("cv"),
    models.SimplexGraph(0.01),
    models.CountGraph(0.01),
]


@pytest.fixture
def frame():
    return pd.DataFrame(GRAPHS["square root"].draw(np.random.default_rng(0), 400) % 6, columns=list("abc"))


def _suited(frame, model):
    return (9 * frame).round() if isinstance(model, models.CountGraph) else frame


@pytest.mark.filterwarnings("ignore:The rows' sums run")
@pytest.mark.parametrize("model", CLOSED_FORMS, ids=str)
def test_a_saved_model_is_the_same_model(model, frame, tmp_path):
    frame = _suited(frame, model)
    model = clone(model).fit(frame)
    model.save(tmp_path / "model")
    loaded = dt.load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    assert loaded.summary().to_dict() == model.summary().to_dict()
    assert_array_equal(loaded.log_q(frame[["c", "a", "b"]]), model.log_q(frame.to_numpy()))
    x = frame.to_numpy()
    assert density_of(loaded).was_fitted_to(x[::-1])
    assert not density_of(loaded).was_fitted_to(np.c_[x[::-1, 0], x[:, 1:]])


@pytest.mark.parametrize("name", json.loads((SAVED / "expected.json").read_text()))
def test_files_of_format_1_still_open(name):
    """These files are never regenerated: they stand for the ones that users hold."""
    functions = {
        "ExponentialFamily": {"statistics": beta_statistics},
        "EnergyModel": {"log_q": logistic_log_q},
    }
    model = dt.load(SAVED / f"{name}.model", **functions.get(name, {}))
    expected = json.loads((SAVED / "expected.json").read_text())[name]
    assert type(model).__name__ == name
    assert_allclose(model.grad_log_density(np.array(expected["x"])), expected["grad"], rtol=1e-8)
    assert [edge.pvalue for edge in getattr(model, "edges_", ())] == expected["pvalues"]


@pytest.mark.parametrize("name", ["MixedGraph", "SimplexGraph", "sphere"])
def test_files_on_other_domains_still_open(name):
    """Nor are these."""
    folder = SAVED.with_name("format2")
    model = dt.load(folder / f"{name}.model", **({"statistics": _itself} if name == "sphere" else {}))
    expected = json.loads((folder / "domains.json").read_text())[name]
    assert_allclose(model.log_q(expected["x"]), expected["log_q"], rtol=1e-8)
    assert_allclose(model.grad_log_density(expected["x"]), expected["grad"], rtol=1e-8)
    assert [edge.pvalue for edge in getattr(model, "edges_", ())] == expected["pvalues"]


@pytest.mark.parametrize("name", ["ties", "log-ratios", "gamma", "counts", "blanks", "weights", "modes"])
def test_files_of_format_3_still_open(name):
    """Nor these."""
    folder = SAVED.with_name("format3")
    model, expected = (
        dt.load(folder / f"{name}.model"),
        json.loads((folder / "expected.json").read_text())[name],
    )
    assert_allclose(model.log_q(pd.DataFrame(expected["x"])), expected["log_q"], rtol=1e-7)
    summary = model.summary()
    edges = [[edge.weight, edge.pvalue, edge.low, edge.high] for edge in summary.edges or ()]
    assert_allclose(np.array(edges, float), np.array(expected["edges"], float))
    assert_allclose([column.strength for column in summary.centrality or ()], expected["strengths"])


def _itself(x):
    return x


def test_damaged_foreign_and_newer_files_are_refused(tmp_path):
    good, path = (SAVED / "GaussianGraph.model").read_bytes(), tmp_path / "model"
    for content in (
        b"",
        b"a,b\n1,2\n",
        good[:-30],
        good[:200] + b"?" + good[201:],
        good[:2000] + good[2010:],
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match="not a model file, or it is damaged"):
            dt.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", '{"format": 99}')
    with pytest.raises(InputError, match=r"newer release.*Upgrade"):
        dt.load(path)
    for unreadable in (tmp_path, tmp_path / "absent"):
        with pytest.raises(InputError, match="Cannot read"):
            dt.load(unreadable)


def test_a_file_with_pickled_arrays_is_refused(tmp_path):
    with (
        zipfile.ZipFile(SAVED / "GaussianGraph.model") as old,
        zipfile.ZipFile(tmp_path / "model", "w") as new,
    ):
        for member in old.namelist():
            with new.open(member, "w") as file:
                if member == "0.npy":
                    np.save(file, np.load(old.open(member)).astype(object), allow_pickle=True)
                else:
                    file.write(old.read(member))
    with pytest.raises(InputError, match="damaged"):
        dt.load(tmp_path / "model")


@pytest.mark.filterwarnings("ignore:The rows' sums run")
@pytest.mark.parametrize("model", CLOSED_FORMS, ids=str)
def test_chunks_of_a_folder_give_the_same_fit(model, frame, tmp_path, monkeypatch):
    frame = _suited(frame, model)
    whole = clone(model).fit(frame)
    for number, start in enumerate(range(0, 400, 67)):
        pl.from_pandas(frame[start : start + 67]).write_parquet(tmp_path / f"{number}.parquet")
    monkeypatch.setattr(sources, "STREAM_ABOVE", 0)
    loaders = RowReader(model._DENSITY, model.get_params(), Roles()).open(tmp_path).loaders
    assert len(loaders) > 1 or not model._DENSITY.STREAMS
    streamed = clone(model).fit(tmp_path)
    assert_allclose(streamed.grad_log_density(frame), whole.grad_log_density(frame), atol=1e-5)
    assert_allclose(streamed.log_q(frame), whole.log_q(frame), atol=1e-3)
    assert density_of(streamed).was_fitted_to(frame.to_numpy())


@pytest.mark.parametrize("suffix", ["csv", "npy"])
def test_streamed_files_use_every_row_and_a_sample_for_errors(suffix, tmp_path, monkeypatch):
    x, path = GRAPHS["Gaussian"].draw(np.random.default_rng(0), 20_000), tmp_path / f"x.{suffix}"
    x = x[np.argsort(x[:, 0])]
    whole = models.GaussianGraph().fit(x)
    np.save(path, x) if suffix == "npy" else pl.DataFrame(x).write_csv(path)
    monkeypatch.setattr(sources, "STREAM_ABOVE", 0)
    monkeypatch.setattr(_rows, "_SAMPLE_VALUES", 0)
    streamed = models.GaussianGraph().fit(path)
    assert_allclose(streamed.precision_, whole.precision_)
    assert_allclose(streamed.standard_errors_, whole.standard_errors_, rtol=0.1)


def test_a_failed_fit_keeps_the_last_one_and_a_new_fit_replaces_it(frame):
    model = models.GaussianGraph()
    with pytest.raises(NotFittedError):
        model.log_q(frame)
    edges = model.fit(frame).edges_
    with pytest.raises(InputError):
        model.fit(frame.assign(b=1.0))
    assert model.edges_ == edges
    with pytest.raises(InputError, match="lacks 'c'"):
        model.score(frame.rename(columns={"c": "d"}))
    assert len(model.fit(frame.to_numpy()[:, :2]).edges_) == 1
    assert not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize(
    ("model", "change"),
    [
        (models.NonNegativeGraph(kind="sqrt"), {"kind": "gamma", "penalty": 1.0}),
        (models.TorusGraph(), {"units": "degrees"}),
        (models.ExponentialFamily(lambda x: [x, -x * x]), {"statistics": lambda x: [x, -(x**4)]}),
    ],
)
def test_settings_change_nothing_before_the_next_fit(model, change, frame):
    x = frame.to_numpy()
    before, after = clone(model).fit(x), clone(model).fit(x).set_params(**change)
    assert_array_equal(after.grad_log_density(x), before.grad_log_density(x))
    assert after.score(x) == before.score(x)
    assert after.summary().to_dict() == before.summary().to_dict()


def test_a_column_that_is_left_out_is_announced(frame):
    with pytest.warns(dt.DiscrepantWarning, match="Left out 'label'"):
        assert models.GaussianGraph().fit(frame.assign(label=["u", "v"] * 200)).n_features_in_ == 3


def test_closed_forms_never_import_jax(python, tmp_path):
    done = python(
        "import sys, numpy, discrepant as dt\n"
        "x = numpy.random.default_rng(0).random((50, 2))\n"
        "for name in set(dt.models.__all__) - {*dt.models._NEEDING_JAX, 'score_matching_loss'}:\n"
        "    y = (20 * x).round() if name == 'CountGraph' else x\n"
        "    getattr(dt.models, name)().fit(y).save('model'); dt.load('model').score(y)\n"
        "print('jax' in sys.modules)",
        cwd=tmp_path,
    )
    assert done.stdout == "False\n", done.stderr


def test_grid_search_prefers_the_better_penalty(frame):
    search = GridSearchCV(models.NonNegativeGraph(kind="sqrt"), {"penalty": [10, 0.001]}, error_score="raise")
    assert (
        search.fit(GRAPHS["square root"].draw(np.random.default_rng(0), 3000)).best_params_["penalty"]
        == 0.001
    )


def test_the_setting_log_q_survives_beside_the_method():
    model = clone(models.EnergyModel(logistic_log_q, [0.0, 1.0]))
    assert model.get_params()["log_q"] is logistic_log_q
    assert model.set_params(log_q=max, noise=2).get_params()["log_q"] is max
    assert model.log_q.__self__ is model and model.noise == 2


def test_kernel_family_learns_two_modes_and_resists_ties():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(2000) + rng.choice([-2, 2], 2000)
    grid = np.linspace(-30, 30, 3001)
    true = np.exp(-((grid - 2) ** 2) / 2) + np.exp(-((grid + 2) ** 2) / 2)
    for rows in (x, (2 * x).round() / 2):
        log_q = models.KernelExponentialFamily().fit(rows).log_q(grid)
        fitted = np.exp(log_q - log_q.max())
        assert np.abs(fitted / fitted.sum() - true / true.sum()).sum() / 2 < 0.15


@pytest.mark.parametrize("seed", range(4))
def test_kernel_family_puts_no_tower_on_strays_or_beyond_the_rows(seed):
    x = np.r_[np.random.default_rng(seed).lognormal(0, 0.8, 1500).round(2), np.full(8, 25.0)]
    grid = np.linspace(-20, 50, 3000)
    log_q = models.KernelExponentialFamily(n_landmarks=100).fit(x).log_q(grid)
    assert 0 < grid[log_q.argmax()] < 2


def test_kernel_family_keeps_its_mass_off_the_tips_of_a_curve():
    a, b = np.meshgrid(np.linspace(-8, 8, 80), np.linspace(-4, 16, 100))
    for u, v in np.random.default_rng(0).standard_normal((3, 2, 1000)):
        model = models.KernelExponentialFamily(n_landmarks=100).fit(np.c_[u, (u**2 + v) / 2])
        mass = np.exp(model.log_q(np.c_[a.ravel(), b.ravel()]))
        assert mass[np.abs(a.ravel()) > 2.5].sum() < 0.1 * mass.sum()  # The truth has 0.012.


# Each of scikit-learn's checks that a model fails, and why.
EXCEPTIONS = {
    "check_fit1d": "a vector is one column, as everywhere in this package",
    "check_complex_data": "refused with a ValueError, in other words than scikit-learn's",
    "check_estimators_empty_data_messages": "refused with a ValueError, in other words than scikit-learn's",
    "check_dtype_object": "a dict in a cell raises InputError, which is a ValueError and not a TypeError",
}
THREE_VALUES = {"check_estimators_dtypes": "three distinct values cannot determine a column's four terms"}


def _moments(x):
    return [x, -x * x]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        models.GaussianGraph(),
        models.NonNegativeGraph(),
        models.TorusGraph(0.1, units="degrees"),  # Some of the checks' values lie near 100.
        models.PairwiseMRF(0.1),  # Some have too few rows for an unpenalised fit.
        models.KernelExponentialFamily(n_landmarks=20),
        models.ExponentialFamily(_moments),
        models.MixedGraph(),
        models.SimplexGraph(0.1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_scikit_learn_checks(model):
    failed = {r["check_name"] for r in check_estimator(model, on_fail=None) if r["status"] == "failed"}
    expected = set(EXCEPTIONS | (THREE_VALUES if isinstance(model, models.PairwiseMRF) else {}))
    if isinstance(model, models.SimplexGraph):
        # One column is no composition, and nor is the row of zeros among the whole numbers.
        expected = expected - {"check_fit1d"} | {"check_estimators_dtypes"}
    assert failed == expected
