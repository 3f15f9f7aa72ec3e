"""What `choose_model` returns."""

from dataclasses import dataclass, field, replace
from typing import Any

from .._report.blocks import Block, Caption, Headline, Paragraph, Row, Section, TableBlock
from .._report.report import Report
from .._report.text import count, listed, p_value
from .._results import NOT_IN_JSON, SCHEMA, plain
from .._stein.results import CheckResult
from ..models._base import Model
from ..models._summary import FitSummary


@dataclass(frozen=True)
class Candidate:
    """A family that was ranked.

    Attributes:
        log_likelihood: The mean over held-out rows. Higher is better.
        low, high: A 95% interval for it, paired with the best of the other candidates: the two tie if the
            interval holds that one's value. It counts the error of both values of log Z.
        tied: Whether it has the highest likelihood, or ties with the candidate that has.
        n_parameters: None for a flexible family.
    """

    name: str
    log_likelihood: float
    low: float
    high: float
    tied: bool
    n_parameters: int | None
    log_z_error: float


@dataclass(frozen=True)
class Refusal:
    """A family that could not be ranked."""

    name: str
    reason: str


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ModelChoice:
    """The outcome of `choose_model`.

    Attributes:
        best: The simplest of the tied candidates, fitted to all rows. `chosen` is its name.
        candidates: Those that were ranked, highest likelihood first.
        n_held_out: The rows on which they were compared.
        check: The result of `check` on the best, or None if it cannot be checked. A note then says why.
        fit: The summary of the best.
        seed: Replays the check. The ranking needs none.
    """

    best: Model[Any] = field(metadata=NOT_IN_JSON)
    chosen: str
    candidates: tuple[Candidate, ...]
    refused: tuple[Refusal, ...]
    n_held_out: int
    check: CheckResult | None = field(metadata=NOT_IN_JSON)
    fit: FitSummary = field(metadata=NOT_IN_JSON)
    seed: int
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """Return the choice as JSON-ready data, with a `schema` number and no NaN."""
        parts = {"check": self.check and self.check.to_dict(), "fit": self.fit.to_dict()}
        return {"schema": SCHEMA, **plain(self), **parts}

    def report(self, name: str = "the data", *, top: int = 10) -> Report:
        """Return the ranking and then the fit, with at most `top` edges in the text."""
        fit = self.fit.report(name, top=top)
        lines = [Paragraph(_why(self)), Paragraph(_checked(self.check))]
        alarm = fit.verdict.alarm or self.check is None or self.check.reject or not self.check.conclusive
        verdict = Headline(f"Chose {self.chosen} for {name}", blocks=lines, alarm=alarm)
        blocks: list[Block] = [_ranking(self)]
        if self.refused:
            reasons = [Paragraph(f"{each.name}: {each.reason}") for each in self.refused]
            blocks.append(Section("Not ranked", reasons))
        blocks += [Section(fit.verdict.title, fit.verdict.blocks), *fit.blocks]
        return replace(fit, verdict=verdict, blocks=blocks, notes=(*self.notes, *fit.notes))

    def __repr__(self) -> str:
        return str(self.report())

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()


def _why(choice: ModelChoice) -> str:
    if len(choice.candidates) == 1:
        return "It is the only candidate that could be ranked."
    if tied := [each.name for each in choice.candidates if each.tied and each.name != choice.chosen]:
        return f"It ties with {listed(tied, quote=False)}, and is the simplest of them."
    return "It predicts held-out rows better than every other candidate."


def _checked(result: CheckResult | None) -> str:
    if result is None:
        return "It could not be checked, so it may not fit."
    if not result.conclusive:
        return "Too few rows are independent for a check, so it may not fit."
    if not result.reject:
        return f"It passes the check: no misfit was found ({p_value(result.pvalue)})."
    wrong = [column.name for column in result.columns if column.reject]
    where = f" in {listed(wrong)}" if wrong else ""
    return f"It fails the check{where} ({p_value(result.pvalue)}), so it is only the best of these."


def _ranking(choice: ModelChoice) -> Section:
    def row(each: Candidate) -> Row:
        figures = [f"{value:.3f}" for value in (each.log_likelihood, each.low, each.high)]
        size = "flexible" if each.n_parameters is None else f"{each.n_parameters:,}"
        mark = "chosen" if each.name == choice.chosen else "ties" if each.tied else ""
        return Row([each.name, *figures, size, mark], flagged=each.name == choice.chosen)

    header = ["candidate", "per row", "low", "high", "parameters", ""]
    caption = Caption("Higher is better. Each 95% interval is paired with the best of the other candidates.")
    table = TableBlock(header, list(map(row, choice.candidates)), numbers=range(1, 5))
    return Section(f"Log likelihood of {count(choice.n_held_out, 'held-out row')}", [caption, table])
