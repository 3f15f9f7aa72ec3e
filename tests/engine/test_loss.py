"""`mmd_loss` against the double sum, and its gradients against central differences of that sum."""

from dataclasses import replace

import numpy as np
import pytest
from oracles import KERNELS, gaussian, naive_mmd2
from scipy.spatial.distance import pdist

import discrepant as dt
from discrepant import kernels

torch = pytest.importorskip("torch")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
BUILT_IN = [name for name in KERNELS if name != "own"]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def samples(case="plain", width=3):
    rows = (np.random.default_rng(0).normal(size=(41, width)) * (3 / width) ** 0.5).astype(np.float32)
    rows[23:] += 0.5
    if case == "far clusters":
        rows[::3] += 1e5
    if case == "repeats":
        rows[[1, 2, 30]] = rows[0]
    return np.split(rows.astype(np.float64), [23])


def assert_matches(found, x, y, formula, tolerance, biased=False):
    """`found` is the value and both gradients. A step of a power of two is exact on these rows."""
    value, by_x, by_y = (np.asarray(part, dtype=np.float64) for part in found)
    assert value == pytest.approx(naive_mmd2(x, y, formula, biased), rel=tolerance, abs=tolerance)
    for seed in range(3):
        u, v = np.split(
            np.random.default_rng(seed).choice([-1, 0.5, 1], (len(x) + len(y), x.shape[1])), [len(x)]
        )
        up, down = (naive_mmd2(x + h * u, y + h * v, formula, biased) for h in (2**-15, -(2**-15)))
        scale = np.linalg.norm(np.r_[by_x, by_y]) * max(10 * tolerance, 1e-5)
        assert (by_x * u).sum() + (by_y * v).sum() == pytest.approx((up - down) * 2**14, abs=scale)


def with_torch(x, y, dtype, device=DEVICE, loss=dt.mmd_loss, **options):
    x, y = (torch.tensor(rows, dtype=dtype, device=device, requires_grad=True) for rows in (x, y))
    value = loss(x, y, **options)
    return [part.detach().cpu().double().numpy() for part in (value, *torch.autograd.grad(value, (x, y)))]


def with_jax(x, y, **options):
    jax = pytest.importorskip("jax")
    value, gradients = jax.jit(jax.value_and_grad(lambda a, b: dt.mmd_loss(a, b, **options), (0, 1)))(x, y)
    return value, *gradients


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch, request):
    if "large" not in request.node.name:
        monkeypatch.setattr("discrepant._engine.backends.torch_tiles._SIDE", {"cpu": 16, "cuda": 16})


@pytest.mark.parametrize("case", ["plain", "repeats", "far clusters"])
@pytest.mark.parametrize("name", BUILT_IN)
def test_each_type_gets_its_own_accuracy(name, case):
    (kernel, formula), (x, y) = KERNELS[name], samples(case)
    for biased in (False, True):
        found = with_torch(x, y, torch.float64, kernel=kernel, biased=biased)
        assert_matches(found, x, y, formula, 1e-11, biased)
    assert_matches(with_torch(x, y, torch.float32, "cpu", kernel=kernel), x, y, formula, 2e-6)


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name != "polynomial"])
def test_the_fused_pass(name, gpu, monkeypatch):
    monkeypatch.delattr("discrepant._engine.backends.torch.radial_loss")
    (kernel, formula), (x, y) = KERNELS[name], samples(width=300 if name == "gaussian" else 20)
    biased = name in ("imq", "energy")
    assert_matches(
        with_torch(x, y, torch.float32, gpu, kernel=kernel, biased=biased), x, y, formula, 2e-6, biased
    )


