"""A monitor follows a model's metrics, and takes outcomes that come late."""

import json

import numpy as np
import polars as pl
import pytest
from monitor.test_leaks import unpacked
from sklearn.metrics import roc_auc_score

import discrepant as dt

pytestmark = pytest.mark.usefixtures("compiled")

ROWS = 150
ROLES = {"target": "left", "score": "risk", "rng": 0}
DAILY = {"time": "day", "every": "day"}


def scored(first, days=1, by_web=0.3, rows=ROWS):
    """The model does not know that its score means nothing for customers from the web."""
    rng, n = np.random.default_rng(first), days * rows
    x, web = rng.normal(size=n), rng.random(n) < by_web
    risk = 1 / (1 + np.exp(-3 * x))
    return pl.DataFrame(
        {
            "day": np.datetime64("2024-01-01") + first + np.arange(n) // rows,
            "x": x,
            "z": x + rng.normal(0, 0.2, n),
            "channel": np.where(web, "web", "shop"),
            "risk": risk,
            "left": np.where(rng.random(n) < np.where(web, 0.5, risk), "gone", "stayed"),
        }
    )


def auc(table):
    return roc_auc_score(table["left"] == "gone", table["risk"])


def with_outcomes(table, n):
    return table.with_columns(left=pl.when(pl.int_range(pl.len()) < n).then("left"))


@pytest.fixture(scope="module")
def states(tmp_path_factory):
    folder = tmp_path_factory.mktemp("states")
    monitors = {
        "periods": dt.Monitor(scored(0, 20), **DAILY, **ROLES),
        "rows": dt.Monitor(scored(0, 20), false_alarm_every=10, **ROLES),
    }
    for name, monitor in monitors.items():
        monitor.save(folder / name)
    return folder, monitors


@pytest.mark.parametrize("kind", ["periods", "rows"])
def test_late_outcomes_are_recorded_and_change_nothing_else(states, tmp_path, kind):
    folder, monitors = states
    monitor, path, first = monitors[kind], tmp_path / "state", scored(20)
    path.write_bytes((folder / kind).read_bytes())
    steps = []
    for batch in (
        first.drop("left"),
        with_outcomes(scored(21), 0),
        with_outcomes(first, 60),
        first.reverse(),
    ):
        learned = monitor._baseline
        steps.append(monitor.update(batch))
        with dt.Monitor.open(path) as nightly:
            assert nightly.update(batch) == steps[-1]
        assert not steps[-1].alarm and (monitor._baseline is learned) == steps[-1].repeated
    assert [(step.repeated, step.n_outcomes) for step in steps] == [(0, 0), (0, 0), (1, 60), (1, ROWS)]
    early, _, some, whole = (step.metrics["auc"] for step in steps)
    assert early.observed is None and early.estimate == some.estimate == whole.estimate
    assert (some.observed, whole.observed) == pytest.approx((auc(first[:60]), auc(first)))
    assert (whole.reference, whole.reference + whole.change) == pytest.approx(
        (auc(scored(0, 20)), auc(first))
    )
    assert monitor.update(first.drop("left")).metrics["auc"] == whole
    assert dt.load(path).history == monitor.history == (steps[3], steps[1])


def test_a_growing_table_brings_outcomes_for_earlier_periods(states):
    monitor, table = dt.load(states[0] / "periods"), scored(20, 3)
    monitor.run(with_outcomes(table[: 2 * ROWS], 0))
    assert [step.when for step in monitor.run(with_outcomes(table, ROWS))] == ["2024-01-23"]
    assert [step.n_outcomes for step in monitor.history] == [ROWS, 0, 0]


def test_the_estimate_follows_a_shift_that_the_score_does_not_show(states):
    batch = scored(20, by_web=0.7, rows=2000)
    metric = dt.load(states[0] / "rows").update(batch.drop("left")).metrics["auc"]
    error = (metric.high - metric.low) / 4
    assert abs(metric.estimate - auc(batch)) < 3 * error and metric.high < metric.reference - 0.05
    from_rows = dt.impact(scored(0, 20), batch.drop("left"), ignore="day", **ROLES).metrics["auc"]
    assert abs(metric.estimate - from_rows.estimate) < error


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (lambda table: table.with_columns(x=None), "'x' is broken"),
        (lambda table: table.drop("risk"), "'risk' is broken"),
        (lambda table: table[:20], "at least 30"),
        (lambda table: table[:0], "no rows"),
        (lambda table: table.with_columns(z=-pl.col("z")), "unlike any in the reference"),
    ],
)
def test_a_step_without_an_estimate_says_why(states, fault, reason):
    metric = dt.load(states[0] / "periods").update(fault(scored(20).drop("left"))).metrics["auc"]
    assert metric.estimate is None and metric.change is None and reason in metric.reason


def test_a_regression_and_classes_in_other_spellings():
    def table(first, days):
        rows = scored(first, days)
        return rows.select(
            "x",
            y=pl.col("z") + pl.col("x").abs(),
            guess="z",
            gone=pl.col("left") == "gone",
            said=pl.col("x") > 0,
        )

    reference, batch = table(0, 4), table(4, 1)
    settings = {"false_alarm_every": 10, "rng": 0}
    mae = dt.Monitor(reference, target="y", prediction="guess", **settings).update(batch).metrics["mae"]
    assert mae.observed == pytest.approx(batch["x"].abs().mean()) and mae.low < mae.observed < mae.high
    monitor = dt.Monitor(reference, target="gone", prediction="said", **settings)
    accuracy = monitor.update(batch.with_columns(pl.col("gone").cast(float))).metrics["accuracy"]
    assert accuracy.observed == pytest.approx((batch["gone"] == batch["said"]).mean())


