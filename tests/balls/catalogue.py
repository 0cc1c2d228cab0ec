"""The balls under test, each with an independent divergence and exact value, and generators of rows."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
from mpmath import mp

import robustmdp as rm
from tests.reference import exact

P = np.array([0.2, 0.3, 0.5])
V = np.array([0.0, 1.0, 3.0])
CRITERIA = [rm.FiniteHorizon(4), rm.Discounted(0.9), rm.AverageReward()]


class Family(NamedTuple):
    build_ball: Callable  # (radius) -> Ball
    compute_exact_value: Callable  # (radius, p, v) -> float
    generator: Callable | None  # The f of the divergence, for mpmath. None if the ball leaves the support.
    generator_error: float = 0.0  # The rounding error near 1 of an f that is passed to the library.


def kl_generator(t):
    return t * math.log(t)


def precise_kl_generator(t):
    return t * mp.log(t) - t + 1 if t else 1


def chi_squared_generator(t):
    return (t - 1) ** 2


def l1_generator(t):
    return abs(t - 1)


def burg_generator(t):
    return -math.log(t)


def precise_burg_generator(t):
    return t - 1 - mp.log(t)


def hellinger_generator(t):
    return (t**0.5 - 1) ** 2


def bounded_ratio_generator(t):
    return 0 if t <= 3 else math.inf


def power_generator(k, t):
    return (t**k - k * t + k - 1) / (k * (k - 1))


def build_cressie_read_family(k):
    return Family(
        partial(rm.CressieRead, k=k),
        lambda radius, p, v: exact.compute_cressie_read_value(radius, p, v, k),
        partial(power_generator, mp.mpf(k)),
    )


def build_f_divergence_family(f, compute_exact_value, precise_generator=None, generator_error=0.0):
    return Family(partial(rm.FDivergence, f=f), compute_exact_value, precise_generator or f, generator_error)


FAMILIES = {
    "L1": Family(rm.L1, exact.compute_l1_value, l1_generator),
    "L1 off support": Family(partial(rm.L1, support="all"), partial(exact.compute_l1_value, support="all"), None),
    "chi-squared": Family(rm.ChiSquared, exact.compute_chi_squared_value, chi_squared_generator),
    "KL": Family(rm.KL, exact.compute_kl_value, precise_kl_generator),
    **{f"k={k}": build_cressie_read_family(k) for k in (1.0001, 1.04, 1.5, 2, 3, 20, 300)},
    "f=KL": build_f_divergence_family(kl_generator, exact.compute_kl_value, precise_kl_generator),
    "f=chi-squared": build_f_divergence_family(chi_squared_generator, exact.compute_chi_squared_value),
    "f=L1": build_f_divergence_family(l1_generator, exact.compute_l1_value),
    "f=Burg": build_f_divergence_family(burg_generator, exact.compute_burg_value, precise_burg_generator),
    "f=Hellinger": build_f_divergence_family(hellinger_generator, exact.compute_hellinger_value),
    "f=power 20": build_f_divergence_family(
        partial(power_generator, 20), build_cressie_read_family(20).compute_exact_value, generator_error=1e-16
    ),
    "f=bounded ratio": build_f_divergence_family(
        bounded_ratio_generator, lambda radius, p, v: exact.compute_bounded_ratio_value(radius, p, v, 3)
    ),
}
for_each_family = pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)


def select_random_item(rng, items):
    return items[rng.integers(len(items))]


def sample_extreme_row(rng, size):
    """Return `(radius, p, v)`, each drawn from a mixture of ordinary and ill-conditioned cases."""
    weight_cases = [
        rng.dirichlet(np.ones(size)),
        np.ones(size),
        10 ** rng.uniform(-16, 0, size),
        np.where(rng.random(size) < 0.4, 10 ** rng.uniform(-300, -10, size), rng.random(size)),
        np.where(rng.random(size) < 0.4, 0, rng.random(size)),
    ]
    weights = select_random_item(rng, weight_cases)
    weights[weights.argmax()] += 0.1
    value_cases = [
        rng.normal(size=size),
        rng.integers(3, size=size) * 1.0,
        10 ** rng.uniform(-18, 0, size),
        1 - 10 ** rng.uniform(-16, 0, size),
        rng.integers(3, size=size) + 10 ** rng.uniform(-16, -6, size),
    ]
    v = select_random_item(rng, value_cases)
    log_radius_range = select_random_item(rng, [(-14, -3), (-3, 0.5), (-3, 0.5), (0, 3), (3, 30)])
    return 10 ** rng.uniform(*log_radius_range), weights / weights.sum(), v


def sample_extreme_batch(rng, row_count, size):
    """Return the arrays `(radii, p, v)` of `row_count` extreme rows."""
    rows = [sample_extreme_row(rng, size) for _ in range(row_count)]
    return tuple(map(np.array, zip(*rows, strict=True)))


def sample_dense_mdp(seed, state_count=4, action_count=2):
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.ones(state_count), size=(state_count, action_count))
    return rm.MDP.from_arrays(transitions, rng.random(transitions.shape), initial=0)


def compute_constraint_violation(family, radius, p, q):
    """Return divergence(q, p) / radius - 1, after allowing for the rounding error in each entry of `q`."""
    if family.generator is None:
        return (abs(q - p).sum() - 1e-15) / radius - 1
    assert not q[p == 0].any()
    q = q[p > 0]
    p = p[p > 0]
    # An entry may be wrong in its last digits, or have underflowed.
    nearest_q = np.clip(p, q * (1 - 1e-13) - 1e-320, q * (1 + 1e-13) + 1e-320)
    # The logarithms in a divergence have a rounding error proportional to their magnitude.
    rounding_error = 2e-15 * (1 - math.log(p.min()))
    with mp.workdps(50):
        terms = (p_i * family.generator(mp.mpf(q_i) / p_i) for p_i, q_i in zip(p, nearest_q, strict=True))
        return float(mp.fsum(terms) / (radius + rounding_error) - 1)
