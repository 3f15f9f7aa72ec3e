"""The views through which `compare` looks. To add one, subclass `View` in a new file and list it here."""

from functools import partial
from typing import NamedTuple

from .base import ColumnView, Pool, View
from .columns import Marginals
from .density import DensityView
from .items import item_views
from .ladder import Ladder
from .levels import level_views
from .neighbourhoods import Neighbourhoods
from .pairs import Pairs
from .residuals import Residuals
from .spectrum import Spectrum


class Views(NamedTuple):
    columns: Marginals
    levels: tuple[ColumnView, ...]  # one for each column of many categories, texts, vectors or images
    pairs: Pairs
    others: tuple[View, ...]
    ladders: tuple[Ladder, ...]
    neighbourhoods: tuple[Neighbourhoods, ...]  # those for which there are enough rows

    def feature_maps(self) -> list[View]:
        """Return the views that both the linear and the quadratic method test by their features."""
        pairs = [self.pairs] if len(self.pairs.pairs) else []
        return [self.columns, *self.levels, *pairs, *self.others]


def fit_views(pool: Pool, n_rows: int) -> Views:
    # The ladders come first, so that the pool has cached its rows and landmarks before threads share it.
    ladders = Ladder(pool, "scaled", weight=2.5), Ladder(pool, "whitened", weight=1.5)
    # These draw no random numbers, so their order does not matter.
    rows, pairs, *others = pool.threads.each(
        partial(Neighbourhoods, pool, n_rows),
        partial(Pairs, pool),
        partial(DensityView, pool, "scaled"),
        partial(DensityView, pool, "whitened"),
        partial(Spectrum, pool),
        partial(Residuals, pool),
    )
    contents, topics, links = item_views(pool, n_rows)
    levels = (*level_views(pool), *contents)
    scanned = tuple(view for view in (rows, *topics) if len(view.sizes))
    return Views(Marginals(pool), levels, pairs, (*others, *links), ladders, scanned)
