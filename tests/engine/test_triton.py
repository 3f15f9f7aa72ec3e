"""The Triton back end against float64 sums over every pair: on a GPU, or else in Triton's interpreter."""

import warnings
from itertools import combinations

import numpy as np
import pytest
from oracles import KERNELS, ar1, gaussian, naive_mmd2
from scipy import stats
from scipy.spatial.distance import pdist
from tolerances import assert_uniform

import discrepant as dt
from discrepant import kernels
from discrepant._engine.forms import quadratic_forms
from discrepant._engine.median import median_distance
from discrepant._engine.tiles import Span
from discrepant._engine.workers import Threads
from discrepant._inference.bins import Bins

torch = pytest.importorskip("torch")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
# The interpreter computes with NumPy, which warns of what a GPU masks silently.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

BUILT_IN = [name for name in KERNELS if name != "own"]
OFFSETS = np.array([0, 1, 40, 180])
WEIGHTS = np.random.default_rng(0).normal(size=(3, 3))


@pytest.fixture
def gpu(gpu, monkeypatch):
    """The interpreter's time goes by the number of programs, and hardly by their size."""
    if gpu == "cpu":
        monkeypatch.setattr("discrepant._engine.backends.triton.points._SPLIT_ROWS", 128)
    return gpu


def rows(case, width=6):
    x = np.random.default_rng(1).normal(size=(180, width)) / width**0.5
    if case == "timestamps":
        x += 1.7e9
    if case == "far clusters":
        x[::3] += 100
    if case == "beyond float16":
        x[7] = 1e12
    if case == "repeats":
        x[100:] = x[np.arange(80) % 7]
    if case == "tiny":
        x *= 1e-4
    return x


def tiles_of(kernel, x, gpu, count=1, slack=1.0):
    from discrepant._engine.backends.triton.points import DevicePoints
    from discrepant._engine.backends.triton.tiles import TritonTiles

    return TritonTiles(kernel, DevicePoints.from_host(x, gpu), count, slack)


def assert_sums(tiles, x, formulas, tolerance=1e-6):
    found = quadratic_forms(tiles, OFFSETS, WEIGHTS, Threads(1))
    members = np.repeat(np.eye(3), np.diff(OFFSETS), axis=0)
    for quadratic, row_sums, formula in zip(*found, formulas, strict=True):
        k = formula(x, x) * (1 - np.eye(len(x)))
        g, error = members.T @ k @ members, tolerance * np.abs(k).sum()
        np.testing.assert_allclose(quadratic, np.diag(WEIGHTS.T @ g @ WEIGHTS), rtol=0, atol=error)
        np.testing.assert_allclose(row_sums, g.sum(axis=1), rtol=0, atol=error)


@pytest.mark.parametrize("name", BUILT_IN)
def test_each_kernel_matches_the_double_sum(name, gpu):
    kernel, formula = KERNELS[name]
    tiles = tiles_of(kernel, rows("plain"), gpu)
    assert tiles.mode != "exact"
    assert_sums(tiles, rows("plain"), [formula])
    x, y = rows("plain")[:40], rows("plain")[40:63] + 0.3
    for biased in (False, True):
        found = dt.mmd2(x, y, kernel=kernel, biased=biased, device="gpu")
        assert found == pytest.approx(naive_mmd2(x, y, formula, biased), abs=1e-12)


@pytest.mark.parametrize(
    ("name", "case", "mode"),
    [
        ("gaussian", "timestamps", "plain"),
        ("gaussian", "far clusters", "repair"),
        ("gaussian", "beyond float16", "exact"),
        ("gaussian", "tiny", "exact"),
        ("laplace", "repeats", "repair"),
        ("energy", "far clusters", "repair"),
        ("polynomial", "timestamps", "exact"),
    ],
)
def test_hard_rows_get_the_right_sums(name, case, mode, gpu):
    kernel, formula = KERNELS[name]
    tiles = tiles_of(kernel, rows(case), gpu)
    assert tiles.mode == mode
    assert_sums(tiles, rows(case), [formula], 1e-12 if mode == "exact" else 1e-6)


