"""The monitor's baseline of rows: false alarms, and delays beside alibi-detect's MMDDriftOnline.

    python benchmarks/monitor_rows.py delays [REFERENCES]
    python benchmarks/monitor_rows.py speed

Run it with the Python of `make bench`. Without alibi-detect it measures the monitor alone.
"""

import copy
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from _common import in_parallel, print_row, seconds, study_parser

import discrepant as dt

COLUMNS, REFERENCE_ROWS, BATCH_ROWS = 5, 400, 20
STEPS, RATE = 200, 50
FORKS = 60, 130, 199  # the steps after which a copy of each detector meets each change
LONGEST = 20  # batches after a change; a longer delay counts as this
ROWS_HISTORIES, PERIODS_HISTORIES = (10, 200), (10, 3000)  # the steps before updates are timed
PEER_WINDOWS = (20, 60) if find_spec("alibi_detect") else ()


def correlated(rows, rng):
    rows[:, 1] = 0.7 * rows[:, 0] + 0.51**0.5 * rows[:, 1]
    return rows


def clustered(rows, rng):
    return np.where(rng.random((len(rows), 1)) < 0.15, 1 + 0.2 * rows, rows)


CHANGES = {
    "Every mean up by 0.3": lambda rows, rng: rows + 0.3,
    "One mean up by 0.6": lambda rows, rng: rows + 0.6 * np.eye(COLUMNS)[0],
    "Every sd times 1.3": lambda rows, rng: rows * 1.3,
    "One correlation from 0 to 0.7": correlated,
    "A tight cluster of 15%": clustered,
}


def peer(reference, window):
    import torch
    from alibi_detect.cd import MMDDriftOnline

    torch.set_num_threads(1)
    torch.manual_seed(window)
    rows = reference.astype(np.float32)
    return MMDDriftOnline(rows, RATE, window, backend="pytorch", device="cpu", verbose=False)


def peer_score(detector, batch):
    """Its statistic at the end of a batch, in units of its own threshold."""
    for row in batch.astype(np.float32):
        statistic = detector.score(row)
    return statistic / float(detector.thresholds[0])


def first(alarms):
    return next((delay for delay, alarm in enumerate(alarms, 1) if alarm), LONGEST)


def one_reference(seed):
    """The alarms and the peers' scores with no change; then each change's delays and scores."""
    rng = np.random.default_rng(seed)
    reference = rng.normal(size=(REFERENCE_ROWS, COLUMNS))
    monitor = dt.Monitor(reference, false_alarm_every=RATE, rng=seed)
    peers = [peer(reference, window) for window in PEER_WINDOWS]
    alarms, scores, changed = [], [], {name: [] for name in CHANGES}
    for number in range(STEPS):
        batch = rng.normal(size=(BATCH_ROWS, COLUMNS))
        alarms.append(monitor.update(batch).alarm)
        scores.append([peer_score(detector, batch) for detector in peers])
        for name, change in CHANGES.items() if number in FORKS else ():
            batches = [change(rng.normal(size=(BATCH_ROWS, COLUMNS)), rng) for _ in range(LONGEST)]
            own, theirs = copy.deepcopy(monitor), copy.deepcopy(peers)
            delay = first(own.update(batch).alarm for batch in batches)
            changed[name].append((delay, [[peer_score(each, batch) for batch in batches] for each in theirs]))
    return alarms, scores, changed


def with_error(values):
    return f"{np.mean(values):.1f} ± {np.std(values, ddof=1) / len(values) ** 0.5:.1f}"


def delays(results):
    alarms, scores, changed = zip(*results, strict=True)
    alarms = np.array(alarms)
    # Alarms come in runs. A few references alone would show the error too poorly, so their quarters do.
    quarters = alarms.reshape(-1, STEPS // 4).mean(axis=1)
    rate, error = alarms.mean(), quarters.std(ddof=1) / len(quarters) ** 0.5
    print(f"False alarms in {alarms.size:,} steps: {rate:.2%} ± {error:.2%}, against {1 / RATE:.0%} stated")
    print("In each quarter of the steps:", *(f"{part.mean():.1%}" for part in np.split(alarms, 4, axis=1)))
    # The peer's thresholds are moved to give the monitor's measured rate on the same streams.
    thresholds = [np.quantile(own, 1 - rate) for own in np.concatenate(scores).T]
    print_row("Change", "Monitor", *(f"MMDDriftOnline, window {window}" for window in PEER_WINDOWS))
    for name in CHANGES:
        runs = [run for own in changed for run in own[name]]
        theirs = [[first(np.array(run[1][w]) > limit) for run in runs] for w, limit in enumerate(thresholds)]
        print_row(name, with_error([run[0] for run in runs]), *map(with_error, theirs))


def speed():
    rng = np.random.default_rng(0)
    reference = rng.normal(size=(REFERENCE_ROWS, COLUMNS))
    print_row("Set-up", "Seconds")
    print_row("Monitor", f"{seconds(lambda: dt.Monitor(reference)):.4f}")
    for window in PEER_WINDOWS:
        print_row(f"MMDDriftOnline, window {window}", f"{seconds(lambda w=window: peer(reference, w)):.2f}")

    def table(days):
        return {
            "day": days.repeat(BATCH_ROWS),
            **dict(enumerate(rng.normal(size=(COLUMNS, len(days) * BATCH_ROWS)))),
        }

    def update_time(monitor, batches):
        """The median, since the few steps that come near an alarm take longer."""
        times = []
        for batch in batches:
            start = time.process_time()
            monitor.update(batch)
            times.append(time.process_time() - start)
        return f"{np.median(times):.4f}"

    print_row("Baseline", "Steps so far", "CPU seconds an update", "State, kB")
    rows, periods = dt.Monitor(reference, rng=0), dt.Monitor(table(np.arange(100)), time="day", every=1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "state"
        for steps in ROWS_HISTORIES:
            while len(rows.history) < steps:
                rows.update(rng.normal(size=(BATCH_ROWS, COLUMNS)))
            taken = update_time(rows, rng.normal(size=(21, BATCH_ROWS, COLUMNS)))
            rows.save(path)
            print_row("Rows", steps, taken, path.stat().st_size // 1000)
        for steps in PERIODS_HISTORIES:
            periods.run(table(np.arange(100 + len(periods.history), 100 + steps)))
            taken = update_time(periods, [table(np.array([100 + steps + n])) for n in range(21)])
            periods.save(path.with_name("other"))
            print_row("Periods", steps, taken, path.with_name("other").stat().st_size // 1000)


if __name__ == "__main__":
    parser = study_parser(__doc__)
    parser.add_argument("study", choices=["delays", "speed"])
    parser.add_argument("references", nargs="?", type=int, default=12)
    arguments = parser.parse_args()
    if arguments.study == "delays":
        delays(in_parallel(one_reference, [(seed,) for seed in range(arguments.references)]))
    else:
        speed()
