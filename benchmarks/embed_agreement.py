"""Our ONNX vectors beside those of sentence-transformers, and our KID beside that of torchmetrics.

python benchmarks/embed_agreement.py

Needs the embed extra, those two packages, and Hugging Face.
"""

import numpy as np
import torch
from _common import print_row
from sentence_transformers import SentenceTransformer
from torchmetrics.image.kid import KernelInceptionDistance

import discrepant as dt
from discrepant._table.items.embedder import Embedder

ONNX, ORIGINAL = "Xenova/all-MiniLM-L6-v2", "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["Where is my card?", "PIN", "Größe, café, naïve!", "我的银行卡在哪里", "Где карта? 🙂"]
TEXTS += ["refund " * 200, "The transfer is late. " * 55 + "Also my card was stolen. " * 60]


def report(name, ours, theirs):
    print_row(name, f"{np.abs(ours - theirs).max():.1e}")


def main():
    print_row("Ours", "Largest difference")
    report(ONNX, Embedder.of(ONNX).texts(TEXTS), SentenceTransformer(ORIGINAL, device="cpu").encode(TEXTS))

    real, made = np.random.default_rng(0).gamma([[[2.0]], [[2.1]]], 0.2, (2, 500, 2048))
    identity = torch.nn.Identity()
    identity.num_features = real.shape[1]
    metric = KernelInceptionDistance(identity, subsets=1, subset_size=len(real))
    metric.update(torch.tensor(real), real=True)
    metric.update(torch.tensor(made), real=False)
    theirs = float(metric.compute()[0])
    report(f"KID of {theirs:.6f}", dt.mmd_test(real, made, kernel=dt.kernels.Polynomial()).statistic, theirs)


if __name__ == "__main__":
    main()
