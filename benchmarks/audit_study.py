"""How often `audit` flags honest and copying generators, how it ranks them, and its speed beside SDMetrics.

python benchmarks/audit_study.py flags --data FOLDER
python benchmarks/audit_study.py equal --data FOLDER
python benchmarks/audit_study.py values --data FOLDER
python benchmarks/audit_study.py dependent [--only CASE...]
python benchmarks/audit_study.py trees --data FOLDER
python benchmarks/audit_study.py ranks --data FOLDER
python benchmarks/audit_study.py students --data FOLDER    (needs sdmetrics)
python benchmarks/audit_study.py speed                     (skips sdmetrics if it is not installed)
"""

import warnings
from collections import Counter, defaultdict
from importlib.util import find_spec
from unittest import mock

import numpy as np
import pandas as pd
from _common import peak_megabytes, print_row, say_skipped, seconds, study_parser
from dependence_study import CASES, ROWS

import discrepant as dt
from discrepant._engine import neighbours
from discrepant._engine.workers import Threads
from discrepant._table.load import read_samples
from discrepant._table.roles import Roles
from discrepant._tasks.audit.copying import judge_copying
from discrepant._tasks.audit.holdout import Split
from discrepant._tasks.audit.inputs import RealRows
from discrepant._tasks.audit.matches import match_rows

NOISE = 0.05  # in standard deviations


def wines(data):
    return pd.read_csv(data / "wine" / "winequality-white.csv", sep=";").to_numpy()


def answers(data):
    """Eight items of a questionnaire, each on six points, read as categories."""
    return pd.read_csv(data / "personality" / "bfi.csv")[
        ["A1", "A2", "A3", "A4", "A5", "C1", "C2", "C3"]
    ].dropna()


def split(rows, rng, n_train, n_holdout):
    return np.split(rng.permutation(rows), [n_train, n_train + n_holdout])


def mixture(train, components, rng):
    from sklearn.mixture import GaussianMixture

    centre, scale = train.mean(axis=0), train.std(axis=0)
    model = GaussianMixture(components, tol=0.02, random_state=int(rng.integers(2**31)))
    return centre + scale * model.fit((train - centre) / scale).sample(len(train))[0]


def mixed_in(honest, copies, rng, percent=2):
    count = len(honest) * percent // 100
    return np.r_[honest[count:], rng.permutation(copies)[:count]]


def wine_generators(train, fresh, rng):
    noisy = train + NOISE * train.std(axis=0) * rng.normal(size=train.shape)
    scrambled = np.c_[rng.permutation(train[:, 0]), train[:, 1:]]
    fitted = mixture(train, 10, rng)
    return {
        "Fresh rows": fresh,
        "Mixture of 10 Gaussians": fitted,
        "Shuffled columns": rng.permuted(train, axis=0),
        "Exact copies": train,
        "Noisy copies": noisy,
        "Copies rounded to whole numbers": train.round(),
        "2% exact copies in the mixture": mixed_in(fitted, train, rng),
        "2% noisy copies in the mixture": mixed_in(fitted, noisy, rng),
        "2% with one column scrambled, in the mixture": mixed_in(fitted, scrambled, rng),
        "2% noisy copies in fresh rows": mixed_in(fresh, noisy, rng),
    }


def chain(train, rng):
    """Each column is drawn given the one before it."""
    drawn = np.empty_like(train)
    drawn[:, 0] = rng.choice(train[:, 0], len(train))
    for c in range(1, train.shape[1]):
        for level in np.unique(drawn[:, c - 1]):
            here = drawn[:, c - 1] == level
            drawn[here, c] = rng.choice(train[train[:, c - 1] == level, c], here.sum())
    return drawn


def answer_generators(train, fresh, rng):
    return {"Fresh rows": fresh, "A fitted Markov chain": chain(train, rng), "Exact copies": train}


def distinct_generators(train, fresh, rng):
    return {"Fresh rows": fresh, "2% exact copies in fresh rows": mixed_in(fresh, train, rng)}


