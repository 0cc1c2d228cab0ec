"""The search for a weighted quantile of each row's values, without sorting. The L1 ball and the intervals share it."""

from typing import Protocol

from .._jit import inline
from .._jit.simd import Lanes, any_lane, broadcast_scalar, load, where
from .._types import Floats
from .batch import SIZE, WARM_START

# In a row with more outcomes than this, the search interpolates instead of stepping to the adjacent value.
MAX_LINEAR_SEARCH_SIZE = 16
# From a warm start, the search takes this many steps to adjacent values before it interpolates.
WARM_START_STEPS = 2
# Every third interpolation is replaced by a bisection, which bounds the iteration count.
BISECTION_PERIOD = 3


class Weights(Protocol):
    """The weights of a batch's outcomes. An implementation is a NamedTuple with `inline_methods`."""

    def load_weights(self, index: int) -> tuple[Lanes, Lanes]:
        """Return an outcome's weight if it is above the threshold, and its weight, which is no greater, if below."""


@inline
def find_threshold(
    weights: Weights, z: Floats, metadata: Floats, target: Lanes, min_total: Lanes, max_total: Lanes, guess: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Find the threshold at which the total weight, a step function that does not increase, crosses `target`.

    `min_total` and `max_total` are the totals with every outcome below and with every outcome above. The search starts
    at the warm start, which is the 1-based index of an outcome, or if there is none at `guess`, which is from 0 to 1.

    Returns the threshold, the totals with the outcomes at it counted as below it and as above it, and the sum of those
    outcomes' weights above.
    """
    outcome_count = len(z)
    warm_start = load(metadata, WARM_START)
    threshold = guess
    for i in range(outcome_count):
        threshold = where(warm_start == i + 1, load(z, i), threshold)

    # The threshold is in [low, high], where the total falls from `max_total` to `min_total`.
    low = broadcast_scalar(0)
    high = broadcast_scalar(1)
    iteration = 0
    while True:
        total = inclusive_total = weight_at = next_lower = broadcast_scalar(0)
        next_higher = broadcast_scalar(1)
        for i in range(outcome_count):
            weight_above, weight_below = weights.load_weights(i)
            z_i = load(z, i)
            total += where(z_i > threshold, weight_above, weight_below)
            inclusive_total += where(z_i < threshold, weight_below, weight_above)
            weight_at += where(z_i == threshold, weight_above, 0)
            next_higher = min(next_higher, where(z_i > threshold, z_i, 1))
            next_lower = max(next_lower, where(z_i < threshold, z_i, 0))
        is_too_low = (total > target) & (threshold < 1) & (next_higher <= high)
        is_too_high = (inclusive_total < target) & (threshold > 0) & (next_lower >= low)
        is_active = is_too_low | is_too_high
        if not any_lane(is_active):
            break

        low = where(is_too_low, next_higher, low)
        max_total = where(is_too_low, total, max_total)
        high = where(is_too_high, next_lower, high)
        min_total = where(is_too_high, inclusive_total, min_total)
        threshold = where(is_too_low, next_higher, where(is_too_high, next_lower, threshold))
        iteration += 1
        if outcome_count > MAX_LINEAR_SEARCH_SIZE:
            if iteration % BISECTION_PERIOD:
                fraction = (target - min_total) / (max_total - min_total)
            else:
                fraction = broadcast_scalar(0.5)
            fraction = where((fraction > 0) & (fraction < 1), fraction, 1)
            is_long = load(metadata, SIZE) > MAX_LINEAR_SEARCH_SIZE
            is_cold = (warm_start == 0) | (broadcast_scalar(iteration) > WARM_START_STEPS)
            threshold = where(is_active & is_long & is_cold, max(low, high - (high - low) * fraction), threshold)

    return threshold, total, inclusive_total, weight_at
