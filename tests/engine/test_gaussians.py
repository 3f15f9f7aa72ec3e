"""The loops that make distances and kernels in vector registers, at sizes that leave lanes and rows over."""

import os
import subprocess
import sys

import numpy as np
import pytest

from discrepant._engine.backends.numba import GaussianTiles
from discrepant._engine.landmarks import Landmarks
from discrepant._engine.tiles import Span


def squared_distances(a, b):
    return np.square(a[:, None].astype(float) - b).sum(axis=2)


def random_edges(rng, n_rows):
    """Units of any length, some of them empty."""
    return np.r_[0, np.sort(rng.integers(n_rows + 1, size=rng.integers(12))), n_rows]


def members(edges):
    return np.eye(len(edges) - 1).repeat(np.diff(edges), axis=1)


def check_landmarks(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_landmarks, width, count = rng.integers(1, [100, 200, 40, 7])
    pooled = rng.normal(size=(n_landmarks + 1, width + 2)).astype(np.float32)
    rows = np.r_[pooled[:3], rng.normal(size=(n_rows, width + 2)).astype(np.float32)]
    edges, summed, widest = random_edges(rng, len(rows)), rng.integers(1, n_landmarks + 1), 4.0 * width**0.5
    landmarks = Landmarks(pooled, n_landmarks, summed, widest, count)
    landmarks.finds_nearest = True
    found, r2 = landmarks.kernels(rows, edges), squared_distances(rows, pooled[:n_landmarks])
    values = np.exp(-r2 / (widest / 2 ** np.arange(count))[:, None, None] ** 2)
    sums = (members(edges) @ values[:, :, :summed]).swapaxes(0, 1)
    np.testing.assert_allclose(found.sums, sums, rtol=2e-3, atol=1e-9)
    np.testing.assert_allclose(
        found.densities, (values * (r2 >= landmarks.limits)).sum(2), rtol=2e-3, atol=1e-9
    )
    assert found.nearest.tolist() == landmarks.nearest(rows).tolist() == r2.argmin(axis=1).tolist()


@pytest.mark.parametrize("seed", range(20))
def test_kernels_to_landmarks_are_those_of_a_double_loop(seed):
    check_landmarks(seed)


def test_a_density_leaves_out_the_row_itself_and_no_other_landmark():
    rng = np.random.default_rng(0)
    pooled, edges = rng.normal(size=(300, 4)).astype(np.float32), np.array([0, 1, 150, 300])
    found = Landmarks(pooled, 40, 25, widest=6.0, count=5).kernels(pooled, edges)
    r2 = squared_distances(pooled, pooled[:40])
    values = np.exp(-r2[:, None] / (6.0 / 2 ** np.arange(5))[:, None] ** 2)
    sums, densities = np.add.reduceat(values[:, :, :25], edges[:-1]), (values * (r2 > 0)[:, None]).sum(axis=2)
    np.testing.assert_allclose(found.sums, sums, rtol=2e-3, atol=1e-9)
    np.testing.assert_allclose(found.densities.T, densities, rtol=2e-3, atol=1e-9)


@pytest.mark.parametrize(("slack", "tolerance"), [(0, 1e-11), (1e4, 1e-3)], ids=["float64", "float32"])
@pytest.mark.parametrize("seed", range(10))
def test_a_tile_is_that_of_a_double_loop_on_the_diagonal_and_off_it(seed, slack, tolerance):
    rng = np.random.default_rng(seed)
    m, n, width, count = rng.integers(1, [150, 150, 20, 7])
    rows, widest = rng.normal(size=(m + n, width)), 4.0 * width**0.5
    rows[-1] = rows[0] + 1e-7
    tiles = GaussianTiles(rows, widest, count, slack)
    a, b = Span(slice(0, m), None, random_edges(rng, m)), Span(slice(m, m + n), None, random_edges(rng, n))
    values = np.exp(-squared_distances(rows, rows) / (widest / 2 ** np.arange(count))[:, None, None] ** 2)
    for other in (a, b):
        expected = members(a.edges) @ np.triu(values, 1)[:, a.rows, other.rows] @ members(other.edges).T
        np.testing.assert_allclose(tiles.sums(a, other), expected, rtol=tolerance, atol=1e-12)


def test_a_processor_with_narrow_registers_gets_the_same_kernels(tmp_path):
    program = f"import runpy; list(map(runpy.run_path({__file__!r})['check_landmarks'], range(5)))"
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
