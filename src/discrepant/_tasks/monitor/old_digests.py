"""Recognising the batches that a monitor of format 1 was fed, whose digests rest on the hash of Polars.

A digest cannot be converted without its rows. So it is marked when the state is read, and is replaced if its
rows come again.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..._sources.frame import Frame
from ..._sources.source import Source
from ..._table.schema import Schema
from ..._table.table import Field
from .fingerprints import digest, fingerprints
from .history import History
from .periods import PeriodBaseline
from .rows import RowBaseline
from .steps import Step

_MARK = "polars:"


def marked(steps: Sequence[Step], schema: Schema) -> list[Step]:
    """Mark the digests of a state of format 1, unless it reads no text."""
    if all(source.coding.column.kind != "text" for source in (*schema.sources, *schema.others)):
        return list(steps)
    return [
        replace(
            step, _digest=step._digest and _MARK + step._digest, _batch=step._batch and _MARK + step._batch
        )
        for step in steps
    ]


def marked_steps(history: History) -> list[int]:
    return [step.number for step in history.steps if step._digest.startswith(_MARK)]


def renew(
    history: History, numbers: list[int], baseline: PeriodBaseline | RowBaseline, source: Source
) -> None:
    """Give today's digests to those of the marked steps with these `numbers` that `source` repeats."""
    steps = [history[number] for number in numbers if history[number]._digest.startswith(_MARK)]
    parts = [np.arange(source.n_rows)]
    if isinstance(baseline, RowBaseline):
        steps = [step for step in steps if step.n_rows == source.n_rows]
    elif steps:
        of_row = baseline.clock.place(source, baseline.schema).period
        periods, sizes = np.unique(of_row, return_counts=True)
        parts += np.split(np.argsort(of_row, kind="stable"), np.cumsum(sizes)[:-1])
        names = set(map(baseline.reference.every.name, periods.tolist()))
        steps = [step for step in steps if step.when in names]
    if not steps:
        return
    old, new = np.hstack(list(source.map(partial(_old_and_new, baseline.schema))))
    renewed = {_MARK + digest(old[rows]): digest(new[rows]) for rows in parts}
    if isinstance(baseline, RowBaseline):
        # If Polars has changed too, the latest batches are still known by the rows that were kept of them.
        for step in (step for step in steps if step.number in baseline.recent):
            kept = baseline.recent[step.number].hashes()
            if digest(new[np.isin(new, kept)]) == digest(kept):
                renewed[step._digest] = digest(new)
    history.record(
        replace(step, _digest=renewed[step._digest], _batch=renewed.get(step._batch, step._batch))
        for step in steps
        if step._digest in renewed
    )


def _old_and_new(schema: Schema, frame: Frame) -> np.ndarray:
    """Return each row's fingerprint as format 1 had it, and as it is now."""
    table = schema.fields_only(frame)
    old = replace(table, fields=tuple(map(_with_old_keys, table.fields)))
    return np.array([fingerprints(old), fingerprints(table)])


def _with_old_keys(field: Field) -> Field:
    part = field.parts[0]
    if field.column.kind != "text" or part is None or part.text is None:
        return field
    from ..._sources.spelling import folded

    hashes = folded(part.text.str.replace(r"^(-?[0-9]+)[.,]0+$", "${1}")).hash().to_numpy()
    return replace(field, parts=(replace(part, values=np.floor(part.values) + hashes * 2.0**-65),))
