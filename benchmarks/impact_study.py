"""How well `impact` estimates a model's metrics under a shift, and whether it finds a changed relation.

    python benchmarks/impact_study.py estimates --data FOLDER [--nannyml PYTHON]
    python benchmarks/impact_study.py relation --data FOLDER
    python benchmarks/impact_study.py monitor --data FOLDER
    python benchmarks/impact_study.py doubts --data FOLDER
    python benchmarks/impact_study.py speed --data FOLDER

Each table is split at random into rows to train the models on, a reference and a pool. A batch is drawn from
the pool with a chance that depends on two random inputs. The estimator is fitted once to each reference.
PYTHON is an interpreter with NannyML and statsmodels, which runs benchmarks/impact_peer.py.
"""

import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from _common import in_parallel, print_row, say_skipped, seconds, study_parser
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import discrepant as dt
from discrepant._arguments import MOST_RESAMPLES, Resampling
from discrepant._engine.hardware import hardware
from discrepant._engine.workers import Threads
from discrepant._pipeline.run import Run
from discrepant._tasks.impact.assessment import Assessment
from discrepant._tasks.impact.doubts import early_outcomes
from discrepant._tasks.impact.estimator import Estimator
from discrepant._tasks.impact.loosening import loosened_output
from discrepant._tasks.impact.metrics import Problem, UndefinedError
from discrepant._tasks.impact.relation import Arrivals
from discrepant._tasks.impact.rows import Rows
from discrepant._tasks.monitor.sketch import Sketch

ONE_THREAD = Threads(1)
MODELS = {
    "logistic": lambda: LogisticRegression(max_iter=500),
    "naive Bayes": lambda: GaussianNB(var_smoothing=0.1),
    "small tree": lambda: DecisionTreeClassifier(max_depth=3, random_state=0),
    "boosted": lambda: HistGradientBoostingClassifier(max_iter=40, random_state=0),
    "linear": LinearRegression,
    "regression tree": lambda: DecisionTreeRegressor(max_depth=3, random_state=0),
    "boosted regression": lambda: HistGradientBoostingRegressor(max_iter=60, random_state=0),
}
# By name: the file, the target, the columns that are no inputs, and the rows to train, refer to and score.
CENSUS = "census/employment.parquet", ["year", "prediction", "predicted_probability"], (10_000, 20_000, 4000)
STRONG = "Census, employed, strong shift"  # The log odds of drawing a row vary twice as much.
TABLES = {
    "Census, employed": ("employed", *CENSUS),
    STRONG: ("employed", *CENSUS),
    "Census, age": ("AGEP", *CENSUS),
    "Census, 5 marital states": ("MAR", *CENSUS),
    "Beans, 7 kinds": ("class", "classes/dry-beans.csv.gz", [], (1000, 4000, 1000)),
    "Bikes, riders": (
        "cnt",
        "bikes/hour.csv",
        ["instant", "dteday", "casual", "registered"],
        (3000, 5000, 1000),
    ),
    "Bikes, 3% holidays": (
        "holiday",
        "bikes/hour.csv",
        ["instant", "dteday", "workingday"],
        (3000, 5000, 2000),
    ),
}
CASES = [
    *(("Census, employed", model) for model in ("the file's", "logistic", "naive Bayes", "small tree")),
    *(("Census, age", model) for model in ("linear", "regression tree", "boosted regression")),
    ("Census, 5 marital states", "logistic"),
    ("Beans, 7 kinds", "naive Bayes"),
    ("Bikes, riders", "boosted regression"),
    ("Bikes, 3% holidays", "logistic"),
    (STRONG, "the file's"),
    (STRONG, "logistic"),
]