def test_the_state_holds_no_value_of_a_row_and_no_rare_class(tmp_path):
    table = scored(0, 6).with_columns(
        left=pl.when(pl.int_range(pl.len()) == 7).then(pl.lit("zq")).otherwise("left"),
        channel=pl.when(pl.int_range(pl.len()) == 9).then(pl.lit("zq")).otherwise("channel"),
        said=pl.when(pl.col("x") > 0).then(pl.lit("gone")).otherwise(pl.lit("stayed")),
    )
    for roles in ({"target": "left", "prediction": "said"}, {"target": "z", "prediction": "x"}):
        monitor = dt.Monitor(table, **DAILY, **roles, rng=0)
        monitor.save(tmp_path / "state")
        text, numbers = unpacked(tmp_path / "state")
        assert "zq" not in text
        assert np.isin(table.select("x", "z", "risk"), numbers).sum() <= 3 * 3 * 6  # each day's summaries
    sketch = monitor._performance.sketch
    assert np.unique(sketch.leaf, return_counts=True)[1].min() >= 20
    assert np.unique(np.c_[sketch.leaf, sketch.prediction], axis=0, return_counts=True)[1].min() >= 5


def test_the_gate_of_a_nightly_job(states, tmp_path, cli):
    state, path = tmp_path / "state", tmp_path / "day.csv"
    state.write_bytes((states[0] / "periods").read_bytes())

    def night(table, *flags):
        table.write_csv(path)
        return cli("monitor", path, "--state", state, "--target", "left", "--max-drop", "0.15", *flags)

    day = scored(20)
    result = night(with_outcomes(day, 0), "--fail-on-alarm")
    assert result.exit_code == 0 and "2024-01-21: AUC estimated 0." in result.output
    result = night(pl.concat([day.with_columns(pl.col("left").reverse()), scored(21)]), "--json")
    data = json.loads(result.stdout)
    assert result.exit_code == 3 and not data["alarm"] and data["metric"] == "auc"
    assert data["late_outcomes"][0]["metrics"]["auc"]["observed"] < 0.65
    result = night(scored(22).with_columns(left=pl.lit("pending")), "--report", tmp_path / "page.html")
    assert result.exit_code == 3 and "target is unlike" in result.output
    assert "AUC over time" in (tmp_path / "page.html").read_text()
    assert night(scored(23).with_columns(x=None)).exit_code == 3
    assert night(day, "--score", "x").exit_code == 2


@pytest.fixture
def gate(states, tmp_path, cli):
    """A nightly job, which has judged two days without their outcomes."""
    state, path = tmp_path / "state", tmp_path / "table.csv"
    monitor = dt.load(states[0] / "periods")
    monitor.run(pl.concat([scored(20), scored(21)]).drop("left"))
    monitor.save(state)

    def night(*days):
        pl.concat(days).write_csv(path)
        result = cli("monitor", path, "--state", state, "--max-drop", "0.15")
        return result.exit_code, " ".join(result.output.split()), dt.load(state).history[0]

    return night


def collapsed(table):
    return table.with_columns(pl.col("left").replace({"gone": "stayed", "stayed": "gone"}))


@pytest.mark.parametrize("n_lost", [0, 1])
def test_a_late_collapse_fails_its_run_and_a_retry_but_no_later_run(gate, n_lost):
    days = collapsed(scored(20))[n_lost:], scored(21), scored(22)
    for _ in range(2):
        status, text, step = gate(*days)
        assert status == 3 and "2024-01-21: The AUC is worse" in text
        assert step.metrics["auc"].observed == pytest.approx(auc(days[0]))
    assert gate(*days, scored(23))[0] == 0


def test_outcomes_that_are_not_judged_fail_the_gate_for_as_long_as_they_come(gate):
    part, later = scored(20)[:100], [scored(day) for day in range(21, 25)]
    for n_days in 2, 2, 3:
        status, text, step = gate(part, *later[:n_days])
        assert status == 3 and "were not judged" in text and step.n_outcomes == 0
    assert gate(with_outcomes(part, 0), *later)[0] == 0
    status, _, step = gate(scored(20))
    assert (status, step.doubts, step.n_outcomes) == (0, (), ROWS)
    pending = scored(20).with_columns(left=pl.lit("pending"))
    assert [gate(pending, *later[:n_days])[0] for n_days in (3, 4)] == [3, 3]


def test_corrected_outcomes_count_although_they_are_fewer(gate):
    assert gate(scored(20))[0] == 0
    corrected = with_outcomes(collapsed(scored(20)), ROWS - 1)
    status, _, step = gate(corrected)
    assert status == 3 and step.metrics["auc"].observed == pytest.approx(auc(corrected[:-1]))


def test_a_new_reference_gives_new_metrics_and_a_score_needs_a_target(states):
    monitor, table = dt.load(states[0] / "rows"), scored(30, 5, by_web=0.8)
    monitor.accept(table)
    assert monitor.update(scored(40, by_web=0.8)).metrics["auc"].reference == pytest.approx(auc(table))
    with pytest.raises(dt.InputError, match="target="):
        dt.Monitor(table, score="risk")
