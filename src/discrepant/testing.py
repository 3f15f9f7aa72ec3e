"""Assertions for your own test suite."""

import warnings
from typing import Any

from ._arguments import Seed
from ._errors import DiscrepantWarning, InputError
from ._report.gates import reasons
from ._tasks.compare.compare import compare
from ._tasks.compare.results import CompareResult
from ._tasks.gates.reading import read_rules

__all__ = ["assert_same_distribution"]


def assert_same_distribution(
    x: Any,
    y: Any,
    *,
    alpha: float = 0.01,
    min_auc: float | None = None,
    fail_if_broken: bool = False,
    max_distance: float | None = None,
    rules: Any = None,
    ignore: Any = (),
    include: Any = (),
    groups: Any = None,
    paired: bool = False,
    ordered: bool = False,
    independent: bool = False,
    given: Any = (),
    text: Any = (),
    embed: Any = None,
    n_resamples: int = 999,
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> CompareResult:
    """Fail, saying where and by how much, if `compare` finds that two samples differ.

    A pass is no proof that they are alike: the returned result's `effect` bounds what may have been missed.
    Samples that are too small to show even a gross difference fail, such as two of fewer than 23 rows.
    The seed is fixed, so the same data always give the same outcome.

    Args:
        alpha: The chance of failing on fresh samples from one distribution. It is below the usual 0.05,
            because a suite makes many such checks.
        min_auc: Fail only if the samples can also be told apart at least this well, from 0.5 to 1.
        fail_if_broken: Fail on any break, a changed spelling or a column that is gone or new included.
        max_distance: Fail if a column's distance is above this, from 0 to 1, or cannot be estimated. A
            smaller difference then passes, unless `min_auc` or `fail_if_broken` stops it.
        rules: As for `compare`. They take the place of failing on any difference, and the three arguments
            above override them. A rule that only warns gives a `DiscrepantWarning`.
        x, y, ignore, include, groups, paired, ordered, independent, given: As for `compare`.
        text, embed, n_resamples, rng, n_jobs: As for `compare`.

    Returns:
        The result of `compare`, if the assertion holds.

    Raises:
        AssertionError: The samples differ, or a gate fails. The message says where and by how much.

    Examples:
        >>> import numpy as np
        >>> from discrepant.testing import assert_same_distribution
        >>> x, y = np.random.default_rng(0).normal(size=(2, 100, 2))
        >>> assert_same_distribution(x, y).reject
        False
        >>> assert_same_distribution(x, y + 1)  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        AssertionError: The samples differ...
    """
    __tracebackhide__ = True
    if min_auc is not None and not 0.5 <= min_auc <= 1:
        raise InputError(f"min_auc must lie between 0.5 and 1, such as 0.6, not {min_auc!r}.")
    if max_distance is not None and not 0 <= max_distance <= 1:
        raise InputError(f"max_distance must lie between 0 and 1, such as 0.1, not {max_distance!r}.")
    if_different = min_auc is not None or (max_distance is None and rules is None)
    result = compare(
        x,
        y,
        ignore=ignore,
        include=include,
        groups=groups,
        paired=paired,
        ordered=ordered,
        independent=independent,
        given=given,
        text=text,
        embed=embed,
        rules=read_rules(rules).with_flags(if_different, min_auc, fail_if_broken, max_distance),
        n_resamples=n_resamples,
        alpha=alpha,
        rng=rng,
        n_jobs=n_jobs,
    )
    if result.passed is False:
        raise AssertionError(str(result))
    if warned := [gate for gate in result.gates if gate.warns]:
        warnings.warn(reasons(warned), DiscrepantWarning, stacklevel=2)
    return result