class Setting:
    """One split of a table, with a model's outputs and an estimator that is fitted to the reference."""

    def __init__(self, data, table, model, seed, most_reference=None):
        target, path, others, (n_train, n_reference, self.batch_size) = TABLES[table]
        frame = pl.read_parquet(data / path) if path.endswith("parquet") else pl.read_csv(data / path)
        x, y = frame.drop(target, *others).to_numpy().astype(float), frame[target].to_numpy()
        self.rng, self.fitting = np.random.default_rng([seed, len(table), len(model)]).spawn(2)
        train, reference, self.pool = np.split(self.rng.permutation(len(x)), [n_train, n_train + n_reference])
        self.strength = 2 if table == STRONG else 1
        self.standard = (x - x.mean(axis=0)) / x.std(axis=0)
        if "regression" in model or model == "linear":
            prediction = MODELS[model]().fit(self.standard[train], y[train]).predict(self.standard)
            score, self.problem = np.empty((len(x), 0)), Problem()
        else:
            classes, y = np.unique(y, return_inverse=True)
            if model in MODELS:
                score = MODELS[model]().fit(self.standard[train], y[train]).predict_proba(self.standard)
            else:
                score = frame["predicted_probability"].to_numpy().astype(float)[:, None] * [-1, 1] + [1, 0]
            averaged = (1,) if len(classes) == 2 else tuple(range(len(classes)))
            prediction, self.problem = score.argmax(axis=1), Problem(tuple(map(str, classes)), averaged, True)
        self.rows = Rows(x, score, prediction * 1.0, y * 1.0, np.ones(len(x)), np.arange(len(x)))
        self.reference, is_category = self.rows.take(reference[:most_reference]), np.zeros(x.shape[1], bool)
        self.estimator = Estimator.fit(self.problem, self.reference, is_category, self.fitting, ONE_THREAD)

    def batch(self, size=None):
        inputs = np.clip(
            self.standard[self.pool][:, self.rng.choice(self.standard.shape[1], 2, False)], -2, 2
        )
        keys = inputs @ self.rng.normal(0, self.strength, 2) + self.rng.gumbel(size=len(self.pool))
        return self.rows.take(self.rng.permutation(self.pool[np.argsort(-keys)[: size or self.batch_size]]))

    def forecast(self, batch):
        return self.estimator.forecast(batch, self.fitting, ONE_THREAD)


def true_value(metric, rows):
    """The metric by scikit-learn, or NaN if a class that it needs is absent."""
    y, n_classes = rows.target, rows.score.shape[1]
    if metric not in ("accuracy", "log_loss") and len(np.unique(y)) < n_classes:
        return np.nan
    average = {"average": "binary" if n_classes == 2 else "macro", "zero_division": 0}
    return {
        "auc": lambda: np.mean(
            [metrics.roc_auc_score(y == k, rows.score[:, k]) for k in range(n_classes == 2, n_classes)]
        ),
        "accuracy": lambda: np.mean(y == rows.prediction),
        "precision": lambda: metrics.precision_score(y, rows.prediction, **average),
        "recall": lambda: metrics.recall_score(y, rows.prediction, **average),
        "log_loss": lambda: metrics.log_loss(y, rows.score, labels=range(n_classes)),
        "mae": lambda: metrics.mean_absolute_error(y, rows.prediction),
        "rmse": lambda: metrics.root_mean_squared_error(y, rows.prediction),
    }[metric]()


def estimates_of_split(data, table, model, seed, n_batches, path):
    """By metric: [batch, (truth, reference, estimate, low, high)]. The rows are saved for the peer."""
    setting, figures = Setting(data, table, model, seed), defaultdict(list)
    batches = [setting.batch() for _ in range(n_batches)]
    before = {metric: true_value(metric, setting.reference) for metric in setting.problem.metrics}
    for batch in batches:
        forecast = setting.forecast(batch)
        for metric in setting.problem.metrics:
            try:
                estimate = forecast.estimate(metric)[:3]
            except UndefinedError:
                estimate = [np.nan] * 3
            figures[metric].append([true_value(metric, batch), before[metric], *estimate])
    if table.startswith("Census"):
        parts = [setting.reference, *batches]
        names = "inputs", "score", "prediction", "target"
        arrays = {name: np.concatenate([getattr(rows, name) for rows in parts]) for name in names}
        np.savez(path, **arrays, sizes=[len(setting.reference), setting.batch_size])
    return figures


def estimates(arguments):
    cases = [case for case in CASES if arguments.only in case[0]]
    jobs = [(*case, seed) for case in cases for seed in range(arguments.splits)]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{j}.rows.npz") for j in range(len(jobs))]
        work = [
            (arguments.data, *job, arguments.batches, path) for job, path in zip(jobs, paths, strict=True)
        ]
        ours = in_parallel(estimates_of_split, work)
        if arguments.nannyml:
            command = [arguments.nannyml, Path(__file__).with_name("impact_peer.py"), folder]
            subprocess.run(command, check=False, env=os.environ | {"NML_DISABLE_USAGE_LOGGING": "1"})
        answers = [path.with_suffix(".peer.npz") for path in paths]
        theirs = [dict(np.load(path)) if path.exists() else {} for path in answers]

    print_row("Table", "Model", "Metric", "Assume no change", "NannyML", "impact", "Covered", "No estimate")
    for case in cases:
        splits = [j for j, job in enumerate(jobs) if job[:2] == case]
        for metric in ours[splits[0]]:
            truth, before, estimate, low, high = np.concatenate([ours[j][metric] for j in splits]).T
            peer = np.concatenate([theirs[j].get(metric, [np.nan] * arguments.batches) for j in splits])
            given = ~np.isnan(truth + estimate)
            errors = [np.abs(guess - truth)[given] for guess in (before, peer, estimate)]
            cells = ["" if np.isnan(error).all() else f"{np.nanmean(error):.4f}" for error in errors]
            covered = f"{np.mean(((low <= truth) & (truth <= high))[given]):.0%}" if given.any() else ""
            print_row(*case, metric, *cells, covered, f"{np.isnan(estimate).mean():.0%}")


