"""A Stein test's result in words, for the terminal and the page."""

from .._stein.results import CheckResult, KSDResult
from .text import count, notes_section, p_value, styled, table, wrap

_MOST_LISTED = 15
_METHODS = {
    "corrected-bootstrap": "sets of random signs, corrected for the fitting",
    "parametric-bootstrap": "refits to the model's own draws",
    "held-out": "sets of random signs, on rows that the fit has not seen",
}
_QUESTIONS = {
    "family": "Is the model right, apart from the error of estimating it?",
    "density": "Is the fitted density itself right? With enough rows, its error of estimation is found too.",
}


def verdict(result: CheckResult | KSDResult) -> str:
    """The verdict and its evidence, divided by a colon."""
    if isinstance(result, KSDResult):
        title = "The draws do not follow the density" if result.reject else "No departure was found"
        evidence = p_value(result.pvalue, result.n_resamples)
    else:
        title = "The model does not fit" if result.reject else "No misfit was found"
        if not result.reject and result.samples_pvalue is None:
            title += " in the gradients, but the model's draws could not be checked"
        evidence = p_value(result.pvalue)
    return f"{title}: {evidence}" + ("." if result.reject else f", above alpha = {result.alpha:g}.")


def facts(result: CheckResult | KSDResult) -> list[tuple[str, str]]:
    """What was tested, and how, as labelled lines."""
    replay = f"approximate level; seed {result.seed}"
    if isinstance(result, KSDResult):
        units = "rows" if result.unit_size == 1 else f"{result.unit}s of up to {result.unit_size:,} rows"
        kernels = count(len(result.bandwidths), "IMQ kernel")
        return [
            ("Checked", f"{count(result.n, 'row')} of {count(len(result.scales), 'column')}"),
            ("Test", f"Stein test with {kernels}; {result.n_resamples:,} sets of signs on {units}; {replay}"),
        ]
    rows = (
        "training rows"
        if result.same_rows and result.method != "held-out"
        else "rows that it was not fitted to"
    )
    draws = "not compared" if result.samples_pvalue is None else p_value(result.samples_pvalue)
    if result.r_hat is not None:
        draws += f"; R-hat {result.r_hat:.3f}, worth {result.effective_size:,.0f} independent draws"
    return [
        ("Checked", f"{result.model}, on {result.n:,} {rows}"),
        ("Question", _QUESTIONS[result.question]),
        ("Stein", p_value(result.stein_pvalue, result.n_resamples)),
        ("Draws", draws),
        ("Test", f"{result.n_resamples:,} {_METHODS[result.method]}; {replay}"),
    ]


def _columns(result: CheckResult) -> str:
    wrong = [(c.name, f"p = {c.pvalue:.2g}", c.summary) for c in result.columns if c.reject]
    if not wrong:
        return wrap("No one column accounts for it: the misfit is spread over several.")
    title = f"The model gets {len(wrong):,} of {count(len(result.columns), 'column')} wrong"
    lines = [f"{styled(title, 'bold')} (model -> data)", table(wrong[:_MOST_LISTED])]
    if len(wrong) > _MOST_LISTED:
        lines.append(f"  and {len(wrong) - _MOST_LISTED:,} more, which --json and --report list")
    return "\n".join(lines)


def render(result: CheckResult | KSDResult) -> str:
    title, _, evidence = verdict(result).partition(": ")
    sections = [f"{styled(title, 'red' if result.reject else 'bold')}: {evidence}"]
    if not result.reject:
        sections[0] += "\n" + wrap("A fault too small for these rows to show may remain.")
    elif isinstance(result, CheckResult):
        sections.append(_columns(result))
    sections.append("\n".join(wrap(text, f"{label:<10}", " " * 10) for label, text in facts(result)))
    return "\n\n".join(filter(None, [*sections, notes_section(result.notes)]))