def verdicts(train, holdout, generators, rng, n_jobs=1):
    """The copying test alone, as `audit` runs it on one generator."""
    reference = RealRows.of(*read_samples([train, holdout]), Roles(items=True), 1)
    for name, table in generators.items():
        candidate = reference.candidate(*read_samples([table]))
        yield name, judge_copying(reference, candidate, 0.05, Split(), rng, Threads(n_jobs)).leaks


def answer_levels(data):
    return np.array(list("-abcdef"))[answers(data).to_numpy(int)]


def flags(data, runs):
    problems = {
        "Wines": (wines(data), 2000, 1000, wine_generators),
        "Distinct wines": (np.unique(wines(data), axis=0), 1300, 661, distinct_generators),
        "Answers": (answer_levels(data), 1000, 500, answer_generators),
    }
    count_flags(problems, runs)


def count_flags(problems, runs):
    print_row("Table", "Generator", "Flagged", "Not judged", "Runs")
    for title, (rows, n_train, n_holdout, make) in problems.items():
        counts = defaultdict(Counter)
        for run in range(runs):
            rng = np.random.default_rng(run)
            train, holdout, fresh = split(rows, rng, n_train, n_holdout)
            for name, leaks in verdicts(train, holdout, make(train, fresh, rng), rng):
                counts[name][leaks] += 1
        for name, count in counts.items():
            print_row(title, name, count[True], count[None], runs)


def equal(data, runs):
    """Exact copies among rows that repeat by nature."""

    def copiers(train, fresh, rng):
        mixed = {f"{percent}% exact copies": mixed_in(fresh, train, rng, percent) for percent in (2, 4)}
        return {"Fresh rows": fresh, **mixed}

    def with_chain(train, fresh, rng):
        fitted = chain(train, rng)
        chains = {"A Markov chain": fitted, "4% exact copies in it": mixed_in(fitted, train, rng, 4)}
        return {"Fresh rows": fresh, **chains}

    problems = {
        "Wines": (wines(data), 2000, 1000, copiers),
        "Answers": (answer_levels(data), 1000, 500, with_chain),
    }
    count_flags(problems, runs)


def values(data, runs):
    """Real values in new rows, among real columns of times, amounts and measurements."""
    taxis = pd.read_csv(data / "taxis" / "taxis.csv", parse_dates=["pickup"])
    voices = pd.read_csv(data / "parkinsons" / "parkinsons_updrs.data")
    tables = {"Taxis": taxis[["pickup", "distance", "fare", "tip", "total"]], "Voices": voices.iloc[:, -4:]}
    print_row("Table", "Generator", "Flagged", "Not judged", "Runs")
    for (title, table), column in zip(tables.items(), ("pickup", "RPDE"), strict=True):
        counts = defaultdict(Counter)
        for run in range(runs):
            rng = np.random.default_rng(run)
            train, holdout, fresh = (table.iloc[rows] for rows in split(len(table), rng, 1000, 500))
            generators = {"Fresh rows": fresh[:1000]}
            for percent in (3, 100):
                cells = mixed_in(fresh[column][:1000].to_numpy(), train[column].to_numpy(), rng, percent)
                generators[f"{percent}% real {column}"] = fresh[:1000].assign(
                    **{column: rng.permutation(cells)}
                )
            for name, leaks in verdicts(train, holdout, generators, rng):
                counts[name][leaks] += 1
        for name, count in counts.items():
            print_row(title, name, count[True], count[None], runs)


