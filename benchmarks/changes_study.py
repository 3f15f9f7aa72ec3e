"""Change points: agreement with known ones, false alarms, intervals, and speed.

    python benchmarks/changes_study.py [agreement] [level] [intervals] [monitor] [speed] --data FOLDER

`agreement` and `speed` also run changeforest (1.2.1), if it is installed. The nine problems of `agreement`
follow Londschien, Buehlmann and Kovacs (2023).
"""

import time
from importlib.util import find_spec

import numpy as np
import pandas as pd
from _common import in_parallel, print_row, say_skipped, study_parser
from scipy.signal import lfilter
from sklearn.metrics import adjusted_rand_score

import discrepant as dt

RESAMPLES = 199  # in the studies of rates, which make many runs


def joined(parts):
    return np.vstack(parts).astype(float), np.cumsum([len(part) for part in parts])[:-1].tolist()


def by_class(table, rng):
    """The classes that hold over 1% of the rows, one after another in random order."""
    parts = [rows.drop(columns="class").to_numpy() for _, rows in table.groupby("class")]
    parts = [part for part in parts if len(part) > 0.01 * len(table)]
    return joined([rng.permutation(parts[k]) for k in rng.permutation(len(parts))])


def real_tables(folder):
    if folder is None:
        say_skipped("the real tables")
        return {}
    paths = sorted((folder / "wine").glob("*.csv"))
    wine = pd.concat([pd.read_csv(path, sep=";").assign(red=k) for k, path in enumerate(paths)])
    stored = {path.name.split(".")[0]: pd.read_csv(path) for path in sorted((folder / "classes").iterdir())}
    return {"wine": wine.rename(columns={"quality": "class"}), **stored}


def problems(folder):
    """Each maps a generator to the rows, and the first row of each later regime."""
    covariances = np.eye(5), 0.3 * np.eye(5) + 0.7, np.eye(5)
    sizes = 100, 30, 90, 100, 50, 150, 100, 120, 50, 80, 130
    return {
        "mean": lambda rng: joined([rng.normal(level, 1, (200, 5)) for level in (0, 2, 0)]),
        "correlation": lambda rng: joined([rng.multivariate_normal([0] * 5, c, 200) for c in covariances]),
        "dirichlet": lambda rng: joined([rng.dirichlet(rng.uniform(0, 0.2, 20), size) for size in sizes]),
    } | {name: lambda rng, table=table: by_class(table, rng) for name, table in real_tables(folder).items()}


def ours(rows, seed=0):
    return [point.row for point in dt.changes(rows, rng=seed, n_jobs=1).points]


def forest(rows, seed=0):
    from changeforest import Control, changeforest

    return changeforest(
        rows, "random_forest", "bs", Control(seed=seed, random_forest_n_jobs=1)
    ).split_points()


METHODS = {"changes": ours} | ({"changeforest": forest} if find_spec("changeforest") else {})


def agreement_of(problem, seed):
    rows, truth = problem(np.random.default_rng(seed))
    regimes = [
        np.searchsorted(sorted(method(rows, seed)), range(len(rows)), "right") for method in METHODS.values()
    ]
    return [adjusted_rand_score(np.searchsorted(truth, range(len(rows)), "right"), each) for each in regimes]


def agreement(folder, runs):
    print_row("Problem", *METHODS)
    means = []
    for name, problem in problems(folder).items():
        means.append(
            np.mean(in_parallel(agreement_of, [(problem, seed) for seed in range(runs or 10)]), axis=0)
        )
        print_row(name, *(f"{mean:.3f}" for mean in means[-1]))
    print_row("Mean", *(f"{mean:.3f}" for mean in np.mean(means, axis=0)))


def noise(rng, n, rho=0.0, columns=1):
    """Stationary AR(1) rows of variance 1."""
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=(n + 500, columns)), axis=0)[500:]


def along(n):
    return np.arange(n)[:, None] / n


UNCHANGED = {
    "Independent": noise,
    "Independent, 5 columns": lambda rng, n: noise(rng, n, 0, 5),
    **{f"AR(1), {rho}": lambda rng, n, rho=rho: noise(rng, n, rho) for rho in (0.5, 0.9, 0.98)},
    "AR(1), 0.9, 5 columns": lambda rng, n: noise(rng, n, 0.9, 5),
    "A trend of 1 sd": lambda rng, n: noise(rng, n) + along(n),
    "A trend of 3 sd": lambda rng, n: noise(rng, n) + 3 * along(n),
    "Counts that grow 50-fold": lambda rng, n: rng.poisson(10 * 50 ** along(n)),
    "A season of 12 rows": lambda rng, n: noise(rng, n) + 3 * np.sin(along(n) * n * np.pi / 6),
    "AR(1), 0.98, under equal noise": lambda rng, n: noise(rng, n, 0.98) + noise(rng, n),
}
CHANGED = {
    "A step of 1 sd": lambda rng, n, after: noise(rng, n) + after,
    "A step of 0.5 sd in 5 columns": lambda rng, n, after: noise(rng, n, 0, 5) + 0.5 * after,
    "A doubled spread": lambda rng, n, after: noise(rng, n) * (1 + after),
    "A step of 2 sd in AR(1), 0.5": lambda rng, n, after: noise(rng, n, 0.5) + 2 * after,
    "A step of 2 sd on a trend": lambda rng, n, after: noise(rng, n) + 2 * after + 5 * along(n),
    "A bend": lambda rng, n, after: noise(rng, n) + 15 * after.cumsum(axis=0) / n,
}


