"""Checking a sampler: several chains, naming parameters, CmdStan's files, and thinning."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.spatial.distance import cdist
from tolerances import assert_uniform

import discrepant as dt


def chains(seed, n_chains, n, d, rho=0.5):
    """AR(1) series with standard normal margins, [chain, draw, column]."""
    noise = np.random.default_rng(seed).normal(size=(n_chains, n + 100, d))
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise, axis=1)[:, 100:]


def named(result):
    return {column.name: column.summary for column in result.columns if column.reject}


def test_several_chains_keep_the_level():
    results = [dt.ksd_test(chains(s, 3, 200, 4, 0.3), np.negative, n_resamples=49, rng=s) for s in range(150)]
    assert_uniform([result.pvalue for result in results])
    assert (results[0].n_chains, results[0].n, results[0].unit) == (3, 600, "block")


def test_every_form_of_the_same_chains_gives_one_result():
    x = chains(0, 3, 300, 2)
    expected = dt.ksd_test(x, -x, rng=1).statistic
    frames = [pd.DataFrame(chain, columns=["a", "b"]) for chain in x]
    by_draw = pd.concat(frame.assign(chain=i, draw=frame.index) for i, frame in enumerate(frames))
    by_draw = by_draw.sort_values(["draw", "chain"])
    for draws, gradients in (
        (x, np.negative),
        (x, -x.reshape(-1, 2)),
        (list(x), list(-x)),
        (frames, [-frame[["b", "a"]] for frame in frames]),
        (by_draw, -by_draw[["a", "b"]]),
        (by_draw, np.negative),
    ):
        result = dt.ksd_test(draws, gradients, rng=1)
        assert (result.statistic, result.n_chains) == (expected, 3)
    assert dt.ksd_test([x[0], x[1, :200]], np.negative).n == 500


def test_many_short_chains_must_be_declared():
    x = chains(1, 40, 30, 2)
    with pytest.warns(dt.DiscrepantWarning, match="chains=True"):
        assert dt.ksd_test(x, -x).n == 40
    assert dt.ksd_test(x, -x, chains=True).n == 1200
    assert dt.ksd_test(x, -x, chains=False).n == 40


@pytest.mark.parametrize("n_chains", [2, 4, 32])
def test_interleaved_chains_draw_a_warning_and_are_put_in_order(n_chains):
    x = chains(2, n_chains, 1600 // n_chains, 3, 0.7)
    rows = x.transpose(1, 0, 2).reshape(-1, 3)
    expected = dt.ksd_test(x, -x, rng=0).pvalue
    for ordered in (False, True):
        with pytest.warns(dt.DiscrepantWarning, match=f"{n_chains} interleaved chains"):
            assert dt.ksd_test(rows, -rows, ordered=ordered, rng=0).pvalue == expected


@pytest.mark.parametrize("rho", [-0.7, 0, 0.8])
def test_one_chain_is_not_taken_for_several(rho):
    assert not dt.ksd_test(chains(3, 1, 1500, 20, rho)[0], np.negative, ordered=True, rng=0).notes


def test_chains_that_disagree_draw_a_warning():
    x = chains(4, 2, 300, 1) + np.array([-5, 5])[:, None, None]
    with pytest.warns(dt.DiscrepantWarning, match="chains disagree"):
        assert dt.ksd_test(x, 5 * np.sign(x) - x).reject


@pytest.mark.parametrize(("shift", "spread"), [(100, 1), (4, 1), (0.7, 1), (0, 2), (0, 0)])
def test_one_odd_chain_is_rejected_and_named(shift, spread):
    x = chains(13, 4, 1000, 3, 0.3)
    x[2, :, 1] = spread * x[2, :, 1] + shift
    with pytest.warns(dt.DiscrepantWarning, match="chain 3 of 4 differs from the rest in '1'"):
        result = dt.ksd_test(x, -x, n_resamples=199, rng=0)
    assert result.reject and result.columns[0].name == "1"


def test_one_wide_parameter_of_fifty_is_found_and_named():
    results = []
    for seed, x in enumerate(np.random.default_rng(5).normal(size=(5, 1000, 50))):
        x[:, 7] *= 1.5
        results.append(dt.ksd_test(x, -x, n_resamples=199, rng=seed))
    assert all(result.columns[0].name == "7" and "too wide" in named(result)["7"] for result in results)
    assert "1 of 50 parameters is off" in "".join(map(str, results))


def test_correlated_neighbours_are_not_blamed_and_the_sizes_are_right():
    covariance = 100 * 0.95 ** np.abs(np.arange(6) - np.arange(6)[:, None])
    x = np.random.default_rng(6).multivariate_normal(np.zeros(6), covariance, 4000)
    x = x * [1, 0.5, 1, 1, 1, 1] + [0, 0, 0, 0, -20, 0]
    found = named(dt.ksd_test(x, -x @ np.linalg.inv(covariance), alpha=0.01, rng=0))
    assert set(found) == {"1", "4"} and found["4"] == "lies about 20 too low"
    assert float(found["1"].removeprefix("is too narrow: about ").split()[0]) == pytest.approx(0.5, abs=0.025)


def test_a_stuck_parameter_and_a_wrong_sign_are_named():
    x = np.random.default_rng(7).normal(size=(500, 3)) * [1, 0, 1]
    found = named(dt.ksd_test(x, x * [1, -1, -1], rng=0))
    assert "sign" in found["0"] and found["1"] == "never moves"


def write_stan(path, x, diagnostic):
    """The layout of CmdStan's files, for a standard normal target."""
    frame = pd.DataFrame({"lp__": -(x**2).sum(axis=1) / 2, "treedepth__": 3, "mu": x[:, 0], "tau.1": x[:, 1]})
    if diagnostic:
        frame[["p_mu", "p_tau.1", "g_mu", "g_tau.1"]] = np.c_[x[::-1], x]
    header, rows = frame.to_csv(index=False).split("\n", 1)
    path.write_text(f"# model = m\n{header}\n# Adaptation terminated\n{rows}# Elapsed Time: 1 seconds\n")
    return path


