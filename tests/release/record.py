"""Record the seeded results of the named cases, after a deliberate change has moved them.

    PYTHONPATH=tests python -m release.record compare-table check

At a release, `--interface` adds the new promises to interface.txt. Nothing removes one.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from release import interface
from release.cases import CASES, outcome

INTERFACE = Path(__file__).with_name("interface.txt")
RESULTS = Path(__file__).with_name("results")
# Wording may improve, and what a chain or a typical row happens to be hangs on round-off.
NOT_RECORDED = {"notes", "notes_", "summary", "left_out", "values", "r_hat", "effective_size", "kernel"}
# A longer array is recorded by its quantiles.
LONGEST_ARRAY = 40


def flatten(value, path=""):
    """Yield the path and the value of each number, name and truth value."""
    if isinstance(value, list | tuple) and len(value) > LONGEST_ARRAY:
        value = np.array(value)
    if hasattr(value, "__array__"):
        value = np.asarray(value)
        value = (np.quantile(value, [0.1, 0.5, 0.9]) if value.size > LONGEST_ARRAY else value).tolist()
    value = interface.attributes(value) or value
    if isinstance(value, list | tuple):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for key, item in value.items():
            if key not in NOT_RECORDED and not callable(item):
                yield from flatten(item, f"{path}.{key}" if path else str(key))
    else:
        yield path, float(f"{value:.8g}") if isinstance(value, float) else value


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="The name of a case, or 'all'.")
    parser.add_argument("--interface", action="store_true")
    arguments = parser.parse_args()
    names = list(CASES) if arguments.cases == ["all"] else arguments.cases
    if unknown := set(names) - set(CASES):
        parser.error(f"no case is called {', '.join(unknown)}. Choose from {', '.join(CASES)}.")
    for name in names:
        (RESULTS / f"{name}.json").write_text(json.dumps(dict(flatten(outcome(name))), indent=0) + "\n")
    if arguments.interface:
        promises = interface.lines() | set(INTERFACE.read_text().splitlines())
        INTERFACE.write_text("\n".join(sorted(promises)) + "\n")


if __name__ == "__main__":
    main()
