"""A fixed reference, among whose periods each new one is ranked as if no other had come before it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Self

import numpy as np

from ..._checks.kinds import CHECKS
from .appraisal import RECENT, Appraisal, Bands, usual_ranges
from .lasting import Change
from .reference import ReferencePeriods

_ROUND_OFF = 1e-9


@dataclass(frozen=True)
class Fixed:
    recent: Mapping[int, np.ndarray] = field(default_factory=dict)

    def appraise(
        self, reference: ReferencePeriods, reach: float, period: int, summary: np.ndarray
    ) -> Appraisal:
        scorer, sizes = reference.scorer, np.abs(reference.scores(summary, period))
        sizes[:, scorer.of["given"]] = 0
        others = np.sort(sizes[:-1].max(axis=1)) * (1 + _ROUND_OFF)
        recent = dict(sorted({**self.recent, period: summary.copy()}.items()))
        alike = cache(lambda: reference.alike(summary, period))

        def bands() -> Bands:
            before = dict(
                zip(reference.periods[-RECENT:].tolist(), reference.summaries[-RECENT:], strict=True)
            )
            shown = [each for each in (before | recent).items() if each[0] <= period][-RECENT:]
            periods, values = (np.array(each) for each in zip(*shown, strict=True))
            low, high = (np.broadcast_to(end, values.shape) for end in usual_ranges(alike()))
            return Bands(periods, values, low, high)

        places = scorer.places(*{aspect for check in CHECKS for aspect in check.summaries})
        limit = others[-int((len(others) + 1) / reach + _ROUND_OFF)]
        beyond = [scorer.keys[s] for s in np.flatnonzero(sizes[-1] > limit).tolist()]
        return Appraisal(
            keys=scorer.keys,
            sizes=sizes[-1],
            limit=limit,
            pvalue=lambda size: float(1 + len(others) - others.searchsorted(size)) / (1 + len(others)),
            bands=bands,
            empty_share=lambda: float(alike()[:, scorer.of["empty"]].mean()),
            ordinary=lambda: reference.summaries,
            telling=beyond + scorer.first_times(reference.summaries[:, places], summary, places),
            since={},
            learned=lambda _: Fixed(dict(list(recent.items())[-RECENT:])),
        )

    def dated(self, reference: ReferencePeriods) -> set[str]:
        return set()

    def accepted(self, old: ReferencePeriods, new: ReferencePeriods, change: Change) -> Self:
        return type(self)()
