"""Finite horizons, against plain backward induction."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import robustmdp as rm
from tests.reference.bellman import run_backward_induction
from tests.reference.models import (
    build_mdp,
    for_each_ball,
    for_each_nature,
    sample_policy,
    sample_ragged_mdp,
    transform_rewards,
)

MODELS = {
    "ragged": sample_ragged_mdp(2),
    "terminating": sample_ragged_mdp(1, termination_probability=0.1),
    "step-dependent": rm.problems.random_sparse(5, 3, 3, seed=0, steps=9),
}


@for_each_ball
@for_each_nature
@pytest.mark.parametrize("discount", [1, 0.9])
@pytest.mark.parametrize("mdp", MODELS.values(), ids=MODELS)
def test_solve_matches_reference_induction(mdp, discount, nature, ball):
    criterion = rm.FiniteHorizon(8, discount)
    plan = rm.solve(mdp, ball, criterion, nature=nature)
    expected = run_backward_induction(mdp, ball, 8, discount, nature)
    assert_allclose(plan.values, expected, atol=1e-10)
    assert_allclose(rm.evaluate(mdp, ball, criterion, plan, nature=nature).values, expected, atol=1e-10)


@for_each_ball
@for_each_nature
def test_evaluate_stochastic_policy_matches_reference_induction(nature, ball):
    mdp = MODELS["terminating"]
    policy = sample_policy(mdp, horizon=5, seed=0)
    values = rm.evaluate(mdp, ball, rm.FiniteHorizon(5), policy, nature=nature).values
    assert_allclose(values, run_backward_induction(mdp, ball, 5, nature=nature, policy=policy), atol=1e-10)


@for_each_nature
def test_solve_accepts_radius_for_each_pair(nature):
    mdp = MODELS["ragged"]
    ball = rm.KL(np.random.default_rng(0).choice([0, 0.01, 0.5], len(mdp.pairs)))
    values = rm.solve(mdp, ball, rm.FiniteHorizon(6), nature=nature).values
    assert_allclose(values, run_backward_induction(mdp, ball, 6, nature=nature), atol=1e-10)


@for_each_ball
def test_solve_policy_is_independent_of_reward_units(ball):
    mdp = rm.problems.frozen_lake(4, 0.8, goal_pays="every step")
    expected = rm.solve(mdp, ball, rm.FiniteHorizon(12)).policy
    assert_array_equal(rm.solve(transform_rewards(mdp, 3e-9), ball, rm.FiniteHorizon(12)).policy, expected)


def test_solve_breaks_ties_by_action_of_next_step():
    # Staking 0 ties with staking everything at all steps but the last.
    plan = rm.solve(rm.problems.gambler(2, 0.4), rm.KL(0.01), rm.FiniteHorizon(5))
    assert [plan.action(1, step) for step in range(5)] == [1] * 5


@pytest.mark.parametrize(("nature", "step_value"), [("worst", 0.4 * 2), ("best", 0.6 * 2)])
def test_solve_reweights_rewards_of_one_next_state(nature, step_value):
    mdp = build_mdp([(0, 0, 0, 0.5, 0), (0, 0, 0, 0.5, 2)], initial=0)
    assert rm.solve(mdp, rm.L1(0.2), rm.FiniteHorizon(3), nature=nature).initial_value == pytest.approx(3 * step_value)


@for_each_ball
def test_terminal_values_match_reference_induction(ball):
    mdp = MODELS["ragged"]
    terminal = np.random.default_rng(0).normal(scale=5, size=len(mdp.states))
    values = rm.solve(mdp, ball, rm.FiniteHorizon(4, 0.9, terminal)).values
    assert_allclose(values, run_backward_induction(mdp, ball, 4, 0.9, terminal=terminal), atol=1e-10)


def test_terminal_values_of_cost_model_are_costs():
    mdp = build_mdp([("a", "x", "a", 1, 2), ("a", "y", "b", 1, 3), ("b", "x", "b", 1, 0)], "cost", initial="a")
    plan = rm.solve(mdp, rm.KL(0.1), rm.FiniteHorizon(2, terminal={"b": 0.5}))
    assert plan.initial_value == 3.5
    assert [plan.action("a", step) for step in range(2)] == ["y", "x"]


@pytest.mark.parametrize("terminal", [{"end": 5}, [0, 5]], ids=["mapping", "array"])
@pytest.mark.parametrize("has_own_row", [False, True])
def test_terminal_value_that_is_never_paid_is_rejected(has_own_row, terminal):
    lines = [("on", "go", "on", 0.5, 1, False), ("on", "go", "end", 0.5, 1, True)]
    if has_own_row:
        lines.append(("end", "go", "end", 1, 0, True))
    with pytest.raises(ValueError, match="state 'end' the value 5, which would never be paid"):
        rm.solve(build_mdp(lines), rm.KL(0.1), rm.FiniteHorizon(2, terminal=terminal))


def test_discounted_values_are_accepted_as_terminal_values():
    lake = rm.problems.frozen_lake()
    values = rm.solve(lake, rm.KL(0.01), rm.Discounted(0.9)).values
    # The holes' value of 0 is known only to the solver's tolerance.
    plan = rm.solve(lake, rm.KL(0.01), rm.FiniteHorizon(3, 0.9, values + 1e-8))
    assert_allclose(plan.values[0], values, atol=2e-7)


def test_unpaid_terminal_value_is_rejected_beside_large_penalty():
    with pytest.raises(ValueError, match="state 15 the value 1,"):
        rm.solve(rm.problems.frozen_lake(), rm.KL(0), rm.FiniteHorizon(3, terminal={0: -1e9, 15: 1}))


def test_scalar_terminal_value_is_paid_only_to_running_episodes():
    mdp = build_mdp([("on", "go", "on", 0.5, 0), ("on", "go", "end", 0.5, 0)], initial="on", terminal="end")
    assert rm.solve(mdp, rm.L1(0.2), rm.FiniteHorizon(2, terminal=10)).initial_value == pytest.approx(10 * 0.4**2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"horizon": 0}, "horizon"),
        ({"horizon": 10**12}, "limit"),
        ({"horizon": 2, "discount": 1.5}, "discount"),
        ({"horizon": 2, "terminal": [1, 2]}, "terminal must hold a value for each of 5 states"),
        ({"horizon": 2, "terminal": {1: np.nan}}, r"terminal\[1\]"),
    ],
)
def test_finite_horizon_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        rm.solve(rm.problems.gambler(4), rm.KL(0.1), rm.FiniteHorizon(**arguments))
