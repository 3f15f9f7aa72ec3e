"""The views through which `compare` looks. To add one, subclass `View` in a new file and list it here."""

from typing import NamedTuple

from .base import Pool, View
from .columns import Columns
from .density import Density
from .ladder import Ladder
from .pairs import Pairs
from .radius import Radius
from .residuals import Residuals
from .spectrum import Spectrum


class Views(NamedTuple):
    columns: Columns
    pairs: Pairs
    others: tuple[View, ...]
    ladders: tuple[Ladder, ...]

    def without_ladders(self) -> list[View]:
        """The views that always run as feature maps."""
        pairs = [self.pairs] if len(self.pairs.pairs) else []
        return [self.columns, *pairs, *self.others]


def fit_views(pool: Pool) -> Views:
    others = (
        Radius(pool),
        Density(pool, "scaled"),
        Density(pool, "whitened"),
        Spectrum(pool),
        Residuals(pool),
    )
    ladders = Ladder(pool, "scaled", weight=2.5), Ladder(pool, "whitened", weight=1.5)
    return Views(Columns(pool), Pairs(pool), others, ladders)
