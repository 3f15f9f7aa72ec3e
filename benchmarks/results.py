"""Write docs/results.md from the studies in benchmarks/measurements.

Each study is one TOML file. Its `figures` are rows of cells between bars, as the benchmarks print them,
with the headings first and an empty line between two tables.

To store a new run, let this script replace the figures, the commit and the hardware:

    python benchmarks/given_study.py > run.txt
    python benchmarks/results.py --record given run.txt

Where a study's table is a digest of the output, edit its figures by hand and leave out the file. Either
way, check that the study's `commands`, `about` and `remarks` still hold.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
MEASUREMENTS = ROOT / "benchmarks" / "measurements"
PAGE = ROOT / "docs" / "results.md"

# The page's sections, each with the file names of its studies in order.
SECTIONS = {
    "Two samples": "power power-classes power-more power-dimension compare-level compare-naming "
    "wide-categories mmd-level dependent-level weights deep",
    "Breaks and distances": "breaks-found breaks-plain breaks-level breaks-halves distance-coverage "
    "gates suggested-rules",
    "Covariates and groups": "given groups-level groups-naming groups-pairs groups-breaks groups-time",
    "Texts, vectors and images": "text-topic text-noise images items-level embed-agreement text-memory",
    "Monitors": "following-real following-starts following-rates following-lasting following-shifts "
    "monitor-bikes monitor-weekends monitor-structure monitor-tails monitor-rows monitor-speed",
    "The effect on a model": "impact-estimates impact-relation impact-doubts impact-monitor impact-speed",
    "Change points": "changes-agreement changes-level changes-intervals changes-reference changes-speed",
    "Audits": "audit-flags audit-equal audit-values audit-dependent audit-ranks audit-trees audit-speed",
    "Fits and networks": "fit-accuracy family-accuracy false-edges false-edges-tables false-edges-mixed "
    "false-edges-counts count-likelihood "
    "margins-level margins-power "
    "false-edges-shares dependent-fits blanks blanks-imputed "
    "network-peers edge-ranking mixed-ranking flexible ica "
    "centrality-coverage centrality-order compare-networks network-changes weighted-edges weighted-networks",
    "Likelihoods, modes and the choice of a family": "modes one-mode own-weight log-z log-z-wide "
    "choice choice-real unusual-rows",
    "Networks of ratings and shares": "ties qgraph log-ratios severities batches",
    "Networks of real data": "proteins signalling personality penguins",
    "Checks of models and samplers": "check-level check-hard check-tables check-counts "
    "check-power chains ksd-power thinning",
    "Speed and memory": "database against growth scale cluster peers cores fit-speed network-time",
}

INTRODUCTION = """\
<!-- Written by benchmarks/results.py from benchmarks/measurements. Edit those files, not this one. -->

# Measured results

Each study ends with its command, the commit at which its figures were recorded, and the hardware if that
was recorded. Tests use alpha = 0.05 unless a study says otherwise, and "sd" is a standard deviation.
Timings are warm, under Python 3.11. They drift by up to half between runs, so trust the ratios within a
table more than the seconds. Nothing has been measured on a GPU. [Running the
studies](reference/studies.md) says where to get the data.
"""


def as_markdown(figures):
    """The figures with the rule that Markdown needs under each table's headings."""
    blocks = []
    for block in figures.strip().split("\n\n"):
        headings, *rows = block.splitlines()
        rule = ["|---" * (headings.count("|") - 1) + "|"] if headings.startswith("|") else []
        blocks.append("\n".join([headings, *rule, *rows]))
    return "\n\n".join(blocks)


def study_text(name):
    study = tomllib.loads((MEASUREMENTS / f"{name}.toml").read_text(encoding="utf-8"))
    commands = " and ".join(f"`{command}`" for command in study["commands"])
    hardware = "" if study["hardware"] == "not recorded" else f" ({study['hardware']})"
    parts = [
        f"### {study['title']}",
        study["about"],
        as_markdown(study["figures"]),
        study.get("remarks", ""),
        f"From {commands}, at {study['commit']}{hardware}.",
    ]
    return "\n\n".join(part.strip() for part in parts if part)


def page():
    """The text of the page. A study that no section lists is an error, so that none is left out unseen."""
    listed = " ".join(SECTIONS.values()).split()
    if unlisted := sorted({path.stem for path in MEASUREMENTS.glob("*.toml")} - set(listed)):
        raise SystemExit(f"Add {', '.join(unlisted)} to SECTIONS in benchmarks/results.py.")
    parts = [INTRODUCTION.strip()]
    for title, names in SECTIONS.items():
        parts += [f"## {title}", *map(study_text, names.split())]
    return "\n\n".join(parts) + "\n"


def tables_in(output):
    """The tables that a benchmark printed. A row with another number of cells starts a new one."""
    tables = []
    for row in re.findall(r"^\|(?! ?---).*", output, re.M):
        if not tables or row.count("|") != tables[-1][0].count("|"):
            tables.append([])
        tables[-1].append(row)
    if not tables:
        raise SystemExit(
            "That output holds no table. Edit the study's figures, and record it without a file."
        )
    return "\n\n".join("\n".join(rows) for rows in tables)


def this_machine():
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores"


def this_commit():
    return subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], cwd=ROOT, text=True).strip()


def recorded(text, commit, hardware, output=None):
    """A study's file with a new commit and hardware, and with the tables of `output` if that is given."""
    values = {"commit": json.dumps(commit), "hardware": json.dumps(hardware)}
    if output is not None:
        values["figures"] = f"'''\n{tables_in(output)}\n'''"
    entry = rf"^({'|'.join(values)}) = (?:'''.*?'''|\".*?\")"
    return re.sub(entry, lambda match: f"{match[1]} = {values[match[1]]}", text, flags=re.M | re.S)


if __name__ == "__main__":
    studies = sorted(path.stem for path in MEASUREMENTS.glob("*.toml"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--record", choices=studies, metavar="STUDY", help="The study that was run again.")
    parser.add_argument("output", nargs="?", type=Path, help="A file with what its benchmark printed.")
    arguments = parser.parse_args()
    if arguments.record:
        path = MEASUREMENTS / f"{arguments.record}.toml"
        output = arguments.output.read_text(encoding="utf-8") if arguments.output else None
        text = recorded(path.read_text(encoding="utf-8"), this_commit(), this_machine(), output)
        path.write_text(text, encoding="utf-8")
    elif arguments.output:
        parser.error("Name the study with --record.")
    PAGE.write_text(page(), encoding="utf-8")
