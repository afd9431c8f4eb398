"""Explicit vectors for compiled code: a Numba type over LLVM's vectors, with loads, stores and arithmetic.

A vector spans several hardware registers, so one line of source keeps several pipelines busy. Wherever
an operation takes vectors, all operands but one may be scalars, which are broadcast. A wide vector is
for loops that hold only one at a time, and spreads their scalar work over more lanes.

Of the elementary functions, exp2 and log2 are good to a few units in the last place.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import DTypeLike

from mercer.compute.first_use import stands_in_for
from mercer.compute.jit import vector_registers

_BITS, _REGISTERS = vector_registers()
# An eighth of the register file: a tile's six accumulators and one operand then fit without spilling.
VECTOR_BYTES = _BITS // 8 * (_REGISTERS // 8)
WIDE_BYTES = min(256, 4 * VECTOR_BYTES)  # half the register file at most; any wider, and panels outgrow the cache
_operation: Callable[[Any], Any] = intrinsic  # a caller does not pass the first argument, which mypy cannot know


def lane_count(dtype: DTypeLike) -> int:
    """Elements in one vector."""
    return VECTOR_BYTES // np.dtype(dtype).itemsize


def wide_lane_count(dtype: DTypeLike) -> int:
    """Elements in one wide vector."""
    return WIDE_BYTES // np.dtype(dtype).itemsize


def padded(count: int, dtype: DTypeLike) -> int:
    """`count` rounded up to whole vectors, as the stride of a matrix.

    Rows that lie a multiple of 2 kB apart would all compete for the same few places in the cache.
    """
    count += -count % lane_count(dtype)
    return count + lane_count(dtype) * (count * np.dtype(dtype).itemsize % 2048 == 0)


class Vector(types.Type):
    """Numba's type for so many bytes of float32 or float64."""

    def __init__(self, dtype: Any, size: int = VECTOR_BYTES) -> None:
        self.dtype, self.count = dtype, size * 8 // dtype.bitwidth
        super().__init__(name=f"Vector({dtype}, {self.count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


# Building blocks for LLVM code.


def constant(like: Any, value: float) -> Any:
    """An LLVM vector of the type `like`, with `value` in every lane."""
    return ir.Constant(like, [value] * like.count)


def call_llvm(builder: Any, name: str, *operands: Any, returns: Any = None) -> Any:
    """Call one of LLVM's intrinsics that are overloaded on a vector type."""
    vector = operands[-1].type
    kind = ir.FunctionType(returns or vector, [operand.type for operand in operands])
    suffix = f"v{vector.count}f{32 if vector.element == ir.FloatType() else 64}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}"), operands)


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, vector: Any) -> Any:
    if isinstance(kind, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, vector.dtype), cgutils.int32_t(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(cgutils.int32_t, vector.count), None))


def _address(context: Any, builder: Any, signature: Any, values: Sequence[Any], count: int) -> Any:
    """A pointer to `count` elements from `array[index]`. It honours NUMBA_BOUNDSCHECK."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        for end in (index, builder.add(index, index.type(count - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    element = context.get_value_type(signature.args[0].dtype)
    return builder.bitcast(builder.gep(array.data, [index]), ir.VectorType(element, count).as_pointer())


def lanewise(emit: Callable[..., Any], name: Any = None) -> Any:
    """Turn `emit(builder, *vectors)`, which writes LLVM code, into a function for compiled code."""

    def placeholder(*operands: Any) -> Any:
        raise TypeError("vector operations exist only in compiled code")

    def result(*kinds: Any) -> Any:
        return next((kind for kind in kinds if isinstance(kind, Vector)), None)

    def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_broadcast(context, builder, *pair, signature.return_type) for pair in pairs))

    typers = (
        lambda a: result(a),
        lambda a, b: result(a, b),
        lambda a, b, c: result(a, b, c),
        lambda a, b, c, d: result(a, b, c, d),
    )
    function = name or placeholder
    type_callable(function)(lambda context: typers[emit.__code__.co_argcount - 2])
    if name is None:
        lower_builtin(function, types.VarArg(types.Any))(lower)
    else:
        for pair in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(function, *pair)(lower)
    return function


# Arithmetic.

lanewise(lambda builder, a, b: builder.fadd(a, b), operator.add)
lanewise(lambda builder, a, b: builder.fsub(a, b), operator.sub)
lanewise(lambda builder, a, b: builder.fmul(a, b), operator.mul)
lanewise(lambda builder, a, b: builder.fdiv(a, b), operator.truediv)
fma = lanewise(lambda builder, a, b, c: call_llvm(builder, "fmuladd", a, b, c))
sqrt = lanewise(lambda builder, a: call_llvm(builder, "sqrt", a))
absolute = lanewise(lambda builder, a: call_llvm(builder, "fabs", a))
# if_greater(a, b, x, y) is x where a > b, and y elsewhere. All three give their last operand for NaN.
if_greater = lanewise(lambda builder, a, b, x, y: builder.select(builder.fcmp_ordered(">", a, b), x, y))
maximum = lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
minimum = lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


# Memory, and moves between scalars and vectors. Arrays are contiguous and indexed as if flat.


def _operations_of_size(size: int) -> tuple[Any, Any, Any]:
    def lanes(typing: Any, array: Any) -> Any:
        """Elements in a vector of the array's type: a constant."""
        count = Vector(array.dtype, size).count
        return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)

    def splat(typing: Any, array: Any, value: Any) -> Any:
        """A vector of the array's type, with `value` in every lane."""
        vector = Vector(array.dtype, size)

        def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
            return _broadcast(context, builder, values[1], signature.args[1], vector)

        return vector(array, value), lower

    def load(typing: Any, array: Any, index: Any) -> Any:
        """The vector that starts at `array[index]`."""
        vector = Vector(array.dtype, size)

        def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
            return builder.load(_address(context, builder, signature, values, vector.count), align=4)

        return vector(array, index), lower

    return _operation(lanes), _operation(splat), _operation(load)


