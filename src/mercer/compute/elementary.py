"""Elementary functions on vectors. exp2 and log2 are good to a few units in the last place."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numpy.polynomial import Chebyshev, Polynomial

from mercer.compute.vectors import call_llvm, constant, lanewise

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
    """2^x for x <= 0. Exponents under the format's floor, and NaN, count as the floor."""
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
