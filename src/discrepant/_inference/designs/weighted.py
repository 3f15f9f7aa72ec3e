"""Rows have survey weights. Signs are flipped, and no unit changes its sample."""

from collections.abc import Sequence

import numpy as np

from ..._errors import InputError
from ..._notes import Note
from ..flips import Flips, effective_rows
from ..units import Locator, Lookup, Units, narrowest
from .base import MOST_UNITS, Design

_ALL_UNITS, _FEWEST_BUNDLES = 4096, 32  # Many samples get fewer bundles, which bounds the memory.
_LARGEST_SHARE = 0.99  # of a sample's weight in one unit, beyond which the others show no variance
_FEW_UNITS = 10


def _bundles(clusters: Sequence[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    """Deal the clusters out in turn, so that those of one sample share a bundle only if they must."""
    count = int(np.clip(_ALL_UNITS // len(clusters), _FEWEST_BUNDLES, MOST_UNITS))
    bundle, dealt = np.full(max(int(codes.max()) for codes in clusters) + 2, -1, np.int16), 0
    for codes in clusters:
        fresh = np.zeros(len(bundle), bool)
        fresh[codes[codes >= 0]] = True
        order = rng.permutation(np.flatnonzero(fresh & (bundle < 0)))
        bundle[order] = (dealt + np.arange(len(order))) % count
        dealt += len(order)
    return [bundle[codes] for codes in clusters]


def weighted(
    weights: Sequence[np.ndarray],
    clusters: Sequence[np.ndarray],
    unit: str,
    n_resamples: int,
    rng: np.random.Generator,
) -> Design:
    """`clusters` holds the code of each row's `unit`, or -1 for none. It is empty for independent rows.

    A cluster may have rows in several samples.
    """
    starts = np.cumsum([0, *map(len, weights)])
    codes = clusters or list(map(np.arange, starts[:-1], starts[1:]))
    bundles = _bundles([np.where(w > 0, code, -1) for w, code in zip(weights, codes, strict=True)], rng)
    count = max(int(bundle.max()) for bundle in bundles) + 1
    tested = [np.where(bundle >= 0, w, 0) for w, bundle in zip(weights, bundles, strict=True)]
    tested = [w / (w.sum() or 1) for w in tested]
    shares = np.array([np.bincount(b + 1, w, count + 1)[1:] for b, w in zip(bundles, tested, strict=True)])
    if not shares.any(axis=1).all() or shares.max() > _LARGEST_SHARE:
        raise InputError(
            f"One {unit} holds nearly all the weight of its sample, so its error cannot be estimated. "
            f"Add more {unit}s, or trim the weights."
        )
    numbers = np.where(shares > 0, np.cumsum(shares > 0).reshape(shares.shape) - 1, -1)
    unit_of = [narrowest(np.append(row, -1))[bundle] for row, bundle in zip(numbers, bundles, strict=True)]
    sample = np.nonzero(shares)[0]
    signs = np.r_[np.ones((1, count)), rng.choice([-1.0, 1.0], (n_resamples, count))]
    units = Units(
        Locator(Lookup(unit_of), np.r_[: len(sample), -1], Lookup(tested)),
        np.bincount(np.concatenate(unit_of) + 1)[1:],
        np.broadcast_to(sample[:, None], (len(sample), len(signs))),
        np.ones(len(sample), bool),
        2.0 ** (count - 1),
        np.zeros(len(sample), np.int64),
        Flips(signs, shares, np.array(list(map(effective_rows, tested)))),
    )
    fewest = min(map(effective_rows, shares))
    note = (
        f"With its weights, one sample is worth only {fewest:.1f} {unit}s, so treat a borderline p-value "
        "with caution."
    )
    notes = (Note(note),) if fewest < _FEW_UNITS else ()
    return Design(units, unit, clusters=Lookup(clusters) if clusters else None, exact=False, notes=notes)
