"""One p-value from all views: encode the rows, sum their features by unit, and weigh the sums."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._engine.hardware import Hardware
from .._inference.pvalues import combine, log_mean_exp, surprise
from .._inference.statistic import feature_mmd, resampled_mmd, smaller_side
from .._inference.units import Units
from .encoding import Batch, Encoding
from .evidence import ByBlock, Evidence, Weighed, evidence
from .passes import sum_features
from .samples import Samples
from .views import Views, fit_views
from .views.base import Pool, View
from .views.neighbourhoods import Scan

# Pooled rows above which all pairs cost several times as much as everything else (docs/scale.md).
LINEAR_ABOVE = 30_000


class Summed(NamedTuple):
    """All that the test needs of the rows. None of it depends on the labels."""

    encoding: Encoding
    views: Views
    features: dict[View, np.ndarray]  # [unit, block, feature]
    neighbours: np.ndarray | None  # the sums of the neighbourhoods, unless the rows are too few
    rows: Batch | None  # sorted by unit, if the kernels are to be summed over all pairs
    order: np.ndarray | None  # the pooled row numbers by unit, if the rows are in memory


class Verdict(NamedTuple):
    encoding: Encoding
    views: Views
    columns: ByBlock
    scan: Scan | None  # None if the rows are too few for neighbourhoods
    statistics: np.ndarray  # [1 + resample]
    pvalue: float


def _by_column(views: Views, weighed: dict[View, Weighed]) -> ByBlock:
    """The column view's evidence, joined by that of each column's many levels."""
    columns = weighed[views.columns].blocks
    for view in views.levels:
        both = np.stack([columns.evidence[view.column], weighed[view].blocks.evidence[0]])
        columns.evidence[view.column] = log_mean_exp(both)
    return columns


def summarise(
    samples: Samples, units: Units, linear: bool, machine: Hardware, rng: np.random.Generator
) -> Summed:
    """Unless `linear`, the kernels are summed over all pairs of rows, which must then be in memory."""
    encoding = Encoding(samples.columns, samples.pool, rng)
    views = fit_views(Pool(encoding, samples.pool, rng), sum(samples.sizes))
    order = None if samples.whole is None else units.order(samples.sizes, rng)
    mapped = [*views.feature_maps(), *views.ladders] if linear else views.feature_maps()
    scanned = [views.neighbourhoods] if len(views.neighbourhoods.sizes) else []
    jobs = samples.jobs(units, order, machine.most_jobs)
    uncounted = samples.profiles if samples.whole is None else None
    sums = sum_features(encoding, [*mapped, *scanned], jobs, units, machine.workers, uncounted)
    features = {view: view.project(sums[view]) for view in mapped}
    rows = None
    if not linear:
        assert samples.whole is not None
        rows = encoding(samples.whole.values[order])
    return Summed(encoding, views, features, sums.get(views.neighbourhoods), rows, order)


def conclude(
    summed: Summed, weighed: dict[View, Weighed], others: list[Evidence], scan: Scan | None = None
) -> Verdict:
    families = [*(family for view in weighed.values() for family in view.families), *others]
    weights = np.array([family.weight for family in families])
    statistics, pvalue = combine(np.array([family.values for family in families]), weights=weights)
    return Verdict(summed.encoding, summed.views, _by_column(summed.views, weighed), scan, statistics, pvalue)


def weigh(summed: Summed, units: Units, machine: Hardware) -> Verdict:
    """The same sums serve any labellings of their units."""
    views, labelling = summed.views, smaller_side((units.labels == 0).astype(np.float64), units.sizes)
    weighed = evidence(summed.features, units, partial(feature_mmd, labelling=labelling), machine.threads)
    families, scan = [], None
    if summed.neighbours is not None:
        scan = views.neighbourhoods.scan(summed.neighbours, labelling, machine.threads)
        families.append(Evidence(views.neighbourhoods.weight, scan.pooled))
    if summed.rows is not None:
        for ladder in views.ladders:
            tiles = machine.place(ladder.tiles(summed.rows))
            surprises = surprise(*resampled_mmd(tiles, units, machine.workers))
            families.append(Evidence(ladder.weight, log_mean_exp(surprises)))
    return conclude(summed, weighed, families, scan)


def reach_verdict(
    samples: Samples, units: Units, linear: bool, machine: Hardware, rng: np.random.Generator
) -> Verdict:
    return weigh(summarise(samples, units, linear, machine, rng), units, machine)
