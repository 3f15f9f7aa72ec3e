"""The views' fast sums, against the same sums taken plainly."""

import numpy as np
import pytest
from loading import load_table
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from discrepant._engine.jit import new_job
from discrepant._table.dataset import Dataset
from discrepant._table.roles import Roles
from discrepant._table.tally import Pooled, Tally
from discrepant._views import fit_views
from discrepant._views.base import Pool
from discrepant._views.encoding import Encoding
from discrepant._views.neighbourhoods import least_first


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)

    def draw():
        a, b, c = rng.normal(size=(3, 800))
        columns = {"a": a, "b": a * b, "c": np.where(c > 1, np.nan, c), "d": rng.choice(list("uvw"), 800)}
        return columns | {"vector": rng.normal(size=(800, 8))}

    table = Dataset.of(load_table(draw(), draw(), items=True), Roles(), rng).whole
    encoding = Encoding(table.columns, table.values, rng)
    return table.values, encoding, fit_views(Pool(encoding, table.values, rng), n_rows=10**6)


@pytest.fixture(params=[False, True], ids=["compiled", "plain"])
def either_way(request):
    with new_job(small=request.param):
        yield


def test_the_features_of_single_rows_are_their_sums(fitted, either_way):
    values, encoding, views = fitted
    batch = encoding(values[:200], np.array([0, 70, 200]))
    for view in views.feature_maps():
        expected = view.project(view.sums(batch.by_row()))
        used = np.nonzero(np.random.default_rng(0).random(expected.shape[1:]) < 0.7)
        features = view.row_features(batch, *used)
        assert_allclose(features, expected[:, *used], rtol=1e-3, atol=5e-3, err_msg=type(view).__name__)


def test_long_and_short_units_hold_the_sums_of_their_rows(fitted, either_way):
    values, encoding, views = fitted
    edges = np.array([0, 1, 40, 400, 1600])
    batch = encoding(values, edges)
    for view in [*views.feature_maps(), *views.ladders, *views.neighbourhoods]:
        expected = np.add.reduceat(view.sums(batch.by_row()).astype(np.float64), edges[:-1])
        assert_allclose(view.sums(batch), expected, rtol=1e-4, atol=2e-3, err_msg=type(view).__name__)


@pytest.mark.parametrize("of_items", [False, True])
def test_each_row_counts_for_its_nearest_node(fitted, of_items):
    values, encoding, views = fitted
    view, batch = views.neighbourhoods[of_items], encoding(values).by_row()
    assert view.landmarks is not None
    points = batch.items[4] if of_items else batch
    distances, node = cdist(points.scaled @ view.axes, view.nodes.points), view.node_of(batch)
    assert_allclose(distances[np.arange(len(node)), node], distances.min(axis=1), atol=3e-3)
    assert_array_equal(view.sums(batch)[:, 0].argmax(axis=1), node)


@pytest.mark.parametrize("sizes", [(0, 0), (0, 9), (9, 0), (1, 1), (40, 7), (60, 60)])
def test_pooled_counts_match_a_direct_count(sizes):
    rng = np.random.default_rng(sizes)
    x, y = (rng.integers(5 * s, 30 + 5 * s, size).astype(float) for s, size in enumerate(sizes))
    pooled, (values, counts) = Pooled.of(Tally.of(x), Tally.of(y)), np.unique([*x, *y], return_counts=True)
    assert_array_equal(pooled.values, values)
    assert_array_equal(pooled.repeated, np.flatnonzero(counts > 1))
    for below, rows in zip(pooled.below, (x, y, np.r_[x, y]), strict=True):
        assert_array_equal(below, (rows < np.r_[values, np.inf][:, None]).sum(axis=1))


def test_neighbours_that_tie_come_in_one_order_on_every_processor():
    keys = np.random.default_rng(0).integers(9, size=(5, 700)).astype(np.float32)
    np.testing.assert_array_equal(least_first(keys, 300), np.argsort(keys, axis=1, kind="stable")[:, :300])
