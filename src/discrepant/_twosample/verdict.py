"""One p-value from all views: encode the rows, sum their features by unit, and weigh the sums."""

from typing import NamedTuple

import numpy as np

from .._engine.hardware import Hardware
from .._inference.pvalues import combine, log_mean_exp, surprise
from .._inference.statistic import resampled_mmd
from .._inference.units import Units
from .encoding import Encoding
from .evidence import Evidence, Weighed, evidence
from .passes import sum_features
from .samples import Samples
from .views import Views, fit_views
from .views.base import Pool, View

# Pooled rows above which all pairs cost several times as much as everything else (docs/scale.md).
LINEAR_ABOVE = 30_000


class Verdict(NamedTuple):
    encoding: Encoding
    views: Views
    weighed: dict[View, Weighed]
    statistics: np.ndarray  # [1 + resample]
    pvalue: float


def reach_verdict(
    samples: Samples, units: Units, linear: bool, machine: Hardware, rng: np.random.Generator
) -> Verdict:
    """Unless `linear`, the kernels are summed over all pairs of rows, which must then be in memory."""
    encoding = Encoding(samples.columns, samples.pool, rng)
    views = fit_views(Pool(encoding, encoding(samples.pool[: Pool.ROWS]), rng))
    order = None if samples.whole is None else units.order(samples.sizes, rng)
    mapped = views.without_ladders()
    if linear:
        mapped += [ladder.projected() for ladder in views.ladders]
    jobs = samples.jobs(units, order, machine.most_jobs)
    uncounted = samples.profiles if samples.whole is None else None
    sums = sum_features(encoding, mapped, jobs, units, machine.workers, uncounted)
    weighed = evidence(sums, units, machine.threads)
    families = [family for view in weighed.values() for family in view.families]
    if not linear:
        assert samples.whole is not None
        batch = encoding(samples.whole.values[order])
        for ladder in views.ladders:
            tiles = machine.place(ladder.tiles(batch))
            surprises = surprise(*resampled_mmd(tiles, units, machine.workers))
            families.append(Evidence(ladder.weight, log_mean_exp(surprises)))
    weights = np.array([family.weight for family in families])
    statistics, pvalue = combine(np.array([family.values for family in families]), weights=weights)
    return Verdict(encoding, views, weighed, statistics, pvalue)
