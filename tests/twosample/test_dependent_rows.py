import numpy as np
import pytest
from oracles import ar1
from tolerances import assert_rate, assert_uniform

import discrepant as dt

pytestmark = pytest.mark.usefixtures("compiled")

QUICK = {"n_resamples": 39, "n_jobs": 1}
# Enough to notice, 19 times in 20, that the false alarms at 0.2 have doubled.
RUNS = 120


def assert_level(pvalues):
    assert_uniform(pvalues)
    assert_rate(sum(pvalue <= 0.05 for pvalue in pvalues), len(pvalues))


def subjects(rng, count, effects=None):
    """Rows of unevenly measured subjects, and the subject of each."""
    effects = rng.normal(size=(count, 2)) if effects is None else effects
    subject = np.repeat(np.arange(count), rng.integers(2, 9, count))
    return effects[subject] + 0.3 * rng.normal(size=(len(subject), 2)), subject


def test_groups_restore_the_level():
    pvalues, missed = [], 0
    for seed in range(RUNS):
        rng = np.random.default_rng(seed)
        (x, a), (y, b) = subjects(rng, 9), subjects(rng, 13)
        result = dt.compare(x, y, groups=(a, b + 100), rng=seed, **QUICK)
        pvalues.append(result.pvalue)
        missed += not result.effect.low <= 0.5 <= result.effect.high
    assert (result.unit, result.exact) == ("group", True)
    assert_level(pvalues)
    assert_rate(missed, RUNS)
    assert dt.compare(x, y + 3, groups=(a, b + 100), rng=0).reject


def test_thousands_of_groups_are_binned():
    rng = np.random.default_rng(0)
    (x, a), (y, b) = subjects(rng, 700), subjects(rng, 600)
    assert dt.compare(x, y + np.array([0, 0.4]), groups=(a, b + 1000), rng=0, **QUICK).columns[0].name == "1"


def test_pairing_keeps_the_level_and_sees_through_the_subjects():
    pvalues, found = [], 0
    for seed in range(RUNS):
        rng = np.random.default_rng(seed)
        effects = rng.normal(size=(30, 2))
        (x, a), (y, b) = subjects(rng, 30, effects), subjects(rng, 29, effects)
        pvalues.append(dt.compare(x, y, groups=(a, b), paired=True, rng=seed, **QUICK).pvalue)
        if seed < 30:
            result = dt.compare(x, y + 0.4, groups=(a, b), paired=True, rng=seed, **QUICK)
            found += result.reject
    assert_level(pvalues)
    assert found >= 20
    assert "one sample only (1)" in result.notes[0]


def test_rows_pair_by_position():
    rng = np.random.default_rng(0)
    before = rng.normal(size=(300, 1))
    after = before + 0.1 * rng.normal(size=(300, 1)) + 0.05
    assert dt.compare(before, after, paired=True, rng=0).reject
    assert not dt.compare(before, after, rng=0).reject


def test_ordered_restores_the_level():
    pvalues = []
    for seed in range(RUNS):
        rng = np.random.default_rng(seed)
        x, y = ar1(rng, 600, 1, 0.8), ar1(rng, 500, 1, 0.8)
        result = dt.compare(x, y, ordered=True, rng=seed, **QUICK)
        pvalues.append(result.pvalue)
    assert (result.unit, result.exact) == ("block", False)
    assert_level(pvalues)
    assert dt.compare(x, y + 1.5, ordered=True, rng=0).reject


LABELS = np.arange(60) // 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": (LABELS, LABELS + 3)}, "Too few groups"),
        ({"groups": (LABELS, LABELS + 1)}, "2 group names appear in both"),
        ({"groups": (LABELS, LABELS), "paired": True}, "Too few pairs"),
        ({"groups": (LABELS, LABELS + 3), "paired": True}, "nothing can be paired"),
        ({"groups": (LABELS, LABELS + 3), "ordered": True}, "cannot be combined"),
        ({"ordered": True}, "Too few independent blocks"),
    ],
)
def test_refusals(options, message):
    x, y = (np.random.default_rng(0).normal(size=(2, 60)) + 1).cumsum(axis=1)
    with pytest.raises(dt.InputError, match=message):
        dt.compare(x, y, **options)
