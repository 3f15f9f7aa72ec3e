"""The Triton programs compile for real GPUs, and their widest tiles fit, on a machine that has none.

The interpreter accepts code that the compiler refuses. So its launches are recorded, and then compiled.
"""

import inspect
import json

import numpy as np
import pytest

import discrepant as dt

torch = pytest.importorskip("torch")
pytestmark = [
    pytest.mark.skipif(torch.cuda.is_available(), reason="the other tests compile them on this GPU"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]

SHARED_BYTES = {86: 101_376, 90: 232_448}
POINTERS = {"float16": "*fp16", "float32": "*fp32", "float64": "*fp64", "int32": "*i32", "int64": "*i64"}
COMPILE = """
import importlib, json, sys, triton
from triton.backends.compiler import GPUTarget

for capability, (module, name, types, constants, options) in json.load(sys.stdin):
    aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(types.values()) if kind[0] == "*"}
    program = getattr(importlib.import_module(module), name)
    source = triton.compiler.ASTSource(program, types, constants, aligned)
    print(triton.compile(source, GPUTarget("cuda", capability, 32), options).metadata.shared)
"""


def described(executor, arguments, options):
    parameters = inspect.signature(executor.fn).parameters
    types, constants = {}, {}
    for name, value in zip(parameters, arguments, strict=True):
        if name in executor.constexprs:
            types[name], constants[name] = "constexpr", value
        else:
            types[name] = POINTERS[str(value.dtype)[6:]] if torch.is_tensor(value) else "i32"
    options = {name: value for name, value in options.items() if name != "warmup"}
    return json.dumps([executor.fn.__module__, executor.fn.__name__, types, constants, options])


def launch_every_program():
    from discrepant._engine.backends.triton.points import DevicePoints
    from discrepant._engine.backends.triton.stein import TritonSteinTiles
    from discrepant._engine.backends.triton.tiles import TritonTiles

    x, y = torch.randn(2, 8, 192, generator=torch.Generator().manual_seed(0))
    dt.mmd2(x, y, device="gpu")
    dt.mmd2(x, y, kernel=dt.kernels.Laplace(20), device="gpu")
    dt.mmd_loss(x.clone().requires_grad_(), y, kernel=dt.kernels.Gaussian(20)).backward()
    rounded = TritonTiles(dt.kernels.Gaussian(20), DevicePoints(x), slack=1.0, sizes=(10**6, 10**6))
    for tiles in (rounded, TritonSteinTiles(x.double(), -x.double(), np.array([20.0]))):
        next(tiles.row_sums(slice(0, 8), torch.tensor([0, 8], dtype=torch.int32)))


def test_the_programs_compile_and_fit_in_shared_memory(gpu, python, monkeypatch, tmp_path):
    from triton.runtime.interpreter import GridExecutor

    launch, capabilities = GridExecutor.__call__, {}

    def recorded(executor, *arguments, **options):
        capabilities.setdefault(described(executor, arguments, options), capability)
        return launch(executor, *arguments, **options)

    monkeypatch.setattr(GridExecutor, "__call__", recorded)
    monkeypatch.setattr("discrepant._engine.backends.triton.median.MEDIAN_ROWS", 8)
    for capability in SHARED_BYTES:  # A launch that both share is compiled for the smaller one.
        for module in ("tiles", "loss"):
            roomy = capability == 90
            monkeypatch.setattr(f"discrepant._engine.backends.triton.{module}.is_roomy", lambda _, r=roomy: r)
        launch_every_program()
    launches = [(capability, json.loads(text)) for text, capability in capabilities.items()]
    names = {"_split", "_row_sums", "_add_by_unit", "_hashes", "_squared_distances", "_pulls"}
    assert {name for _, (_, name, *_) in launches} == names

    monkeypatch.delenv("TRITON_INTERPRET")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    done = python(COMPILE, input=json.dumps(launches))
    assert done.returncode == 0, done.stderr
    for (capability, program), needed in zip(launches, done.stdout.split(), strict=True):
        assert int(needed) <= SHARED_BYTES[capability], program
