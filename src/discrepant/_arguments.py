"""Checks on the arguments that every test shares."""

import math
import secrets
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from ._errors import InputError

Seed = int | np.random.Generator | np.random.SeedSequence | np.random.BitGenerator | None

# A seed must survive JSON readers, which hold numbers as doubles.
_SEED_LIMIT = 2**53
# Memory grows with the resamples, since each keeps a label for every unit and a value for every statistic.
MOST_RESAMPLES = 1_000_000


def whole_number(value: Any, name: str, least: int) -> int:
    """Return `value` as an int, or refuse it by `name`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def ceil_div(total: int, part: int) -> int:
    """Return how many parts of this size hold `total`."""
    return (total + part - 1) // part


def one_of(value: Any, name: str, choices: tuple[str, ...]) -> None:
    """Refuse, by `name`, a value that is not among `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}.")


def check_level(alpha: Any, n_resamples: Any) -> None:
    """Refuse a level that makes no sense, or that so few resamples can never reach."""
    if not isinstance(alpha, Real) or not 0 < float(alpha) < 1:
        raise InputError(f"alpha must lie strictly between 0 and 1, such as 0.05, not {alpha!r}.")
    if whole_number(n_resamples, "n_resamples", 1) > MOST_RESAMPLES:
        raise InputError(
            f"Too many resamples: the limit is {MOST_RESAMPLES:,}, since memory grows with them. "
            f"Use at most that, which gives p-values down to {1 / MOST_RESAMPLES:g}."
        )
    if float(alpha) < 1 / (1 + MOST_RESAMPLES):
        raise InputError(
            f"alpha={alpha} is below any p-value that the limit of {MOST_RESAMPLES:,} resamples can give. "
            f"Use an alpha of at least {1 / MOST_RESAMPLES:g}."
        )
    if 1 / (1 + n_resamples) > float(alpha):
        raise InputError(
            f"Too few resamples: with n_resamples={n_resamples} the smallest p-value is "
            f"{1 / (1 + n_resamples):.3g}, above alpha={alpha}. "
            f"Use at least {math.ceil(1 / float(alpha)) - 1} resamples, or a larger alpha."
        )


def resolve_seed(rng: Seed) -> int:
    """Return the integer that replays a run when it is passed as `rng`."""
    if rng is None:
        return secrets.randbelow(2**32)
    if isinstance(rng, np.random.RandomState):
        return int(rng.randint(2**32, dtype=np.int64))
    if isinstance(rng, np.random.Generator | np.random.SeedSequence | np.random.BitGenerator):
        return int(np.random.default_rng(rng).integers(_SEED_LIMIT))
    if isinstance(rng, bool) or not isinstance(rng, Integral) or rng < 0:
        raise InputError(f"The seed must be a whole number from 0 up, or a NumPy Generator, not {rng!r}.")
    if rng >= _SEED_LIMIT:
        return resolve_seed(np.random.default_rng(rng))
    return int(rng)


def require_two_rows(name: str, count: int) -> None:
    """Refuse a sample that has no pair of rows. Empty ones are refused when they are read."""
    if count < 2:
        raise InputError(f"{name} has only one row, and each sample needs at least 2. Add more rows.")


@dataclass(frozen=True)
class Resampling:
    """The settings that every test shares, checked once."""

    alpha: float
    n_resamples: int
    seed: int

    @classmethod
    def checked(cls, alpha: float, n_resamples: int, rng: Seed) -> "Resampling":
        check_level(alpha, n_resamples)
        return cls(float(alpha), int(n_resamples), resolve_seed(rng))

    def keywords(self) -> dict[str, Any]:
        """Return the arguments by which a public function takes these settings."""
        return {"alpha": self.alpha, "n_resamples": self.n_resamples, "rng": self.seed}

    def outcome(self, values: np.ndarray, pvalue: float) -> dict[str, Any]:
        """Return the fields that every test's result has, from its statistics with the observed one first."""
        return {
            "statistic": float(values[0]),
            "pvalue": pvalue,
            "reject": pvalue <= self.alpha,
            "alpha": self.alpha,
            "n_resamples": len(values) - 1,
            "seed": self.seed,
            "null_distribution": values[1:],
        }

    def streams(self, count: int) -> list[np.random.Generator]:
        """Return independent generators. None repeats data that the caller made from the same seed."""
        return np.random.default_rng(self.seed).spawn(count)