def test_cmdstan_diagnostic_files_need_no_gradients(cli, tmp_path):
    x = chains(8, 3, 300, 2) * [1, 1.5]
    paths = [write_stan(tmp_path / f"{i}.csv", chain, True) for i, chain in enumerate(x)]
    found = json.loads(cli("check", "--draws", *paths, "--json", "--seed", 0).stdout)
    assert found == dt.ksd_test(paths, None, rng=0).to_dict()
    assert found["statistic"] == pytest.approx(dt.ksd_test(x, -x, rng=0).statistic)
    assert (found["n_chains"], found["columns"][0]["name"]) == (3, "tau.1")
    run = cli("check", "--draws", *paths, "--report", tmp_path / "r.html", "--fail-if-different")
    assert run.exit_code == 3 and "too wide" in run.stdout and "tau.1" in (tmp_path / "r.html").read_text()


def test_cmdstan_output_has_no_gradients_and_another_scale(cli, tmp_path):
    path = write_stan(tmp_path / "output.csv", chains(9, 1, 400, 2)[0], False)
    run = cli("check", "--draws", path)
    assert run.exit_code == 2 and "diagnostic_file" in run.stderr
    with pytest.warns(dt.DiscrepantWarning, match="constrained"):
        assert len(dt.ksd_test(path, np.negative, ordered=True).columns) == 2


def test_the_command_takes_arrays_of_chains_and_pairs_of_files(cli, tmp_path):
    x, words = chains(10, 2, 300, 2), []
    for name, array in {"x": x, "g": -x, "x0": x[0], "g0": -x[0], "x1": x[1], "g1": -x[1]}.items():
        np.save(tmp_path / name, array)
        words += ["--draws" if name[0] == "x" else "--gradients", tmp_path / f"{name}.npy"]
    for some in (words[:4], words[4:]):
        assert (
            json.loads(cli("check", *some, "--json", "--seed", 0).stdout)
            == dt.ksd_test(x, -x, rng=0).to_dict()
        )
    assert "once for each chain" in cli("check", *words[4:-2]).stderr


X = chains(11, 2, 50, 2)