@pytest.mark.parametrize(
    ("name", "case"), [("laplace", "repeats"), ("imq", "repeats"), ("gaussian", "far clusters")]
)
def test_hard_rows_in_float32(name, case, gpu):
    (kernel, formula), (x, y) = KERNELS[name], samples(case)
    assert_matches(with_torch(x, y, torch.float32, gpu, kernel=kernel), x, y, formula, 2e-6)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_several_bandwidths_are_added_and_get_gradients(dtype, gpu):
    x, y = samples()
    learned = torch.tensor([1.0, 3.0], dtype=dtype, requires_grad=True)
    rows = (torch.tensor(rows, dtype=dtype, device=gpu) for rows in (x, y))
    loss = dt.mmd_loss(*rows, kernel=kernels.Gaussian([learned, 2]))
    (5 * loss).backward()
    assert loss.item() == pytest.approx(sum(naive_mmd2(x, y, gaussian(b)) for b in (1, 3, 2)), abs=1e-6)
    steps = [naive_mmd2(x, y, gaussian(b + 1e-5)) - naive_mmd2(x, y, gaussian(b - 1e-5)) for b in (1, 3)]
    np.testing.assert_allclose(learned.grad, 5 * np.array(steps) / 2e-5, atol=1e-5)


def test_the_median_is_a_constant_to_the_gradient():
    x, y = samples()
    formula = gaussian(np.median(pdist(np.r_[x, y])))
    assert_matches(with_torch(x, y, torch.float64), x, y, formula, 1e-11)
    assert_matches(with_jax(x, y), x, y, formula, 2e-6)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_costs_no_accuracy(dtype):
    x, y = (torch.tensor(rows, dtype=dtype, device=DEVICE, requires_grad=True) for rows in samples())
    with torch.autocast(DEVICE, dtype=dtype):
        loss = dt.mmd_loss(x, y)
    loss.backward()
    assert (loss.dtype, x.grad.dtype) == (torch.float32, dtype)
    assert loss.item() == pytest.approx(dt.mmd2(x.cpu(), y.cpu()), abs=1e-6)


def test_torch_compile_takes_it_in_one_graph():
    def loss(x, y, bandwidth):
        return dt.mmd_loss(x, y, kernel=dt.kernels.Matern(bandwidth.exp())) + dt.mmd_loss(x, y)

    compiled = torch.compile(loss, fullgraph=True, backend="inductor" if DEVICE == "cuda" else "aot_eager")
    given = [torch.tensor(part, device=DEVICE).float().requires_grad_() for part in (*samples(), 0.5)]
    found, expected = (torch.autograd.grad(function(*given), given) for function in (compiled, loss))
    torch.testing.assert_close(found, expected)


def test_a_compiled_loss_refuses_a_gradient_penalty_too():
    loss = torch.compile(dt.mmd_loss, fullgraph=True, backend="aot_eager")
    x, y, weight = (torch.tensor(part, requires_grad=True) for part in (*samples(), np.eye(3)))
    with pytest.raises(RuntimeError, match=r"double backward|create_graph"):
        (slope,) = torch.autograd.grad(loss(x @ weight, y @ weight), x, create_graph=True)
        torch.autograd.grad(slope.square().sum(), weight)


def test_a_compiled_loss_takes_a_number_that_changes():
    def loss(x, y, bandwidth):
        return dt.mmd_loss(x, y, kernel=kernels.Gaussian([bandwidth, 3.0]))

    compiled, (x, y) = torch.compile(loss, fullgraph=True, backend="aot_eager"), map(torch.tensor, samples())
    for bandwidth in (1.0, 2.0):
        assert compiled(x, y, bandwidth) == loss(x, y, bandwidth)


def test_only_the_gradient_is_kept_for_the_backward_pass():
    kept = []
    x, y = (torch.tensor(rows, requires_grad=True) for rows in samples())
    with torch.autograd.graph.saved_tensors_hooks(lambda saved: kept.append(saved.numel()), lambda _: None):
        dt.mmd_loss(x, y)
    assert sum(kept) == x.numel() + y.numel()


@pytest.mark.parametrize("kernel", [kernels.Gaussian(), kernels.Energy(), kernels.Polynomial()])
def test_nan_gives_nan(kernel, gpu):
    x, y = samples()
    x[3, 1] = np.nan
    assert all(np.isnan(part).all() for part in with_torch(x, y, torch.float32, gpu, kernel=kernel))


