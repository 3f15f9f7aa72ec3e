"""Known mixed graphs, with samplers that owe nothing to the package."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Field:
    """log q = linear'e + e' matrix e / 2, where e holds each number and an indicator of each level."""

    levels: tuple[int, ...]  # 0 for a number
    linear: np.ndarray
    matrix: np.ndarray

    @property
    def parts(self):
        ends = np.cumsum(np.maximum(self.levels, 1))
        return [slice(end - max(count, 1), end) for end, count in zip(ends, self.levels, strict=True)]

    @property
    def edges(self):
        joined = np.array([[self.matrix[a, b].any() for b in self.parts] for a in self.parts])
        return joined & ~np.eye(len(joined), dtype=bool)

    def codes(self, rng, n, sweeps=60):
        """Rows of numbers and level codes, each the end of its own Gibbs chain."""
        e, x = np.zeros((len(self.linear), n)), np.zeros((n, len(self.levels)))
        for _ in range(sweeps):
            for j, (part, count) in enumerate(zip(self.parts, self.levels, strict=True)):
                e[part] = 0
                near = np.flatnonzero(self.matrix[part].any(axis=0))
                field = self.linear[part, None] + self.matrix[part, near] @ e[near]
                if count:
                    below = np.exp(field - field.max(axis=0)).cumsum(axis=0)
                    x[:, j] = (below < rng.random(n) * below[-1]).sum(axis=0)
                    e[part] = x[:, j] == np.arange(count)[:, None]
                else:
                    variance = -1 / self.matrix[part, part].item()
                    e[part] = x[:, j] = field[0] * variance + rng.normal(0, variance**0.5, n)
        return x

    def frame(self, codes):
        def column(values, count):
            if count == 2:
                return values.astype(bool)
            return np.array([f"level {i}" for i in range(count)])[values.astype(int)] if count else values

        return pd.DataFrame({f"x{j}": column(codes[:, j], count) for j, count in enumerate(self.levels)})

    def draw(self, rng, n, sweeps=60):
        return self.frame(self.codes(rng, n, sweeps))


def random_field(rng, levels, degree=3.0, strength=0.25, imbalance=0.5):
    """Each column has about `degree` edges, which are worth a partial correlation of about `strength`."""
    d, size = len(levels), np.maximum(levels, 1).sum()
    field = Field(tuple(levels), np.zeros(size), np.zeros((size, size)))
    parts = field.parts
    for j, k in zip(*np.nonzero(np.triu(rng.random((d, d)) < degree / (d - 1), 1)), strict=True):
        table = rng.normal(size=(max(levels[j], 1), max(levels[k], 1)))
        for axis, count in enumerate((levels[j], levels[k])):
            table -= table.mean(axis=axis, keepdims=True) if count else 0
        table *= strength * rng.uniform(0.5, 1.5) / np.sqrt((table**2).mean())
        field.matrix[parts[j], parts[k]], field.matrix[parts[k], parts[j]] = table, table.T
    numbers = [part.start for part, count in zip(parts, levels, strict=True) if not count]
    largest = np.linalg.eigvalsh(field.matrix[np.ix_(numbers, numbers)]).max(initial=0)
    field.matrix[numbers, numbers] = -max(1.0, largest + 0.4)
    field.linear[:] = rng.normal(0, imbalance, size)
    field.linear[numbers] = 0
    return field