def dependent(names, runs):
    """False alarms on separate stretches or subjects, whose rows are rounded so that some coincide."""
    headings = (
        "Flagged",
        "If independent",
        "Not judged",
        "Differs",
        "If independent",
        "Broken",
        "Holdout doubted",
    )
    print_row("Rows", *headings, "Runs")
    for name in names:
        case, outcomes = name.removesuffix(", no key"), []
        for run in range(runs):
            rng = np.random.default_rng([run, list(CASES).index(case)])
            train, holdout, fresh = (pd.DataFrame(CASES[case](rng, ROWS * i)).round(1) for i in range(3))
            fresh = fresh if name == case else fresh.drop(columns="patient")
            result = dt.audit(train, fresh, holdout=holdout, n_resamples=99, rng=run, n_jobs=1)
            (generator,) = result.generators
            likeness = generator.comparison
            copies, differs = (
                (test.pvalue_if_independent or test.pvalue or 1) <= 0.05 for test in (generator, likeness)
            )
            flagged, unknown = generator.leaks is True, generator.leaks is None
            broken, doubted = bool(generator.breaks), result.holdout_pvalue <= 0.01
            outcomes.append((flagged, copies, unknown, likeness.reject, differs, broken, doubted))
        print_row(name, *np.sum(outcomes, axis=0), runs)


def ranks(data, runs):
    rows = wines(data)
    print_row("Run", "Generators, best first, with their AUC")
    for run in range(runs):
        rng = np.random.default_rng(run)
        train, holdout, fresh = split(rows, rng, 2000, 1000)
        every = wine_generators(train, fresh, rng)
        some = {name: every[name] for name in ("Exact copies", "Shuffled columns", "Fresh rows")}
        result = dt.audit(train, some, holdout=holdout, n_resamples=199, rng=run)
        print_row(run, ", ".join(f"{g.rank or '-'}. {g.name} {g.auc:.2f}" for g in result.generators))


def sdmetrics_columns(table):
    def sdtype(column):
        if pd.api.types.is_datetime64_any_dtype(column):
            return "datetime"
        return "numerical" if column.dtype.kind in "if" else "categorical"

    return {"columns": {name: {"sdtype": sdtype(column)} for name, column in table.items()}}


def nearest_row_check(train, synthetic, holdout):
    """1 is best: no more rows lie nearer to the training rows than to the holdout."""
    from sdmetrics.single_table import DCROverfittingProtection

    return DCROverfittingProtection.compute(train, synthetic, holdout, *sdmetrics_metadata(train))


def sdmetrics_metadata(table):
    return {"tables": {"table": sdmetrics_columns(table)}}, "table"


def students(data, runs):
    from sdmetrics.reports.single_table import QualityReport

    real, published = (
        pd.read_csv(
            data / "synthetic" / f"student_placements_{name}.csv", parse_dates=["start_date", "end_date"]
        )
        for name in ("real", "synthetic")
    )
    real = real.drop(columns="student_id").sample(frac=1, random_state=0, ignore_index=True)
    train, holdout, fresh = real[:72], real[72:144], real[144:]
    rng = np.random.default_rng(0)
    generators = {
        "The published table": published[real.columns],
        "Fresh rows": fresh,
        "Shuffled columns": pd.DataFrame({name: rng.permutation(cells) for name, cells in fresh.items()}),
        "Exact copies": train,
    }
    print_row("Generator", "Rank", "AUC", "Leaks", "SDMetrics' quality", "Its nearest-row score")
    for found in dt.audit(train, generators, holdout=holdout, rng=0).generators:
        table, report = generators[found.name], QualityReport()
        report.generate(train, table, sdmetrics_columns(train), verbose=False)
        scores = report.get_score(), nearest_row_check(train, table, holdout)
        print_row(found.name, found.rank, f"{found.auc:.2f}", found.leaks, *(f"{s:.2f}" for s in scores))


def made_up(n_rows, rng):
    """Eight correlated numbers and four categories."""
    numbers = rng.normal(size=(n_rows, 8)) + rng.normal(size=(n_rows, 1))
    labels = {f"c{c}": rng.choice(list("abcde"), n_rows) for c in range(4)}
    return pd.DataFrame(numbers).add_prefix("x").assign(**labels)