def test_refusals():
    x, y = (torch.tensor(rows, requires_grad=True) for rows in samples())
    for arguments, words in [
        ({"y": y.to("meta")}, "different devices"),
        ({"y": y[:, :2]}, "columns"),
        ({"x": x[:, None], "y": y[:, :, None]}, "same axes"),
        ({"y": y[:1]}, "one row"),
        ({"y": y[:0]}, "rows of real numbers"),
        ({"y": samples()[1]}, "two PyTorch tensors"),
        ({"kernel": lambda a, b: a @ b.T}, "discrepant.kernels"),
        ({"kernel": kernels.Gaussian(torch.tensor(-1.0))}, "positive"),
    ]:
        with pytest.raises(dt.InputError, match=words):
            dt.mmd_loss(**{"x": x, "y": y, **arguments})
    with pytest.raises(dt.InputError, match="first derivatives"):
        torch.autograd.grad(dt.mmd_loss(x, y), x, create_graph=True)
    with pytest.raises(dt.InputError, match="several bandwidths"):
        dt.mmd2(x, y, kernel=kernels.Gaussian([1, 2]))
    for bandwidth in ([], [1, -2], [1, "median"]):
        with pytest.raises(dt.InputError, match="positive"):
            kernels.Gaussian(bandwidth)


@pytest.mark.parametrize(
    ("name", "case"), [("laplace", "repeats"), ("imq", "far clusters"), ("polynomial", "plain")]
)
def test_jax(name, case, monkeypatch):
    jax = pytest.importorskip("jax")
    monkeypatch.setattr("discrepant._engine.backends.jax_loss._SIDE", 16)
    (kernel, formula), (x, y) = KERNELS[name], samples(case)
    with jax.enable_x64(name == "laplace"):
        found = with_jax(x, y, kernel=kernel, biased=name == "imq")
    assert_matches(found, x, y, formula, 1e-11 if name == "laplace" else 2e-6, name == "imq")


@pytest.mark.parametrize("kernel", [kernels.Gaussian(2.0), kernels.Matern(2.0, nu=2.5)])
def test_jax_has_the_curvature_of_equal_rows(kernel):
    jax, rows, step = pytest.importorskip("jax"), samples()[1][:5], 1e-3
    with jax.enable_x64():
        found = jax.jit(
            jax.grad(jax.grad(lambda t: dt.mmd_loss(rows + t, rows, kernel=kernel, biased=True)))
        )(0.0)
    assert float(found) == pytest.approx(2 * naive_mmd2(rows + step, rows, kernel, True) / step**2, rel=1e-3)


def test_jax_keeps_a_polynomial_far_from_zero_in_float32():
    x, y = ((rows + 1000).astype(np.float32) for rows in samples())
    expected = naive_mmd2(x.astype(float), y.astype(float), kernels.Polynomial())
    assert float(with_jax(x, y, kernel=kernels.Polynomial())[0]) == pytest.approx(expected, rel=1e-4)


def test_jax_gives_a_bandwidth_its_gradient_in_linear_memory():
    jax = pytest.importorskip("jax")
    (x, y), kernel = samples(), kernels.Matern(1.7)
    gradient = jax.jit(jax.grad(lambda b, x, y: dt.mmd_loss(x, y, kernel=kernels.Matern(b)), (0, 1)))
    up, down = (naive_mmd2(x, y, replace(kernel, bandwidth=1.7 + h)) for h in (1e-5, -1e-5))
    assert gradient(1.7, x, y)[0] == pytest.approx((up - down) / 2e-5, abs=1e-6)
    large = jax.ShapeDtypeStruct((50_000, 3), np.float32)
    assert gradient.lower(1.7, large, large).compile().memory_analysis().temp_size_in_bytes < 50e6


@needs_gpu
@pytest.mark.parametrize("width", [8, 256, 600])
@pytest.mark.parametrize("kernel", [kernels.Gaussian(), kernels.Laplace()])
def test_large_batches_in_float32_match_float64(kernel, width):
    x, y = np.split(np.random.default_rng(0).standard_normal((15_001, width), np.float32), [8000])
    found, expected = (
        with_torch(x, y + 0.02, dtype, kernel=kernel) for dtype in (torch.float32, torch.float64)
    )
    assert found[0] == pytest.approx(expected[0], abs=1e-6)
    assert np.linalg.norm(found[1] - expected[1]) < 1e-4 * np.linalg.norm(expected[1])
