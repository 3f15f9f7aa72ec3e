"""Train a generator with `mmd_loss`, and let `compare` judge it before and after. Needs PyTorch."""

import torch
from torch import nn

import discrepant as dt


def real(n):
    """A noisy parabola."""
    u = torch.randn(n)
    return torch.stack([u, u**2 / 2 + 0.3 * torch.randn(n)], dim=1)


def judge(when):
    with torch.no_grad():
        result = dt.compare(real(500), generator(torch.randn(500, 4)), rng=0)
    print(f"{when}: p = {result.pvalue:.3f}, AUC = {result.effect.auc:.2f}")


torch.manual_seed(0)
generator = nn.Sequential(nn.Linear(4, 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU(), nn.Linear(64, 2))
optimiser = torch.optim.Adam(generator.parameters(), lr=0.01)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 1000)
kernel = dt.kernels.Gaussian([0.5, 1, 2, 4])

judge("Untrained")
for _ in range(schedule.T_max):
    optimiser.zero_grad()
    dt.mmd_loss(generator(torch.randn(256, 4)), real(256), kernel=kernel).backward()
    optimiser.step()
    schedule.step()
judge("Trained")
