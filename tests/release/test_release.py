"""Programs written for a release keep working, and keep their seeded results."""

import json

import pytest
from release import interface
from release.cases import CASES, outcome
from release.record import INTERFACE, RESULTS, flatten

PROMISES = INTERFACE.read_text().splitlines()


def broken(prefixes, kept):
    promised = {line for line in PROMISES if line.startswith(prefixes)}
    return sorted(promised - set(kept))


def test_no_name_or_argument_has_gone():
    assert broken("discrepant.", interface.name_lines()) == []


def test_no_flag_has_gone():
    assert broken("command ", interface.flag_lines()) == []


def test_no_case_has_gone():
    assert {path.stem for path in RESULTS.glob("*.json")} == set(CASES)


@pytest.mark.parametrize("name", CASES)
def test_no_attribute_key_or_exit_status_has_gone(name):
    assert broken(f"{name}: ", interface.case_lines(name)) == []


def tolerance(name, path):
    """Wide enough for another CPU's round-off, and no wider."""
    if name.startswith("sample-") and name != "sample-GaussianGraph":
        return {"abs": 0.06}  # Four standard errors of the gap between two runs' moments.
    if name in ("deep_mmd_test", "NeuralEnergy"):
        return {"rel": 0.02, "abs": 0.011 if "pvalue" in path else 1e-3}  # Trained in single precision.
    if "pvalue" in path and "edges" not in path:
        return {"abs": 0.011}  # Two of 199 resamples may fall on the other side of a near tie.
    return {"rel": 1e-3, "abs": 1e-5}


@pytest.mark.parametrize("name", CASES)
def test_seeded_results_are_as_recorded(name):
    found = dict(flatten(outcome(name)))
    moved = []
    for path, recorded in json.loads((RESULTS / f"{name}.json").read_text()).items():
        # Many of these texts are equally far apart, so each CPU's round-off picks other neighbours.
        if name == "compare-text" and path.startswith(("segments", "null_distribution")):
            continue
        expected = recorded
        if isinstance(recorded, float):
            expected = pytest.approx(recorded, nan_ok=True, **tolerance(name, path))
        if found.get(path, "absent") != expected:
            moved.append(f"{path}: {recorded} -> {found.get(path, 'absent')}")
    remedy = f"If that is deliberate, run: PYTHONPATH=tests python -m release.record {name}"
    assert not moved, "\n".join([*moved, remedy])
