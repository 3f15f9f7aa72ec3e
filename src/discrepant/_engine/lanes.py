"""Arithmetic on several floats at once, for compiled loops whose sums must stay in registers.

LLVM vectorises only an innermost loop, whose results then pass through memory at every step. A value here is
a run of neighbouring floats, its lanes, which fills a few vector registers on any processor. Where two values
are combined, the second may be a plain number.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from .jit import compiled, intrinsic
from .plain_loops import LEAST_SQUARE, MOST_HALVINGS

_CACHE_LINE = 64  # bytes
_FUSED = ("contract",)


@cache
def _type_of(dtype: Any) -> Any:
    """Return Numba's type for lanes of `dtype`. Seven values of this width fit in the registers."""
    from llvmlite import ir
    from numba import extending, types
    from numba.core.registry import cpu_target

    *_, features = cpu_target.target_context.codegen().magic_tuple()  # as in the key of Numba's cache

    class Lanes(types.Type):
        bitwidth = dtype.bitwidth
        count = (2048 if "+avx512f" in features else 512) // bitwidth

    @extending.register_model(Lanes)
    class Model(extending.models.PrimitiveModel):
        def __init__(self, manager: Any, lanes: Any) -> None:
            vector = ir.VectorType(manager.lookup(dtype).get_value_type(), lanes.count)
            super().__init__(manager, lanes, vector)

    lanes = Lanes(f"lanes of {dtype}")
    lanes.dtype = dtype
    return lanes


def _spread(builder: Any, number: Any, count: int) -> Any:
    from llvmlite import ir

    one = builder.insert_element(ir.VectorType(number.type, count)(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), count)(None))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, lanes: Any) -> Any:
    if kind == lanes:
        return value
    return _spread(builder, context.cast(builder, value, kind, lanes.dtype), lanes.count)


def _call(builder: Any, name: str, result: Any, *arguments: Any, flags: tuple[str, ...] = ()) -> Any:
    """Call one of LLVM's own functions. Its name ends in the type of its last vector."""
    from llvmlite import ir
    from numba.core.cgutils import get_or_insert_function

    types = [argument.type for argument in arguments]
    vector = next(kind for kind in reversed(types) if isinstance(kind, ir.VectorType))
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    function = get_or_insert_function(builder.module, ir.FunctionType(result, types), name)
    return builder.call(function, arguments, fastmath=flags)


def _operation(result: Any, kinds: tuple[Any, ...], build: Callable[..., Any]) -> Any:
    """Return the signature and the code of `build(builder, *lanes)`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = zip(arguments, signature.args, strict=True)
        return build(builder, *(_as_lanes(context, builder, *value, kinds[0]) for value in values))

    return result(*kinds), generate


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    from numba.core import cgutils

    kind = signature.args[0]
    array, index = context.make_array(kind)(context, builder, arguments[0]), arguments[1]
    first = cgutils.get_item_pointer(context, builder, kind, array, cgutils.unpack_tuple(builder, index))
    return builder.bitcast(first, context.get_value_type(_type_of(kind.dtype)).as_pointer())


@intrinsic
def use_widest_vectors(context: Any) -> Any:
    """Let the calling loop use AVX-512, which LLVM otherwise avoids. It saves a quarter of the time."""
    from numba import types

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # llvmlite's own `add` admits only attributes without a value.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return types.none(), generate


@intrinsic
def width(context: Any, array: Any) -> Any:
    """The number of lanes for this array's type of float."""
    from numba import types

    count = _type_of(array.dtype).count
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@compiled
def room_for(count: int, like: np.ndarray) -> np.ndarray:
    """Return room for so many values, as [value, lane]. None straddles a line of the cache."""
    size = count * width(like)
    room = np.zeros(size + _CACHE_LINE, like.dtype)
    start = -np.int64(room.ctypes.data) % _CACHE_LINE // like.itemsize
    return room[start : start + size].reshape(count, width(like))


@intrinsic
def zero(context: Any, like: Any) -> Any:
    lanes = _type_of(like.dtype)
    return lanes(like), lambda context, *_: context.get_value_type(lanes)(0)


