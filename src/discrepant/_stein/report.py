"""The reports of the Stein tests."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._report.blocks import Block, Change, Changes, Headline, NullDistribution, Paragraph, Section
from .._report.report import Report
from .._report.sections import columns_sections, headline
from .._report.text import count, p_value

if TYPE_CHECKING:
    from .._results import Result
    from .results import CheckResult, KSDResult

_METHODS = {
    "corrected-bootstrap": "sets of random signs, corrected for the fitting",
    "parametric-bootstrap": "refits to the model's own draws",
    "held-out": "sets of random signs, on rows that the fit has not seen",
}
_QUESTIONS = {
    "family": "Is the model right, apart from the error of estimating it?",
    "copula": "Are the columns' ranks related as the model says? Their own distributions are not tested.",
    "density": "Is the fitted density itself right? With enough rows, its error of estimation is found too.",
}
_OF_THE_DENSITY = (
    "This tests the estimate, and no estimate is exact. It does not show that the family is wrong, nor that "
    "the difference is large."
)


def ksd_report(result: "KSDResult", names: Sequence[str]) -> Report:
    title = "The draws do not follow the density" if result.reject else "No departure was found"
    units = "rows" if result.unit_size == 1 else f"{result.unit}s of up to {result.unit_size:,} rows"
    kernels = count(len(result.bandwidths), "IMQ kernel")
    signs = f"{result.n_resamples:,} sets of signs on {units}"
    chains = f", in {result.n_chains:,} chains" if result.n_chains > 1 else ""
    facts = [
        ("Checked", f"{count(result.n, 'row')} of {count(len(result.scales), 'column')}{chains}"),
        ("Test", f"Stein test with {kernels}; {signs}; approximate level; seed {result.seed}"),
    ]
    verdict = headline(
        title, p_value(result.pvalue, result.n_resamples), result.reject, result.alpha, "fault"
    )
    if not result.conclusive:
        verdict = _too_few("draws")
    blocks = [*_parameters(result), _against_chance(result)]
    return Report(verdict, blocks, facts, result.notes, " against ".join(names))


def check_report(result: "CheckResult", names: Sequence[str]) -> Report:
    title = "The model does not fit" if result.reject else "No misfit was found"
    if not result.reject and result.samples_pvalue is None:
        title += " in the gradients, but the model's draws could not be checked"
    verdict = headline(title, p_value(result.pvalue), result.reject, result.alpha, "fault")
    if result.reject and result.question == "density":
        title = "The fitted density itself differs from the rows"
        verdict = Headline(title, verdict.evidence, [Paragraph(_OF_THE_DENSITY)], alarm=True)
    if not result.conclusive:
        verdict = _too_few("rows")
    blocks = [*_columns(result), _against_chance(result)]
    return Report(verdict, blocks, _facts(result), result.notes, " against ".join(names))


def _too_few(rows: str) -> Headline:
    caveat = Paragraph(f"These {rows} depend so much on each other that even a gross fault could go unseen.")
    return Headline(f"Too few independent {rows} to judge", blocks=[caveat], alarm=True)


def _parameters(result: "KSDResult") -> list[Block]:
    columns = [Change([c.name], c.pvalue, c.summary, c.reject) for c in result.columns]
    wrong, samples = [column for column in columns if column.flagged], ("the target", "the draws")
    blocks: list[Block] = []
    if wrong:
        title = (
            f"{len(wrong):,} of {count(len(columns), 'parameter')} {'is' if len(wrong) == 1 else 'are'} off"
        )
        blocks.append(Section(title, [Changes(wrong, samples, "Parameter")]))
    elif result.reject and len(columns) > 1:
        blocks.append(
            Paragraph("No one parameter accounts for it: the fault is joint, or spread over several.")
        )
    if len(wrong) < len(columns):
        title = f"All {count(len(columns), 'parameter')}, strongest evidence first"
        blocks.append(Section(title, [Changes(columns, samples, "Parameter")], folded=True))
    return blocks


def _columns(result: "CheckResult") -> list[Block]:
    columns = [Change([c.name], c.pvalue, c.summary, c.reject, c._histogram) for c in result.columns]
    wrong = sum(column.flagged for column in columns)
    blocks: list[Block] = []
    if result.reject and not wrong:
        blocks.append(Paragraph("No one column accounts for it: the misfit is spread over several."))
    if columns:
        title = f"The model gets {wrong:,} of {count(len(columns), 'column')} wrong"
        samples = ("the model", "the data")
        blocks += columns_sections(columns, samples, title, "(model -> data)", closest_in_text=False)
    return blocks


def _against_chance(result: "Result") -> NullDistribution:
    return NullDistribution("The Stein test against chance", result.null_distribution, result.statistic)


def _facts(result: "CheckResult") -> list[tuple[str, str]]:
    trained_on = result.same_rows and result.method != "held-out"
    rows = "training rows" if trained_on else "rows that it was not fitted to"
    draws = "not compared" if result.samples_pvalue is None else p_value(result.samples_pvalue)
    if result.r_hat is not None:
        draws += f"; R-hat {result.r_hat:.3f}, worth {result.effective_size:,.0f} independent draws"
    return [
        ("Checked", f"{result.model}, on {result.n:,} {rows}"),
        ("Question", _QUESTIONS[result.question]),
        ("Stein", p_value(result.stein_pvalue, result.n_resamples)),
        ("Draws", draws),
        ("Test", f"{result.n_resamples:,} {_METHODS[result.method]}; approximate level; seed {result.seed}"),
    ]
