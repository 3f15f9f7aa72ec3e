"""Power and false alarms on MNIST written as PNG files, 500 + 500.

python benchmarks/image_study.py RUNS --data FOLDER [--pages FOLDER]

The files are written and read once, and each run draws its rows from them.
--pages keeps a report of each change.
"""

import gzip
import tempfile
import warnings
from pathlib import Path

import numpy as np
from _common import print_row, say_skipped, study_parser
from PIL import Image, ImageFilter, ImageOps

import discrepant as dt
from discrepant._sources.source import as_frame

ROWS, PLAIN, ALTERED = 500, 2500, 150
FAULTS = {"blur": lambda image: image.filter(ImageFilter.GaussianBlur(1)), "inversion": ImageOps.invert}
SHARES = {"none": 0, "new digit": 0.1, "blur": 0.1, "inversion": 0.03}


def write_images(data, folder):
    """Each file's kind, which is its digit or its fault. The files are named by their number."""
    pixels, digits = (
        np.frombuffer(
            gzip.decompress((data / f"mnist/t10k-{name}-ubyte.gz").read_bytes()), np.uint8, offset=skip
        )
        for name, skip in (("images-idx3", 16), ("labels-idx1", 8))
    )
    kinds = [*map(str, digits[:PLAIN]), *np.repeat(list(FAULTS), ALTERED)]
    for number, (kind, own) in enumerate(zip(kinds, pixels.reshape(-1, 28, 28), strict=False)):
        image = Image.fromarray(own)
        (FAULTS[kind](image) if kind in FAULTS else image).save(folder / f"{number}.png")
    return np.array(kinds)


def one_run(frame, kinds, change, run):
    """The result, and whether most thumbnails of its top segment show the change."""
    rng = np.random.default_rng(run)
    odd, count = str(run % 10) if change == "new digit" else change, round(SHARES[change] * ROWS)
    plain = rng.permutation(np.flatnonzero(kinds[:PLAIN] != odd))
    added = rng.permutation(np.flatnonzero(kinds == odd))[:count]
    y = rng.permutation(np.r_[plain[ROWS : 2 * ROWS - count], added])
    result = dt.compare(frame.take(plain[:ROWS]), frame.take(y), rng=run, n_jobs=1)
    shown = [kinds[int(Path(path).stem)] == odd for top in result.segments[:1] for path in top.examples]
    return result, 2 * sum(shown) > len(shown)


def main():
    parser = study_parser(__doc__)
    parser.add_argument("runs", type=int)
    parser.add_argument("--pages", type=Path)
    arguments = parser.parse_args()
    if arguments.data is None:
        return say_skipped("MNIST")
    warnings.simplefilter("ignore", dt.DiscrepantWarning)
    print_row("Change", "Share of y", "Alarms", "Shown by the top segment's thumbnails")
    with tempfile.TemporaryDirectory() as folder:
        kinds = write_images(arguments.data, Path(folder))
        frame = as_frame(folder, "images")
        for change, share in SHARES.items():
            results, shown = zip(
                *(one_run(frame, kinds, change, run) for run in range(arguments.runs)), strict=True
            )
            print_row(
                change, f"{share:.0%}", f"{np.mean([r.reject for r in results]):.2f}", f"{np.mean(shown):.2f}"
            )
            if arguments.pages:
                (arguments.pages / f"{change}.html").write_text(results[-1].report().to_html(), "utf-8")


if __name__ == "__main__":
    main()
