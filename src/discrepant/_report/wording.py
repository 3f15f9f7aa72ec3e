"""What a two-sample result means, in the words that the terminal, the page and test failures share."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from .._twosample.results import CompareResult, Effect, MMDResult
from .text import count, p_value

_SIZES = ((0.56, "very small"), (0.64, "small"), (0.71, "moderate"), (0.9, "large"), (2.0, "very large"))
_KINDS = {"number": "numbers", "category": "categories", "boolean": "booleans", "date": "dates"}


def verdict(result: CompareResult | MMDResult) -> str:
    return "The samples differ" if result.reject else "No difference was found"


def evidence(result: Any) -> str:
    relation = "" if result.reject else f", above alpha = {result.alpha:g}"
    return p_value(result.pvalue, result.n_resamples) + relation


def _size_name(auc: float) -> str:
    """The limits are the AUCs of normal shifts by 0.2, 0.5, 0.8 and 1.8 standard deviations."""
    return next(name for limit, name in _SIZES if auc < limit)


def auc_text(effect: Effect) -> str:
    digits = 3 if effect.high - effect.low < 0.04 else 2
    return f"AUC {effect.auc:.{digits}f} (95% interval {effect.low:.{digits}f} to {effect.high:.{digits}f})"


def size(result: CompareResult | MMDResult) -> str:
    """How large the difference is, or how large one could have gone unseen."""
    if isinstance(result, MMDResult):
        text = f"MMD^2 = {result.statistic:.4g}; the test rejects above {result.critical_value:.4g}."
        if result.statistic < 0:
            text += " A negative value is no error: this unbiased estimate scatters around zero."
        return text if result.reject else text + " A difference too small for these rows may remain."
    effect = result.effect
    if math.isnan(effect.auc):
        return "There are too few rows to measure the size of a difference."
    scale = "0.5 means that rows cannot be told apart, and 1 that they always can."
    if not result.reject:
        return f"A difference that these rows cannot show may remain: {auc_text(effect)}. {scale}"
    low, high = _size_name(effect.low), _size_name(effect.high)
    return f"The difference is {low if low == high else f'{low} to {high}'}: {auc_text(effect)}. {scale}"


def unexplained(result: CompareResult) -> str | None:
    named = any(column.reject for column in result.columns) or any(pair.reject for pair in result.pairs)
    if result.reject and not named:
        return "No one column or pair stands out, so the change may be spread over several."
    return None


def rows_compared(result: CompareResult | MMDResult, names: Sequence[str]) -> str:
    text = f"{count(result.n_x, 'row')} of {names[0]} and {count(result.n_y, 'row')} of {names[1]}"
    trained = [getattr(result, f"n_train_{side}", 0) for side in "xy"]
    return f"{text}, after training on another {trained[0]:,} and {trained[1]:,}" if any(trained) else text


def columns_read(types: Sequence[Any]) -> str:
    kinds = Counter(column.kind for column in types if not column.left_out)
    parts = ", ".join(count(kinds[kind], kind, plural) for kind, plural in _KINDS.items() if kinds[kind])
    text = f"{kinds.total():,} compared: {parts}" if len(kinds) > 1 else parts
    left_out = [column.name for column in types if column.left_out]
    if left_out:
        more = f" and {len(left_out) - 6:,} more" if len(left_out) > 6 else ""
        text += f"; left out: {', '.join(left_out[:6])}{more}"
    return text


def method(result: CompareResult | MMDResult) -> str:
    if isinstance(result, MMDResult):
        test = f"MMD with the {result.kernel_name} kernel"
        if result.bandwidth is not None:
            test += f" of bandwidth {result.bandwidth:.4g}"
        moved = "rows" if result.bin_size == 1 else f"bins of {result.bin_size:,} rows"
    else:
        test = "Several kernel views"
        moved = f"{result.unit}s" + (f" of {result.unit_size:,} rows" if (result.unit_size or 1) > 1 else "")
    if "linear" in result.method:
        test += ", in linear time"
    level = "exact" if result.exact else "approximate"
    return f"{test}; {result.n_resamples:,} permutations of {moved}; {level} level; seed {result.seed}"
