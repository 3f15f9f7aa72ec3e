"""Where rows appeared or vanished."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from tolerances import assert_uniform

import discrepant as dt
from discrepant._inference.scan import log_ratio, scan_counts
from discrepant._table import dataset

pytestmark = pytest.mark.usefixtures("compiled")

OPTIONS = {"n_resamples": 199, "rng": 0, "n_jobs": 1}


def rides(rng, n, flat_rate):
    """A share of the rides start at the airport and cost 52 or 52.5. Both also occur apart."""
    zone = rng.choice(["JFK", "Midtown", "Harlem", "Soho"], n, p=[0.1, 0.4, 0.3, 0.2])
    fare = rng.uniform(5, 70, n).round(1)
    flat = rng.random(n) < flat_rate
    zone[flat], fare[flat] = "JFK", rng.choice([52, 52.5], flat.sum())
    return pd.DataFrame({"fare": fare, "zone": zone, "tip": rng.gamma(2, size=n)})


def classes(rng, n, count):
    """Wide rows in `count` classes, which no few columns tell apart."""
    centres = np.random.default_rng(1).normal(size=(10, 120)) * 0.45
    label = rng.integers(count, size=n)
    return centres[label] + rng.normal(size=(n, 120)), label


def test_a_segment_is_put_in_words_that_pick_out_its_rows():
    rng = np.random.default_rng(0)
    x, y = rides(rng, 1500, 0.004), rides(rng, 1500, 0.06)
    result = dt.compare(x, y, **OPTIONS)
    (segment,) = result.segments
    assert segment.summary.startswith("fare 52 to 52.5 and zone JFK: ")
    for frame, rows, share in ((x, segment.rows_x, segment.share_x), (y, segment.rows_y, segment.share_y)):
        meant = frame.fare.between(52, 52.5) & (frame.zone == "JFK")
        assert (list(rows), share) == (frame.index[meant].tolist(), meant.mean())
        assert f"{share:.1%}" in segment.summary
    assert segment.summary in str(result)
    assert result.to_dict()["segments"][0]["rows_y"] == list(segment.rows_y)


def test_missing_values_can_be_a_condition():
    rng = np.random.default_rng(0)
    x, y = rides(rng, 800, 0), rides(rng, 800, 0)
    x.loc[rng.random(800) < 0.1, "tip"] = np.nan
    y.loc[(rng.random(800) < 0.1) | (y.zone == "Soho"), "tip"] = np.nan
    found = {segment.summary.split(":")[0] for segment in dt.compare(x, y, **OPTIONS).segments}
    assert found == {"zone Soho and tip present", "zone Soho and tip missing"}


@pytest.mark.parametrize("vanishes", [True, False])
def test_a_class_among_wide_rows_is_given_by_its_rows(vanishes):
    rng = np.random.default_rng(0)
    (full, label), (short, _) = classes(rng, 250, 10), classes(rng, 250, 9)
    segment = dt.compare(*((full, short) if vanishes else (short, full)), **OPTIONS).segments[0]
    rows = segment.rows_x if vanishes else segment.rows_y
    assert segment.summary.startswith(f"rows like row {rows[0]} of the {'first' if vanishes else 'second'}")
    assert np.mean(label[list(rows)] == 9) > 0.8
    assert len(rows) > np.sum(label == 9) / 2


def test_a_shift_gives_one_segment_and_not_its_complement_too():
    x, y = np.random.default_rng(0).normal(size=(2, 600, 3))
    y[:, 1] += 3 * (np.arange(600) % 5 == 0)
    (segment,) = dt.compare(x, y, **OPTIONS).segments
    assert segment.summary.startswith("1 from ")


def test_a_segment_that_only_the_rows_outside_the_subsample_show_is_not_described(monkeypatch):
    """Its words and its shares would be those of noise."""
    monkeypatch.setattr(dataset, "_SAMPLE_ROWS", (1500, 1500))
    x, y = np.random.default_rng(0).normal(size=(2, 30_000, 3))
    y[:, 0] += 0.07
    result = dt.compare(x, y, **OPTIONS)
    assert (result.columns[0].name, result.columns[0].reject, result.segments) == ("0", True, ())
    y[::25] = 4 + 0.1 * y[::25]
    (segment,) = dt.compare(x, y, **OPTIONS).segments
    assert np.mean(np.array(segment.rows_y) % 25 == 0) > 0.9


def test_scan_agrees_with_the_binomial():
    rng = np.random.default_rng(0)
    totals = np.array([8.0, 30, 5000])
    counts = rng.hypergeometric(30_000, 70_000, totals.astype(int), size=(60, 3)).T.astype(float)
    counts = np.rint(counts.mean(axis=1, keepdims=True) + (counts - counts.mean(axis=1, keepdims=True)) * 0.9)
    share = counts.mean(axis=1, keepdims=True) / totals[:, None]
    binomial = stats.binom(totals[:, None].astype(int), counts / totals[:, None]).logpmf(counts)
    expected = binomial - stats.binom(totals[:, None].astype(int), share).logpmf(counts)
    observed, largest, pooled = scan_counts(counts, totals)
    np.testing.assert_allclose(observed, expected[:, 0], atol=1e-8)
    np.testing.assert_allclose(largest, expected.max(axis=0), atol=1e-8)
    np.testing.assert_allclose(pooled, np.log1p(np.exp(expected).sum(axis=0)), atol=1e-8)
    table = stats.chi2_contingency([[7, 93], [30, 170]], correction=False, lambda_="log-likelihood")
    assert 2 * log_ratio(7, 30, 100, 200) == pytest.approx(table.statistic)


@pytest.mark.filterwarnings("ignore::discrepant.DiscrepantWarning")
def test_subjects_are_no_segments():
    """Each subject's rows are a tight cluster in one sample, which is just what a segment looks like."""
    pvalues = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        rows = np.repeat(rng.normal(size=(24, 3)), 10, axis=0) + 0.05 * rng.normal(size=(240, 3))
        options = {"groups": np.arange(240) // 10, "n_resamples": 39, "alpha": 0.2, "rng": seed, "n_jobs": 1}
        result = dt.compare(rows[:120], rows[120:], **options)
        pvalues.append(result.pvalue)
        assert all(result.pvalue <= segment.pvalue <= 0.2 for segment in result.segments)
    assert_uniform(pvalues)
