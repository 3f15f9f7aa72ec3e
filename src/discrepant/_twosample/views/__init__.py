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

    def mapped(self, linear: bool) -> list[View]:
        """The views that run as feature maps, `columns` first."""
        return [
            self.columns,
            *[self.pairs] * bool(len(self.pairs.pairs)),
            *self.others,
            *self.ladders * linear,
        ]


def fit_views(pool: Pool, linear: bool) -> Views:
    others = (
        Radius(pool),
        Density(pool, "scaled"),
        Density(pool, "whitened"),
        Spectrum(pool),
        Residuals(pool),
    )
    ladders = Ladder(pool, "scaled", 2.5), Ladder(pool, "whitened", 1.5)
    return Views(
        Columns(pool),
        Pairs(pool),
        others,
        tuple(ladder.projected() for ladder in ladders) if linear else ladders,
    )
