"""Power and false alarms on banking questions, 400 + 400, with a new topic in 8% of one side.

python benchmarks/text_study.py RUNS --data FOLDER [--vectors FILE.npy] [--only STUDY ...]

--vectors keeps the questions' vectors from Xenova/all-MiniLM-L6-v2, and makes them if it does not exist.
The study "evidently" needs that package, and not this one.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from _common import in_parallel, print_row, say_skipped, study_parser

MODEL = "Xenova/all-MiniLM-L6-v2"
ROWS, SHARE, ALPHA = 400, 0.08, 0.05


def draw(topics, share, run):
    """Rows of x and of y, and the topic that only y has. Each run takes another topic."""
    rng = np.random.default_rng(run)
    topic, new = rng.choice(np.unique(topics)), round(share * ROWS)
    others = rng.permutation(np.flatnonzero(topics != topic))
    added = rng.choice(np.flatnonzero(topics == topic), new, replace=False)
    return others[:ROWS], rng.permutation(np.r_[others[ROWS : 2 * ROWS - new], added]), topic


def ours(questions, vectors, share, run):
    """The p-value, and the share of the top segment's rows that have the new topic."""
    import discrepant as dt

    warnings.simplefilter("ignore", dt.DiscrepantWarning)
    topics, texts = questions.category.to_numpy(), questions.text.str.strip().to_numpy()
    x, y, topic = draw(topics, share, run)
    row_of = {texts[row]: row for row in np.r_[x, y]}
    embed = None if vectors is None else lambda some: vectors[[row_of[text] for text in some]]
    result = dt.compare({"text": texts[x]}, {"text": texts[y]}, embed=embed, rng=run, n_jobs=1)
    if not result.segments:
        return result.pvalue, np.nan
    top = result.segments[0]
    return result.pvalue, np.mean(topics[np.r_[x[list(top.rows_x)], y[list(top.rows_y)]]] == topic)


def evidently(questions, _, share, run):
    """Its default test for text, with its default threshold, as a p-value of 0 or 1."""
    from evidently import DataDefinition, Dataset, Report
    from evidently.metrics import ValueDrift

    definition = DataDefinition(text_columns=["text"])
    x, y = (
        Dataset.from_pandas(questions[["text"]].iloc[rows].reset_index(drop=True), definition)
        for rows in draw(questions.category.to_numpy(), share, run)[:2]
    )
    outcome = Report([ValueDrift(column="text")], include_tests=True).run(y, x).dict()
    return float(outcome["tests"][0]["status"] != "FAIL"), np.nan


def beside_noise(questions, problem, run):
    """Whether 400 + 400 rows of numbers are found to differ alone, and beside random questions."""
    import discrepant as dt

    warnings.simplefilter("ignore", dt.DiscrepantWarning)
    rng = np.random.default_rng(run)
    numbers = rng.normal(size=(2, ROWS, 5))
    if problem == "shift":
        numbers[1, :, 0] += 0.25
    else:
        numbers[1, :, 1] = 0.27 * numbers[1, :, 0] + 0.963 * numbers[1, :, 1]
    x, y = (pd.DataFrame(own, columns=list("abcde")) for own in numbers)
    x["text"], y["text"] = rng.choice(questions.text.to_numpy(), (2, ROWS), replace=False)
    return [dt.compare(x, y, ignore=ignore, rng=run, n_jobs=1).reject for ignore in ("text", ())]


def model_vectors(questions, path):
    if path is None or not path.exists():
        from discrepant._table.items.embedder import Embedder

        texts, which = np.unique(questions.text.str.strip().to_numpy(), return_inverse=True)
        vectors = Embedder.of(MODEL).texts(texts.tolist())[which]
        if path is None:
            return vectors
        np.save(path, vectors)
    return np.load(path)


def main():
    parser = study_parser(__doc__)
    parser.add_argument("runs", type=int)
    parser.add_argument("--vectors", type=Path)
    studies = "pieces", "model", "noise", "evidently"
    parser.add_argument("--only", nargs="+", choices=studies, default=studies[:3])
    arguments = parser.parse_args()
    if arguments.data is None:
        return say_skipped("the banking questions")
    questions, runs = pd.read_csv(arguments.data / "banking/train.csv"), range(arguments.runs)
    print_row("Test", "New topic found", "Top segment mostly that topic", "False alarms")
    for name in (name for name in arguments.only if name != "noise"):
        test = evidently if name == "evidently" else ours
        vectors = model_vectors(questions, arguments.vectors) if name == "model" else None
        changed, same = (
            np.array(in_parallel(test, [(questions, vectors, share, run) for run in runs]))
            for share in (SHARE, 0)
        )
        purity = changed[~np.isnan(changed[:, 1]), 1]
        mostly = f"{np.sum(purity > 0.5)} of {len(purity)}"
        print_row(
            name, *(f"{np.mean(changed[:, 0] <= ALPHA):.2f}", mostly, f"{np.mean(same[:, 0] <= ALPHA):.2f}")
        )
    if "noise" in arguments.only:
        print_row("Change in five numbers", "Found alone", "Found beside a text column of noise")
        for problem in ("shift", "correlation"):
            found = np.mean(in_parallel(beside_noise, [(questions, problem, run) for run in runs]), axis=0)
            print_row(problem, *(f"{share:.2f}" for share in found))


if __name__ == "__main__":
    main()
