"""Worst-case values to 50 digits, from each ball's one-dimensional dual. Nothing here uses the library."""

from functools import wraps

from mpmath import mp, mpf

PRECISION_DIGITS = 50
# The golden-section search covers log x in [-LOG_RANGE, LOG_RANGE], and stops at a bracket of LOG_TOLERANCE.
LOG_RANGE = 45
LOG_TOLERANCE = 1e-14


def _maximize_concave(objective):
    """Return the maximum over x > 0 of a concave function, by golden-section search on log x."""
    ratio = (mp.sqrt(5) - 1) / 2
    low = mpf(-LOG_RANGE)
    high = mpf(LOG_RANGE)
    left = high - ratio * (high - low)
    right = low + ratio * (high - low)
    left_value = objective(mp.exp(left))
    right_value = objective(mp.exp(right))
    while high - low > LOG_TOLERANCE:
        if left_value < right_value:
            low = left
            left = right
            left_value = right_value
            right = low + ratio * (high - low)
            right_value = objective(mp.exp(right))
        else:
            high = right
            right = left
            right_value = left_value
            left = high - ratio * (high - low)
            left_value = objective(mp.exp(left))
    return max(left_value, right_value)


def _rescale_values(dual):
    """Turn `dual(radius, expect, z, *parameters)`, for z that spans [0, 1], into a function of `(radius, p, v)`.

    `expect(function)` is the mean of `function(z)` under p.
    """

    @wraps(dual)
    def compute_value(radius, p, v, *parameters, support="nominal"):
        with mp.workdps(PRECISION_DIGITS):
            indices = [i for i in range(len(p)) if p[i] > 0 or support == "all"]
            total = mp.fsum(mpf(p[i]) for i in indices)
            probabilities = [mpf(p[i]) / total for i in indices]
            values = [mpf(v[i]) for i in indices]
            minimum = min(values)
            span = max(values) - minimum
            if span == 0:
                return float(minimum)
            z = [(value - minimum) / span for value in values]

            def expect(function):
                return mp.fdot(probabilities, map(function, z))

            return float(minimum + span * max(0, dual(mpf(radius), expect, z, *map(mpf, parameters))))

    return compute_value


def _use_mean_at_radius_zero(dual):
    """For a strictly convex f, the dual attains its supremum at radius 0, the nominal mean, only in the limit."""

    @wraps(dual)
    def compute_dual(radius, expect, *arguments):
        return expect(lambda x: x) if radius == 0 else dual(radius, expect, *arguments)

    return compute_dual


@_rescale_values
def compute_l1_value(radius, expect, z):
    return max(expect(lambda x, threshold=threshold: min(x, threshold)) - radius / 2 * threshold for threshold in z)


@_rescale_values
@_use_mean_at_radius_zero
def compute_kl_value(radius, expect, z):
    def compute_dual(multiplier):
        return -multiplier * (radius + mp.log(expect(lambda x: mp.exp(-x / multiplier))))

    return _maximize_concave(compute_dual)


@_rescale_values
@_use_mean_at_radius_zero
def compute_cressie_read_value(radius, expect, z, k):
    norm_bound = (1 + k * (k - 1) * radius) ** (1 / k)
    conjugate_order = k / (k - 1)

    def compute_dual(threshold):
        moment = expect(lambda x: max(threshold - x, 0) ** conjugate_order)
        return threshold - norm_bound * moment ** (1 / conjugate_order)

    return _maximize_concave(compute_dual)


def compute_chi_squared_value(radius, p, v):
    return compute_cressie_read_value(radius / 2, p, v, 2)


@_rescale_values
@_use_mean_at_radius_zero
def compute_burg_value(radius, expect, z):
    """For f(t) = -log t."""
    return _maximize_concave(lambda shift: mp.exp(expect(lambda x: mp.log(x + shift)) - radius) - shift)


@_rescale_values
@_use_mean_at_radius_zero
def compute_hellinger_value(radius, expect, z):
    """For f(t) = (sqrt(t) - 1)**2."""
    affinity = max(0, 1 - radius / 2)
    return _maximize_concave(lambda shift: affinity**2 / expect(lambda x: 1 / (x + shift)) - shift)


@_rescale_values
def compute_bounded_ratio_value(radius, expect, z, max_ratio):
    """For f(t) = 0 up to `max_ratio` and infinite beyond: the conditional value at risk, at every radius."""
    return max(threshold - max_ratio * expect(lambda x, threshold=threshold: max(threshold - x, 0)) for threshold in z)
