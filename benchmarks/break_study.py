"""Breaks and distances: what is found in broken tables, false alarms, and the intervals' coverage.

    python benchmarks/break_study.py found --data FOLDER
    python benchmarks/break_study.py alarms --data FOLDER
    python benchmarks/break_study.py coverage

`evidently` runs that library on the same cases. It needs no `discrepant`, only
`pip install evidently==0.7.23 "pandas<3"`.
"""

import os
import warnings
from collections import defaultdict
from functools import partial

import numpy as np
import pandas as pd
from _common import print_row, say_skipped, study_parser
from broken_tables import REWRITES, broken, split, tables
from scipy import signal, stats


def header(*titles):
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_counts(outcomes, titles):
    """`outcomes` holds, for each fault, rows of (plain, *whether each tool named the column)."""
    header("Fault", "Plain cases", *titles, "Other cases", *titles)
    everything = [row for rows in outcomes.values() for row in rows]
    for fault, rows in {**outcomes, "All": everything}.items():
        rows = np.array(rows, int)
        plain, others = rows[rows[:, 0] == 1, 1:], rows[rows[:, 0] == 0, 1:]
        print_row(fault, len(plain), *plain.sum(axis=0), len(others), *others.sum(axis=0))


def found(options):
    import discrepant as dt
    from discrepant._tasks.gates.comparisons import judge_samples
    from discrepant._tasks.gates.rules import Rules

    outcomes, wrong = defaultdict(list), 0
    for case in broken(tables(options.data), options.repeats):
        # Breaks do not depend on the resamples.
        result = dt.compare(case.x, case.y, n_resamples=39, rng=0, method="linear", n_jobs=1)
        named = {b.column for b in result.breaks}
        stopped = case.column in named and not judge_samples(result, Rules()).passed
        outcomes[case.fault].append((case.plain, stopped))
        wrong += bool(named - {case.column})
        if case.plain and not stopped:
            print("Missed:", *case[:3], sep=" | ")
    print_counts(outcomes, ["Named and stopped"])
    print("Runs that named another column too:", wrong)


def evidently(options):
    os.environ["DO_NOT_TRACK"] = "1"
    from evidently import Report
    from evidently.presets import DataDriftPreset, DataSummaryPreset

    def failures(preset, x, y):
        """The columns of the failed tests, with None for a test of the whole table. None after an error."""
        try:
            tests = Report([preset()], include_tests=True).run(y, x).dict()["tests"]
        except Exception:
            return None
        return {t["metric_config"]["params"].get("column") for t in tests if t["status"] == "FAIL"}

    presets, found, outcomes = (DataDriftPreset, DataSummaryPreset), tables(options.data), defaultdict(list)
    errors = 0
    for case in broken(found, options.repeats):
        # Its tests of a column do not depend on the others, so one constant column stands for those.
        x, y = (t.filter([case.column]).assign(other=0) for t in (case.x, case.y))
        failed = [failures(preset, x, y) for preset in presets]
        errors += None in failed
        outcomes[case.fault].append((case.plain, *(some is None or bool(some) for some in failed)))
    print_counts(outcomes, ["Drift preset", "Data tests"])
    print("Cases in which it raised an error, counted as found:", errors)
    header("Untouched halves", "Runs", "Drift preset names a column", "Data tests fail")
    for name, table in found.items():
        halves = [split(table.drop(columns="key_id"), np.random.default_rng(seed)) for seed in range(3)]
        print_row(name, len(halves), *(sum(bool(failures(p, *pair)) for pair in halves) for p in presets))


def _heavy(rng, n):
    return pd.DataFrame(
        {
            "cauchy": rng.standard_cauchy(n),
            "pareto": rng.pareto(0.7, n),
            "lognormal": rng.lognormal(0, 3, n),
            "sentinels": np.where(rng.random(n) < 0.02, -999, rng.poisson(3, n)),
            "sparse": np.where(rng.random(n) < 0.02, np.nan, rng.normal(size=n)),
        }
    )


def _rare(rng, n):
    codes = {f"zipf{a}": [f"c{k}" for k in np.minimum(rng.zipf(a, n), 10**6)] for a in (1.3, 2, 3)}
    return pd.DataFrame({**codes, "key": rng.integers(50 * 1000, size=n)})


