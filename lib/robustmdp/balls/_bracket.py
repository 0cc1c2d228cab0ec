"""Maximization of a concave dual function, smooth or not, over one multiplier in [0, 1].

Each probe of the function comes with a distribution that minimizes the Lagrangian, and the function's slope is that
distribution's constraint violation. The violations at the two ends of a bracket have opposite signs, so one mixture of
the two distributions satisfies the constraint exactly. The mixture's primal value is the value at which the two
tangents intersect. The search ends when the dual value of a probe reaches it.
"""

import math
from typing import Any, NamedTuple

from .._jit import inline
from .._types import EPSILON

# The duality gap at which a bracket is closed.
GAP_TOLERANCE = 2 * EPSILON
# After this many iterations, a bisection replaces the caller's candidate in every BISECTION_PERIOD iterations.
MAX_UNGUARDED_ITERATIONS = 12
BISECTION_PERIOD = 3
# A secant step needs a residual that changed sign, or fell to this fraction of the previous one.
SECANT_CONTRACTION = 0.7


class Probe(NamedTuple):
    """The dual function at `x`. An end of the bracket that is not yet evaluated has value -∞ and an infinite slope."""

    x: float
    value: float
    slope: float
    primal: Any  # The caller's description of the minimizing distribution.


@inline
def compute_mixture_weights(low: Probe, high: Probe) -> tuple[float, float]:
    """Return the weights under which the slopes of `low` and `high` average to 0."""
    if low.slope == 0:
        return 1.0, 0.0
    if high.slope == 0:
        return 0.0, 1.0
    return 1 / (1 - low.slope / high.slope), 1 / (1 - high.slope / low.slope)


@inline
def is_bracket_closed(low: Probe, high: Probe) -> bool:
    """Return whether the duality gap is within GAP_TOLERANCE."""
    if low.slope == 0 or high.slope == 0 or low.x == high.x:
        return True
    if min(low.value, high.value) == -math.inf:
        return False
    low_weight, high_weight = compute_mixture_weights(low, high)
    worse_end_weight = low_weight if low.value < high.value else high_weight
    gap_at_equal_values = (high.x - low.x) / (1 / low.slope - 1 / high.slope)
    return gap_at_equal_values - worse_end_weight * abs(high.value - low.value) <= GAP_TOLERANCE


@inline
def select_next_point(low: Probe, high: Probe, last: Probe, candidate: float, midpoint: float, iteration: int) -> float:
    """Return `candidate` if it is in the bracket, and otherwise the tangents' intersection or `midpoint`."""
    is_bisection_due = iteration % BISECTION_PERIOD == 0
    if not low.x < candidate < high.x or (iteration > MAX_UNGUARDED_ITERATIONS and is_bisection_due):
        if low.value == -math.inf:
            return low.x
        if high.value == -math.inf:
            return high.x
        intersection = low.x + (high.value - low.value - high.slope * (high.x - low.x)) / (low.slope - high.slope)
        candidate = midpoint if is_bisection_due else intersection
    # Shorter steps could converge to the maximum from one side, and never close the bracket.
    min_step = max(GAP_TOLERANCE / abs(last.slope) / 2, EPSILON * last.x)
    if abs(candidate - last.x) < min_step:
        candidate = last.x + math.copysign(min_step, last.slope)
    return candidate if low.x < candidate < high.x else midpoint


@inline
def compute_secant_root(x: float, residual: float, previous_x: float, previous_residual: float) -> float:
    """Return the root of the line through two points, or NaN if the residual has improved too little."""
    has_improved = abs(residual) < SECANT_CONTRACTION * abs(previous_residual) or residual * previous_residual < 0
    if not has_improved or math.isinf(previous_residual):
        return math.nan
    return x - residual * (x - previous_x) / (residual - previous_residual)
