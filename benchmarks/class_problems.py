"""One class of ten vanishes or appears among wide rows. The images need the folder of public data sets."""

import gzip
from functools import cache

import numpy as np

NEEDING_DATA = ("small_digit_vanishes", "digit_appears")


@cache
def _small_digits(folder):
    parts = [np.loadtxt(folder / f"digits/optdigits.{part}", delimiter=",") for part in ("tra", "tes")]
    return np.vstack(parts)[:, :-1], np.vstack(parts)[:, -1]


@cache
def _mnist(folder):
    """At half the resolution, 14 x 14."""
    pixels = gzip.decompress((folder / "mnist/t10k-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / "mnist/t10k-labels-idx1-ubyte.gz").read_bytes())
    images = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4))
    return images.reshape(len(images), -1), np.frombuffer(labels, np.uint8, offset=8)


def _with_and_without(rng, changed, rows, labels, n):
    """Disjoint samples, of which the second lacks a random class if `changed`."""
    first, rest = np.split(rng.permutation(len(rows)), [n])
    lost = rng.integers(10) if changed else -1
    return rows[first], rows[rest[labels[rest] != lost][:n]]


def small_digit_vanishes(rng, changed, folder):
    return _with_and_without(rng, changed, *_small_digits(folder), 150)


def digit_appears(rng, changed, folder):
    return _with_and_without(rng, changed, *_mnist(folder), 200)[::-1]


def topic_vanishes(rng, changed, folder):
    """Unit vectors of 128 numbers, which are a curved and noisy function of ten overlapping topics."""
    topics, loadings = rng.normal(size=(10, 24)), rng.normal(size=(24, 128)) / 5
    labels = rng.integers(10, size=400)
    rows = np.tanh((0.8 * topics[labels] + rng.normal(size=(400, 24))) @ loadings)
    rows += 0.5 * rng.normal(size=rows.shape)
    return _with_and_without(rng, changed, rows / np.linalg.norm(rows, axis=1, keepdims=True), labels, 140)


PROBLEMS = {problem.__name__: problem for problem in (small_digit_vanishes, digit_appears, topic_vanishes)}


def draw(name, seed, changed=True, folder=None):
    return PROBLEMS[name](np.random.default_rng([seed, *name.encode()]), changed, folder)
