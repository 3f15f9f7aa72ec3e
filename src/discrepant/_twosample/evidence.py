"""From each view's sums to evidence, and from all the evidence to one p-value."""

from typing import NamedTuple

import numpy as np

from .._engine.pvalues import log_mean_exp, surprise
from .._engine.units import Units
from .statistic import Statistics, feature_mmd
from .views.base import Family, View


class Evidence(NamedTuple):
    """What one family of statistics says under each labelling."""

    name: str
    weight: float
    values: np.ndarray  # [1 + resample]


def view_statistics(view: View, sums: np.ndarray, units: Units) -> Statistics:
    """Each family's MMD^2 in each block: [block, family, 1 + resample]."""
    mixing = np.array([family.mixing for family in view.families])
    size = np.abs(sums).max(axis=0)
    centred = sums - units.sizes[:, None, None] * (sums.sum(axis=0) / units.sizes.sum())
    # What is left of a constant feature is round-off, which standardising would blow up.
    centred *= np.abs(centred).max(axis=0) > 1e-5 * size
    # A moving unit's pairs with itself say nothing about the labels, and add noise.
    diagonal = (np.square(centred).reshape(-1, sums.shape[2]) @ mixing.T).reshape(*sums.shape[:2], -1)
    return feature_mmd(centred, mixing, diagonal * units.free[:, None, None], units)


def family_evidence(
    families: tuple[Family, ...], statistics: Statistics
) -> tuple[list[Evidence], np.ndarray]:
    """The evidence of each family, and the surprise [block, family, 1 + resample] that it came from."""
    surprises, found = surprise(*statistics), []
    for f, family in enumerate(families):
        found.append(Evidence(family.name, family.weight, log_mean_exp(surprises[:, f])))
        if family.spread_weight:
            total = surprise(statistics.values[:, f].sum(axis=0), statistics.tolerance[:, f].sum())
            found.append(Evidence(f"{family.name}, overall", family.spread_weight, total))
    return found, surprises