@pytest.mark.parametrize("width", [1, 17, 130])
def test_any_width(width, gpu):
    assert_sums(tiles_of(kernels.Gaussian(2), rows("plain", width), gpu), rows("plain", width), [gaussian(2)])


def test_wide_clusters_avoid_long_truncated_sums(gpu):
    x, kernel = rows("plain", 400), kernels.Gaussian(1.5)
    assert tiles_of(kernel, x, gpu).mode == "plain"
    x[::2] += 0.12
    assert tiles_of(kernel, x, gpu).mode == "repair"
    assert_sums(tiles_of(kernel, x, gpu), x, [kernel])


def test_a_ladder_with_units_that_straddle_tiles(gpu):
    tiles = tiles_of(kernels.Gaussian(4), rows("plain"), gpu, count=2)
    tiles.side = 100
    assert_sums(tiles, rows("plain"), [gaussian(4), gaussian(2)])
    a, b = (
        Span(slice(0, 3), slice(0, 1), np.array([0, 3])),
        Span(slice(3, 9), slice(1, 3), np.array([0, 2, 6])),
    )
    k = gaussian(4)(rows("plain")[:3], rows("plain")[3:9])
    np.testing.assert_allclose(tiles.sums(a, b)[0], [[k[:, :2].sum(), k[:, 2:].sum()]], rtol=1e-6)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_tensors_of_each_type(dtype, gpu):
    x, y, at = (part.to(gpu, dtype) for part in torch.tensor(rows("plain")[:75]).split([45, 25, 5]))
    a, b, c = (part.double().cpu().numpy() for part in (x, y, at))
    kernel = gaussian(np.median(pdist(np.r_[a, b])))
    found = dt.mmd2(x.requires_grad_(), y.view(25, 2, 3), device="gpu")
    assert found == pytest.approx(naive_mmd2(a, b, kernel), abs=1e-6)
    assert dt.mmd_test(x, y, max_bins=2, device="gpu", rng=0).statistic == pytest.approx(found, abs=1e-6)
    expected = kernel(c, a).mean(axis=1) - kernel(c, b).mean(axis=1)
    np.testing.assert_allclose(dt.witness(x, y, at, device="gpu"), expected, atol=1e-6)


@pytest.mark.parametrize("case", ["plain", "repeats", "nearly constant"])
def test_the_median_comes_from_the_same_rows_as_on_the_cpu(case, gpu, monkeypatch):
    from discrepant._engine.backends.triton import median, points

    monkeypatch.setattr("discrepant._engine.median.MEDIAN_ROWS", 40)
    monkeypatch.setattr(median, "MEDIAN_ROWS", 40)
    x = rows(case)[:150]
    if case == "nearly constant":
        x[1:] = 0.0
        x[1::2] = -0.0
    found = median.median_distance(points.DevicePoints.from_host(x, gpu))
    assert found == pytest.approx(median_distance(x, Threads(1)), rel=1e-12)


def test_mmd_test_is_right_and_repeats_exactly(gpu, monkeypatch):
    monkeypatch.setattr("discrepant._tasks.mmd.mmd._FLOAT32_ROWS", 50)
    (x, y), kernel = np.split(np.random.default_rng(0).normal(size=(130, 3)), [70]), kernels.IMQ(3)
    first, again = (dt.mmd_test(x, y + 1, kernel=kernel, max_bins=5, device="gpu", rng=1) for _ in range(2))
    assert first.to_dict() == again.to_dict()
    assert first.statistic == pytest.approx(naive_mmd2(x, y + 1, kernel), abs=1e-6)
    assert first.reject and (first.n_x, first.n_y) == (70, 60)


@pytest.mark.parametrize("case", ["plain", "repeats"])
def test_one_half_rounds_without_bias_and_keeps_distances_true(case, gpu):
    from discrepant._engine.backends.triton.points import DevicePoints
    from discrepant._engine.backends.triton.tiles import TritonTiles

    x, kernel = rows(case, 30), kernels.Gaussian(2)
    small, large = (TritonTiles(kernel, DevicePoints.from_host(x, gpu), 1, 1.0, (n, n)) for n in (90, 10**6))
    assert (small.mode, large.mode) == ("plain", "half")
    points = large.points
    rounded = (points.high[:180, :30].double() * 2.0**-points.exponent + points.centre).cpu().numpy()
    assert_sums(large, rounded, [gaussian(2)])
    centred = x - points.centre.cpu().numpy()
    errors = ((rounded - x) / np.where(centred == 0, 1, centred)).ravel()
    assert 0 < np.abs(errors).max() < 2**-10 and abs(errors.mean()) < 4 * errors.std() / errors.size**0.5
    assert len(np.unique(rounded, axis=0)) == 180


