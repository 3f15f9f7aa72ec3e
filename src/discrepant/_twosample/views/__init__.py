"""The views through which `compare` looks. To add one, subclass `View` in a file of its own and list it here."""

from typing import NamedTuple

from .base import Pool, View
from .columns import Columns
from .density import Density
from .ladder import Ladder
from .linear import Axes, Residuals
from .pairs import Pairs
from .radius import Radius
from .spectrum import Spectrum
from .spots import Spots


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
        Spots(pool),
        Axes(pool),
        Residuals(pool),
    )
    ladders = Ladder(pool, "scaled", 2), Ladder(pool, "whitened", 1)
    return Views(
        Columns(pool),
        Pairs(pool),
        others,
        tuple(ladder.projected() for ladder in ladders) if linear else ladders,
    )
