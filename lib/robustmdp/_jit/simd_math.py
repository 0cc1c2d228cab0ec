"""The exponential and the logarithm on lanes, each accurate to a few units in the last place."""

import math

from .compiler import inline
from .simd import Lanes, build_power_of_two, extract_exponent, where

# log 2 in two parts. The product of the high part with an exponent is exact.
_LOG_2_HIGH = 6.93147180369123816490e-01
_LOG_2_LOW = 1.90821492927058770002e-10
# Adding and then subtracting this rounds to the nearest integer.
_ROUNDING_OFFSET = 1.5 * 2.0**52
# Intermediate results are scaled by 2**128, so that subnormal numbers have a valid exponent field.
_EXPONENT_SHIFT = 128
_SCALE_UP = 2.0**_EXPONENT_SHIFT
_SCALE_DOWN = 2.0**-_EXPONENT_SHIFT
# exp underflows to 0 above the lower limit, and its scaled result stays finite up to the upper one.
_MIN_EXP_ARGUMENT = -760
_MAX_EXP_ARGUMENT = 600

# The Taylor coefficients of (exp(x) - 1 - x) / x² in x, and of 2 atanh(s) / s in s².
_EXP_COEFFICIENTS = tuple((1 / math.factorial(k), 1 / math.factorial(k + 1)) for k in range(12, 0, -2))
_LOG_COEFFICIENTS = tuple((2 / k, 2 / (k + 2)) for k in range(21, 0, -4))


@inline
def _evaluate_polynomial(coefficients: tuple[tuple[float, float], ...], x: Lanes) -> Lanes:
    """Apply Horner's rule to pairs of coefficients, highest pair first, which halves the dependency chain."""
    square = x * x
    result = coefficients[0][0] + coefficients[0][1] * x
    for i in range(1, len(coefficients)):
        result = result * square + (coefficients[i][0] + coefficients[i][1] * x)
    return result


@inline
def exp_and_expm1(x: Lanes) -> tuple[Lanes, Lanes]:
    """Return exp(x) and exp(x) - 1. An `x` above 600 is treated as 600."""
    x = min(max(x, _MIN_EXP_ARGUMENT), _MAX_EXP_ARGUMENT)
    exponent = (x * (1 / math.log(2)) + _ROUNDING_OFFSET) - _ROUNDING_OFFSET
    remainder = x - exponent * _LOG_2_HIGH - exponent * _LOG_2_LOW
    remainder_expm1 = remainder + remainder * remainder * _evaluate_polynomial(_EXP_COEFFICIENTS, remainder)
    scale = build_power_of_two(exponent + _EXPONENT_SHIFT) * _SCALE_DOWN
    return scale + scale * remainder_expm1, (scale - 1) + scale * remainder_expm1


@inline
def log(x: Lanes, x_minus_one: Lanes) -> Lanes:
    """Return log(x) for 0 < x < 2**800. Near 1 it uses `x_minus_one`, which the caller has to full precision."""
    scaled = x * _SCALE_UP
    exponent = extract_exponent(scaled * math.sqrt(2))
    mantissa_minus_one = where(exponent == _EXPONENT_SHIFT, x_minus_one, scaled * build_power_of_two(0 - exponent) - 1)
    # log(mantissa) = 2 atanh(s)
    s = mantissa_minus_one / (2 + mantissa_minus_one)
    return (exponent - _EXPONENT_SHIFT) * math.log(2) + s * _evaluate_polynomial(_LOG_COEFFICIENTS, s * s)
