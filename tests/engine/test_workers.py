import errno
import os
import runpy
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from threadpoolctl import LibController, ThreadpoolController, threadpool_info

import discrepant as dt
from discrepant._engine import blas, jit
from discrepant._engine.workers import Threads


def test_concurrent_callers_agree_and_leave_blas_as_it_was():
    x, y = np.random.default_rng(0).normal(size=(2, 700, 4))
    expected = [dt.mmd_test(x, y, rng=seed).to_dict() for seed in range(8)]
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda seed: dt.mmd_test(x, y, rng=seed).to_dict(), range(8))) == expected
    assert threadpool_info() == before


def test_n_jobs_limits_the_threads():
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


def test_the_first_caller_in_may_be_the_first_out(python):
    """Each step runs on its own living thread, as in a pool. The user's limits must work afterwards."""
    done = python("""
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
import numpy
from threadpoolctl import threadpool_info, threadpool_limits
from discrepant._engine.blas import one_blas_thread
def show():
    print(threadpool_info()[0]["num_threads"], end=" ")
callers = [(ThreadPoolExecutor(1), ExitStack()) for _ in range(2)]
show()
for thread, stack in callers:
    thread.submit(stack.enter_context, one_blas_thread()).result()
for thread, stack in callers:
    thread.submit(show).result()
    thread.submit(stack.close).result()
show()
with threadpool_limits(3):
    show()
    with one_blas_thread():
        show()
    show()
show()
""")
    usual = done.stdout.split()[0]
    assert done.stdout.split() == [usual, "1", "1", usual, "3", "1", "3", usual], done.stderr


def test_a_limit_for_each_thread_reaches_the_workers(monkeypatch):
    class PerThread(LibController):
        user_api, internal_api, filename_prefixes, state = "blas", "per-thread", (), threading.local()

        def __init__(self):
            self.filepath = self.prefix = "per-thread"

        def get_num_threads(self):
            return getattr(self.state, "count", 4)

        def set_num_threads(self, count):
            self.state.count = count

        def get_version(self):
            return None

    libraries = ThreadpoolController().select(user_api=[])
    libraries.lib_controllers = [PerThread()]
    monkeypatch.setattr(blas, "_libraries", lambda _: libraries)
    assert set(Threads(2).map(lambda *_: PerThread().num_threads, None, range(8))) == {1}
    assert PerThread().num_threads == 4


@pytest.fixture
def loop(tmp_path, monkeypatch):
    """Compile a small function afresh, as a new process would, with its cache in `tmp_path`."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "loop.py").write_text("def double(value): return 2 * value")
    function = runpy.run_path(str(tmp_path / "loop.py"))["double"]
    function.__module__ = "builtins"
    return lambda: jit.compiled(function).dispatcher


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", ["empty", "zeroed"])
def test_a_damaged_cache_is_rebuilt(loop, tmp_path, suffix, damage):
    assert loop()(4) == 8
    (path,) = tmp_path.rglob(f"*.{suffix}")
    data = path.read_bytes()
    path.write_bytes(b"" if damage == "empty" else data[:200] + bytes(len(data[200:800])) + data[800:])
    for hits in (0, 1):
        double = loop()
        assert (double(4), len(double.stats.cache_hits)) == (8, hits)


def test_a_full_disk_only_costs_the_cache(loop, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    assert loop()(4) == 8
    assert not list(tmp_path.rglob("*.nb*"))


def test_preparing_rows_in_ranges_changes_no_bit(monkeypatch):
    x, y = np.random.default_rng(0).normal(size=(2, 400, 5))
    whole = dt.mmd_test(x, y[:300], rng=0, n_jobs=1).to_dict()
    monkeypatch.setattr("discrepant._engine.workers._VALUES_PER_STEP", 500)
    assert dt.mmd_test(x, y[:300], rng=0, n_jobs=2).to_dict() == whole


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_step_beside_the_jobs_takes_one_of_the_threads(count):
    threads, running, most = Threads(count), set(), []

    def work(name, seconds):
        running.add(name)
        time.sleep(seconds)
        most.append(len(running))
        running.remove(name)
        return name

    def jobs():
        return list(threads.map(lambda _, job: work(job, 0.002), None, range(12)))

    assert threads.beside(jobs, lambda: work("other", 0.02)) == (list(range(12)), "other")
    assert max(most) <= count
    with pytest.raises(ZeroDivisionError):
        threads.beside(jobs, lambda: 1 / 0)
    assert jobs() == list(range(12))
