"""The worst case among the distributions between a lower and an upper bound on each probability."""

from typing import NamedTuple

from .._jit import inline, inline_methods
from .._jit.simd import Lanes, broadcast_scalar, load, store, where
from .._types import EPSILON, Floats
from .._validation import BOUND_ROUNDING_TERMS
from ._quantile import find_threshold
from .batch import SIZE, VALUE, WARM_START


@inline_methods
class _NegatedBounds(NamedTuple):
    """An outcome above the threshold has its lower bound, and any other its upper. Negated, their sum decreases."""

    lower: Floats
    upper: Floats

    def load_weights(self, index: int) -> tuple[Lanes, Lanes]:
        return -1.0 * load(self.lower, index), -1.0 * load(self.upper, index)


@inline
def solve_box(lower: Floats, upper: Floats, z: Floats, metadata: Floats) -> None:
    """Overwrite `upper` with the worst distribution. Both bounds must be 0 past the end of a row.

    The outcomes below a threshold get their upper bounds, those above it their lower bounds, and those at it share the
    rest. Mass within rounding error of a bound is set to that bound, so that an outcome that can be removed gets 0.
    """
    rounding_error = EPSILON * (load(metadata, SIZE) + BOUND_ROUNDING_TERMS)
    lower_total = upper_total = broadcast_scalar(0)
    for i in range(len(z)):
        lower_total += load(lower, i)
        upper_total += load(upper, i)
    # This would be the threshold if the values were spread evenly.
    guess = where(upper_total > lower_total, min(max((1 - lower_total) / (upper_total - lower_total), 0), 1), 1)
    threshold, total, inclusive_total, _ = find_threshold(
        _NegatedBounds(lower, upper), z, metadata, rounding_error - 1, -1.0 * upper_total, -1.0 * lower_total, guess
    )

    # With the outcomes at the threshold on their upper bounds the mass is -total, and on their lower -inclusive_total.
    is_saturated = (0 - total <= 1 + rounding_error) | (total == inclusive_total)
    fraction = max(1 + inclusive_total, 0) / (inclusive_total - total)
    dual_value = threshold
    threshold_index = broadcast_scalar(0)
    for i in range(len(z)):
        lower_i = load(lower, i)
        upper_i = load(upper, i)
        z_i = load(z, i)
        partial_q = where(is_saturated, upper_i, lower_i + fraction * (upper_i - lower_i))
        q_i = where(z_i < threshold, upper_i, where(z_i > threshold, lower_i, min(partial_q, upper_i)))
        store(upper, i, q_i)
        dual_value += q_i * (z_i - threshold)
        threshold_index = where((z_i == threshold) & (threshold_index == 0), i + 1, threshold_index)
    store(metadata, VALUE, dual_value)
    store(metadata, WARM_START, threshold_index)
