"""`CVaR` and `Contamination`, against exact arithmetic, linear programs and the same sets written in NumPy."""

import pickle
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import robustmdp as rm
from robustmdp.sweeps.keys import compute_hash
from tests.balls.catalogue import sample_dense_mdp, sample_extreme_batch
from tests.reference.bellman import compute_residual, run_backward_induction
from tests.reference.intervals import solve_linear_program
from tests.reference.models import build_mdp, for_each_nature, sample_ragged_mdp

BALLS = [rm.CVaR(0.7), rm.Contamination(0.2), rm.Contamination(0.2, support="all")]
for_each_ball = pytest.mark.parametrize("ball", BALLS, ids=repr)
for_each_size = pytest.mark.parametrize("size", [2, 5, 40])


def compute_tail_mean(level, p, v):
    """Return the mean of the lowest fraction `level` of the distribution, in exact arithmetic."""
    total_mass = sum(map(Fraction, p))
    remaining_mass = Fraction(level)
    total = 0
    for index in np.argsort(v):
        mass = min(Fraction(p[index]) / total_mass, remaining_mass)
        total += mass * Fraction(v[index])
        remaining_mass -= mass
    return float(total / Fraction(level))


def assert_exact(worst, expected, v):
    tolerance = 1e-15 * (v.shape[1] * np.ptp(v, axis=1) + abs(v).max(axis=1))
    assert (abs(worst.value - expected) <= tolerance).all()
    assert (abs(worst.lower_bound - expected) <= tolerance).all()
    assert_allclose(worst.distribution.sum(axis=1), 1, rtol=1e-13)


@for_each_size
def test_cvar_matches_exact_arithmetic_on_extreme_rows(size):
    radii, p, v = sample_extreme_batch(np.random.default_rng(size), 200, size)
    levels = 1 / (1 + radii)
    worst = rm.CVaR(levels).worst_case(p, v)
    assert_exact(worst, list(map(compute_tail_mean, levels, p, v, strict=True)), v)
    assert (worst.distribution * levels[:, None] <= p * (1 + 1e-14) + 1e-320).all()


@for_each_size
@pytest.mark.parametrize("support", ["nominal", "all"])
def test_contamination_matches_closed_form_on_extreme_rows(size, support):
    radii, p, v = sample_extreme_batch(np.random.default_rng(size), 200, size)
    radii = np.minimum(radii, 1)
    worst = rm.Contamination(radii, support).worst_case(p, v)
    lowest = np.where((p > 0) | (support == "all"), v, np.inf).min(axis=1)
    means = np.array([compute_tail_mean(1, *row) for row in zip(p, v, strict=True)])
    assert_exact(worst, (1 - radii) * means + radii * lowest, v)
    assert (worst.distribution >= (1 - radii[:, None]) * p * (1 - 1e-14)).all()


def test_worst_case_matches_linear_program():
    rng = np.random.default_rng(0)
    for _ in range(20):
        p = rng.dirichlet(np.ones(6))
        v = rng.normal(size=6)
        weight = rng.uniform(0.05, 1)
        assert rm.CVaR(weight).worst_case(p, v).value == pytest.approx(solve_linear_program(0 * p, p / weight, v))
        expected = solve_linear_program((1 - weight) * p, np.ones(6), v)
        assert rm.Contamination(weight).worst_case(p, v).value == pytest.approx(expected)


@pytest.mark.parametrize(("level", "expected"), [(5e-324, -1), (0.01, -1), (0.5, -0.2), (0.6, 0), (1, 1.6)])
def test_cvar_matches_values_by_hand(level, expected):
    assert rm.CVaR(level).worst_case([0.1, 0.2, 0.3, 0.1, 0.3], [4, 5, 1, 2, -1]).value == pytest.approx(expected)


@for_each_nature
@for_each_ball
def test_finite_horizon_with_labelled_radii_matches_reference_induction(ball, nature):
    mdp = sample_ragged_mdp(3, termination_probability=0.1)
    expected = run_backward_induction(mdp, ball, 6, nature=nature)
    labelled = ball.with_radius(dict.fromkeys(reversed(mdp.pairs), ball.radius))
    assert_allclose(rm.solve(mdp, labelled, rm.FiniteHorizon(6), nature=nature).values, expected, atol=1e-12)


@pytest.mark.parametrize("ball_type", [rm.CVaR, rm.Contamination])
def test_each_pair_uses_its_own_radius(ball_type):
    mdp = build_mdp([(0, action, state, 0.5, state) for action in range(3) for state in (0, 1)] + [(1, 0, 1, 1, 0)])
    ball = ball_type({(1, 0): 1, (0, 2): 0.5, (0, 1): 0.8, (0, 0): 1})
    expected = [0.5, 0.375, 0] if ball_type is rm.CVaR else [0, 0.1, 0.25]
    assert_allclose(rm.solve(mdp, ball, rm.FiniteHorizon(1)).q_values[0, 0], expected, atol=1e-15)


