"""The series that are forecast: each summary on a steady scale, and pairs of means that move together."""

from typing import NamedTuple, Self

import numpy as np

from .levels import filled, robust_sd
from .scores import Scorer, Units, nan_median
from .summaries import Key

PAIR = "pair"  # the aspect of a column's mean, given that of an `other`
_TOGETHER = 0.8  # the correlation of two means' changes from which they are a pair
_FEWEST_CHANGES = 10
_MOST_PAIRED = 500  # columns, among which pairs are sought
# Errors are held to be as large as sampling noise, but the hours of a day are no random sample, and most of a
# pair's noise may cancel. So that floor may sink to this share of it, to be at most so many times the errors.
_FLOORS = {"mean": (0.25, 3.0), PAIR: (0.025, 0.85)}
_CENTRAL = "rows", "mean", "share", "axis"
_FACTOR, _LEAST_FACTOR = 3.0, 2.0  # on average, and for each
_PAIR_CLIP = 2.5  # sds, so that a few days on which everything moved make no pair


class Series(NamedTuple):
    """Turns summaries into series, and back.

    Attributes:
        pairs: [2, pair], the places of a mean and of the mean that it is set against.
        given: [2, covariate], the centre and spread of each given summary.
    """

    units: Units
    pairs: np.ndarray
    slopes: np.ndarray
    given: np.ndarray

    @classmethod
    def of(cls, scorer: Scorer, summaries: np.ndarray) -> Self:
        units = scorer.units(summaries, ratios=True)
        steady, noise = scorer.steadied(summaries, units)
        given = summaries[:, scorer.of["given"]]
        centre = np.nan_to_num(nan_median(given))
        spread = np.fmax.reduce(np.abs(given - centre)) / 2
        means = scorer.of["mean"][:_MOST_PAIRED]
        pairs, slopes = _pairs(steady[:, means], nan_median(noise[:, means]))
        return cls(units, means[pairs], slopes, np.array([centre, np.where(spread > 0, spread, 1)]))

    def keys(self, scorer: Scorer) -> list[Key]:
        keys = scorer.keys
        return [*keys, *(Key(PAIR, keys[a].column, None, keys[b].column) for a, b in self.pairs.T.tolist())]

    def __call__(self, scorer: Scorer, summaries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the values [period, series], and their sampling noise."""
        (steady, noise), (first, second) = scorer.steadied(summaries, self.units), self.pairs
        values = np.hstack([steady, steady[:, first] - self.slopes * steady[:, second]])
        return values, self.widened(noise)

    def central(self, scorer: Scorer) -> np.ndarray:
        """Mark the counts, means, shares and pairs. Their errors are nearer normal than those of the rest."""
        central = np.arange(len(scorer.keys) + len(self.slopes)) >= len(scorer.keys)
        central[scorer.places(*_CENTRAL)] = True
        return central

    def rescalings(
        self, scorer: Scorer, summary: np.ndarray, expected: np.ndarray, errors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the places of the amounts' means, and by how many sds each amount was multiplied.

        That is the mean of four summaries' `errors`, or 0 unless all are off by a large factor, one way.
        """
        greatest = scorer.of["greatest"][self.units.origin[scorer.of["greatest"]] == 0]
        means, sds = scorer.beside(greatest, "mean"), scorer.beside(greatest, "sd")
        # One wild row moves all of those, so the median must move too. A column of few values has none.
        medians = [scorer.place.get(Key("median", scorer.keys[s].column), s) for s in means.tolist()]
        places = np.array([means, sds, greatest, medians], np.int64)
        forecasts = self.restored(scorer, expected[None], summary[None])[0, places]
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(summary[places] / forecasts)
            logs *= np.sign(logs[0])
            is_plain = (logs.mean(axis=0) > np.log(_FACTOR)) & (logs.min(axis=0) > np.log(_LEAST_FACTOR))
        return places[0], np.nan_to_num(np.abs(errors[places].mean(axis=0))) * is_plain

    def floors(self, scorer: Scorer) -> np.ndarray:
        return np.array([_FLOORS.get(key.aspect, (1.0, 1.0)) for key in self.keys(scorer)]).T

    def widened(self, summaries: np.ndarray) -> np.ndarray:
        """Give each pair the entry of its first mean."""
        return np.concatenate([summaries, summaries[..., self.pairs[0]]], axis=-1)

    def marked(self, marks: np.ndarray) -> np.ndarray:
        """Give each pair the marks of both its means."""
        return np.concatenate([marks, marks[..., self.pairs[0]] | marks[..., self.pairs[1]]], axis=-1)

    def covariates(self, scorer: Scorer, summaries: np.ndarray) -> np.ndarray:
        """Return [period, covariate]: given levels' shares, and given numbers with their squares."""
        places = scorer.of["given"]
        values = (summaries[:, places] - self.given[0]) / self.given[1]
        is_number = [scorer.keys[s].level is None for s in places.tolist()]
        return np.nan_to_num(np.hstack([values, values[:, is_number] ** 2]))

    def restored(self, scorer: Scorer, values: np.ndarray, summaries: np.ndarray) -> np.ndarray:
        """Put values [period, series] in their own units. A pair's is its first mean, in `summaries`."""
        (first, second), n_keys = self.pairs, len(scorer.keys)
        means = values[:, n_keys:] + self.slopes * scorer.steadied(summaries, self.units)[0][:, second]
        places = np.r_[:n_keys, first]
        return scorer.restored(np.hstack([values[:, :n_keys], means]), places, self.units)


def _pairs(means: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair each mean, both ways round, with the one whose changes are most like its own."""
    changes = means[1:] - filled(means)[:-1]
    if len(changes) < _FEWEST_CHANGES or means.shape[1] < 2:
        return np.zeros((2, 0), np.int64), np.zeros(0)
    # A mean that seldom moves is paired with none.
    sds = robust_sd(changes, np.fmax(noise, 0) / 100 + np.finfo(float).tiny)
    moving = nan_median(np.abs(changes)) > 0
    clipped = np.nan_to_num((changes / sds).clip(-_PAIR_CLIP, _PAIR_CLIP)) * moving
    clipped /= np.maximum(np.sqrt(np.square(clipped).sum(axis=0)), np.finfo(float).tiny)
    correlations = np.einsum("ta,tb->ab", clipped, clipped) * (1 - np.eye(len(sds)))
    best = np.abs(correlations).argmax(axis=1)
    chosen = np.flatnonzero(np.abs(correlations).max(axis=1) > _TOGETHER)
    pairs = np.unique(np.hstack([[chosen, best[chosen]], [best[chosen], chosen]]), axis=1)
    first, second = pairs
    return pairs, correlations[first, second] * sds[first] / sds[second]
