"""The score matching losses for PyTorch against those for JAX, on the same network and the same draws."""

import numpy as np
import pytest

import discrepant as dt
from discrepant.models import score_matching_loss

torch = pytest.importorskip("torch")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
RNG = np.random.default_rng(0)
X, W = RNG.uniform(0.1, 4, (7, 2)), RNG.normal(size=(5, 2))


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.w = torch.nn.Parameter(torch.tensor(W, device=DEVICE))

    def forward(self, rows):
        return torch.tanh(rows.flatten(1) @ self.w.T).sum(dim=1, keepdim=True)


@pytest.mark.parametrize(
    "options",
    [
        {"support": ([0, 0], [np.inf, 5])},
        {"support": "nonnegative", "weight": lambda row: row**2 / (1 + row)},
        {"support": "sphere"},
        {"method": "sliced", "n_draws": 3, "support": "nonnegative"},
        {"method": "denoising", "n_draws": 2, "noise": 0.3},
    ],
)
def test_values_and_gradients_match_jax(options, monkeypatch):
    jax = pytest.importorskip("jax")
    with jax.enable_x64():
        key = jax.random.key(0)

        def same_draws(method, shape, like, _):
            draw = jax.random.rademacher if method == "sliced" else jax.random.normal
            return like.new_tensor(np.array(draw(key, shape, np.float64)))

        def loss(w):
            return score_matching_loss(lambda w, row: jax.numpy.tanh(w @ row).sum(), w, X, key=key, **options)

        monkeypatch.setattr("discrepant.models._families.torch_loss._draws", same_draws)
        expected, network = jax.jit(jax.value_and_grad(loss))(W), Network()
        found = score_matching_loss(network, None, torch.tensor(X, device=DEVICE).view(7, 1, 2), **options)
    found.backward()
    assert found.item() == pytest.approx(float(expected[0]), rel=1e-10)
    np.testing.assert_allclose(network.w.grad.cpu(), expected[1], atol=1e-10)


@pytest.mark.parametrize("method", ["sliced", "denoising"])
def test_the_random_losses_average_to_the_exact_one(method):
    x, network = torch.tensor(X, device=DEVICE), Network()
    with torch.no_grad():
        exact = score_matching_loss(network, None, x)
        options = {"method": method, "noise": 1e-3, "n_draws": 2, "key": torch.Generator().manual_seed(0)}
        draws = np.array(
            [score_matching_loss(network, None, x.repeat(50, 1), **options).item() for _ in range(30)]
        )
    assert not exact.requires_grad and not x.requires_grad
    assert abs(draws.mean() - exact.item()) < 4 * draws.std() / 30**0.5


def test_a_function_of_parameters_and_one_row():
    rate = torch.tensor(3.0, requires_grad=True)
    # The exponential density has no curvature: with h = 1 on the line, the loss is rate^2 / 2.
    loss = score_matching_loss(lambda rate, row: -rate * row.sum(), rate, torch.ones(4))
    assert (loss.item(), torch.autograd.grad(loss, rate)[0].item()) == (4.5, 3.0)
    assert score_matching_loss(
        Network(), None, -torch.tensor(X, device=DEVICE), support="nonnegative"
    ).isnan()


def test_given_parameters_stand_in_for_a_modules_own():
    network, x = Network(), torch.tensor(X, device=DEVICE)
    assert score_matching_loss(network, {"w": 0 * network.w}, x) == 0 != score_matching_loss(network, None, x)


def test_dropout_does_not_undo_the_opposite_pairs():
    torch.manual_seed(0)
    layers = torch.nn.Linear(2, 32), torch.nn.SiLU(), torch.nn.Dropout(0.2), torch.nn.Linear(32, 1)
    network, x = torch.nn.Sequential(*layers), torch.randn(256, 2)
    losses = [score_matching_loss(network, None, x, method="denoising", noise=1e-3).item() for _ in range(9)]
    assert np.std(losses) < 0.05


class Standardising(torch.nn.Module):
    def forward(self, rows):
        return -(rows - rows.mean(dim=0)).square().sum(dim=1)


def test_refusals():
    x = torch.tensor(X, dtype=torch.float32)
    for log_q, words in [
        (torch.nn.Sequential(torch.nn.BatchNorm1d(2), torch.nn.Linear(2, 1)), "LayerNorm"),
        (Standardising(), "other rows"),
        (torch.nn.Linear(2, 2), "one number for each"),
        (lambda _, row: row.detach().sum(), "no gradient"),
    ]:
        with pytest.raises(dt.InputError, match=words):
            score_matching_loss(log_q, None, x)
    with pytest.raises(dt.InputError, match="no parameter 'weigth'"):
        score_matching_loss(torch.nn.Linear(2, 1), {"weigth": torch.ones(1, 2)}, x)
    with pytest.raises(dt.InputError, match="as a tensor"):
        score_matching_loss(torch.nn.Linear(2, 1), None, X)
    with pytest.raises(dt.InputError, match="gradients themselves"):
        dt.ksd_test(x, torch.nn.Linear(2, 2))
    with torch.inference_mode(), pytest.raises(dt.InputError, match="no_grad"):
        score_matching_loss(torch.nn.Linear(2, 1), None, x)
