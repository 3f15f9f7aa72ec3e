"""Quadratic forms in G, the matrix of kernel sums between units, which is never held whole."""

from typing import NamedTuple

import numpy as np

from .._arguments import ceil_div
from .._errors import InputError
from .._progress import track
from .tiles import DeviceTiles, Span, Tiles
from .workers import Workers

# A job is a run of tiles. These bound its memory, and its time to a fraction of a second.
_UNITS_PER_JOB = 1024
_PRODUCTS_PER_JOB = 2**30
_RESAMPLES_AT_ONCE = 1024
_WEIGHTS_IN_FLOAT64 = 2**20  # Up to this many are converted once. Beyond it, each job converts its part.
# Small inputs get small tiles, so that threads share the work and little of it is below the diagonal.
_FEWEST_SPANS = 8


class Forms(NamedTuple):
    quadratic: np.ndarray  # [kernel, resample]: w'Gw
    row_sums: np.ndarray  # [kernel, unit]: G1


class _Work(NamedTuple):
    tiles: Tiles
    spans: list[Span]
    weights: np.ndarray


def _spans(offsets: np.ndarray, side: int) -> list[Span]:
    """Cut the rows into ranges of at most `side`. A unit may straddle several."""
    spans, start = [], 0
    while start < offsets[-1]:
        first = int(np.searchsorted(offsets, start, "right")) - 1
        stop = min(start + side, int(offsets[min(first + _UNITS_PER_JOB, len(offsets) - 1)]))
        last = int(np.searchsorted(offsets, stop, "left"))
        edges = np.clip(offsets[first : last + 1], start, stop) - start
        spans.append(Span(slice(start, stop), slice(first, last), edges.astype(np.int64)))
        start = stop
    return spans


def _run(work: _Work, job: tuple[int, int, int]) -> tuple[slice, slice, np.ndarray, np.ndarray, np.ndarray]:
    a, run = work.spans[job[0]], work.spans[job[1] : job[2]]
    first, last = run[0].units.start, run[-1].units.stop
    panel = np.zeros((work.tiles.count, len(a.edges) - 1, last - first))
    for b in run:
        panel[:, :, b.units.start - first : b.units.stop - first] += work.tiles.sums(a, b)
    quadratic = np.empty((len(panel), work.weights.shape[1]))
    for start in range(0, quadratic.shape[1], _RESAMPLES_AT_ONCE):
        batch = slice(start, start + _RESAMPLES_AT_ONCE)
        products = panel.reshape(-1, last - first) @ work.weights[first:last, batch].astype(
            np.float64, copy=False
        )
        left = work.weights[a.units, batch].astype(np.float64, copy=False)
        quadratic[:, batch] = np.einsum("kub,ub->kb", products.reshape(*panel.shape[:2], -1), left)
    return a.units, slice(first, last), quadratic, panel.sum(2), panel.sum(1)


def _on_workers(tiles: Tiles, offsets: np.ndarray, weights: np.ndarray, workers: Workers) -> Forms:
    n_rows, n_units = int(offsets[-1]), len(offsets) - 1
    side = min(tiles.side, 64 * ceil_div(n_rows, 64 * _FEWEST_SPANS))
    spans = _spans(offsets, side)
    most_units = max(len(span.edges) for span in spans)
    length = max(1, min(_UNITS_PER_JOB // most_units, _PRODUCTS_PER_JOB // (side**2 * (tiles.width + 32))))
    jobs = [(i, j, j + length) for i in range(len(spans)) for j in range(i, len(spans), length)]

    quadratic, row_sums = np.zeros((tiles.count, weights.shape[1])), np.zeros((tiles.count, n_units))
    weights = weights.astype(np.float64) if weights.size <= _WEIGHTS_IN_FLOAT64 else weights
    results = workers.map(_run, _Work(tiles, spans, weights), jobs)
    for row_units, column_units, part, across, down in track(results, "Summing pairs", len(jobs)):
        quadratic += 2 * part
        row_sums[:, row_units] += across
        row_sums[:, column_units] += down
    return Forms(quadratic, row_sums)


def quadratic_forms(tiles: Tiles, offsets: np.ndarray, weights: np.ndarray, workers: Workers) -> Forms:
    """Form w'Gw for each column w of `weights` [unit, resample].

    Unit u holds rows offsets[u] to offsets[u + 1]. G[u, v] sums the kernel over the pairs of rows from
    units u and v, leaving out each row's pair with itself.
    """
    if isinstance(tiles, DeviceTiles):
        quadratic, row_sums = tiles.forms(_spans(offsets, tiles.side), weights)
    else:
        quadratic, row_sums = _on_workers(tiles, offsets, weights, workers)
    if not (np.isfinite(quadratic).all() and np.isfinite(row_sums).all()):
        raise InputError("The kernel's sums overflowed. Rescale the data, or change the kernel.")
    return Forms(quadratic, row_sums)
