"""`FDivergence` at radius 0, where the ball is a single point unless f is affine around 1."""

import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import robustmdp as rm
from tests.balls.catalogue import CRITERIA, P, V, bounded_ratio_generator, power_generator, sample_dense_mdp


def solve_linear_program(p, v, min_ratio, max_ratio):
    bounds = np.column_stack([min_ratio * p, np.minimum(max_ratio * p, 1)])
    options = {"primal_feasibility_tolerance": 1e-10}
    return linprog(v, A_eq=np.ones((1, len(p))), b_eq=[1], bounds=bounds, options=options).fun


def assert_matches_linear_program(f, min_ratio, max_ratio, tolerance):
    rng = np.random.default_rng(0)
    p = rng.dirichlet(np.ones(6), size=4)
    v = np.vstack([rng.random((2, 6)), rng.integers(3, size=(2, 6))])
    expected = [solve_linear_program(*row, min_ratio, max_ratio) for row in zip(p, v, strict=True)]
    worst = rm.FDivergence(0, f).worst_case(p, v)
    np.testing.assert_allclose(worst.value, expected, atol=tolerance, rtol=0)
    np.testing.assert_allclose(worst.lower_bound, expected, atol=tolerance, rtol=0)
    np.testing.assert_allclose(worst.distribution.sum(axis=1), 1, atol=1e-14, rtol=0)
    assert (worst.distribution >= (min_ratio - tolerance) * p).all()
    assert (worst.distribution <= (max_ratio + tolerance) * p).all()


@pytest.mark.parametrize(
    ("f", "min_ratio", "max_ratio"),
    [
        (bounded_ratio_generator, 0, 3),
        (lambda t: 0, 0, math.inf),
        (lambda t: 0.1 * t - 0.1, 0, math.inf),
        (lambda t: 0 if t >= 0.4 else math.inf, 0.4, math.inf),
        (lambda t: 0 if 0.7 <= t <= 1.2 else math.inf, 0.7, 1.2),
        (lambda t: max(abs(t - 1) - 0.3, 0), 0.7, 1.3),
        (lambda t: max(abs(t - 1) - 1e-6, 0), 1 - 1e-6, 1 + 1e-6),
        (lambda t: max(abs(t - 1) - 0.3, 0) ** 4, 0.7, 1.3),
        (lambda t: 1e-30 * max(t - 2, 0) ** 2, 0, 2),
        (lambda t: abs(t - 0.2) + abs(t - 1.3) - 1.1, 0.2, 1.3),
        (lambda t: 0.3 * t - 0.3 + max(t - 7, 0.6 - t, 0), 0.6, 7),
    ],
)
def test_affine_generator_bounds_likelihood_ratio_at_radius_zero(f, min_ratio, max_ratio):
    assert_matches_linear_program(f, min_ratio, max_ratio, tolerance=1e-11)


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(min_ratio=st.floats(0, 0.99), max_ratio=st.floats(1.01, 10), slope=st.floats(-5, 5))
def test_affine_generator_bounds_are_independent_of_slope(min_ratio, max_ratio, slope):
    def f(t):
        return slope * t - slope + max(min_ratio - t, t - max_ratio, 0)

    assert_matches_linear_program(f, min_ratio, max_ratio, tolerance=1e-9)


@pytest.mark.parametrize(
    "f",
    [
        lambda t: t * math.log(t),
        lambda t: t * math.log(t) - t + 1,
        lambda t: (t**0.5 - 1) ** 2,
        lambda t: -math.log(t),
        lambda t: abs(t - 1),
        lambda t: max(t - 1, 0),
        lambda t: max(t - 1, 0) ** 2,
        lambda t: max(1 - t, 0) ** 3,
        lambda t: (t - 1) ** 4 + t - 1,
        lambda t: t**4 - 4 * t**3 + 6 * t**2 - 4 * t + 1,
        lambda t: (t - 1) ** 100,
        lambda t: math.cosh(t - 1) - 1,
        lambda t: (t - 1) ** 2 if t <= 1.5 else math.inf,
        lambda t: (t - 1) ** 2 + 1e30 * max(abs(t - 1) - 0.3, 0),
        partial(power_generator, 1.001),
        partial(power_generator, 1000),
    ],
)
def test_generator_without_affine_interval_gives_nominal_row_at_radius_zero(f):
    ball = rm.FDivergence(0, f)
    np.testing.assert_array_equal(ball.worst_case(P, V).distribution, P)
    assert not ball.bind(sample_dense_mdp(seed=0)).budget.any()


@pytest.mark.parametrize("slope", [0, 0.3, -1.7])
@pytest.mark.parametrize("radius", [0, 5e-324, 1e-305, 1e-100, 1e-20, 1e-14, 1e-10, 1e-6])
def test_affine_generator_is_exact_at_small_radius(radius, slope):
    # The ratios 1.3, 1.3 and 0.7 give 0.39 × 1 + 0.35 × 3. Beyond them, moving mass m from the value 3 to the value 0
    # lowers the mean by 3m at a divergence of 2m.
    ball = rm.FDivergence(radius, lambda t: slope * t - slope + max(abs(t - 1) - 0.3, 0))
    worst = ball.worst_case(P, V)
    assert worst.value == pytest.approx(1.44 - 1.5 * radius, abs=1e-13)
    assert worst.lower_bound == pytest.approx(1.44 - 1.5 * radius, abs=1e-13)


@pytest.mark.parametrize("criterion", CRITERIA, ids=repr)
def test_solve_uses_affine_interval_at_radius_zero(criterion):
    # For an indicator function, the ball is the same at every radius.
    def f(t):
        return 0 if 0.5 <= t <= 2 else math.inf

    mdp = sample_dense_mdp(seed=0)
    expected = rm.solve(mdp, rm.FDivergence(1, f), criterion).q_values
    assert abs(expected - rm.solve(mdp, rm.KL(0), criterion).q_values).max() > 0.01
    for radius in (0, [0, 1] * 4, dict.fromkeys(mdp.pairs, 0)):
        actual = rm.solve(mdp, rm.FDivergence(1, f).with_radius(radius), criterion).q_values
        np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_learn_uses_affine_interval_at_radius_zero():
    mdp = sample_dense_mdp(seed=0)
    actual, expected = (
        rm.learn(mdp, rm.FDivergence(radius, bounded_ratio_generator), horizon=3, episodes=10, seed=0).gaps
        for radius in (0, 1)
    )
    assert expected.any()
    np.testing.assert_allclose(actual, expected, atol=1e-10)