def _subjects(rng, count, first):
    """Each has its own size, level, town, rate of nulls and, rarely, a sensor that is stuck or far off."""
    subject = np.repeat(np.arange(count), rng.integers(5, 40, count))
    n, trait = len(subject), rng.random((4, count))[:, subject]
    table = {
        "subject": subject + first,
        "level": rng.standard_t(2, count)[subject] + 0.3 * rng.normal(size=n),
        "town": [f"t{k}" for k in rng.zipf(1.5, count)[subject]],
        "nulls": np.where(rng.random(n) < trait[0] ** 8, np.nan, rng.normal(size=n)),
        "sensor": np.where(trait[1] < 0.05, 0, rng.normal(5, 1, n) * np.where(trait[2] < 0.05, 100, 1)),
    }
    return pd.DataFrame(table)


def _autoregressive(rng, n, rho):
    return signal.lfilter([(1 - rho**2) ** 0.5], [1, -rho], rng.normal(size=n + 200))[200:]


def _series(rng, n):
    """With spikes, outages and a state that all come in runs."""
    a, b, c = (_autoregressive(rng, n, 0.9) for _ in range(3))
    state = np.array(["low", "usual", "high", "storm"])[np.searchsorted([-1, 1, 2.3], c)]
    return pd.DataFrame({"load": np.exp(2 * a), "reading": np.where(b > 2, np.nan, b), "state": state})


def _null_cases(folder):
    """Each maps a generator to two samples from one distribution, and the options for them."""
    cases = {
        "heavy tails": lambda rng: (_heavy(rng, 600), _heavy(rng, 600), {}),
        "heavy tails, 2,000 and 50 rows": lambda rng: (_heavy(rng, 2000), _heavy(rng, 50), {}),
        "rare categories": lambda rng: (_rare(rng, 600), _rare(rng, 600), {}),
        "rare categories, 100 and 2,000 rows": lambda rng: (_rare(rng, 100), _rare(rng, 2000), {}),
        "groups": lambda rng: (_subjects(rng, 40, 0), _subjects(rng, 20, 40), {"groups": "subject"}),
        "paired": lambda rng: (
            _subjects(rng, 30, 0),
            _subjects(rng, 30, 0),
            {"groups": "subject", "paired": True},
        ),
        "ordered": lambda rng: (_series(rng, 2000), _series(rng, 2000), {"ordered": True}),
    }
    if folder is None:
        say_skipped("the real tables")
        return cases
    real = list(tables(folder).values())

    def halves(rewrite, share, rng):
        table = real[rng.integers(len(real))]
        x, y = split(table.sample(min(len(table), 1500), random_state=rng), rng, share)
        return x, rewrite(y), {}

    def own_subsample(rng):
        x, _, _ = halves(REWRITES["untouched"], 0.5, rng)
        return x, x.sample(frac=0.3, random_state=rng), {}

    cases |= {f"real halves, {name}": partial(halves, rewrite, 0.5) for name, rewrite in REWRITES.items()}
    cases["real tables, split 9 to 1"] = partial(halves, REWRITES["untouched"], 0.1)
    return cases | {"real tables, own subsample": own_subsample}


def _prepared(x, y, rng, **roles):
    """The dataset and its clusters as `compare` makes them, without the cost of its kernels."""
    from discrepant._arguments import Resampling
    from discrepant._engine.workers import Threads
    from discrepant._inference.clusters import Clusters
    from discrepant._pipeline.design import choose_design
    from discrepant._table.dataset import Dataset
    from discrepant._table.roles import Roles

    dataset = Dataset.open([x, y], Roles.checked(**roles), Threads(1), rng)
    if not (dataset.groups or dataset.roles.ordered):
        return dataset, None
    design = choose_design(dataset, Resampling(0.05, 19, 0), rng)
    return dataset, Clusters.of(design, dataset.sizes, dataset.groups)


def _has_break(dataset, clusters):
    from discrepant._checks.find import Inspection, find_breaks
    from discrepant._engine.hardware import hardware

    with hardware(1) as machine:
        return bool(find_breaks(dataset, Inspection(clusters=clusters), 0.05, machine).by_sample[1])


