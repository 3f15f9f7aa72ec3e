"""The compiled searches against plain linear algebra."""

import numpy as np
import pytest

from discrepant._engine.jit import new_job
from discrepant._inference.changepoints import lines, search
from discrepant._tasks.changes import rows


@pytest.mark.parametrize("rho", [0.0, 0.6, 0.99])
def test_every_broken_line_leaves_what_generalised_least_squares_leaves(rho):
    rng, m = np.random.default_rng(0), 24
    t, y = np.sort(rng.uniform(-1, 1, m)), rng.normal(size=m).cumsum()
    whiten = np.eye(m) - rho * np.eye(m, k=-1)
    whiten[0, 0] = np.sqrt(1 - rho**2)

    def left(degree, *terms):
        design = np.column_stack([np.vander(t, degree + 1), *terms])
        return np.linalg.lstsq(whiten @ design, whiten @ y)[1][0]

    smooth, broken, ends = np.empty(4), np.empty((len(lines.MODELS), m)), np.empty(m, np.int64)
    lines._residual_sums(t, y, rho, smooth, broken, ends)
    assert smooth == pytest.approx([left(degree) for degree in range(4)])
    for k in (4, 11, 17):
        step, ramp = np.arange(m) >= k, np.maximum(t - t[k - 1], 0)
        lengths = [length for length in lines._SLIDE_LENGTHS if k + length <= m - lines.SHORTEST_REGIME]
        slide = min(left(1, np.minimum(ramp, ramp[k + length - 1])) for length in lengths)
        expected = [*(left(degree, step) for degree in range(4)), left(1, ramp), left(1, step, ramp), slide]
        assert broken[:, k] == pytest.approx(expected)


@pytest.mark.parametrize("step", [0, 4])
def test_the_interpreter_weighs_a_series_as_compiled_code_does(step):
    times = np.arange(20.0)
    y, found = np.random.default_rng(step).normal(size=20) + step * (times > 8), []
    for small in (False, True):
        gains = np.zeros((len(lines.MODELS), 20))
        with new_job(small):
            best = lines.weigh(times, y, 1e-8, lines.SLOPE_PRICE, True, gains)
            found.append([*best, *gains.ravel(), lines.explained_by_break(times, y, 9)])
    assert found[0] == pytest.approx(found[1])


def test_contrasts_are_squared_differences_of_means():
    rng = np.random.default_rng(0)
    features, order = rng.normal(size=(30, 7)).astype(np.float32), rng.permutation(30)
    bins, splits = np.array([0, 4, 7, 11, 15, 19, 22, 26, 30]), rows._splits(8)
    (contrasts,) = rows._contrasts(features, order[None], bins, splits, np.array([0, 2, 5]))
    for (a, k, b), observed in zip(bins[splits], contrasts.T, strict=True):
        before, after = features[order[a:k]], features[order[k:b]]
        squares = (before.mean(axis=0) - after.mean(axis=0)) ** 2 / (1 / (k - a) + 1 / (b - k))
        assert observed == pytest.approx([squares[:2].sum(), squares[2:5].sum(), squares[5:].max()], abs=1e-4)


def test_a_point_is_placed_again_when_its_neighbour_is_dropped():
    class Scripted:
        """Points at 30 and 60 creep up with each sweep, and the second fails once the first has moved."""

        size = 100

        def share(self, start, stop):
            return 1.0

        def test(self, start, stop):
            rejects = (start == 0 and stop >= 60) or (start, stop) == (30, 100)
            return search.StretchTest(0.001 if rejects else 1.0, start + 30, np.zeros(1))

        def locate(self, start, stop, place):
            place = place + 1 if start else 50 if stop == 100 else stop - 30
            return search.LikelySpan(place, place, place)

    (point,) = search.find_points(Scripted(), 0.05)[1]
    assert (point.span.place, point.start, point.stop) == (50, 0, 100)
