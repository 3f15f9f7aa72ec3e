import json

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import roc_auc_score

import discrepant as dt
from discrepant._table.table import Column
from discrepant._tasks.impact import tables
from discrepant._tasks.impact.gate import MaxDrop


def loans(seed, n=1000, online=0.15, age=40):
    """The model ranks loans well, but for those made online. Age has no bearing on anything."""
    rng = np.random.default_rng(seed)
    debt, is_online = rng.normal(size=n), rng.random(n) < online
    return pl.DataFrame(
        {
            "debt": debt,
            "age": rng.normal(age, 10, n),
            "channel": np.where(is_online, "online", rng.choice(["branch", "phone"], n)),
            "p": expit(2.5 * debt - 0.5),
            "y": (rng.random(n) < expit(np.where(is_online, 0, 2.5) * debt - 0.5)).astype(int),
        }
    )


REFERENCE, HARMED, ALIKE = loans(0, 1500), loans(1, online=0.55), loans(2)


def impact(reference=REFERENCE, current=HARMED, **options):
    return dt.impact(reference, current, **{"target": "y", "score": "p", "rng": 0, "n_jobs": 1} | options)


def passes(result, limit=0.05):
    return not any(gate.stops for gate in MaxDrop(limit).judge(result))


def only(table, rows):
    """The table with the outcomes of just these rows."""
    return table.with_columns(y=pl.when(pl.Series(rows)).then("y"))


@pytest.fixture(scope="module")
def harmed():
    return impact(current=HARMED.drop("y"))


def test_a_harmful_shift_is_sized_and_traced_to_its_column_and_segment(harmed):
    auc = harmed.metrics["auc"]
    assert auc.reference == pytest.approx(roc_auc_score(REFERENCE["y"], REFERENCE["p"]))
    assert auc.low < roc_auc_score(HARMED["y"], HARMED["p"]) < auc.high < auc.reference
    assert harmed.worse and not passes(harmed) and auc.observed is None and harmed.relation.pvalue is None
    assert [column.name for column in harmed.columns] == ["channel"]
    assert harmed.columns[0].effect == pytest.approx(auc.change, abs=0.03)
    assert harmed.segments[0].rule == "channel online"
    assert str(harmed).startswith(f"The model is worse: AUC {auc.reference:.3f} -> {auc.estimate:.3f}")
    assert "cannot be seen" in str(harmed)
    assert len(dt.plots.impact(harmed).axes[0].patches) == 2


def test_a_larger_shift_that_does_no_harm_passes():
    result = impact(current=loans(3, age=52).drop("y"))
    assert result.worse is False and passes(result) and not result.segments


def test_absent_and_blank_outcomes_and_any_threads_give_one_result(harmed):
    assert impact(current=HARMED.with_columns(y=None), n_jobs=2).to_dict() == harmed.to_dict()


@pytest.mark.parametrize("labels", [(False, True), ("no", "yes"), ("repaid", "lost"), (7, 3)])
def test_labels_of_any_type_give_the_same_figures(harmed, labels):
    def relabelled(table):
        return table.with_columns(
            y=pl.Series(np.array(labels)[table["y"]]),
            chosen=pl.Series(np.array(labels)[(table["p"] >= 0.5).cast(int)]),
        )

    result = impact(relabelled(REFERENCE), relabelled(HARMED).drop("y"), prediction="chosen")
    assert result.metrics == harmed.metrics
    assert result.classes[1] == str(labels[1]).lower().replace("yes", "true")


def test_a_threshold_or_a_prediction_alone_sets_the_classes():
    reference, current = (table.with_columns(chosen=pl.col("p") >= 0.3) for table in (REFERENCE, HARMED))
    by_threshold = impact(current=HARMED, threshold=0.3)
    alone = impact(reference.drop("p"), current.drop("p"), score=None, prediction="chosen")
    assert list(alone.metrics) == ["accuracy", "precision", "recall"] and alone.worse
    assert alone.metrics["recall"].observed == by_threshold.metrics["recall"].observed
    assert alone.metrics["recall"].observed == pytest.approx(current.filter(y=1)["chosen"].mean())


