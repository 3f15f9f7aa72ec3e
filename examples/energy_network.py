"""Train an energy network by score matching, and let `ksd_test` judge it on fresh rows. Needs PyTorch."""

import torch
from torch import nn

import discrepant as dt


def real(n):
    """A noisy parabola."""
    u = torch.randn(n)
    return torch.stack([u, u**2 / 2 + 0.5 * torch.randn(n)], dim=1)


def judge(when):
    rows = real(500).requires_grad_()
    (gradients,) = torch.autograd.grad(log_q(rows).sum(), rows)
    print(f"{when}: p = {dt.ksd_test(rows, gradients, rng=0).pvalue:.3f}")


torch.manual_seed(0)
log_q = nn.Sequential(nn.Linear(2, 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU(), nn.Linear(64, 1))
optimiser = torch.optim.Adam(log_q.parameters(), lr=0.01)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 1000)

judge("Untrained")
for _ in range(schedule.T_max):
    optimiser.zero_grad()
    dt.models.score_matching_loss(log_q, None, real(256)).backward()
    optimiser.step()
    schedule.step()
judge("Trained")
