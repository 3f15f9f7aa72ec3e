"""Cells whose case, unit or currency changed. Each way of writing a value counts as a level."""

from dataclasses import replace

import numpy as np

from ..._report.text import quoted
from ..._table.tally import Pooled
from ..base import Check, Record, TalliedColumn
from ..profile import SPELLINGS
from .levels import common_levels, rare_levels


class Spelling(Check):
    kind = "spelling"
    weight = 1
    moves_verdict = False  # The test compares values, however they are spelled.
    needs_repeats = True
    shown_by = ("unseen",)

    def is_hidden_from_ranks(self, share: float) -> bool:
        return True

    def find(self, tallied: TalliedColumn, record: Record) -> None:
        x, y = tallied.profiles
        if not len(x.spellings.values) or not len(y.spellings.values):
            return
        written = x.written | y.written
        pooled = Pooled.of(x.spellings, y.spellings)
        level = pooled.values // SPELLINGS
        same = level[1:] == level[:-1]
        varied = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
        if tallied.column.kind == "category":  # Programs write the code 1 as "1" or "1.0" at will.
            has_case = [any(map(str.isalpha, written["spelling", code])) for code in pooled.values[varied]]
            varied = varied[np.array(has_case, bool)]
        if not len(varied):
            return
        counts = pooled.counts[:, varied]
        found = rare_levels(counts, pooled.present, record)
        found += common_levels(counts, pooled.present, record)
        for levels in found:
            other = pooled.counts[1 - levels.sample]
            # Once some spellings are a break, so are any rarer ones that the other sample lacks.
            places = np.union1d(varied[levels.places], varied[other[varied] == 0])
            levels = levels._replace(
                places=places[np.isin(level[places], level[other > 0])], blind=varied[levels.blind]
            )
            if not len(levels.places):
                continue
            odd = levels.commonest_first(pooled)[0]
            usual = np.where((level == level[odd]) & (np.arange(len(level)) != odd), other, -1).argmax()
            odd_text, usual_text = (
                quoted(written["spelling", pooled.values[place]]) for place in (odd, usual)
            )
            if tallied.column.kind == "number":
                what = f"unit {odd_text} in place of {usual_text}"
            elif tallied.column.kind == "text":
                what = f"another case, as in {odd_text} beside {usual_text}"
            else:
                what = f"written {odd_text} in place of {usual_text}"
                if len(levels.places) > 1:
                    what += f", and {len(levels.places) - 1:,} more like it"
            finding = levels.finding(tallied, self.kind, "spelling", pooled, what)
            record.findings.append(replace(finding, plain=True))