def test_early_outcomes_that_show_a_changed_relation_correct_the_estimate():
    flipped = ALIKE.with_columns(y=pl.when(channel="phone").then(1 - pl.col("y")).otherwise("y"))
    result = impact(current=only(flipped, np.arange(1000) < 500))
    auc = result.metrics["auc"]
    assert result.relation.reject and result.basis == "corrected" and result.worse and not passes(result)
    assert auc.change_low < roc_auc_score(flipped["y"], flipped["p"]) - auc.reference < auc.change_high


def test_early_outcomes_of_the_hardest_rows_are_no_changed_relation():
    early = (ALIKE["channel"] == "online").to_numpy() | (np.arange(1000) < 100)
    result = impact(current=only(ALIKE, early))
    assert result.metrics["auc"].observed < result.metrics["auc"].reference - 0.1
    assert result.relation.reject is False and result.worse is False


def test_early_outcomes_of_one_class_leave_all_but_the_auc_in_doubt():
    current = only(ALIKE, ALIKE["y"].to_numpy().astype(bool) | (np.arange(1000) < 200))
    assert passes(impact(current=current)) and not passes(impact(current=current, metric="precision"))


@pytest.mark.parametrize(
    ("metric", "n_positives", "n_negatives"),
    [("recall", 1000, 0), ("auc", 1000, 0), ("recall", 1000, 3), ("auc", 25, 0)],
)
def test_outcomes_that_contradict_the_estimate_never_pass(metric, n_positives, n_negatives):
    """Nearly all the known outcomes are positives, and they are now the rows with low scores."""
    y = 1 - ALIKE["y"].to_numpy()
    known = np.where(y, np.cumsum(y) <= n_positives, np.cumsum(1 - y) <= n_negatives)
    result = impact(current=only(ALIKE.with_columns(y=y), known), metric=metric)
    assert result.worse is None and not passes(result)
    assert "of class '1' so far contradict" in result.doubts[0]


def test_positives_alone_pass_if_they_agree_with_the_estimate():
    assert passes(impact(current=only(ALIKE, ALIKE["y"] == 1), metric="recall"))


@pytest.mark.parametrize(("error", "passed"), [(0, True), (3, False)])
def test_a_few_outcomes_of_a_regression_can_contradict_the_estimate(error, passed):
    reference, current = (table.with_columns(y=pl.col("p") + pl.col("y")) for table in (REFERENCE, ALIKE))
    current = only(current.with_columns(pl.col("y") + error), np.arange(1000) < 25)
    assert passes(impact(reference, current, score=None, prediction="p"), 0.1) == passed


@pytest.mark.parametrize("with_outcomes", [False, True])
def test_scores_of_some_wrong_rows_are_named_first_and_fail_the_gate(with_outcomes):
    current = ALIKE.with_columns(p=np.r_[ALIKE["p"][:100].reverse(), ALIKE["p"][100:]])
    result = impact(current=current if with_outcomes else current.drop("y"))
    assert str(result).startswith("The output no longer follows the inputs") and not passes(result, 0.5)
    assert "joined to the right rows" in result.doubts[0] and (result.worse is None) != with_outcomes


def test_a_shift_to_rows_whose_scores_are_hard_to_learn_is_no_doubt():
    """Online, the score rests on an input that the tables lack."""

    def hidden(table):
        return table.with_columns(p=pl.when(channel="online").then(pl.col("p").reverse()).otherwise("p"))

    assert not impact(hidden(loans(4, 1500, online=0.06)), hidden(HARMED).drop("y")).doubts


def test_a_word_that_only_the_current_outcomes_hold_is_no_class():
    table = ALIKE.select("debt", y="channel", chosen=pl.col("channel").shift(fill_value="post"))
    current = table.with_columns(y=pl.when(pl.int_range(1000) < 500).then("y").otherwise(pl.lit("pending")))
    with pytest.raises(dt.InputError, match="row 500, column 'y' holds 'pending'"):
        impact(table, current, score=None, prediction="chosen")
    assert "post" in impact(table, table, score=None, prediction="chosen").classes


def test_a_batch_of_one_class_has_no_observed_auc_and_says_why():
    result = impact(current=ALIKE.filter(y=0))
    assert result.metrics["auc"].observed is None and "no row is of class '1'" in result.metrics["auc"].reason
    assert result.worse is None and not passes(result) and result.metrics["accuracy"].observed > 0.5