def with_changed_relation(batch, rng, in_segment):
    """Redraw the outcomes of more rows, at random or from one end of an input, until AUC falls by 0.05."""
    order = rng.permutation(len(batch))
    if in_segment:
        column = batch.inputs[order, rng.integers(batch.inputs.shape[1])]
        order = order[np.argsort(column * rng.choice([-1, 1]), kind="stable")]
    goal, others = true_value("auc", batch) - 0.05, rng.permutation(batch.target)
    low, high = 0, len(batch)
    while True:
        target, middle = batch.target.copy(), (low + high + 1) // 2
        target[order[:middle]] = others[:middle]
        changed = replace(batch, target=target)
        if high - low <= 16:
            return changed
        low, high = (middle, high) if true_value("auc", changed) > goal else (low, middle)


def relation_of_split(data, table, model, seed, n_runs):
    """By scenario, whether each run found a change. The outcomes of 1,000 of a batch's rows have come."""
    setting, found = Setting(data, table, model, seed), defaultdict(list)
    rng, main = setting.rng, setting.problem.metrics[0]

    def test(scenario, forecast, rows, complete=False):
        try:
            found[scenario].append(Arrivals.of(replace(forecast, batch=rows), complete).pvalue(main) <= 0.05)
        except UndefinedError:
            found[scenario].append(False)

    for _ in range(n_runs):
        batch, first = setting.batch(4000), np.arange(1000)
        forecast = setting.forecast(batch.take(first))
        test("False alarms", forecast, batch.take(first))
        test("With all outcomes", forecast, batch.take(first), complete=True)
        if main == "auc":
            soonest = np.argsort(rng.exponential(size=len(batch)) / (1 + 3 * batch.target))[:1000]
            test("With positives 4 times as soon", setting.forecast(batch.take(soonest)), batch.take(soonest))
            for scenario, in_segment in (("Found, anywhere", False), ("Found, in a segment", True)):
                test(scenario, forecast, with_changed_relation(batch, rng, in_segment).take(first))
    return found


def relation(arguments):
    cases = [CASES[0], CASES[1], CASES[4], CASES[8]]
    for case in cases:
        jobs = [(arguments.data, *case, seed, arguments.batches) for seed in range(arguments.splits)]
        splits = in_parallel(relation_of_split, jobs)
        if case == cases[0]:
            scenarios = list(splits[0])
            print_row("Table", "Model", *scenarios)
        runs = [[run for split in splits for run in split[scenario]] for scenario in scenarios]
        print_row(*case, *(f"{np.mean(found):.1%}" if found else "" for found in runs))


def monitor_of_split(data, table, model, seed, n_batches):
    """[batch, figure]: the main metric, and for `impact` and then the monitor its estimate and interval.

    The last figure says whether the monitor's test took the batch's outcomes for a changed relation.
    """
    setting, figures = Setting(data, table, model, seed), []
    sketch, main = Sketch.of(setting.estimator, setting.reference.inputs), setting.problem.metrics[0]
    is_category = np.zeros(sketch.reference.inputs.shape[1], bool)
    estimator = Estimator.fit(setting.problem, sketch.reference, is_category, setting.fitting, ONE_THREAD)
    for _ in range(n_batches):
        batch = setting.batch()
        sketched = estimator.forecast(sketch.recoded(batch, batch.inputs), setting.fitting, ONE_THREAD)
        row = np.r_[true_value(main, batch), np.full(7, np.nan)]
        with suppress(UndefinedError):
            row[1:4] = setting.forecast(batch).estimate(main)[:3]
        with suppress(UndefinedError):
            row[4:7] = sketched.estimate(main)[:3]
            row[7] = Arrivals.of(sketched, True).pvalue(main) <= 0.05
        figures.append(row)
    return figures


