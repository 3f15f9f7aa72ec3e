"""One p-value from all views: encode the rows, sum their features by unit, and weigh the sums."""

from typing import NamedTuple

import numpy as np

from .._engine.hardware import Hardware
from .._inference.pvalues import combine, log_mean_exp, surprise
from .._inference.statistic import resampled_mmd, smaller_side
from .._inference.units import Units
from .encoding import Encoding
from .evidence import ByBlock, Evidence, Weighed, evidence
from .passes import sum_features
from .samples import Samples
from .views import Views, fit_views
from .views.base import Pool, View
from .views.neighbourhoods import Scan

# Pooled rows above which all pairs cost several times as much as everything else (docs/scale.md).
LINEAR_ABOVE = 30_000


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


def reach_verdict(
    samples: Samples, units: Units, linear: bool, machine: Hardware, rng: np.random.Generator
) -> Verdict:
    """Unless `linear`, the kernels are summed over all pairs of rows, which must then be in memory."""
    encoding = Encoding(samples.columns, samples.pool, rng)
    views = fit_views(Pool(encoding, samples.pool, rng), sum(samples.sizes))
    order = None if samples.whole is None else units.order(samples.sizes, rng)
    mapped = [*views.feature_maps(), *views.ladders] if linear else views.feature_maps()
    scanned = [views.neighbourhoods] if len(views.neighbourhoods.sizes) else []
    jobs = samples.jobs(units, order, machine.most_jobs)
    uncounted = samples.profiles if samples.whole is None else None
    sums = sum_features(encoding, [*mapped, *scanned], jobs, units, machine.workers, uncounted)

    labelling = smaller_side((units.labels == 0).astype(np.float64), units.sizes)
    weighed = evidence({view: view.project(sums[view]) for view in mapped}, units, labelling, machine.threads)
    families, scan = [family for view in weighed.values() for family in view.families], None
    for view in scanned:
        scan = view.scan(sums[view], labelling, machine.threads)
        families.append(Evidence(view.weight, scan.pooled))
    if not linear:
        assert samples.whole is not None
        batch = encoding(samples.whole.values[order])
        for ladder in views.ladders:
            tiles = machine.place(ladder.tiles(batch))
            surprises = surprise(*resampled_mmd(tiles, units, machine.workers))
            families.append(Evidence(ladder.weight, log_mean_exp(surprises)))
    weights = np.array([family.weight for family in families])
    statistics, pvalue = combine(np.array([family.values for family in families]), weights=weights)
    return Verdict(encoding, views, _by_column(views, weighed), scan, statistics, pvalue)
