"""Our ONNX vectors beside those of sentence-transformers, and our KID beside that of torchmetrics.

python benchmarks/embed_agreement.py

Needs the embed extra, those two packages, and Hugging Face.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch
from _common import print_row
from huggingface_hub import snapshot_download
from sentence_transformers import SentenceTransformer
from torchmetrics.image.kid import KernelInceptionDistance

import discrepant as dt
from discrepant._io.items.embedder import Embedder
from discrepant._io.items.model_files import find_model

ONNX, ORIGINAL = "Xenova/all-MiniLM-L6-v2", "sentence-transformers/all-MiniLM-L6-v2"
SHORT = [
    "Where is my card?",
    "PIN",
    "Größe, café — naïve!",
    "我的银行卡在哪里",
    "Где моя карта? 🙂",
    "refund " * 200,
]
LONG = ["The transfer is late. " * 55 + "Also my card was stolen. " * 60]


def report(name, ours, theirs):
    print_row(name, f"{np.abs(ours - theirs).max():.1e}")


def main():
    print_row("Ours", "Largest difference")
    peer, named = SentenceTransformer(ORIGINAL, device="cpu"), Embedder.of(ONNX)
    report(f"{ONNX}, up to 256 tokens", named.texts(SHORT), peer.encode(SHORT))
    report(f"{ONNX}, 635 tokens", named.texts(LONG), peer.encode(LONG))
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(snapshot_download(ORIGINAL, allow_patterns="*.json"), folder, dirs_exist_ok=True)
        Path(folder, "model.onnx").symlink_to(find_model(ONNX).graph)
        ours = Embedder.of(folder).texts(SHORT + LONG)
    report(f"That graph with the settings of {ORIGINAL}, all texts", ours, peer.encode(SHORT + LONG))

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
