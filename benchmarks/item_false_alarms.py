"""False alarms on random halves of texts, of their vectors, and of images.

python benchmarks/item_false_alarms.py RUNS --data FOLDER [--rows N] [--vectors FILE.npy]
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from _common import print_row, say_skipped, study_parser
from image_study import write_images
from text_study import model_vectors

import discrepant as dt
from discrepant._sources.source import as_frame


def main():
    parser = study_parser(__doc__)
    parser.add_argument("runs", type=int)
    parser.add_argument("--rows", type=int, default=40, help="in each half")
    parser.add_argument("--vectors", type=Path, help="as for text_study.py")
    arguments = parser.parse_args()
    if arguments.data is None:
        return say_skipped("the banking questions and MNIST")
    warnings.simplefilter("ignore", dt.DiscrepantWarning)
    questions, rng = pd.read_csv(arguments.data / "banking/train.csv"), np.random.default_rng(0)
    print_row("Items", "At alpha = 0.05", "At 0.2")
    with tempfile.TemporaryDirectory() as folder:
        write_images(arguments.data, Path(folder))
        vectors = {"vector": model_vectors(questions, arguments.vectors)}
        for name, source in {"texts": questions[["text"]], "vectors": vectors, "images": folder}.items():
            frame, pvalues = as_frame(source, name), np.empty(arguments.runs)
            for run in range(arguments.runs):
                halves = rng.choice(frame.n_rows, (2, arguments.rows), replace=False)
                pvalues[run] = dt.compare(*map(frame.take, halves), n_resamples=199, rng=rng, n_jobs=1).pvalue
            print_row(name, *(f"{np.mean(pvalues <= alpha):.3f}" for alpha in (0.05, 0.2)))


if __name__ == "__main__":
    main()
