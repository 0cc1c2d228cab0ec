"""Discounted values, against value iteration, a linear program and the residual of a plain backup."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import robustmdp as rm
from tests.reference.bellman import compute_residual, run_backward_induction
from tests.reference.models import build_ring, for_each_ball, for_each_nature, sample_policy, sample_ragged_mdp

# At this discount, value iteration is exact to rounding after this many steps.
LOW_DISCOUNT = 0.5
ITERATION_COUNT = 45
ROUNDING_ERROR = 1e-11
MODELS = {
    "ragged": sample_ragged_mdp(0, 12),
    "terminating": sample_ragged_mdp(1, 12, termination_probability=0.01),
    "periodic": build_ring(40, 0),
    "slow ring": build_ring(30, 0.9),
    "lake": rm.problems.frozen_lake(8),
}


@for_each_ball
@for_each_nature
@pytest.mark.parametrize("termination_probability", [0, 0.1])
def test_solve_matches_value_iteration(termination_probability, nature, ball):
    mdp = sample_ragged_mdp(3, termination_probability=termination_probability)
    criterion = rm.Discounted(LOW_DISCOUNT)
    plan = rm.solve(mdp, ball, criterion, nature=nature)
    expected = run_backward_induction(mdp, ball, ITERATION_COUNT, LOW_DISCOUNT, nature)[0]
    assert abs(plan.values - expected).max() <= plan.error_bound + ROUNDING_ERROR
    assert plan.error_bound <= 1e-7 * np.ptp(mdp.reward_range)
    evaluated = rm.evaluate(mdp, ball, criterion, plan, nature=nature)
    assert abs(evaluated.values - expected).max() <= 2 * plan.error_bound + evaluated.error_bound + ROUNDING_ERROR


@for_each_ball
@for_each_nature
def test_evaluate_stochastic_policy_matches_value_iteration(nature, ball):
    mdp = sample_ragged_mdp(4, termination_probability=0.1)
    (policy,) = sample_policy(mdp, horizon=1, seed=0)
    plan = rm.evaluate(mdp, ball, rm.Discounted(LOW_DISCOUNT), policy, nature=nature)
    expected = run_backward_induction(mdp, ball, ITERATION_COUNT, LOW_DISCOUNT, nature, [policy] * ITERATION_COUNT)[0]
    assert abs(plan.values - expected).max() <= plan.error_bound + ROUNDING_ERROR


@pytest.mark.parametrize("discount", [0, 0.9, 0.999])
def test_solve_at_radius_zero_matches_linear_program(discount):
    rng = np.random.default_rng(0)
    transitions = rng.dirichlet(np.full(8, 0.3), (8, 3))
    rewards = rng.random((8, 3))
    constraints = discount * transitions - np.eye(8)[:, None]
    expected = linprog(np.ones(8), constraints.reshape(-1, 8), -rewards.ravel(), bounds=(None, None)).x
    plan = rm.solve(rm.MDP.from_arrays(transitions, rewards), rm.KL(0), rm.Discounted(discount))
    assert_allclose(plan.values, expected, rtol=0, atol=2e-7)


@for_each_ball
@for_each_nature
@pytest.mark.parametrize("discount", [0.99, 0.9999])
@pytest.mark.parametrize("mdp", MODELS.values(), ids=MODELS)
def test_solve_reaches_fixed_point_at_high_discount(mdp, discount, nature, ball):
    plan = rm.solve(mdp, ball, rm.Discounted(discount), nature=nature)
    assert abs(compute_residual(plan)).max() <= 2 * plan.error_bound + ROUNDING_ERROR
    assert plan.error_bound <= 5e-7


@pytest.mark.parametrize("discount", [0.99, 0.9999])
@pytest.mark.parametrize("ending", ["terminate", "absorb", "restart"])
def test_solve_converges_on_large_grid(ending, discount):
    table = rm.problems.frozen_lake(30, 0.8, goal_pays="every step" if ending == "absorb" else "once").to_frame()
    if ending == "restart":
        table.loc[table.terminated, "next_state"] = 0
    if ending != "terminate":
        table = table.drop(columns="terminated")
    plan = rm.solve(rm.MDP.from_table(table), rm.KL(0.01), rm.Discounted(discount))
    assert abs(compute_residual(plan)).max() <= 2 * plan.error_bound + ROUNDING_ERROR
    assert plan.error_bound <= 1e-6


def test_solve_raises_if_tolerance_is_below_rounding_error():
    with pytest.raises(rm.ConvergenceError, match="tolerance=1e-20"):
        rm.solve(MODELS["ragged"], rm.KL(0.1), rm.Discounted(0.9), tolerance=1e-20)


def test_discounted_rejects_step_dependent_mdp():
    with pytest.raises(ValueError, match="depends on the step"):
        rm.solve(rm.problems.random_sparse(3, 2, 2, seed=0, steps=4), rm.KL(0.1), rm.Discounted(0.9))


@pytest.mark.parametrize(("discount", "message"), [(1, "AverageReward"), (-0.1, "discount"), (np.nan, "discount")])
def test_discounted_rejects_invalid_arguments(discount, message):
    with pytest.raises(ValueError, match=message):
        rm.Discounted(discount)
