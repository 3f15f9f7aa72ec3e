"""The views through which `compare` looks. To add one, subclass `View` in a new file and list it here."""

from typing import NamedTuple

from .base import ColumnView, Pool, View
from .columns import Marginals
from .density import DensityView
from .items import item_views
from .ladder import Ladder
from .levels import level_views
from .neighbourhoods import Neighbourhoods
from .pairs import Pairs
from .radius import Radius
from .residuals import Residuals
from .spectrum import Spectrum


class Views(NamedTuple):
    columns: Marginals
    levels: tuple[ColumnView, ...]  # of many categories, or of items
    pairs: Pairs
    others: tuple[View, ...]
    ladders: tuple[Ladder, ...]
    neighbourhoods: tuple[Neighbourhoods, ...]  # those for which there are enough rows

    def feature_maps(self) -> list[View]:
        """The views whose statistic is the MMD of their features, whatever the method."""
        pairs = [self.pairs] if len(self.pairs.pairs) else []
        return [self.columns, *self.levels, *pairs, *self.others]


def fit_views(pool: Pool, n_rows: int) -> Views:
    others = (
        Radius(pool),
        DensityView(pool, "scaled"),
        DensityView(pool, "whitened"),
        Spectrum(pool),
        Residuals(pool),
    )
    ladders = Ladder(pool, "scaled", weight=2.5), Ladder(pool, "whitened", weight=1.5)
    columns, levels, pairs, items = Marginals(pool), level_views(pool), Pairs(pool), item_views(pool, n_rows)
    scanned = tuple(view for view in (Neighbourhoods(pool, n_rows), *items.topics) if len(view.sizes))
    return Views(columns, (*levels, *items.contents), pairs, (*others, *items.links), ladders, scanned)
