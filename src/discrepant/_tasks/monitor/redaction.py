"""The sentences of a monitor of periods without the cells that they quote, as a state file holds them."""

import re
from collections.abc import Iterable
from dataclasses import replace

from ..._checks.results import Break
from ..._notes import Note
from ..._report.text import quoted
from .contents import FEWEST_ROWS
from .periods import PeriodBaseline
from .steps import Step

# What `quoted` writes. A quote after a letter is an apostrophe, and one after = is part of a remedy.
_QUOTED = re.compile(r"""(?<![\w=])(['"])((?:\\.|(?!\1)[^\\])*)\1""")
_FIGURE = re.compile(r"-?\d(?:[\d,.e+]*\d)?(?![\d.]*%)")
_GAP = "\N{HORIZONTAL ELLIPSIS}"


def _folded(texts: Iterable[str]) -> set[str]:
    return {quoted(text)[1:-1].casefold() for text in texts}


class Redactor:
    """Keeps the names of columns, and the words and categories that the state holds anyway."""

    def __init__(self, baseline: PeriodBaseline, steps: Iterable[Step]) -> None:
        schema, summariser = baseline.schema, baseline.reference.summariser
        names = [column.name for column in schema.types] + [gap.name for gap in summariser.gaps]
        names += {found.column for step in steps for found in step.breaks}
        names += [key.level for key in summariser.keys if key.level]
        self.known = _folded([*names, *(form for forms in summariser.seen.values() for form in forms)])
        numbers = [s for s in (*schema.sources, *schema.others) if s.coding.column.kind == "number"]
        self.numbers = {source.coding.column.name for source in numbers}
        unique = {key.column for key in summariser.keys if key.aspect == "repeats"} - {summariser.time}
        self.keys = self.numbers & unique | {s.coding.column.name for s in numbers if s.role == "identifier"}

    def text(self, text: str) -> str:
        return _QUOTED.sub(
            lambda match: match[0] if self._is_kept(match[2].casefold()) else f"'{_GAP}'", text
        )

    def _is_kept(self, cell: str) -> bool:
        if cell in self.known:
            return True
        from ..._sources.spelling import MISSING  # That module imports Polars, which is slow.

        return cell in MISSING

    def note(self, note: Note) -> Note:
        return Note(self.text(note), note.kind)

    def step(self, step: Step) -> Step:
        if not (step.notes or step.breaks or step.columns):
            return step
        return replace(
            step,
            notes=tuple(map(self.text, step.notes)),
            breaks=tuple(replace(found, summary=self._of_break(found)) for found in step.breaks),
            _traces=tuple(replace(trace, label=self.text(trace.label)) for trace in step._traces),
            columns=tuple(replace(column, summary=self.text(column.summary)) for column in step.columns),
        )

    def _of_break(self, found: Break) -> str:
        # Where a break names several categories, any one of them may be rare.
        names_one = found.kind == "category" and len(_QUOTED.findall(found.summary)) == 1
        is_common = names_one and found.n_rows >= FEWEST_ROWS
        if is_common or (found.kind == "spelling" and found.column in self.numbers):
            return found.summary
        return self.text(_FIGURE.sub(_GAP, found.summary) if found.column in self.keys else found.summary)
