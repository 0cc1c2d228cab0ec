"""Checks of input that several parts of the library share."""

import datetime
import numbers
import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._types import Floats

# Probabilities may miss a sum of 1 by this much, as single precision and six printed decimals do.
SUM_TOLERANCE = 5e-6
# A sum of n bounds on probabilities has a rounding error of at most n plus this many times EPSILON, counting the
# rounding of the bounds themselves.
BOUND_ROUNDING_TERMS = 2
# Double precision holds every whole number up to this one.
MAX_EXACT_COUNT = 2**53
DEFAULT_MEMORY_LIMIT_GB = 8
_NON_REAL_TYPES = (complex, np.complexfloating, datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)


def validate_integer(name: str, value: object, minimum: int = 1) -> int:
    """Return `value` as an int. A float is accepted if it is whole, so that `1e6` can be a count."""
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or not float(value).is_integer()
        or value < minimum
    ):
        raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}")
    return int(value)  # type: ignore[call-overload, no-any-return]


def validate_probability(name: str, value: float) -> float:
    """Return `value` as a float from 0 to 1."""
    if not isinstance(value, numbers.Real) or not 0 <= value <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, not {value!r}")
    return float(value)


def validate_optional_flag(name: str, value: object) -> bool | None:
    """Return `value` as a bool, or None."""
    if value is not None and not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True, False or None, not {value!r}")
    return None if value is None else bool(value)


def check_real_type(name: str, array: NDArray[Any]) -> None:
    """Reject durations, dates and complex numbers, which NumPy would cast to clock ticks or to their real parts."""
    item_types = set(map(type, array.flat)) if array.dtype == object else {array.dtype.type}
    for item_type in item_types:
        if issubclass(item_type, _NON_REAL_TYPES):
            raise ValueError(
                f"{name} holds values of type {item_type.__name__}, not real numbers. Convert them first, "
                "for example durations with .dt.total_seconds()"
            )


def validate_real_array(name: str, values: ArrayLike) -> Floats:
    """Return `values` in double precision."""
    requirement = f"{name} must be a number or a rectangular array of numbers"
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{requirement}: {error}") from None
    check_real_type(name, array)
    try:
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{requirement}: {error}") from None


def validate_finite_array(name: str, values: ArrayLike) -> Floats:
    """Return `values` in double precision, with no NaN or infinity."""
    array = validate_real_array(name, values)
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(array))[0].tolist()
        raise ValueError(f"{name}{index or ''} is {array[tuple(index)]}, but must be a finite number")
    return array


def normalize_distributions(name: str, values: ArrayLike) -> Floats:
    """Return `values` as probabilities that sum to exactly 1 along the last axis."""
    array = validate_finite_array(name, values)
    if array.ndim == 0 or array.shape[-1] == 0:
        raise ValueError(f"{name} must hold at least one probability")
    if (array < 0).any():
        index = np.argwhere(array < 0)[0].tolist()
        raise ValueError(f"{name}{index} is {array[tuple(index)]}, but a probability cannot be negative")
    totals = array.sum(axis=-1)
    if (abs(totals - 1) > SUM_TOLERANCE).any():
        index = np.argwhere(abs(totals - 1) > SUM_TOLERANCE)[0].tolist()
        raise ValueError(f"{name}{index or ''} sums to {totals[tuple(index)]:.9g}, not 1")
    normalized: Floats = array / totals[..., None]
    return normalized


def check_memory(size: float, job: str) -> None:
    """Reject a job whose tables need more bytes than the limit, before any of them is allocated."""
    limit = float(os.environ.get("ROBUSTMDP_MEMORY_GB", DEFAULT_MEMORY_LIMIT_GB))
    if size > limit * 1e9:
        raise ValueError(
            f"{job} needs about {size / 1e9:,.1f} GB, above the limit of {limit:g} GB "
            "(the environment variable ROBUSTMDP_MEMORY_GB sets it)"
        )
