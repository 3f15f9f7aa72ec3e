"""No gate passes on rows that could not have shown a gross change."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import stats

import discrepant as dt
from discrepant._tasks.gates.evidence import could_show_break
from discrepant.testing import assert_same_distribution

EVERY_GATE = {"fail_if_different": True, "defaults": {"max_distance": 0.2}}
QUICK = {"n_resamples": 99, "rng": 0}


def table(seed, n):
    return pl.DataFrame(np.random.default_rng(seed).normal(size=(n, 2)), ["a", "b"], orient="row")


def statuses(result):
    return {(gate.gate, gate.status) for gate in result.gates}


def each_gate(status):
    return {(gate, status) for gate in ("breaks", "distance", "difference")}


@pytest.mark.parametrize(
    ("m", "n", "status"), [(300, 2, "unknown"), (5, 300, "unknown"), (300, 100, "passed")]
)
def test_an_unchanged_batch_passes_only_with_enough_rows(m, n, status):
    assert statuses(dt.compare(table(0, m), table(1, n), rules=EVERY_GATE, **QUICK)) == each_gate(status)


def test_a_few_rows_can_still_fail_outright():
    result = dt.compare(table(0, 300), table(1, 5) + 9, rules=EVERY_GATE, **QUICK)
    assert {("distance", "failed"), ("difference", "failed")} <= statuses(result)


def test_it_is_independent_rows_that_count():
    rng, subject = np.random.default_rng(0), np.arange(600) // 50
    x, y = np.split(rng.normal(size=(12, 2))[subject] + rng.normal(0, 0.1, (600, 2)), [350])
    assert statuses(dt.compare(x, y, groups=subject, rules=EVERY_GATE, **QUICK)) == each_gate("unknown")
    weights = [None, np.where(np.arange(200) < 4, 500.0, 1.0)]
    assert (
        dt.compare(table(0, 300), table(1, 200), weights=weights, rules=EVERY_GATE, **QUICK).passed is False
    )


def test_the_evidence_for_breaks_is_that_of_fishers_test():
    for m, n in [(25, 25), (26, 26), (12, 1000), (17, 1000), (1000, 4), (1000, 12)]:
        pvalue = stats.fisher_exact([[n // 2, n - n // 2], [0, m]], alternative="greater").pvalue
        assert could_show_break(n, (m, n)) == (pvalue <= 2e-5)


def test_the_assertion_needs_evidence():
    with pytest.raises(AssertionError, match="too few independent rows"):
        assert_same_distribution(table(0, 300), table(1, 3), n_resamples=199)


@pytest.mark.parametrize(
    "command",
    [
        "compare x.csv y.csv --kernel gaussian --fail-if-different --resamples 99",
        "compare sites.csv --by site --max-distance 0.3 --resamples 99",
        "compare-networks x.csv y.csv --fail-if-different --resamples 99",
        "monitor y.csv --reference x.csv --fail-on-alarm",
        "monitor y.csv --reference x.csv --max-distance 0.3",
        "changes y.csv --fail-if-changed --resamples 99",
    ],
)
def test_every_command_needs_evidence(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    table(0, 200).write_csv("x.csv")
    for n, status in (20 if "changes" in command else 10, 3), (100, 0):
        table(1, n).write_csv("y.csv")
        table(2, 200 + n).with_columns(site=np.repeat([7, 8, 9], [100, 100, n])).write_csv("sites.csv")
        run = cli(*command.split(), "--seed", 0, "--json")
        assert run.exit_code == status, run.output
        assert ("unknown" in {gate["status"] for gate in json.loads(run.stdout)["gates"]}) == bool(status)