def monitor(arguments):
    names = [
        f"{who}: {what}" for who in ("impact", "Monitor") for what in ("error", "covered", "no estimate")
    ]
    print_row("Table", "Model", *names, "Monitor: false change of relation")
    for case in (CASES[j] for j in (0, 1, 4, 7, 12) if arguments.only in CASES[j][0]):
        jobs = [(arguments.data, *case, seed, arguments.batches) for seed in range(arguments.splits)]
        truth, *figures, alarms = np.concatenate(in_parallel(monitor_of_split, jobs)).T
        cells = []
        for estimate, low, high in (figures[:3], figures[3:]):
            given, covered = ~np.isnan(estimate), (low <= truth) & (truth <= high)
            error = np.abs(estimate - truth)[given].mean()
            cells += [f"{error:.4f}", f"{covered[given].mean():.0%}", f"{1 - given.mean():.0%}"]
        print_row(*case, *cells, f"{np.nanmean(alarms):.0%}")


def misjoined(batch, share, rng):
    """Shuffle the model's outputs among a share of the rows."""
    source, n_wrong = np.arange(len(batch)), int(share * len(batch))
    source[:n_wrong] = rng.permutation(n_wrong)
    return replace(batch, score=batch.score[source], prediction=batch.prediction[source])


def doubts_of_split(data, table, model, seed, n_runs):
    """By scenario, whether each run raised the doubt that is meant for it."""
    setting, raised = Setting(data, table, model, seed, most_reference=3000), defaultdict(list)
    estimator, rng = setting.estimator, setting.rng
    with hardware(1) as machine:
        run = Run.of(Resampling(0.05, MOST_RESAMPLES, seed), machine)
        for _ in range(n_runs):
            batch = setting.batch(min(setting.batch_size, 3000))
            for scenario, share in (("Shift alone", 0), ("10% misjoined", 0.1)):
                doubt = loosened_output(estimator, misjoined(batch, share, rng), run)
                raised[scenario].append(bool(doubt))
            if table == "Census, employed":
                harmed = with_changed_relation(batch, rng, in_segment=False)
                for scenario, rows in (("Positives alone", batch), ("Positives alone, harmed", harmed)):
                    is_known = (rows.target == 1) & (rng.random(len(rows)) < 0.5)
                    early = replace(rows, target=np.where(is_known, 1, np.nan))
                    doubt = early_outcomes(Assessment.of(estimator, early, "recall", run), 0.05)
                    raised[scenario].append(bool(doubt))
    return raised


def doubts(arguments):
    scenarios = "Shift alone", "10% misjoined", "Positives alone", "Positives alone, harmed"
    print_row("Table", "Model", *scenarios)
    for case in (case for case in CASES if arguments.only in case[0]):
        jobs = [(arguments.data, *case, seed, arguments.batches) for seed in range(arguments.splits)]
        splits = in_parallel(doubts_of_split, jobs)
        runs = [[run for split in splits for run in split[scenario]] for scenario in scenarios]
        print_row(*case, *(f"{sum(raised)} of {len(raised)}" if raised else "" for raised in runs))


def speed(arguments):
    table = pl.read_parquet(arguments.data / CENSUS[0]).drop("year").sample(60_000, shuffle=True, seed=0)
    reference, current = table[:20_000], table[20_000:].filter(pl.col("AGEP") > 15)[:20_000]
    roles = {"target": "employed", "score": "predicted_probability", "prediction": "prediction", "rng": 0}
    early = current.with_columns(employed=pl.when(pl.int_range(len(current)) < 1000).then("employed"))
    print_row("20,000 + 20,000 rows", "Seconds")
    for name, work in {
        "compare": lambda: dt.compare(reference, current, rng=0),
        "impact": lambda: dt.impact(reference, current.drop("employed"), **roles),
        "impact, with 1,000 outcomes": lambda: dt.impact(reference, early, **roles),
    }.items():
        print_row(name, f"{seconds(work):.2f}")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (estimates, relation, doubts, monitor, speed)}
    parser = study_parser(__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--splits", type=int, default=10, help="Random splits of each table.")
    parser.add_argument("--batches", type=int, default=10, help="Batches for each split.")
    parser.add_argument("--only", default="", metavar="TEXT", help="Estimate just the tables so named.")
    parser.add_argument("--nannyml", metavar="PYTHON", help="An interpreter that can import NannyML.")
    chosen = parser.parse_args()
    if chosen.data is None:
        sys.exit(say_skipped("the study"))
    studies[chosen.study](chosen)
