"""`mmd_test` in linear time: the kernel is replaced by random Fourier features, drawn without the labels."""

import numpy as np

from ... import kernels
from ..._arguments import ceil_div
from ..._engine.distances import CENTRE_ROWS
from ..._engine.features import unit_sums
from ..._engine.tiles import Kernel
from ..._engine.workers import Workers
from ..._errors import InputError
from ..._inference.statistic import FeatureMMD, Statistics, labelling_of
from ..._inference.units import Units
from ..._pipeline.passes import HeldRows, held_jobs
from ..._progress import track

_FREQUENCIES = 1024
_ROWS = 128
# At this many bandwidths from the centre, float64 keeps only two digits of a wave's phase.
_MOST_BANDWIDTHS = 1e14


def _sums(shared: tuple[np.ndarray, np.ndarray], job: HeldRows) -> tuple[int, np.ndarray]:
    centre, turns = shared
    first = int(job.unit[0])
    out = np.zeros((job.unit[-1] - first + 1, 2, _FREQUENCIES))
    for start in range(0, len(job.unit), _ROWS):
        present, edges = np.unique(job.unit[start : start + _ROWS], return_index=True)
        angles = (job.values[start : start + _ROWS] - centre) @ turns
        # Whole turns are removed in float64, after which float32 is precise enough.
        angles = (angles - np.rint(angles)).astype(np.float32) * np.float32(2 * np.pi)
        for part, wave in enumerate((np.cos, np.sin)):
            out[present - first, part] += unit_sums(wave(angles), np.r_[edges, len(angles)])
    return first, out


def fourier_mmd(
    kernel: Kernel, rows: np.ndarray, units: Units, workers: Workers, rng: np.random.Generator
) -> Statistics:
    """Return what `resampled_mmd` does, for an unbiased estimate of `kernel`. `rows` are sorted by unit."""
    if not (kernels._is_built_in(kernel) and isinstance(kernel, kernels._Scaled)):
        raise InputError(
            "The linear method needs a Gaussian, Laplace, IMQ or Matern kernel. Choose one, or use quadratic."
        )
    turns = kernel.spectrum(rng, rows.shape[1], _FREQUENCIES) / (2 * np.pi)
    subsample = rows[:: ceil_div(len(rows), CENTRE_ROWS)]
    centre = np.median(subsample, axis=0)
    if np.median(np.abs(subsample - centre).max(axis=1)) > _MOST_BANDWIDTHS * kernel._length():
        raise InputError('The bandwidth is far below the distances between rows. Raise it, or use "median".')
    sums = np.zeros((len(units.sizes), 2 * _FREQUENCIES))
    jobs, count, _ = held_jobs(rows, np.arange(len(rows)), units)
    for first, part in track(workers.map(_sums, (centre, turns), jobs), "Reading rows", count):
        sums[first : first + len(part)] += part.reshape(len(part), -1)
    if not np.isfinite(sums).all():
        raise InputError("Some values are too large for this bandwidth. Remove them, or take logarithms.")
    # Each row's features have length 1, so its pair with itself adds exactly that.
    mixing, diagonal = np.full((1, 2 * _FREQUENCIES), 1 / _FREQUENCIES), units.sizes[:, None, None] * 1.0
    values, tolerance = FeatureMMD(labelling_of(units), np.float64)(sums[:, None], mixing, diagonal)
    return Statistics(values[0], tolerance[0])