@pytest.mark.parametrize(
    ("x", "gradients", "options", "words"),
    [
        (X, X[:1], {}, "shape"),
        (X, X.reshape(4, 25, 2), {}, "same chains"),
        (np.where(X > 1, np.nan, X), X, {}, "chain . of x"),
        ([X[0], X[1, :, :1]], np.negative, {}, "same columns"),
        (X[..., 0], X[..., 0], {"chains": True}, "one parameter"),
        (X, X, {"chains": 2}, "True, False or None"),
    ],
)
def test_bad_chains_are_named(x, gradients, options, words):
    with pytest.raises(dt.InputError, match=words):
        dt.ksd_test(x, gradients, **options)


@pytest.mark.filterwarnings("ignore::discrepant.DiscrepantWarning")
@pytest.mark.parametrize(("rho", "conclusive"), [(0.5, True), (0.98, False)])
def test_a_few_effective_draws_are_no_evidence_of_a_fit(rho, conclusive):
    (x,) = chains(0, 1, 400, 2, rho)
    model = dt.models.GaussianGraph().fit(x)
    for result in dt.ksd_test(x, -x, rng=0), dt.check(model, x, n_resamples=99, rng=0):
        assert (result.reject, result.conclusive) == (False, conclusive)
        assert str(result).startswith("Too few independent") != conclusive


def test_thinning_is_greedy_on_the_dense_stein_kernel():
    x = np.random.default_rng(12).normal(0.5, 2, size=(80, 3))
    scale = np.abs(x - x.mean(axis=0)).mean(axis=0)
    s, r = -x * scale, (x[:, None] - x) / scale
    u = 1 + (r**2).sum(axis=2)
    h = s @ s.T / u**0.5 + (((s[:, None] - s) * r).sum(axis=2) + 3) / u**1.5 - 3 * (u - 1) / u**2.5
    chosen = []
    for _ in range(15):
        chosen.append(np.argmin([h[np.ix_([*chosen, i], [*chosen, i])].sum() for i in range(80)]))
    np.testing.assert_array_equal(dt.stein_thin(x, -x, 15, greedy=True), chosen)
    np.testing.assert_array_equal(dt.stein_thin(x.reshape(2, 40, 3), np.negative, 15, greedy=True), chosen)
    for arguments, words in (((x, -x, 0), "at least 1"), ((x * [1, 0, 1], -x, 5), "'1' is constant")):
        with pytest.raises(dt.InputError, match=words):
            dt.stein_thin(*arguments)


def test_thinning_a_published_chain_agrees_with_its_authors(data):
    chosen = dt.stein_thin(data / "chain/smp.csv", data / "chain/scr.csv", 10, greedy=True)
    assert chosen.tolist() == [68, 322, 268, 234, 161, 292, 229, 275, 259, 131]


@pytest.mark.parametrize("d", [2, 20])
def test_thinning_right_draws_beats_every_kth(d):
    x, truth = np.random.default_rng(0).normal(size=(2, 1500, d))
    chosen = dt.stein_thin(x, -x, 100)
    thinned, even = (2 * cdist(a, truth).mean() - cdist(a, a).mean() for a in (x[chosen], x[::15]))
    assert thinned < even
    assert abs(x[chosen].std() - 1) < 0.04
    np.testing.assert_array_equal(dt.stein_thin(x, -x, 10), chosen[:10])


def test_thinning_keeps_the_weights_of_modes_that_were_visited_in_turn():
    noise = np.random.default_rng(0).normal(size=(1000, 2))
    x = noise + 30 * (np.arange(1000) < 200)[:, None]
    assert abs(np.count_nonzero(dt.stein_thin(x, -noise, 100) < 200) - 20) <= 1


def test_thinning_skips_each_chains_warm_up():
    x = chains(0, 2, 500, 3) + np.multiply.outer([[40], [-9]] * 0.95 ** np.arange(500), np.ones(3))
    kept = x.reshape(-1, 3)[dt.stein_thin(x, -x, 300)]
    assert np.abs(kept).max() < 4.5


def test_thinning_corrects_a_bias_in_many_columns_but_not_a_hard_edge():
    x = np.random.default_rng(0).normal(0.1, 1.2, size=(1500, 10))
    kept = x[dt.stein_thin(x, -x, 100)]
    assert (abs(kept.mean()) < 0.04, abs(kept.std() - 1) < 0.04) == (True, True)
    x = np.random.default_rng(0).exponential(size=(1500, 1))
    assert abs(x[dt.stein_thin(x, -np.ones_like(x), 100)].mean() - x.mean()) < 0.05
