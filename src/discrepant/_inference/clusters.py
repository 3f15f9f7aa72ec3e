"""The sets of rows that are independent of each other, where single rows are not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .designs.base import Design
from .units import Assign

# More pairs than this are dealt into as many bins, which bounds the memory of a streamed run.
_MOST_PAIRS = 2**16


@dataclass(frozen=True)
class Clusters:
    """Groups, blocks or pairs, numbered below `count`. Only a pair has rows in both samples."""

    assign: Assign
    count: int
    paired: bool

    @classmethod
    def of(cls, design: Design, sizes: Sequence[int], groups: Sequence[np.ndarray]) -> "Clusters | None":
        """None for independent rows. `groups` holds each sample's codes, or is empty."""
        if design.clusters is None:
            return None
        paired = design.unit == "pair"
        if groups:
            count = max(int(codes.max()) for codes in groups) + 1
        elif design.units.flips:
            count = max(int(design.clusters(s, np.arange(n)).max()) for s, n in enumerate(sizes)) + 1
        else:
            count = sizes[0] if paired else len(design.units.sizes)
        return cls(design.clusters, min(count, _MOST_PAIRS) if paired else count, paired)

    def __call__(self, sample: int, rows: np.ndarray) -> np.ndarray:
        """Each row's cluster. A row in a gap between blocks gets `count`."""
        found = self.assign(sample, rows)
        return np.where(found < 0, self.count, found % self.count)

    def tally(self, clusters: np.ndarray) -> np.ndarray:
        """The rows in each cluster, without the gaps."""
        return np.bincount(clusters, minlength=self.count + 1)[:-1]
