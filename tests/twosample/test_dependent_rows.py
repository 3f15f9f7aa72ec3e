import numpy as np
import pandas as pd
import pytest
from oracles import ar1
from tolerances import assert_rate, assert_uniform

import discrepant as dt

pytestmark = pytest.mark.usefixtures("compiled")

QUICK = {"n_resamples": 39, "n_jobs": 1}
# Enough to notice, 19 times in 20, that the false alarms at 0.2 have doubled.
RUNS = 40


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
        if seed < 15:
            result = dt.compare(x, y + 0.4, groups=(a, b), paired=True, rng=seed, **QUICK)
            found += result.reject
    assert_level(pvalues)
    assert found >= 10
    assert "one sample only (1)" in result.notes[0]


def test_rows_pair_by_position():
    rng = np.random.default_rng(0)
    before = rng.normal(size=(300, 1))
    after = before + 0.1 * rng.normal(size=(300, 1)) + 0.05
    assert dt.compare(before, after, paired=True, rng=0).reject
    assert not dt.compare(before, after, rng=0).reject


def test_ordered_restores_the_level():
    pvalues = []
    for seed in range(40):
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


def before_and_after(key, n=30, gain=0.8):
    rng = np.random.default_rng(0)
    level = rng.normal(0, 3, n)
    return (pd.DataFrame({**key, "y": level + up + rng.normal(0, 0.3, n)}) for up in (0, gain))


NAMES = [f"S{i:02}" for i in range(30)]


@pytest.mark.parametrize(
    "key",
    [
        {"subject": NAMES},
        {"country": NAMES, "index": np.arange(30)},
        {"id": np.arange(30)},
        {"patient": np.arange(30) // 2},
        {"subject": [None, *NAMES[1:]]},
        {"day": pd.date_range("2024-01-01", periods=30)},
    ],
    ids=" ".join,
)
def test_rows_pair_by_a_shared_key(key):
    before, after = before_and_after(key)
    result = dt.compare(before, after.sample(frac=1, random_state=0)[1:], paired=True, rng=0, **QUICK)
    assert (result.reject, f"Rows were paired by {next(iter(key))!r}." in result.notes) == (True, True)


@pytest.mark.parametrize(
    ("name", "values"),
    [("index", np.arange(30)), ("rank", np.arange(30)), ("dose", np.linspace(0, 1, 30)), ("seat", NAMES)],
)
def test_a_row_number_or_a_shuffled_measurement_is_no_key(name, values):
    before, after = before_and_after({"subject": NAMES, name: values} if name == "seat" else {name: values})
    after[name] = np.random.default_rng(0).permutation(values)
    assert "Rows were paired by position." in dt.compare(before, after, paired=True, rng=0, **QUICK).notes


def test_a_subjects_rows_move_together_even_if_both_tables_are_in_one_order():
    rng, ids = np.random.default_rng(0), np.repeat(NAMES, 10)
    x, y = ({"subject": ids, "v": np.repeat(rng.normal(size=30), 10) + rng.normal(size=300)} for _ in "xy")
    found, named = (dt.compare(x, y, paired=True, groups=g, rng=0, **QUICK) for g in (None, "subject"))
    np.testing.assert_array_equal(found.null_distribution, named.null_distribution)


def test_keys_that_disagree_are_refused():
    before, after = before_and_after({"left": NAMES, "right": NAMES})
    after = after.assign(left=np.roll(NAMES, 1), right=np.roll(NAMES, 2))
    with pytest.raises(dt.InputError, match="any of 'left', 'right', and these disagree"):
        dt.compare(before, after, paired=True)


def test_networks_pair_by_the_key_too():
    before, after = (t.assign(z=np.sin(7 * t.y)) for t in before_and_after({"subject": NAMES}))
    after = after.sample(frac=1, random_state=0)
    found, named = (
        dt.compare_networks(before, after, paired=True, groups=g, rng=0) for g in (None, "subject")
    )
    np.testing.assert_array_equal(found.null_distribution, named.null_distribution)
    assert "Rows were paired by 'subject'." in found.notes
