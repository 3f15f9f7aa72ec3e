"""Rows come in groups, such as subjects, and each group lies in one sample."""

from collections.abc import Sequence

import numpy as np

from ..._errors import InputError
from ..units import Lookup, permuted_units
from .base import Design
from .independent import draw_bins


def grouped(groups: Sequence[np.ndarray], n_resamples: int, rng: np.random.Generator) -> Design:
    """`groups` holds the code of each row's group, sample by sample."""
    names, renumbered = zip(*(np.unique(codes, return_inverse=True) for codes in groups), strict=True)
    shared = np.count_nonzero(np.bincount(np.concatenate(names)) > 1)
    if shared:
        where, remedy = "both samples", "add paired=True (--paired)"
        if len(groups) > 2:
            where, remedy = "several samples", "compare two at a time with paired=True (--paired)"
        raise InputError(
            f"{shared} group name{'s appear' if shared > 1 else ' appears'} in {where}. If these are the "
            f"same subjects, {remedy}. If they are unrelated, give them different names."
        )
    bins = draw_bins([len(distinct) for distinct in names], rng)
    unit = [bins(sample, codes) for sample, codes in enumerate(renumbered)]
    _, sample, free = bins.layout()
    units = permuted_units(Lookup(unit), np.bincount(np.concatenate(unit)), sample, free, n_resamples, rng)
    # The statistic divides by m - 1, so a one-row group must never be a sample by itself.
    if np.bincount(sample).min() == 1 and units.sizes[units.free].min() == 1:
        raise InputError("One sample is a single group, and some groups are single rows. Add more groups.")
    return Design(units, "group", clusters=Lookup(groups))