def alarms(options):
    import discrepant as dt

    header("No difference", "Runs", "With a break", "Runs of `compare`", "Verdicts at 0.05")
    totals = np.zeros(4, int)
    for c, (name, draw) in enumerate(_null_cases(options.data).items()):
        counts = np.zeros(4, int)
        for seed in range(options.runs):
            rng = np.random.default_rng([c, seed])
            x, y, design = draw(rng)
            if seed < options.verdicts:
                result = dt.compare(x, y, n_resamples=99, rng=rng, n_jobs=1, **design)
                counts += 1, bool(result.breaks), 1, result.reject
            else:
                counts += 1, _has_break(*_prepared(x, y, rng, **design)), 0, 0
        print_row(name, *counts)
        totals += counts
    print_row("All", *totals)


def coverage(options):
    """Latent normal values are shifted, and the column is a function of them."""
    from discrepant._explain.distance import Dependence, distance
    from discrepant._table.tally import Pooled, Tally

    subject = np.repeat(np.arange(30), np.arange(30) + 5)

    def clustered(rng, effects):
        return 0.8 * effects[subject] + 0.6 * rng.normal(size=len(subject))

    designs = {
        "500 and 500 rows": (lambda rng: rng.normal(size=(2, 500)), {}),
        "3,000 and 60 rows": (lambda rng: (rng.normal(size=3000), rng.normal(size=60)), {}),
        "30 groups a side": (
            lambda rng: [clustered(rng, own) for own in rng.normal(size=(2, 30))],
            {"groups": (subject, subject + 30)},
        ),
        "30 paired groups": (
            lambda rng: [
                clustered(rng, own) for own in 0.6 * rng.normal(size=30) + 0.8 * rng.normal(size=(2, 30))
            ],
            {"groups": (subject, subject), "paired": True},
        ),
        "ordered, rho 0.9": (lambda rng: [_autoregressive(rng, 3000, 0.9) for _ in "xy"], {"ordered": True}),
    }

    def measured(x, y, rng, **design):
        dataset, clusters = _prepared({"v": x}, {"v": y}, rng, include="v", **design)
        table = dataset.whole
        values = table.split(table.values[:, 0])
        rows = clusters and Dependence(
            clusters, [clusters(s, np.arange(n)) for s, n in enumerate(table.sizes)]
        )
        return distance(table.columns[0], Pooled.of(*map(Tally.of, values)), values, rows)

    shifts, levels = (0, 0.3, 1.5), {"numbers": None, "2 levels": 2, "200 levels": 200}
    header("Rows", *(f"{name}, shift {shift}" for name in levels for shift in shifts))
    for d, (name, (draw, design)) in enumerate(designs.items()):
        cells = []
        for count in levels.values():
            edges = stats.norm.ppf(np.arange(1, count or 2) / (count or 2))
            names = np.array([f"c{code}" for code in range(count or 0)])
            for shift in shifts:
                truth = 2 * stats.norm.cdf(shift / 2) - 1
                if count:
                    truth = np.abs(np.diff(np.r_[0, stats.norm.cdf(edges - shift), 1]) - 1 / count).sum() / 2
                rng, covered = np.random.default_rng([d, count or 0]), []
                for _ in range(options.runs):
                    x, y = draw(rng)
                    x, y = (names[edges.searchsorted(v)] if count else v for v in (x, y + shift))
                    if size := measured(x, y, rng, **design):
                        covered.append(size.low <= truth + 1e-12 and truth <= size.high)
                cells.append(
                    f"{np.mean(covered):.2f}" + (f" of {len(covered)}" if len(covered) < options.runs else "")
                )
        print_row(name, *cells)
    rng, names = np.random.default_rng(0), np.array([f"c{code}" for code in range(1000)])
    halves = [measured(*rng.choice(names, (2, 5000)), rng).value for _ in range(options.runs)]
    print(
        f"Two halves of 5,000 rows with 1,000 levels: mean {np.mean(halves):.3f}, largest {max(halves):.3f}"
    )


if __name__ == "__main__":
    studies = {study.__name__: study for study in (found, evidently, alarms, coverage)}
    parser = study_parser(__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--repeats", type=int, default=1, help="Splits for each table, fault and size.")
    parser.add_argument("--runs", type=int, default=100, help="Runs for each cell of alarms and coverage.")
    parser.add_argument("--verdicts", type=int, default=100, help="How many runs of alarms are whole tests.")
    options = parser.parse_args()
    if options.data is None and options.study in ("found", "evidently"):
        parser.error("this study needs --data FOLDER")
    warnings.simplefilter("ignore")
    studies[options.study](options)
