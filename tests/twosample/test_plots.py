import io

import numpy as np
import pytest
from oracles import gaussian

import discrepant as dt

X, Y = np.random.default_rng(0).normal(size=(2, 40, 2)) + np.array([0, 3])[:, None, None]


def test_heat_map_shows_the_kernel_and_a_repartition_evens_it_out():
    kernel, pooled = dt.kernels.Gaussian(2), np.vstack([X, Y])
    plain, mixed = (
        dt.plots.kernel_heatmap(X, Y, kernel=kernel, repartition=flag, rng=0).axes[0].images[0].get_array()
        for flag in (False, True)
    )
    np.testing.assert_allclose(plain, gaussian(2)(pooled, pooled))
    assert mixed.sum() == pytest.approx(plain.sum())
    assert mixed[:40, 40:].mean() > 3 * plain[:40, 40:].mean()


def test_names_are_not_read_as_mathematics():
    figure = dt.plots.kernel_heatmap(X, Y, names=("$x_$", "y"))
    figure.savefig(io.BytesIO())
    assert figure.axes[0].get_xticklabels()[0].get_text() == r"\$x_\$"


def test_both_limiting_curves_fit_their_histograms():
    for ax in dt.plots.null_and_alternative(X, Y, rng=0).axes:
        bars = np.array([(bar.get_center()[0], bar.get_height(), bar.get_width()) for bar in ax.patches])
        curve = np.interp(bars[:, 0], *ax.lines[0].get_data())
        assert np.abs(curve - bars[:, 1]) @ bars[:, 2] < 0.2