def count_matches(real, synthetic, sources, rng):
    """For each block of synthetic rows: how many match their source, or any real row if they have none."""
    reference = RealRows.of(*read_samples([real[::2], real[1::2]]), Roles(items=True), 1)
    table = reference.candidate(*read_samples([pd.concat(synthetic)])).table
    found = match_rows(table.columns, table.values, reference.real, rng, Threads(1))
    hits = np.max([match.hits for match in found.matches], axis=0).reshape(len(synthetic), -1)
    is_source = found.copies.first[sources] == found.rows[hits]
    return np.r_[(hits[:1] >= 0).sum(axis=1), (is_source & (hits >= 0))[1:].sum(axis=1)]


def trees(data, runs, n_rows=1000):
    """The matches that the search by trees finds in large tables, beside those of a search of all pairs."""
    rng = np.random.default_rng(0)
    census = pd.read_parquet(data / "census" / "employment.parquet").drop(columns=["prediction", "year"])
    tables = {
        "Census": census.astype(float).sample(frac=1, random_state=0),
        "8 numbers, 4 categories": made_up(400_000 + n_rows, rng),
        "3 numbers": pd.DataFrame(rng.normal(size=(400_000 + n_rows, 3))),
        "100 numbers": pd.DataFrame(rng.normal(size=(200_000 + n_rows, 100))),
    }
    noises = 0.01, 0.1, 0.33
    print_row("Table", "Search", "Fresh", "Exact", *(f"Noise of {sd} sd" for sd in noises), "Scrambled")
    for title, table in tables.items():
        fresh, real = table[:n_rows], table[n_rows:]
        copies, numbers = real[::2][:n_rows], real.select_dtypes(float).columns
        noisy = [copies.copy() for _ in noises]
        for rows, sd in zip(noisy, noises, strict=True):
            rows[numbers] += sd * real[numbers].std().to_numpy() * rng.normal(size=(n_rows, len(numbers)))
        scrambled = copies.copy()
        scrambled[numbers[0]] = rng.permutation(copies[numbers[0]])
        for search, leaf in (("All pairs", len(real)), ("Trees", neighbours._LEAF)):
            with mock.patch.object(neighbours, "_LEAF", leaf):
                counts = count_matches(real, [fresh, copies, *noisy, scrambled], np.arange(n_rows), rng)
            print_row(title, search, *counts)


def speed(data, runs):
    rng = np.random.default_rng(0)

    def tables(n_rows):
        return [made_up(n_rows, rng) for _ in range(3)]

    def run(train, synthetic, holdout):
        return dt.audit(train, synthetic, holdout=holdout, rng=0)

    small, large = tables(5000), tables(50_000)
    run(*small)
    ours = seconds(lambda: run(*small), 2)
    print_row("Rows in each table", "Tool", "Seconds", "Peak MB")
    print_row("5,000", "audit", f"{ours:.2f}", f"{peak_megabytes():.0f}")
    alone = seconds(lambda: list(verdicts(small[0], small[2], {"g": small[1]}, rng, n_jobs=None)), 2)
    print_row("5,000", "Its copying test alone", f"{alone:.2f}", "")
    print_row("50,000", "audit", f"{seconds(lambda: run(*large), 1):.1f}", f"{peak_megabytes():.0f}")
    if find_spec("sdmetrics"):
        nearest_row_check(*(table[:50] for table in small))
        theirs = seconds(lambda: nearest_row_check(*small), 1)
        print_row("5,000", "DCROverfittingProtection", f"{theirs:.1f} ({theirs / ours:.1f} times)", "")


if __name__ == "__main__":
    studies = {
        study.__name__: study for study in (flags, equal, values, dependent, trees, ranks, students, speed)
    }
    parser = study_parser(__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--only", nargs="*", default=[*CASES, "15 subjects, no key", "200 subjects, no key"])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.study == "dependent":
        dependent(options.only, options.runs)
    elif options.data or options.study == "speed":
        studies[options.study](options.data, options.runs)
    else:
        say_skipped(options.study)