def test_rows_are_dealt_into_bins_of_whole_tiles_whatever_their_order(gpu):
    from discrepant._tasks.mmd import gpu as mmd_gpu

    m, n, rng = 3300, 2700, np.random.default_rng(0)
    samples = mmd_gpu.DeviceSamples(torch.device(gpu), x=np.arange(m), y=m + np.arange(n))
    _, units, rows = samples.deal(Bins.draw((m, n), 40, rng), 19, rng)
    order = rows.cpu().numpy().ravel()
    assert sorted(order) == list(range(m + n)) and set(units.sizes[units.free]) == {64}
    assert ((order >= m) == np.repeat(units.labels[:, 0], units.sizes)).all()
    assert (units.sizes @ units.labels == n).all()
    assert (units.labels[~units.free] == units.labels[~units.free, :1]).all()
    # A bin of neighbours would have a tiny spread, and units in their samples' order would not mix.
    assert min(part.std() for part in np.split(order, units.offsets[1:-1]) if len(part) == 64) > 400
    assert np.count_nonzero(np.diff(units.labels[:, 0])) > 20


def test_a_time_series_is_permuted_in_the_same_blocks(gpu):
    x, y = (ar1(np.random.default_rng(seed), 100, 2, 0.9) for seed in range(2))
    options = {"kernel": kernels.Gaussian(2), "max_bins": 3, "rng": 0}
    on_device, on_host = (dt.mmd_test(x, y, device=device, **options) for device in ("gpu", "cpu"))
    assert not on_device.exact and on_device.bin_size == on_host.bin_size > 1
    assert on_device.pvalue == pytest.approx(on_host.pvalue, abs=0.1)


def test_permutations_on_the_device_match_enumeration(gpu):
    x, y, kernel = np.array([[0.0], [1], [3]]), np.array([[2.0], [7], [12], [5]]), kernels.Gaussian(4)
    pooled = np.r_[x, y]
    splits = [list(split) for split in combinations(range(7), 3)]
    values = np.array([naive_mmd2(pooled[s], np.delete(pooled, s, 0), gaussian(4)) for s in splits])
    null = dt.mmd_test(x, y, kernel=kernel, n_resamples=6999, device="gpu", rng=0).null_distribution
    gaps = np.abs(null[:, None] - values)
    assert gaps.min(axis=1).max() < 1e-12
    assert stats.chisquare((gaps < 1e-12).sum(axis=0)).pvalue > 1e-3


@pytest.mark.parametrize("shape", [(6, 2), pytest.param((4000, 10), marks=needs_gpu)])
def test_compare_gives_the_same_evidence_as_on_the_cpu(shape, gpu):
    x, y = torch.tensor(np.random.default_rng(0).normal(size=(2, *shape)), device=gpu)
    on_cpu, on_gpu = (dt.compare(x, y + 1, device=device, rng=0) for device in ("cpu", "gpu"))
    np.testing.assert_allclose(on_gpu.null_distribution, on_cpu.null_distribution, atol=0.01)


@pytest.mark.parametrize(("case", "exact"), [("plain", False), ("timestamps", False), ("far clusters", True)])
def test_stein_sums_match_the_formula(case, exact, gpu):
    from discrepant._engine.backends.triton.stein import TritonSteinTiles

    x, s = rows(case), np.random.default_rng(2).normal(size=(180, 6)) + 1
    step = x[:, None] - x

    def stein(bandwidth):
        r2, b = (step**2).sum(-1), ((s[:, None] - s) * step).sum(-1) + 6
        u = 1 + r2 / bandwidth**2
        h = s @ s.T * u**-0.5 + b * u**-1.5 / bandwidth**2 - 3 * r2 * u**-2.5 / bandwidth**4
        return lambda *_: h * tiles.length**2

    tiles = TritonSteinTiles(*torch.tensor(np.array([x, s]), device=gpu), np.array([0.5, 1.5, 4]))
    assert tiles.exact == exact
    assert_sums(tiles, x, [stein(0.5), stein(1.5), stein(4)])