@for_each_nature
@for_each_ball
@pytest.mark.parametrize("criterion", [rm.Discounted(0.9), rm.AverageReward()], ids=repr)
def test_stationary_plan_solves_bellman_equation(ball, criterion, nature):
    plan = rm.solve(sample_dense_mdp(0), ball, criterion, nature=nature, tolerance=1e-10)
    assert_allclose(compute_residual(plan), 0, atol=1e-9)
    assert_allclose(rm.evaluate(plan.worst_case_model, rm.KL(0), criterion, plan).values, plan.values, atol=1e-6)


@pytest.mark.parametrize(
    ("ball", "success_probability"),
    [
        (rm.CVaR(1), 0.3),
        (rm.CVaR(0.8), 0.125),
        (rm.CVaR(0.7), 0),
        (rm.Contamination(0.9), 0.03),
        (rm.Contamination(0.9, support="all"), 0.03),
        (rm.Contamination(1), 0),
    ],
    ids=repr,
)
def test_undiscounted_criteria_detect_removable_edge(ball, success_probability):
    lines = [(0, 0, 0, 0.7, 1), (0, 0, 1, 0.1 + 0.2, 1), (1, 0, 1, 1, 0)]
    mdp = build_mdp(lines, "cost", initial=0)
    expected_cost = 1 / success_probability if success_probability else np.inf
    assert rm.solve(mdp, ball, rm.TotalReward(until=[1])).initial_value == pytest.approx(expected_cost)
    assert rm.solve(mdp, ball, rm.Reachability(1)).initial_value == pytest.approx(float(success_probability > 0))


def test_solve_radii_takes_levels_for_cvar():
    mdp = rm.problems.river_swim()
    path = rm.solve_radii(mdp, rm.CVaR(1), rm.Discounted(0.9), [1, 0.9, 0.5])
    assert [plan.ball.level for plan in path] == [1, 0.9, 0.5]
    assert_allclose(path[0].values, rm.solve(mdp, rm.KL(0), rm.Discounted(0.9)).values, atol=1e-6)
    assert_allclose([compute_residual(plan) for plan in path], 0, atol=1e-6)


@for_each_ball
def test_default_learner_is_scored_by_exact_gap(ball):
    mdp = rm.problems.river_swim(3)
    run = rm.learn(mdp, ball, horizon=6, episodes=20, seed=0)
    values = run_backward_induction(mdp, ball, 6)
    policy_values = run_backward_induction(mdp, ball, 6, policy=np.eye(2)[run.policy])
    assert run.gaps[-1] == pytest.approx(values[0, 0] - policy_values[0, 0], abs=1e-12)


@for_each_ball
def test_certify_brackets_robust_value(ball):
    mdp = sample_dense_mdp(1)
    criterion = rm.FiniteHorizon(3)
    certificate = rm.certify(rm.sample(mdp, 100_000, seed=0), ball, criterion, reward_range=(0, 1), possible=mdp)
    optimum = run_backward_induction(mdp, ball, 3)[0, 0]
    assert optimum - 0.2 < certificate.lower[0, 0] <= optimum <= certificate.upper[0, 0] < optimum + 0.2


def test_balls_compare_and_hash_by_value():
    balls = [*BALLS, rm.CVaR(0.2), rm.CVaR([0.2, 1])]
    copies = pickle.loads(pickle.dumps(balls))
    assert copies == balls
    assert len({*balls, *copies}) == len(set(map(compute_hash, [*balls, *copies]))) == len(balls)
    assert repr(rm.CVaR(level=0.25)) == "CVaR(0.25)"


@pytest.mark.parametrize(
    ("build_ball", "message"),
    [
        (partial(rm.CVaR, 0), "level is 0.0, but must be above 0 and at most 1; level 1 is the nominal model"),
        (partial(rm.CVaR, [0.5, 95]), r"level\[1\] is 95.0"),
        (partial(rm.CVaR, {(0, "go"): 2}), r"level\[\(0, 'go'\)\] is 2.0"),
        (partial(rm.CVaR, -1), "level is -1.0"),
        (partial(rm.CVaR, np.nan), "level is nan"),
        (partial(rm.Contamination, 1.5), "radius is 1.5, but must be a mixture weight from 0 to 1"),
        (partial(rm.Contamination, 0.1, support="some"), "support must be"),
    ],
)
def test_constructor_rejects_invalid_arguments(build_ball, message):
    with pytest.raises(ValueError, match=message):
        build_ball()
