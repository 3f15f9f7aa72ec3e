"""When a comparison should stop a pipeline. The command and the test assertion share these rules."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from .._notes import Note
from .._report.text import count, listed
from .compare.results import CompareResult

if TYPE_CHECKING:
    from .._explain.results import ColumnResult
    from .groups.results import GroupsResult

_MOST_NAMED = 5
_REMEDY = "Ignore such a column, merge its rare values, or give more independent rows."


class Ruling(NamedTuple):
    """Sentences: why a run fails, and why it does not fail where a reader might think that it should."""

    failures: list[str]
    excuses: list[str]

    def remarks(self) -> list[str]:
        return [f"This run fails. {' '.join(self.failures)}"] if self.failures else self.excuses


@dataclass(frozen=True)
class Gates:
    """Any one gate fails the run. What could not be estimated never lets a run pass."""

    if_different: bool = False
    min_auc: float | None = None
    if_broken: bool = False
    max_distance: float | None = None

    def judge(self, result: "CompareResult | GroupsResult") -> Ruling:
        """Many groups are judged by the one that differs most."""
        ruling = Ruling([], [])
        columns, auc = _sizes(result)
        if self.if_broken and result.breaks:
            names = list(dict.fromkeys(found.column for found in result.breaks))
            ruling.failures.append(f"{count(len(names), 'column is', 'columns are')} broken: {_some(names)}.")
        elif self.if_broken and any(isinstance(n, Note) and n.kind == "unsettled" for n in result.notes):
            ruling.failures.append("Two groups cannot show whether what sets them apart is a fault.")
        if self.max_distance is not None:
            _judge_distances(columns, self.max_distance, result.pvalue_if_independent is not None, ruling)
        # A design that the rows chose may raise the p-value, but excuses neither a break nor a size.
        by_row = (result.pvalue_if_independent or 1) <= result.alpha
        if self.if_different and (result.reject or (by_row and (result.breaks or self.min_auc is not None))):
            _judge_difference(auc, bool(result.breaks), self.min_auc, ruling)
        return ruling


def _sizes(result: "CompareResult | GroupsResult") -> tuple[Sequence["ColumnResult"], float | None]:
    """Return the columns whose distances count, and the AUC."""
    if isinstance(result, CompareResult):
        return result.columns, result.effect.auc
    cells = [replace(c, name=f"{c.name} of {g.name}") for g in result.groups for c in g.columns]
    named = {column.name for group in result.groups for column in group.columns}
    aucs = [group.auc for group in result.groups if group.reject] or [group.auc for group in result.groups]
    known = [auc for auc in aucs if auc is not None]
    columns = [*cells, *(column for column in result.columns if column.name not in named)]
    return columns, max(known) if len(known) == len(aucs) else None


def _some(items: list[str]) -> str:
    return listed(items, _MOST_NAMED, quote=False)


def _judge_difference(auc: float | None, broken: bool, min_auc: float | None, ruling: Ruling) -> None:
    if min_auc is None:
        ruling.failures.append("The samples differ.")
    elif auc is None:
        ruling.failures.append("The samples differ, and the AUC could not be estimated.")
    elif auc < min_auc:
        ruling.excuses.append(f"The AUC is below --min-auc {min_auc:g}, so this run does not fail.")
        if broken:
            # A fault in 5% of the rows cannot lift the AUC above 0.53.
            ruling.excuses.append("The AUC hardly sees broken rows. To stop them, add --fail-if-broken.")
    else:
        ruling.failures.append(f"The samples differ, with an AUC of at least {min_auc:g}.")


def _judge_distances(columns: Sequence["ColumnResult"], limit: float, inferred: bool, ruling: Ruling) -> None:
    """A design that was `inferred` from the rows raises p-values, which must not excuse a distance."""
    unknown: list[str] = []
    moved: list[ColumnResult] = []
    noisy: list[ColumnResult] = []
    for column in sorted(columns, key=lambda column: -(column.distance or 0)):
        if column.distance is None or column.low is None:
            unknown.append(column.name)
        elif column.distance > limit:
            # Small samples show a distance by chance alone.
            (moved if column.reject or column.low > (0 if inferred else limit) else noisy).append(column)

    def above(columns: list["ColumnResult"]) -> str:
        return (
            f"The distance is above {limit:g} in {_some([f'{c.name} ({c.distance:.3g})' for c in columns])}"
        )

    if moved:
        ruling.failures.append(f"{above(moved)}.")
    if noisy:
        ruling.excuses.append(f"{above(noisy)}, but with so few rows that may be chance.")
    if unknown:
        ruling.failures.append(f"The distance could not be estimated in {_some(unknown)}. {_REMEDY}")
