"""Clusters that cannot do the work, each started here on the loopback address."""

import numpy as np
import pytest

import discrepant as dt
from discrepant._progress import listening

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
X, Y = np.random.default_rng(0).normal(size=(2, 200, 1))
LOCAL = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}


def test_a_worker_with_other_code_or_none_is_named(tmp_path):
    (tmp_path / "discrepant").mkdir()
    (tmp_path / "discrepant" / "__init__.py").write_text(f"__version__ = {dt.__version__!r}")

    def replace_package(folder):
        import sys

        sys.modules.pop("discrepant", None)
        if folder is None:
            sys.modules["discrepant"] = None
        else:
            sys.path.insert(0, folder)

    with distributed.LocalCluster(**LOCAL) as cluster, distributed.Client(cluster) as client:
        for folder, words in ((str(tmp_path), "has another version"), (None, "does not have discrepant")):
            client.run(replace_package, folder)
            with pytest.raises(dt.InputError, match=f"worker at tcp://127.0.0.1.* {words}"):
                dt.mmd_test(X, Y, client=client)


def test_a_scheduler_that_is_lost_in_mid_run_or_before_it():
    # Closing a worker that has lost its scheduler waits this long for it.
    patience = {"distributed.comm.timeouts.connect": "1s"}
    with (
        dask.config.set(patience),
        distributed.LocalCluster(processes=False, protocol="tcp", **LOCAL) as cluster,
    ):
        client = distributed.Client(cluster.scheduler_address, set_as_default=False)

        def lose_scheduler(*_):
            if cluster.scheduler.status.name == "running":
                cluster.sync(cluster.scheduler.close)

        for _ in ("during", "before"):
            with listening(lose_scheduler), pytest.raises(dt.InputError, match="scheduler was lost"):
                dt.mmd_test(X, Y, client=client)
        client.close()