def test_rows_unlike_the_reference_get_no_estimate():
    """Each column is as it was, but the scores belong to other rows."""
    result = impact(current=ALIKE.drop("y").with_columns(pl.col("p").reverse()))
    assert not result.breaks and result.uncovered > 0.5 and not passes(result)
    assert result.worse is None and result.metrics["auc"].estimate is None


def test_a_broken_input_is_named_first_and_fails_the_gate():
    result = impact(current=ALIKE.drop("y").with_columns(age=pl.when(pl.int_range(1000) >= 40).then("age")))
    assert str(result).startswith("1 column is broken") and result.worse is None and not passes(result, 0.5)


def test_what_another_mix_accounts_for_is_no_break_but_a_filled_in_default_is():
    reference, pool = (t.with_columns(studies=1 * (pl.col("age") < 35)) for t in (REFERENCE, ALIKE.drop("y")))
    assert not impact(reference, pool.filter(pl.col("age") > 37)).breaks
    assert [found.column for found in impact(reference, pool.with_columns(studies=0)).breaks] == ["studies"]


def test_one_month_of_a_series_is_not_stuck_but_a_frozen_input_is():
    days = np.arange(1500)
    reference = REFERENCE.with_columns(month=days // 125, age=np.round(40 + 10 * np.sin(days / 9)))
    current = reference[125:250].drop("y")
    assert [found.column for found in impact(reference, current.with_columns(age=40.0)).breaks] == ["age"]


def test_a_model_that_gives_every_row_one_score_shows_no_change():
    table = ALIKE.select("y", p=0.3)
    result = impact(table, table)
    assert result.worse is False and result.relation.reject is False


def test_columns_that_only_mark_the_period_are_left_out(harmed):
    def stamped(table, start, year):
        return table.with_columns(n=pl.int_range(len(table)) + start, year=year).with_columns(
            at=pl.col("n") ** 1.1
        )

    result = impact(stamped(REFERENCE, 0, 2023), stamped(HARMED.drop("y"), 1500, 2024))
    assert not result.breaks and result.metrics["auc"].estimate == pytest.approx(
        harmed.metrics["auc"].estimate
    )


@pytest.mark.parametrize(("name", "after"), [("wait_time", [13, 14, 15]), ("month", [99]), ("size", [13])])
def test_a_measurement_that_has_jumped_or_stuck_is_no_clock(name, after):
    before = np.random.default_rng(0).integers(1, 13, 100) * 1.0
    assert not tables._is_clock(Column(name, "number"), before, np.array(after))
    assert tables._is_clock(Column("week", "number"), before, np.array([14]))


@pytest.mark.parametrize("not_learnt", [0, 450])
def test_the_training_rows_as_the_reference_never_pass(not_learnt):
    """The model has learnt the outcomes of its training rows by heart: all of them, or most."""
    learnt = np.where(np.arange(1500) < not_learnt, REFERENCE["p"], REFERENCE["y"])
    reference = REFERENCE.with_columns(p=0.4 * pl.col("p") + 0.6 * pl.Series(learnt))
    result = impact(reference, ALIKE.drop("y"))
    assert result.worse is None and not passes(result, 0.9) and "trained on" in str(result)


def test_groups_widen_the_interval():
    reference, current = (
        table[np.arange(900) // 6].with_columns(g=np.arange(900) // 6) for table in (REFERENCE, ALIKE)
    )
    by_group = impact(reference, current.drop("y"), groups="g").metrics["accuracy"]
    once = impact(REFERENCE[:150], ALIKE[:150].drop("y")).metrics["accuracy"]
    assert by_group.high - by_group.low == pytest.approx(once.high - once.low, rel=0.3)


def test_scores_of_many_classes_are_matched_by_name_or_by_the_rows_they_favour():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(700, 3)) * np.repeat([2, 1], [400, 300])[:, None]
    chances, names = softmax(x, axis=1), np.array(["cat", "ant", "bee"])
    y = names[(x + rng.gumbel(size=x.shape)).argmax(axis=1)]
    for columns in (["p_cat", "p_ant", "p_bee"], ["s0", "s1", "s2"]):
        table = pl.DataFrame({"y": y, **dict(zip(columns, chances.T, strict=True))})
        result = impact(table[:400], table[400:].drop("y"), score=columns)
        assert result.classes == ("ant", "bee", "cat") and result.scores == (*columns[1:], columns[0])
    accuracy = result.metrics["accuracy"]
    assert result.worse and accuracy.low < np.mean((names[x.argmax(axis=1)] == y)[400:]) < accuracy.high


def test_a_regression_is_worse_where_its_errors_are_large():
    rng = np.random.default_rng(0)
    size = np.r_[rng.uniform(0, 1, 1000), rng.uniform(0, 1, 1000) ** 0.4]
    table = pl.DataFrame({"size": size, "guess": rng.normal(50, 5, 2000)})
    table = table.with_columns(y=pl.col("guess") + pl.Series(size * rng.normal(size=2000)))
    result = impact(table[:1000], table[1000:], score=None, prediction="guess")
    mae = result.metrics["mae"]
    assert mae.low < mae.observed < mae.high and result.worse and not result.relation.reject
    assert [MaxDrop.parsed(limit).judge(result)[-1].status for limit in ("10%", "90%")] == [
        "failed",
        "passed",
    ]


def test_large_files_are_sampled_but_keep_their_few_outcomes(tmp_path, monkeypatch):
    monkeypatch.setattr("discrepant._sources.source.STREAM_ABOVE", 1000)
    monkeypatch.setattr(tables, "_ROWS", (800, 800))
    REFERENCE.write_parquet(tmp_path / "a.parquet", row_group_size=400)
    only(HARMED, np.arange(1000) >= 900).write_parquet(tmp_path / "b.parquet", row_group_size=400)
    result = impact(tmp_path / "a.parquet", tmp_path / "b.parquet")
    auc = result.metrics["auc"]
    assert auc.observed == pytest.approx(roc_auc_score(HARMED["y"][900:], HARMED["p"][900:]))
    assert auc.low < roc_auc_score(HARMED["y"], HARMED["p"]) < auc.high and "800 rows" in str(result)


@pytest.mark.parametrize(
    ("current", "options", "message"),
    [
        (
            ALIKE.with_columns(ALIKE["p"].clone().scatter(7, 1.2)),
            {},
            "current, row 7, column 'p' holds '1.2'",
        ),
        (HARMED.with_columns(HARMED["y"].clone().scatter(9, -1)), {}, "row 9, column 'y' holds '-1'"),
        (HARMED.drop("p"), {}, "no column 'p'"),
        (HARMED, {"score": None}, "Name the model's output"),
        (HARMED, {"score": None, "prediction": "p"}, "holds probabilities"),
        (HARMED, {"score": HARMED["p"]}, "not its values"),
        (HARMED, {"target": "channel"}, "one score column for each class"),
        (HARMED, {"positive": "maybe"}, "no class 'maybe'"),
        (HARMED, {"positive": False}, "score rises with '1'"),
        (HARMED, {"metric": "mae"}, "metric must be"),
        (HARMED, {"threshold": 30}, "between 0 and 1"),
    ],
)
def test_bad_input_is_refused_with_its_cause(current, options, message):
    with pytest.raises(dt.InputError, match=message):
        impact(current=current, **options)


def test_the_command_gates_and_writes_json_and_a_page(cli, tmp_path, monkeypatch, harmed):
    monkeypatch.chdir(tmp_path)
    for name, table in (("a.csv", REFERENCE), ("b.csv", HARMED.drop("y"))):
        table.rename({"channel": "<i>"}).write_csv(name)
    command = "impact", "a.csv", "b.csv", "--target", "y", "--score", "p", "--seed", 0
    failed = cli(*command, "--max-drop", 0.02, "--json", "--report", "page.html")
    assert failed.exit_code == 3 and json.loads(failed.stdout)["metrics"] == harmed.to_dict()["metrics"]
    assert "&lt;i&gt;" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert [cli(*command, "--max-drop", limit).exit_code for limit in ("0.3", "much", "5")] == [0, 2, 2]
