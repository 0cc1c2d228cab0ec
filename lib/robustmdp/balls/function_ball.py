"""The ball of `Ball.from_function`, whose compiled solver calls a Python function for each row."""

import annotationlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._jit.python_callback import acquire_callback, call_with_vectors, pack_callback, release_callback
from .._types import Floats
from .._validation import SUM_TOLERANCE
from ._radius import Radius, RadiusLike
from .base import Ball, format_parameter
from .batch import BUDGET, SIZE, VALUE, Solver, solves

# A returned probability that is negative by at most this much is rounding error, and is set to 0.
NEGATIVE_TOLERANCE = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class FunctionBall(Ball):
    """A set that is defined by its worst distribution. `radius` is None if the function takes no radius."""

    worst_distribution: Callable[..., ArrayLike]
    leaves_support: bool = False
    is_monotone: bool = False
    _callback: Callable[[bytearray], None] = field(init=False)

    def __post_init__(self) -> None:
        has_radius = self.radius is not None
        if has_radius:
            super().__post_init__()
        _check_signature(self.worst_distribution, ("p", "v", "radius") if has_radius else ("p", "v"))
        for name, flag in (("leaves_support", self.leaves_support), ("monotone", self.is_monotone)):
            if not isinstance(flag, bool | np.bool_):
                raise ValueError(f"{name} must be True or False, not {flag!r}")
        object.__setattr__(self, "_callback", partial(_solve_row, self.worst_distribution, has_radius))

    @property
    def solver(self) -> Solver:
        return _solve_by_callback(pack_callback(self._callback))

    def budget(self) -> Radius:
        """Return the radius. Without one, any positive budget makes every row call the function."""
        return 1.0 if self.radius is None else super().budget()

    def with_radius(self, radius: RadiusLike) -> Self:
        if self.radius is None:
            raise ValueError(f"{self!r} has no radius to replace; pass radius= to Ball.from_function")
        return super().with_radius(radius)

    def __repr__(self) -> str:
        arguments = [format_parameter(self.worst_distribution)]
        if self.radius is not None:
            arguments.append(f"radius={self._format_radius()}")
        if self.leaves_support:
            arguments.append("leaves_support=True")
        if self.is_monotone:
            arguments.append("monotone=True")
        return f"Ball.from_function({', '.join(arguments)})"


@solves
def _solve_by_callback(
    parameters: Floats, p: Floats, z: Floats, q: Floats, metadata: Floats, lane_count: int, tolerance: float
) -> None:
    callback = acquire_callback(parameters)
    for lane in range(lane_count):
        size = int(metadata[SIZE, lane])
        call_with_vectors(callback, metadata[BUDGET, lane], p[:size, lane], z[:size, lane], q[:size, lane])
        value = 0.0
        for i in range(size):
            value += q[i, lane] * z[i, lane]
        metadata[VALUE, lane] = value
    release_callback(callback)


def _solve_row(worst_distribution: Callable[..., ArrayLike], has_radius: bool, buffer: bytearray) -> None:
    """Read one row from the buffer of `call_with_vectors`, and write its validated worst distribution there."""
    numbers = np.frombuffer(buffer)
    p, v, q = numbers[1:].reshape(3, -1)
    # The function gets copies, which it may modify or keep.
    if has_radius:
        result = worst_distribution(p.copy(), v.copy(), float(numbers[0]))
    else:
        result = worst_distribution(p.copy(), v.copy())
    try:
        q[:] = _validate_distribution(result, p, v)
    except ValueError as error:
        raise ValueError(
            f"worst_distribution={format_parameter(worst_distribution)} {error}. "
            f"It returned {result!r} for p={p} and v={v}"
        ) from None


def _validate_distribution(result: ArrayLike, p: Floats, v: Floats) -> Floats:
    """Return `result` normalized, or raise ValueError with the requirement that it violates."""
    q = np.asarray(result)
    if q.dtype.kind not in "biuf":
        raise ValueError("must return an array of real numbers")
    if q.shape != p.shape:
        raise ValueError(
            f"must return one probability for each outcome that it is given, shape {p.shape}, not shape {q.shape} "
            "(it is given outcomes of probability 0 only with leaves_support=True)"
        )
    if not np.isfinite(q).all():
        raise ValueError("must return finite probabilities")
    if q.min() < -NEGATIVE_TOLERANCE:
        raise ValueError("must not return a negative probability")
    distribution: Floats = np.maximum(q, 0.0, dtype=np.float64)
    total = distribution.sum()
    if abs(total - 1) > SUM_TOLERANCE:
        raise ValueError(f"must return probabilities that sum to 1, not {total:.9g}")
    distribution /= total
    # Planning starts from p as a member of the set, and would otherwise prune actions wrongly.
    if (distribution - p) @ v > SUM_TOLERANCE:
        raise ValueError("must minimize q @ v over a set that contains p, but q @ v is greater than p @ v")
    return distribution


def _check_signature(function: Callable[..., ArrayLike], parameter_names: tuple[str, ...]) -> None:
    requirement = f"worst_distribution must be a function of ({', '.join(parameter_names)})"
    if not callable(function):
        raise ValueError(f"{requirement}, not {function!r}")
    try:
        signature = inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
    except ValueError:
        return  # An extension function may have no signature.
    try:
        signature.bind(*parameter_names)
    except TypeError:
        raise ValueError(
            f"{requirement}, but {format_parameter(function)} takes ({', '.join(signature.parameters)}); "
            "it is given a radius exactly if radius= is passed to Ball.from_function"
        ) from None
