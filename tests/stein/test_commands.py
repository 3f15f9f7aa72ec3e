import json

import numpy as np
import pandas as pd
import pytest

import discrepant as dt
from discrepant import models


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"<b>wait": rng.exponential(size=300), "height": rng.normal(size=300)})
    frame.to_csv("data.csv", index=False)
    models.GaussianGraph().fit("data.csv").save("gaussian.model")
    return tmp_path


def test_check_prints_what_python_returns(cli, folder):
    run = cli("check", "gaussian.model", "data.csv", "--json", "--seed", 1, "--resamples", 99)
    expected = dt.check(dt.load("gaussian.model"), "data.csv", rng=1, n_resamples=99)
    assert (run.exit_code, json.loads(run.stdout)) == (0, expected.to_dict())
    assert expected.same_rows


def test_a_misfit_is_explained_reported_and_can_fail(cli, folder):
    run = cli("check", "gaussian.model", "data.csv", "--report", "r.html", "--fail-if-different", "--seed", 1)
    assert run.exit_code == 3
    assert "The model does not fit" in run.stdout and "<b>wait" in run.stdout
    page = (folder / "r.html").read_text()
    assert "&lt;b&gt;wait" in page and "<b>wait" not in page


def test_gradients_are_matched_by_name(cli, folder):
    x = np.random.default_rng(1).normal(size=(200, 2)) * [1, 3]
    pd.DataFrame({"lp": -(x**2).sum(1), "a": x[:, 0], "b": x[:, 1]}).to_csv("draws.csv", index=False)
    pd.DataFrame({"b": -x[:, 1] / 9, "a": -x[:, 0]}).to_csv("gradients.csv", index=False)
    words = "check", "--draws", "draws.csv", "--gradients", "gradients.csv", "--json", "--seed", 0
    assert "--ignore" in cli(*words).stderr
    for flags, ordered in (((), True), (("--independent",), False)):
        found = json.loads(cli(*words, "--ignore", "lp", *flags).stdout)
        assert found["pvalue"] == dt.ksd_test(x, -x / [1, 9], ordered=ordered, rng=0).pvalue


def test_sample_writes_the_rows_that_its_seed_replays(cli, folder):
    found = json.loads(cli("sample", "gaussian.model", "-n", 40, "-o", "new.parquet", "--json").stdout)
    assert (found["method"], found["n"], found["r_hat"]) == ("exact", 40, None)
    written = pd.read_parquet("new.parquet")
    assert list(written) == ["<b>wait", "height"]
    np.testing.assert_array_equal(written, dt.load("gaussian.model").sample(40, found["seed"]))
    piped = cli("sample", "gaussian.model", "-n", 3)
    assert len(piped.stdout.splitlines()) == 4 and "Drew 3 rows" in piped.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("check", "MODEL DATA"),
        ("check gaussian.model", "MODEL DATA"),
        ("check --draws data.csv", "--gradients"),
        ("check data.csv gaussian.model", "not a model file"),
        ("check gaussian.model data.csv --ordered", "only to --draws"),
        ("check gaussian.model data.csv --report data.csv", "also an input"),
        ("check --draws data.csv --gradients data.csv --same-rows", "only to MODEL DATA"),
        ("sample gaussian.model -n 0", "at least 1"),
        ("sample gaussian.model -o gaussian.model", "which format"),
        ("sample gaussian.model -o new.txt", "format"),
        ("sample gaussian.model --json", "standard output"),
        ("sample missing.model", "Cannot read"),
    ],
)
def test_bad_input_exits_with_2(cli, folder, words, message):
    run = cli(*words.split())
    assert (run.exit_code, run.stdout) == (2, "")
    assert message in run.stderr


def test_a_published_chain_is_too_short_to_pass_a_gate(cli, data):
    files = "--draws", data / "chain/smp.csv", "--gradients", data / "chain/scr.csv"
    run = cli("check", *files, "--seed", "0", "--fail-if-different")
    assert (run.exit_code, run.stdout.startswith("Too few independent draws to judge")) == (3, True)
    assert "500 rows of 2 columns" in run.stdout and "blocks" in run.stdout


@pytest.mark.filterwarnings("ignore::discrepant.DiscrepantWarning")
def test_protein_levels_are_not_gaussian(data):
    x = pd.read_csv(data / "sachs/cyto_full_data.csv")[:853]
    assert dt.check(models.GaussianGraph().fit(x), x, n_resamples=199, rng=0).stein_pvalue == 1 / 200