@intrinsic
def load(context: Any, array: Any, index: Any) -> Any:
    """The values from a tuple `index` on, along the last axis. The array must hold them all."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments), align=4)

    return (_type_of(array.dtype)(array, index), generate) if array.layout == "C" else None


@intrinsic
def store(context: Any, array: Any, index: Any, lanes: Any) -> Any:
    from numba import types

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments), align=4)
        return context.get_dummy_value()

    return (types.none(array, index, lanes), generate) if array.layout == "C" else None


@intrinsic
def add_to(context: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Add the lanes to an array from `index` on. Its floats may be longer than theirs."""
    from llvmlite import ir
    from numba import types

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_value_type(array.dtype), lanes.count)
        place = builder.bitcast(_pointer(context, builder, signature, arguments), vector.as_pointer())
        added = builder.fadd(builder.load(place, align=4), builder.fpext(arguments[2], vector))
        builder.store(added, place, align=4)
        return context.get_dummy_value()

    return (types.none(array, index, lanes), generate) if array.layout == "C" else None


@intrinsic
def plus(context: Any, a: Any, b: Any) -> Any:
    return _operation(a, (a, b), lambda builder, a, b: builder.fadd(a, b, flags=_FUSED))


@intrinsic
def times(context: Any, a: Any, b: Any) -> Any:
    return _operation(a, (a, b), lambda builder, a, b: builder.fmul(a, b, flags=_FUSED))


@intrinsic
def kept_where_at_least(context: Any, values: Any, a: Any, b: Any) -> Any:
    """`values` where a >= b, and 0 elsewhere."""

    def build(builder: Any, values: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">=", a, b), values, values.type(0))

    return _operation(values, (values, a, b), build)


@intrinsic
def total(context: Any, a: Any) -> Any:
    def build(builder: Any, a: Any) -> Any:
        real = a.type.element
        return _call(builder, "vector.reduce.fadd", real, real(-0.0), a, flags=("reassoc", "nsz"))

    return _operation(a.dtype, (a,), build)


@intrinsic
def least(context: Any, a: Any) -> Any:
    def build(builder: Any, a: Any) -> Any:
        return _call(builder, "vector.reduce.fmin", a.type.element, a, flags=("nnan", "nsz"))

    return _operation(a.dtype, (a,), build)


@intrinsic
def first_equal(context: Any, a: Any, b: Any) -> Any:
    """The first lane in which a == b, or else the number of lanes."""
    from llvmlite import ir
    from numba import types

    def build(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("==", a, b), ir.IntType(a.type.count))
        return builder.zext(builder.cttz(bits, ir.IntType(1)(0)), ir.IntType(64))

    return _operation(types.int64, (a, b), build)


@intrinsic
def fourth_power(context: Any, a: Any) -> Any:
    """Results stop short of the denormals, which would slow every later operation."""

    def build(builder: Any, a: Any) -> Any:
        square = builder.fadd(builder.fmul(a, a, flags=_FUSED), a.type(LEAST_SQUARE), flags=_FUSED)
        return builder.fmul(square, square, flags=_FUSED)

    return _operation(a, (a,), build)


def _exp2_coefficients(degree: int) -> list[float]:
    """Return a near-minimax polynomial for 2^f on [-1/2, 1/2], highest power first. It is 1 at 0."""
    nodes = np.cos(np.pi * (np.arange(degree) + 0.5) / degree) / 2
    slopes = np.linalg.solve(np.vander(nodes), np.expm1(nodes * math.log(2)) / nodes)
    return [*slopes.tolist(), 1.0]


@intrinsic
def half_power(context: Any, t: Any) -> Any:
    """2^-|t|. Results stop at 2^-100, short of the denormals."""
    from llvmlite import ir

    whole = ir.VectorType(ir.IntType(t.bitwidth), t.count)
    degree, fraction_bits, bias = (6, 23, 127) if t.bitwidth == 32 else (12, 52, 1023)

    def build(builder: Any, t: Any) -> Any:
        real = t.type
        size, limit = _call(builder, "fabs", real, t), real(MOST_HALVINGS)
        power = builder.select(builder.fcmp_ordered("<", size, limit), size, limit)
        # Adding this constant rounds to a whole number and leaves it, biased, in the lowest bits.
        magic = real(2.0**fraction_bits + bias)
        # Any flag of our own keeps Numba from adding the one that would simplify the trick away.
        strict = ("nsz",)
        shifted = builder.fsub(magic, power, flags=strict)
        rest = builder.fsub(builder.fsub(magic, shifted, flags=strict), power, flags=strict)
        first, *others = _exp2_coefficients(degree)
        value = real(first)
        for coefficient in others:
            value = builder.fadd(builder.fmul(value, rest, flags=_FUSED), real(coefficient), flags=_FUSED)
        scale = builder.shl(builder.bitcast(shifted, whole), whole(fraction_bits))
        return builder.fmul(value, builder.bitcast(scale, real), flags=_FUSED)

    return _operation(t, (t,), build)
