"""The views through which `compare` looks. To add one, subclass `View` in a new file and list it here."""

from typing import NamedTuple

from .base import Pool, View
from .columns import Columns
from .density import Density
from .ladder import Ladder
from .levels import Levels, level_views
from .neighbourhoods import Neighbourhoods
from .pairs import Pairs
from .radius import Radius
from .residuals import Residuals
from .spectrum import Spectrum


class Views(NamedTuple):
    columns: Columns
    levels: tuple[Levels, ...]
    pairs: Pairs
    others: tuple[View, ...]
    ladders: tuple[Ladder, ...]
    neighbourhoods: Neighbourhoods

    def feature_maps(self) -> list[View]:
        """The views whose statistic is the MMD of their features, whatever the method."""
        pairs = [self.pairs] if len(self.pairs.pairs) else []
        return [self.columns, *self.levels, *pairs, *self.others]


def fit_views(pool: Pool, n_rows: int) -> Views:
    others = (
        Radius(pool),
        Density(pool, "scaled"),
        Density(pool, "whitened"),
        Spectrum(pool),
        Residuals(pool),
    )
    ladders = Ladder(pool, "scaled", weight=2.5), Ladder(pool, "whitened", weight=1.5)
    return Views(Columns(pool), level_views(pool), Pairs(pool), others, ladders, Neighbourhoods(pool, n_rows))
