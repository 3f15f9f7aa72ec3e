"""One p-value from all views: encode the rows, sum their features by unit, and weigh the sums."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._engine.hardware import Hardware
from .._inference.pvalues import combine, log_mean_exp, surprise
from .._inference.statistic import feature_mmd, resampled_mmd, smaller_side
from .._inference.units import Units
from .._table.dataset import Dataset
from .._views import Views, fit_views
from .._views.base import Pool, View
from .._views.encoding import Batch, Encoding
from .._views.evidence import ByBlock, Evidence, Weighed, evidence
from .._views.neighbourhoods import Neighbourhoods, Scan
from .passes import sum_features

# Pooled rows above which all pairs cost several times as much as everything else (docs/scale.md).
LINEAR_ABOVE = 30_000


class Summed(NamedTuple):
    """All that the test needs of the rows. None of it depends on the labels."""

    encoding: Encoding
    views: Views
    features: dict[View, np.ndarray]  # [unit, block, feature]
    neighbours: dict[Neighbourhoods, np.ndarray]
    rows: Batch | None  # sorted by unit, if the kernels are to be summed over all pairs
    order: np.ndarray | None  # the pooled row numbers by unit, if the rows are in memory


class Verdict(NamedTuple):
    encoding: Encoding
    views: Views
    columns: ByBlock
    scans: dict[Neighbourhoods, Scan]
    statistics: np.ndarray  # [1 + resample]
    pvalue: float


def _by_column(views: Views, weighed: dict[View, Weighed], scans: dict[Neighbourhoods, Scan]) -> ByBlock:
    """The column view's evidence, joined by that of each column's many levels or items."""
    columns = weighed[views.columns].blocks
    for view in views.levels:
        own = [columns.evidence[view.column], weighed[view].blocks.evidence[0]]
        own += [surprise(scan.pooled) for scanned, scan in scans.items() if scanned.column == view.column]
        columns.evidence[view.column] = log_mean_exp(np.stack(own))
    return columns


def summarise(
    samples: Dataset, units: Units, linear: bool, machine: Hardware, rng: np.random.Generator
) -> Summed:
    """Unless `linear`, the kernels are summed over all pairs of rows, which must then be in memory."""
    encoding = Encoding(samples.columns, samples.pool, rng)
    views = fit_views(Pool(encoding, samples.pool, rng), sum(samples.sizes))
    order = None if samples.whole is None else units.order(samples.sizes, rng)
    mapped = [*views.feature_maps(), *views.ladders] if linear else views.feature_maps()
    jobs = samples.jobs(units, order, machine.most_jobs)
    uncounted = samples.profiles if samples.whole is None else None
    sums = sum_features(encoding, [*mapped, *views.neighbourhoods], jobs, units, machine.workers, uncounted)
    features = {view: view.project(sums[view]) for view in mapped}
    rows = None
    if not linear:
        assert samples.whole is not None
        rows = encoding(samples.whole.values[order])
    return Summed(encoding, views, features, {view: sums[view] for view in views.neighbourhoods}, rows, order)


def conclude(
    summed: Summed, weighed: dict[View, Weighed], others: list[Evidence], scans: dict[Neighbourhoods, Scan]
) -> Verdict:
    families = [*(family for view in weighed.values() for family in view.families), *others]
    weights = np.array([family.weight for family in families])
    statistics, pvalue = combine(np.array([family.values for family in families]), weights=weights)
    return Verdict(
        summed.encoding, summed.views, _by_column(summed.views, weighed, scans), scans, statistics, pvalue
    )


def weigh(summed: Summed, units: Units, machine: Hardware) -> Verdict:
    """The same sums serve any labellings of their units."""
    views, labelling = summed.views, smaller_side((units.labels == 0).astype(np.float64), units.sizes)
    weighed = evidence(summed.features, units, partial(feature_mmd, labelling=labelling), machine.threads)
    scans = {view: view.scan(sums, labelling, machine.threads) for view, sums in summed.neighbours.items()}
    families = [Evidence(view.weight, scan.pooled) for view, scan in scans.items()]
    if summed.rows is not None:
        for ladder in views.ladders:
            tiles = machine.place(ladder.tiles(summed.rows))
            surprises = surprise(*resampled_mmd(tiles, units, machine.workers))
            families.append(Evidence(ladder.weight, log_mean_exp(surprises)))
    return conclude(summed, weighed, families, scans)


def reach_verdict(
    samples: Dataset, units: Units, linear: bool, machine: Hardware, rng: np.random.Generator
) -> Verdict:
    return weigh(summarise(samples, units, linear, machine, rng), units, machine)
