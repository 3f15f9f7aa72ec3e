import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import discrepant as dt
from discrepant._engine import jit
from discrepant._engine.workers import Threads


def test_concurrent_callers_agree_and_leave_blas_as_it_was():
    x, y = np.random.default_rng(0).normal(size=(2, 700, 4))
    expected = [dt.mmd_test(x, y, rng=seed).to_dict() for seed in range(8)]
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda seed: dt.mmd_test(x, y, rng=seed).to_dict(), range(8))) == expected
    assert threadpool_info() == before


def test_n_jobs_limits_the_threads():
    import threading

    for n_jobs in (1, 3):
        seen = set(
            Threads(n_jobs).map(lambda *_: time.sleep(0.002) or threading.get_ident(), None, range(40))
        )
        assert len(seen) == n_jobs


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gets_the_same_answer(python):
    done = python("""
import multiprocessing, numpy as np, discrepant as dt
def run(seed):
    return dt.mmd_test(*np.random.default_rng(0).normal(size=(2, 600, 3)), rng=seed, n_jobs=2).pvalue
before = run(1)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(run, [1, 1]) == [before, before])
""")
    assert done.stdout == "True\n", done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_abandons_the_remaining_jobs():
    started = []

    def job(_, number):
        started.append(number)
        if number == 10:
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.005)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            list(Threads(2).map(job, None, range(10_000)))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert len(started) < 20


def test_compiles_without_a_cache_where_none_can_be_written():
    scope = {}
    exec("def double(value): return 2 * value", scope)  # Numba can place no cache beside code without a file.
    assert jit.compiled(scope["double"])(4) == 8