@pytest.mark.filterwarnings("ignore::discrepant.DiscrepantWarning")
@pytest.mark.parametrize(
    ("n", "ordered"), [(10, False), (40, True), pytest.param(5000, False, marks=needs_gpu)]
)
def test_ksd_test_gives_the_same_verdict_as_on_the_cpu(n, ordered, gpu):
    x = torch.tensor(np.random.default_rng(0).normal(size=(n, 2 if n < 100 else 40)))
    on_cpu = dt.ksd_test(x, 0.5 - x, ordered=ordered, rng=0)
    on_gpu = dt.ksd_test(x.to(gpu), 0.5 - x.to(gpu), ordered=ordered, device="gpu", rng=0)
    np.testing.assert_allclose(on_gpu.ksd2, on_cpu.ksd2, rtol=1e-4)
    np.testing.assert_allclose(on_gpu.null_distribution, on_cpu.null_distribution, atol=0.01)


def test_ksd_test_names_the_same_columns_and_edge_without_reading_tensors_on_the_host(gpu, monkeypatch):
    monkeypatch.setattr("discrepant._stein.ksd.MOST_UNITS", 16)  # The interpreter runs a program for each.
    x = np.random.default_rng(0).normal(size=(64, 3))
    x[:, 1], x[:, 2] = x[:, 1] + 2, np.abs(x[:, 2])
    on_cpu = dt.ksd_test(x, -x, rng=0)
    monkeypatch.delattr("discrepant._stein.ksd.read_draws")
    on_gpu = dt.ksd_test(*torch.tensor(np.array([x, -x]), device=gpu), device="gpu", rng=0)
    assert on_gpu.columns == on_cpu.columns and on_gpu.columns[0].reject
    assert on_gpu.notes == on_cpu.notes and "stops abruptly" in on_gpu.notes[0]
    np.testing.assert_allclose(on_gpu.scales, on_cpu.scales, rtol=1e-12)


def test_bad_input_is_named(gpu):
    x, y = torch.tensor(rows("plain")[:40], dtype=torch.float32, device=gpu).split(20)
    for bad, words in ((np.nan, "missing"), (np.inf, "infinite")):
        broken = y.clone()
        broken[3, 2] = bad
        with pytest.raises(dt.InputError, match=f"y.*{words}"):
            dt.mmd_test(x, broken, device="gpu")
    for arguments, words in [
        ({"y": y.to("meta")}, "different devices"),
        ({"y": y[:, :2]}, "columns"),
        ({"y": y[:1]}, "one row"),
        ({"kernel": lambda a, b: a @ b.T}, 'device="cpu"'),
        ({"y": torch.cat([y.double(), y[:1].double() * 1e200])}, "overflow"),
    ]:
        for function in (dt.mmd2, dt.mmd_test):
            with pytest.raises(dt.InputError, match=words):
                function(**{"x": x, "y": y, "device": "gpu", **arguments})


def test_running_out_of_memory_names_the_remedy(gpu, monkeypatch):
    def full(*_, **__):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(torch, "cat", full)
    with pytest.raises(dt.InputError, match="fewer rows") as caught:
        dt.mmd2(rows("plain"), rows("plain"), device="gpu")
    assert isinstance(caught.value, torch.OutOfMemoryError)


def float64_mmd2(x, y, kernel):
    def total(a, b, same):
        r2 = torch.cdist(a.double(), b.double()).square() / kernel._length() ** 2
        values = kernel.profile(r2, torch)
        return (values.fill_diagonal_(0) if same else values).sum().item() / len(a) / (len(b) - same)

    return total(x, x, True) + total(y, y, True) - 2 * total(x, y, False)