def any_point(draw, n, seed):
    return dt.changes(
        draw(np.random.default_rng([seed, n]), n), rng=seed, n_resamples=RESAMPLES, n_jobs=1
    ).reject


def level(folder, runs):
    sizes, tables = (100, 500), real_tables(folder)
    shuffled = {
        f"Shuffled {name}": lambda rng, n, table=tables[name]: table.sample(n, random_state=rng)
        for name in ("wine", "abalone")
        if name in tables
    }
    print_row("Rows with no change", *(f"{n} rows" for n in sizes))
    for name, draw in (UNCHANGED | shuffled).items():
        rates = (in_parallel(any_point, [(draw, n, seed) for seed in range(runs or 400)]) for n in sizes)
        print_row(name, *(f"{np.mean(each):.1%}" for each in rates))


def covers(draw, seed, n=400):
    """Whether the nearest point's interval holds the change, and its length. NaN if there is no point."""
    rng = np.random.default_rng(seed)
    first = rng.integers(n // 4, 3 * n // 4)
    points = dt.changes(
        draw(rng, n, np.arange(n)[:, None] >= first), rng=seed, n_resamples=RESAMPLES, n_jobs=1
    ).points
    point = min(points, key=lambda point: abs(point.row - first), default=None)
    return (point.low <= first <= point.high, point.high - point.low + 1) if point else (np.nan, np.nan)


def intervals(_, runs):
    print_row("One change in 400 rows", "Found", "Covered", "Median length")
    for name, draw in CHANGED.items():
        held, lengths = np.transpose(in_parallel(covers, [(draw, seed) for seed in range(runs or 400)]))
        print_row(
            name, f"{np.mean(~np.isnan(held)):.0%}", f"{np.nanmean(held):.0%}", f"{np.nanmedian(lengths):.0f}"
        )


DAYS = np.arange(200)
REFERENCES = {
    "Steady": 0 * DAYS,
    "Growth of 5 sd": DAYS / 40,
    "A yearly season of 3 sd": 3 * np.sin(2 * np.pi * DAYS / 365 + 0.5),
    "Weekends 3 sd lower": -3.0 * (DAYS % 7 >= 5),
    "A step of 1 sd on day 40": DAYS >= 40,
    "A step of 1 sd on day 90": DAYS >= 90,
}


def is_noted(levels, seed):
    """The unit of `levels` is the standard deviation of a day's mean."""
    rng, day = np.random.default_rng(seed), DAYS.repeat(25)
    x = (levels + 0.8 * rng.normal(size=len(DAYS)))[day] + 3 * rng.normal(size=len(day))
    table = {"day": np.datetime64("2024-01-01") + day, "x": x, "y": rng.normal(size=len(day))}
    return any(
        "reference holds" in note for note in dt.Monitor(table, time="day", every="day", rng=seed).notes
    )


def monitor(_, runs):
    print_row("A reference of 200 days", "Noted as changed")
    for name, levels in REFERENCES.items():
        print_row(
            name, f"{np.mean(in_parallel(is_noted, [(levels, seed) for seed in range(runs or 200)])):.0%}"
        )


def cpu_seconds(method, rows):
    method(rows[:: max(len(rows) // 4000, 1)])  # The first call loads compiled code.
    start = time.process_time()
    method(rows)
    return time.process_time() - start


def speed(folder, _):
    print_row("Table", "Method", "CPU seconds")
    if beans := problems(folder).get("dry-beans"):
        for name, method in METHODS.items():
            print_row("dry-beans", name, f"{cpu_seconds(method, beans(np.random.default_rng(0))[0]):.2f}")
    for kind, rho in (("independent", 0.0), ("AR(1)", 0.9)):
        for n in (10**4, 10**5, 10**6):
            rows = noise(np.random.default_rng(0), n, rho, 5) + 2 * (np.floor(4 * along(n)) % 2)
            print_row(f"{n:,} {kind} rows, 5 columns, 3 changes", "changes", f"{cpu_seconds(ours, rows):.2f}")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (agreement, level, intervals, monitor, speed)}
    parser = study_parser(__doc__)
    parser.add_argument("studies", nargs="*", help=f"Any of {', '.join(studies)}. All by default.")
    parser.add_argument("--runs", type=int, help="Runs for each figure.")
    options = parser.parse_args()
    for name in options.studies or studies:
        studies[name](options.data, options.runs)
        print()
