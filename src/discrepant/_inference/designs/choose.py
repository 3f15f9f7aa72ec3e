"""From what the user says about the rows to the design that permutes them."""

from collections.abc import Sequence

import numpy as np

from ..._arguments import Resampling
from ..._errors import InputError
from .base import Design
from .blocks import blocks
from .grouped import grouped
from .independent import independent
from .paired import paired_groups, paired_rows


def choose(
    sizes: Sequence[int],
    groups: Sequence[np.ndarray] | None,
    times: np.ndarray | None,
    names: Sequence[str],
    resampling: Resampling,
    rng: np.random.Generator,
    *,
    paired: bool,
    fine: bool = False,
) -> Design:
    """Decide the units and draw their permutations, or refuse if no outcome could reach alpha.

    `times` holds the correlation time of each of the columns `names`, if the rows are ordered.
    """
    count = resampling.n_resamples
    if times is not None and (paired or groups):
        raise InputError(
            "ordered cannot be combined with groups or paired. Groups already allow any dependence within a "
            "group, so for several series give groups alone."
        )
    if times is not None:
        design = blocks(sizes, times, names, resampling, rng)
    elif paired and groups:
        design = paired_groups(groups[0], groups[1], count, rng)
    elif paired:
        design = paired_rows(sizes[0], sizes[1], count, rng)
    elif groups:
        design = grouped(groups, count, rng)
    else:
        design = independent(sizes, count, rng, fine)
    design.require_reach(resampling.alpha)
    return design