@needs_gpu
@pytest.mark.parametrize("shift", [0, 0.3, 3])
@pytest.mark.parametrize("width", [2, 32, 384, 768])
def test_large_samples_stay_within_a_millionth(width, shift):
    x, y = torch.randn(37_001, width, device="cuda", generator=torch.Generator("cuda").manual_seed(0)).split(
        20_000
    )
    for kernel in (kernels.Gaussian(), kernels.Laplace()):
        first, again = (dt.mmd_test(x, y + shift, kernel=kernel, rng=0) for _ in "12")
        assert first.to_dict() == again.to_dict()
        assert first.statistic == pytest.approx(float64_mmd2(x, y + shift, first.kernel), abs=1e-6)


@needs_gpu
@pytest.mark.parametrize("shift", [0, 0.3, 1])
@pytest.mark.parametrize("distinct", [50, 40_000])
def test_one_half_stays_within_a_millionth(distinct, shift, monkeypatch):
    from discrepant._engine.backends.triton.points import DevicePoints

    splits, split = [], DevicePoints.split
    monkeypatch.setattr(
        DevicePoints, "split", lambda self, halves: splits.append(halves) or split(self, halves)
    )
    source = torch.Generator("cuda").manual_seed(0)
    values = torch.randn(distinct, 384, device="cuda", generator=source)
    x, y = values[torch.randint(distinct, (2, 20_000), device="cuda", generator=source)]
    result = dt.mmd_test(x, y + shift, rng=0)
    assert 1 in splits
    assert result.statistic == pytest.approx(float64_mmd2(x, y + shift, result.kernel), abs=1e-6)


@needs_gpu
@pytest.mark.parametrize(("m", "n", "max_bins"), [(300, 340, 256), (2900, 2500, 36)])
def test_the_level_is_exact(m, n, max_bins):
    source, pvalues = torch.Generator("cuda").manual_seed(0), []
    for seed in range(500):
        x, y = torch.randn(m + n, 8, device="cuda", generator=source).split([m, n])
        x = x[x[:, 0].argsort()]  # Row order must not matter.
        with warnings.catch_warnings(action="ignore", category=dt.DiscrepantWarning):
            pvalues.append(dt.mmd_test(x, y, max_bins=max_bins, n_resamples=199, rng=seed).pvalue)
    assert_uniform(pvalues)


@needs_gpu
def test_deterministic_mode_and_a_side_stream():
    x, y = torch.randn(2, 3000, 20, device="cuda")
    expected = dt.mmd_test(x, y, rng=0).to_dict(), dt.mmd_loss(x, y).item()
    torch.use_deterministic_algorithms(True)
    try:
        with torch.cuda.stream(torch.cuda.Stream()):
            assert (dt.mmd_test(x, y, rng=0).to_dict(), dt.mmd_loss(x, y).item()) == expected
    finally:
        torch.use_deterministic_algorithms(False)


@needs_gpu
def test_the_tiles_of_smaller_gpus(monkeypatch):
    for module in ("tiles", "loss"):
        monkeypatch.setattr(f"discrepant._engine.backends.triton.{module}.is_roomy", lambda _: False)
    x, y, kernel = *torch.randn(2, 3000, 200, device="cuda"), kernels.Gaussian(20)
    assert dt.mmd2(x, y + 1, kernel=kernel) == pytest.approx(float64_mmd2(x, y + 1, kernel), abs=1e-6)
    loss = dt.mmd_loss(x.requires_grad_(), y + 1, kernel=kernel)
    assert loss.item() == pytest.approx(float64_mmd2(x, y + 1, kernel), abs=1e-6)


@needs_gpu
def test_a_gpu_that_is_really_full():
    x = torch.randn(2**18, 256, device="cuda")
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(x.device).total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + x.nbytes) / total)
    try:
        with pytest.raises(dt.InputError, match="out of memory"):
            dt.mmd_test(x, x)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_importing_the_package_loads_neither_pytorch_nor_jax(python):
    done = python("""
import sys, discrepant as dt
dt.mmd_loss, dt.models.score_matching_loss, dt.ksd_test, dt.mmd2([1, 2], [3, 4])
print([name for name in ("torch", "triton", "jax") if name in sys.modules])
""")
    assert done.stdout == "[]\n", done.stderr