lanes, splat, load = _operations_of_size(VECTOR_BYTES)
wide_lanes, wide_splat, wide_load = _operations_of_size(WIDE_BYTES)


@_operation
def lane_numbers(typing: Any, array: Any) -> Any:
    """The vector 0, 1, 2, ... of the array's type."""
    vector = Vector(array.dtype)
    numbers = [float(lane) for lane in range(vector.count)]
    return vector(array), lambda context, *_: ir.Constant(context.get_value_type(vector), numbers)


@_operation
def item(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]`, without the test for a negative index."""

    def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        pointer = _address(context, builder, signature, values, 1)
        return builder.load(builder.bitcast(pointer, context.get_value_type(array.dtype).as_pointer()))

    return array.dtype(array, index), lower


stands_in_for(item)(lambda array, index: array.flat[index])


@_operation
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write the vector from `array[index]` on."""

    def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> None:
        builder.store(values[2], _address(context, builder, signature, values, vector.count), align=4)

    return (types.void(array, index, vector), lower) if array.dtype == vector.dtype else None


@_operation
def add_to(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Add the vector to a float64 array from `array[index]` on, widening it if it is float32."""

    def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> None:
        pointer = _address(context, builder, signature, values, vector.count)
        sums = builder.load(pointer, align=8)
        term = values[2] if vector.dtype == types.float64 else builder.fpext(values[2], sums.type)
        builder.store(builder.fadd(sums, term), pointer, align=8)

    return (types.void(array, index, vector), lower) if array.dtype == types.float64 else None


@_operation
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring `array[index]` into the second-level cache. Any index is safe."""

    def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        pointer = builder.gep(data, [context.cast(builder, values[1], index, types.intp)])
        operands = [builder.bitcast(pointer, cgutils.voidptr_t), *map(cgutils.int32_t, (0, 2, 1))]
        kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), operands)

    return types.void(array, index), lower


@_operation
def square_side(typing: Any, array: Any) -> Any:
    """Elements in one hardware register: a constant."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, _BITS // array.dtype.bitwidth)


@_operation
def transpose_square(
    typing: Any, array: Any, index: Any, stride: Any, out: Any, out_index: Any, out_stride: Any
) -> Any:
    """Copy a square of `square_side` rows, which lie `stride` apart from `array[index]` on, to `out`, transposed."""
    side = _BITS // array.dtype.bitwidth

    def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> None:
        def addresses(first: int) -> list[Any]:
            place, (data, start, step) = types.void(*signature.args[first : first + 2]), values[first : first + 3]
            starts = (builder.add(start, builder.mul(step, step.type(k))) for k in range(side))
            return [_address(context, builder, place, (data, at), side) for at in starts]

        rows = [builder.load(pointer, align=4) for pointer in addresses(0)]
        for bit in (1 << power for power in range(side.bit_length() - 1)):  # swap this bit of the row and the column
            low = [side + k - bit if k & bit else k for k in range(side)]
            picks = [ir.Constant(ir.VectorType(cgutils.int32_t, side), [k + up for k in low]) for up in (0, bit)]
            rows = [builder.shuffle_vector(rows[k & ~bit], rows[k | bit], picks[k & bit > 0]) for k in range(side)]
        for row, pointer in zip(rows, addresses(3), strict=True):
            builder.store(row, pointer, align=4)

    return types.void(array, types.intp, types.intp, out, types.intp, types.intp), lower


@_operation
def largest(typing: Any, vector: Any) -> Any:
    """The largest lane. No lane may be NaN."""

    def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        result = call_llvm(builder, "vector.reduce.fmax", values[0], returns=values[0].type.element)
        result.fastmath.add("nnan")
        return result

    return vector.dtype(vector), lower


@_operation
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, by halves."""

    def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        sums = values[0]
        while (half := sums.type.count // 2) > 0:
            picks = (ir.Constant(ir.VectorType(cgutils.int32_t, half), list(range(k, k + half))) for k in (0, half))
            sums = builder.fadd(*(builder.shuffle_vector(sums, sums, pick) for pick in picks))
        return builder.extract_element(sums, cgutils.int32_t(0))

    return vector.dtype(vector), lower


@_operation
def choose(typing: Any, condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b` for two float64 numbers, with no branch for the processor to guess."""

    def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        bits = ir.IntType(64)
        chosen = builder.select(values[0], *(builder.bitcast(value, bits) for value in values[1:]))
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return builder.bitcast(chosen, values[1].type)

    return types.float64(types.boolean, types.float64, types.float64), lower


stands_in_for(choose)(lambda condition, a, b: a if condition else b)


@_operation
def take_ticket(typing: Any, counter: Any) -> Any:
    """`counter[0]`, which is then raised by one, atomically. Threads share out work with it."""

    def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        pointer = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", pointer, context.get_constant(counter.dtype, 1), "monotonic")

    return counter.dtype(counter), lower


LOG2_E = math.log2(math.e)


class _Format(NamedTuple):
    bits: int
    mantissa_bits: int
    exp_degree: int  # of a polynomial that gives 2^f on |f| <= 1/2 to two units in the last place
    log_terms: int  # of the series of atanh(s) that reaches full precision on |s| <= 3 - 2√2
    floor: float  # the least exponent; products of such a value with coefficients are still not subnormal


_FLOAT32 = _Format(32, 23, exp_degree=5, log_terms=5, floor=-80.0)
_FLOAT64 = _Format(64, 52, exp_degree=11, log_terms=10, floor=-700.0)


def _format(x: Any) -> tuple[_Format, Any]:
    """The format of an LLVM vector, and the integer vector type of the same size."""
    form = _FLOAT32 if x.type.element == ir.FloatType() else _FLOAT64
    return form, ir.VectorType(ir.IntType(form.bits), x.type.count)


def _polynomial(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    """By Horner's scheme in x², on pairs of terms: in x it would be one long chain, each step waiting for the last."""
    terms, square = [constant(x.type, coefficient) for coefficient in coefficients], builder.fmul(x, x)
    pairs = [call_llvm(builder, "fmuladd", odd, x, even) for even, odd in zip(terms[::2], terms[1::2], strict=False)]
    *pairs, value = pairs + terms[2 * len(pairs) :]
    for pair in reversed(pairs):
        value = call_llvm(builder, "fmuladd", value, square, pair)
    return value


