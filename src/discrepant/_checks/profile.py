"""All that the checks need to know of one column of one sample, in a form that adds up over pieces."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from .._table.factorise import factorise
from .._table.items.keys import repeated_text_hashes
from .._table.table import Column, Part
from .._table.tally import Tally

Facet = Literal["value", "missing", "unreadable", "spelling"]

# A spelling's code is its level's code times this, plus a hash of the text. The sum is exact in float64.
SPELLINGS = 2**24
_NAMED_VALUES = 3  # of a text column, whose values are hashes: the commonest, which a sentence may quote
_WORDS = 2**12  # hashes of unreadable cells, which bound their tally even where every cell is one
_NOTHING = Tally(np.empty(0), np.empty(0, np.int64))


def spellings(column: Column, part: Part) -> np.ndarray | None:
    """Return a code for how each cell is written: its unit, its category's text, or an identifier's case."""
    if column.kind == "number" and part.units is not None:
        return np.where(part.units.is_null().to_numpy(), np.nan, repeated_text_hashes(part.units) % SPELLINGS)
    if column.kind == "category" and part.text is not None:
        return part.values * SPELLINGS + repeated_text_hashes(part.text) % SPELLINGS
    if column.kind == "text" and part.text is not None:
        lower, upper = (part.text.str.contains(rf"\p{{{case}}}").fill_null(False) for case in ("Ll", "Lu"))
        cases = lower.to_numpy() + 2.0 * upper.to_numpy()
        return np.where((cases > 0) & ~np.isnan(part.values), cases, np.nan)
    return None


@dataclass(frozen=True)
class Profile:
    """One column of one sample, or of a piece of it.

    Attributes:
        unreadable: The cells that are not of the column's kind. `values` counts them as missing.
        written: A cell's text for each code of `spellings` and of `words`, and for a text's commonest values.
        keys: Where `values` is thinned, exact counts of the values that `Thinning` samples.
        words: The unreadable cells by a hash of their text, if that is at hand.
    """

    values: Tally
    unreadable: int = 0
    spellings: Tally = _NOTHING
    written: dict[tuple[Facet, float], str] = field(default_factory=dict)
    keys: Tally = _NOTHING
    words: Tally = _NOTHING

    @classmethod
    def of(cls, column: Column, part: Part, knots: np.ndarray | None = None) -> "Profile":
        """Count the cells of a part. With `knots`, its values are thinned."""
        part, which = part.condensed() if part.unreadable is None else (part, None)
        copies = None if which is None else np.bincount(which)
        values = Tally.of(part.values, copies, knots)
        written: dict[tuple[Facet, float], str] = {}
        unreadable, words = 0 if part.unreadable is None else int(part.unreadable.sum()), _NOTHING
        if unreadable and part.text is not None:
            texts = part.text.filter(part.unreadable)
            hashes = (repeated_text_hashes(texts.str.to_lowercase()) % _WORDS).astype(float)
            words, (distinct, firsts) = Tally.of(hashes), np.unique(hashes, return_index=True)
            written |= {("unreadable", h): text for h, text in zip(distinct, texts[firsts], strict=True)}
        if column.kind == "text" and part.text is not None:
            repeated = np.flatnonzero(values.counts > 1)
            for value in values.values[repeated[np.argsort(-values.counts[repeated])[:_NAMED_VALUES]]]:
                written["value", value] = part.text[int((part.values == value).argmax())]
        codes = spellings(column, part)
        if codes is None:
            return cls(values, unreadable, written=written, words=words)
        firsts = factorise(codes)[0]
        firsts = firsts[~np.isnan(codes[firsts])]
        cells = part.units if column.kind == "number" else part.text
        assert cells is not None
        texts = zip(codes[firsts].tolist(), cells[firsts].to_list(), strict=True)
        written |= {("spelling", code): text for code, text in texts}
        return cls(values, unreadable, Tally.of(codes, copies), written, words=words)

    def __add__(self, other: "Profile") -> "Profile":
        return Profile(
            self.values + other.values,
            self.unreadable + other.unreadable,
            self.spellings + other.spellings,
            other.written | self.written,
            self.keys + other.keys,
            self.words + other.words if other.unreadable else self.words,
        )

    def __sub__(self, part: "Profile") -> "Profile":
        """Remove rows that this profile counts, on the same values."""
        values, spellings, keys = (
            self.values - part.values,
            self.spellings - part.spellings,
            self.keys - part.keys,
        )
        words = self.words - part.words if part.unreadable else self.words
        return Profile(values, self.unreadable - part.unreadable, spellings, self.written, keys, words)


@dataclass(frozen=True)
class Thinning:
    """How to keep one column's profile small, however many rows it has.

    Attributes:
        knots: The values that are counted exactly. Every row between two knots still counts, in one cell.
        key_share: The share of all possible values whose repeats are counted, chosen by a hash.
    """

    knots: np.ndarray
    key_share: float

    def samples(self, values: np.ndarray) -> np.ndarray:
        """Whether each value is among the sampled keys."""
        bits = (values + 0.0).view(np.uint64)
        # The finaliser of SplitMix64.
        for shift, odd in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(odd)
        return bits < self.key_share * 2.0**64

    def profile(self, column: Column, part: Part) -> Profile:
        """Return the thinned profile of a piece."""
        if not self.key_share and column.kind != "text":  # Neither keys nor the commonest texts are wanted.
            return Profile.of(column, part, self.knots)
        exact = Profile.of(column, part)
        keys = exact.values.where(self.samples(exact.values.values)) if self.key_share else _NOTHING
        return replace(exact, values=exact.values.thinned(self.knots), keys=keys)

    def add(self, first: Profile, second: Profile) -> Profile:
        total = first + second
        return replace(total, values=total.values.thinned(self.knots))

    def rest(self, total: Profile, part: Profile) -> Profile:
        """Return the profile of the rows of `total` that are not in `part`."""
        return total - replace(part, values=part.values.thinned(self.knots, total.values))

    def align(self, x: Profile, y: Profile) -> tuple[Profile, Profile]:
        """Let one value stand for each cell in both samples."""
        both = (x.values + y.values).thinned(self.knots)
        return (
            replace(x, values=x.values.thinned(self.knots, both)),
            replace(y, values=y.values.thinned(self.knots, both)),
        )
