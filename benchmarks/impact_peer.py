"""NannyML's estimates for the rows that impact_study.py has saved in a folder, in NannyML's environment."""

import os
import sys
import warnings
from pathlib import Path

os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"

import nannyml
import numpy as np
import pandas as pd

warnings.simplefilter("ignore")

for path in sorted(Path(sys.argv[1]).glob("*.rows.npz")):
    saved = np.load(path)
    (n_reference, batch_size), score = saved["sizes"].tolist(), saved["score"]
    inputs = [f"x{j}" for j in range(saved["inputs"].shape[1])]
    table = pd.DataFrame(saved["inputs"], columns=inputs).assign(
        y=saved["target"], chosen=saved["prediction"]
    )
    roles = {"y_true": "y", "y_pred": "chosen", "chunk_size": batch_size}
    if score.shape[1]:
        scores = {k: f"p{k}" for k in range(score.shape[1])}
        table = table.astype({"y": int, "chosen": int}).assign(
            **{name: score[:, k] for k, name in scores.items()}
        )
        names = {"auc": "roc_auc", "accuracy": "accuracy", "precision": "precision", "recall": "recall"}
        kind, scored = ("binary", "p1") if len(scores) == 2 else ("multiclass", scores)
        estimator = nannyml.CBPE(
            metrics=list(names.values()), y_pred_proba=scored, problem_type=f"classification_{kind}", **roles
        )
    else:
        names = {"mae": "mae", "rmse": "rmse"}
        estimator = nannyml.DLE(feature_column_names=inputs, metrics=list(names), **roles)
    estimator.fit(table[:n_reference].copy())
    result = estimator.estimate(table[n_reference:].drop(columns="y").reset_index(drop=True))
    frame = result.filter(period="analysis").to_df()
    np.savez(
        path.with_suffix(".peer.npz"), **{ours: frame[theirs, "value"] for ours, theirs in names.items()}
    )