def _exp2_coefficients(degree: int) -> list[float]:
    """The Taylor series, with its later terms replaced by their Chebyshev approximation. It is exactly 1 at 0."""
    series = np.array([math.log(2) ** k / math.factorial(k) for k in range(degree + 6)])
    tail = Polynomial(np.where(np.arange(len(series)) > degree, series, 0.0)[1:])
    kept = tail.convert([-0.5, 0.5], Chebyshev).cutdeg(degree - 1).convert(kind=Polynomial)
    return [1.0, *(series[1 : degree + 1] + kept.coef).tolist()]


@lanewise
def exp2(builder: Any, x: Any) -> Any:
    """2^x, where that does not overflow. Exponents under the format's floor, and NaN, count as the floor."""
    form, integers = _format(x)
    floor = constant(x.type, form.floor)
    x = builder.select(builder.fcmp_ordered(">", x, floor), x, floor)
    # Adding 1.5 × 2^mantissa rounds x to an integer, and leaves that integer in the low bits.
    rounder = constant(x.type, 1.5 * 2.0**form.mantissa_bits)
    whole = builder.fadd(x, rounder)
    fraction = builder.fsub(x, builder.fsub(whole, rounder))
    mantissa = builder.bitcast(_polynomial(builder, fraction, _exp2_coefficients(form.exp_degree)), integers)
    exponent = builder.shl(builder.bitcast(whole, integers), constant(integers, form.mantissa_bits))
    return builder.bitcast(builder.add(mantissa, exponent), x.type)


@lanewise
def approximate_inverse_root(builder: Any, x: Any) -> Any:
    """1/√x to within 4%, for normal x > 0, by halving the exponent: a division takes ten times as long."""
    form, integers = _format(x)
    bias = (1 << (form.bits - form.mantissa_bits - 2)) - 1
    half = builder.lshr(builder.bitcast(x, integers), constant(integers, 1))
    origin = int(1.5 * (bias - 0.045) * 2**form.mantissa_bits)  # 0.045 centres the error of log₂(1 + m) ≈ m
    return builder.bitcast(builder.sub(constant(integers, origin), half), x.type)


@lanewise
def log2(builder: Any, x: Any) -> Any:
    """log₂ x for normal x > 0. Zero gives a finite value, so that x·log₂ x is 0 there."""
    form, integers = _format(x)
    bits, shift = builder.bitcast(x, integers), constant(integers, form.mantissa_bits)
    # x = m·2^e with m in [√½, √2), and log m = 2 atanh((m - 1)/(m + 1)).
    exponent = builder.ashr(builder.sub(bits, builder.bitcast(constant(x.type, math.sqrt(0.5)), integers)), shift)
    m, one = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), x.type), constant(x.type, 1.0)
    s = builder.fdiv(builder.fsub(m, one), builder.fadd(m, one))
    series = _polynomial(builder, builder.fmul(s, s), [2 * LOG2_E / (2 * k + 1) for k in range(form.log_terms)])
    return call_llvm(builder, "fmuladd", s, series, builder.sitofp(exponent, x.type))
