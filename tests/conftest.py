import gc
import os
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest

# The tests' JAX programs are tiny, so compiling them is most of their time.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
# XLA's older emitters compile them in a third of the time. XLA aborts on a flag that it no longer has.
if find_spec("jaxlib") and version("jaxlib").startswith("0.10."):
    os.environ.setdefault(
        "XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
    )
# Idle threads that spin would take the core of the other test process.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("POLARS_MAX_THREADS", "1")
# glibc would hand each large array back to the system, and the next one would fault its pages in again.
os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**25))
os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**28))
# Many tests start Python, which would otherwise compile the whole package each time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Imports and compilers make millions of lasting objects, which the collector would search again and again.
gc.set_threshold(50_000)

# These start first, so that both workers end on short files.
LONG_FILES = {
    "test_docs.py",
    "test_every_task.py",
    "deep/test_deep.py",
    "engine/test_gpu_compiles.py",
    "engine/test_triton.py",
    "models/test_contract.py",
    "monitor/test_periods.py",
    "release/test_release.py",
    "sources/test_sources.py",
    "stein/test_check.py",
    "twosample/test_compare.py",
    "twosample/test_given.py",
    "twosample/test_groups.py",
    "twosample/test_inferred_design.py",
    "twosample/test_scale.py",
}


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which is kept outside the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder


@pytest.fixture
def compiled(monkeypatch):
    """Give small jobs the compiled loops of large ones, which are quicker where a test runs hundreds."""
    monkeypatch.setattr("discrepant._engine.jit._SMALL_ROWS", 0)


@pytest.fixture
def cli():
    """Run a command in this process. The result has `exit_code`, `stdout` and `stderr`."""
    from click.testing import CliRunner

    from discrepant._cli import app

    return lambda *words, **options: CliRunner().invoke(
        app, [str(word) for word in words], catch_exceptions=False, **options
    )


@pytest.fixture
def python():
    """Run a program in a new interpreter, and return the finished process."""
    return lambda program, **options: subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=200, **options
    )


@pytest.fixture
def gpu(monkeypatch):
    """The device on which Triton runs: a GPU, or else the CPU under Triton's interpreter."""
    torch = pytest.importorskip("torch")
    if find_spec("triton") is None:
        pytest.skip("Triton is not installed")
    if torch.cuda.is_available():
        return "cuda"
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    return "cpu"


def pytest_configure(config):
    """xdist would start with the files that have the most tests, and a long file may have only one."""
    config.option.loadscopereorder = False


def pytest_collection_modifyitems(items):
    long_files = {Path(__file__).parent / name for name in LONG_FILES}
    items.sort(key=lambda item: item.path not in long_files)


def pytest_collection_finish():
    """Triton chooses its interpreter once, when it is imported, and `torch.compile` may import it first."""
    torch = sys.modules.get("torch")
    if torch is not None and find_spec("triton") is not None and not torch.cuda.is_available():
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TRITON_INTERPRET", "1")
            import_module("triton")


def pytest_make_parametrize_id(val):
    """Archives hold the time of their making, and workers that name a test differently refuse to run."""
    return "bytes" if isinstance(val, bytes) else None
