"""The arguments of `solve` and `evaluate`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustmdp as rm
from tests.reference.models import build_mdp, for_each_ball, for_each_nature, sample_ragged_mdp, transform_rewards

BALL = rm.KL(0.05)
RANDOM_MDP = rm.problems.random_sparse(12, 3, 4, seed=0, transition_rewards=True)
CRITERIA = [rm.Discounted(0.99), rm.AverageReward()]
GUESS_SCALES = [1e-6, 1, 1e6, 1e18]

for_each_criterion = pytest.mark.parametrize("criterion", CRITERIA, ids=repr)


def assert_same_answer(plan, expected):
    tolerance = plan.error_bound + expected.error_bound
    assert plan.error_bound <= 1e-7 * np.ptp(plan.mdp.reward_range)
    if expected.gain is None:
        assert_allclose(plan.values, expected.values, rtol=0, atol=tolerance)
    else:
        assert plan.gain == pytest.approx(expected.gain, abs=tolerance)


@for_each_ball
@for_each_nature
@pytest.mark.parametrize("scale", GUESS_SCALES)
@pytest.mark.parametrize(
    ("mdp", "criterion"),
    [
        (RANDOM_MDP, rm.Discounted(0.99)),
        (RANDOM_MDP, rm.AverageReward()),
        (sample_ragged_mdp(1, termination_probability=0.1), rm.Discounted(0.99)),
        (build_mdp([("on", 0, "on", 0.9, 1), ("on", 0, "end", 0.1, 0)], terminal="end"), rm.Discounted(0.99)),
    ],
    ids=["discounted", "average", "terminating", "state without actions"],
)
def test_initial_values_do_not_change_answer(mdp, criterion, scale, nature, ball):
    guess = np.random.default_rng(0).normal(scale=scale, size=len(mdp.states))
    expected = rm.solve(mdp, ball, criterion, nature=nature)
    assert_same_answer(rm.solve(mdp, ball, criterion, nature=nature, initial_values=guess), expected)


@pytest.mark.parametrize("scale", GUESS_SCALES)
def test_initial_values_do_not_change_gain_of_equal_closed_classes(scale):
    lines = [(state, 0, state, 0.5, reward) for state in range(2) for reward in (0, 1)]
    plan = rm.solve(build_mdp(lines), rm.L1(0.2), rm.AverageReward(), initial_values=[0, scale])
    assert plan.error_bound <= 1e-7
    assert plan.gain == pytest.approx(0.4, abs=1e-7)


@for_each_criterion
@pytest.mark.parametrize("column", ["reward", "cost"])
def test_accurate_initial_values_reduce_iteration_count(column, criterion):
    mdp = transform_rewards(RANDOM_MDP, 1, column=column)
    cold = rm.solve(mdp, BALL, criterion)
    guess = rm.solve(mdp, BALL, criterion, tolerance=1e-11)
    for warm in (
        rm.solve(mdp, BALL, criterion, initial_values=guess),
        rm.evaluate(mdp, BALL, criterion, guess, initial_values=guess.values),
    ):
        assert_same_answer(warm, cold)
        assert warm.iteration_count == 1 < cold.iteration_count


@for_each_criterion
@pytest.mark.parametrize("form", ["plan", "dict", "series"])
def test_initial_values_are_aligned_by_label(form, criterion):
    table = RANDOM_MDP.to_frame()
    table = table.assign(state="s" + table.state.astype(str), next_state="s" + table.next_state.astype(str))
    source = rm.solve(rm.MDP.from_table(table), BALL, criterion, tolerance=1e-11)
    reversed_mdp = rm.MDP.from_table(table[::-1])
    assert reversed_mdp.states != source.mdp.states
    values = dict(zip(source.mdp.states, source.values, strict=True))
    guess = {"plan": source, "dict": values, "series": pd.Series(values)}[form]
    assert rm.solve(reversed_mdp, BALL, criterion, initial_values=guess).iteration_count == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mdp": BALL}, "mdp must be an MDP"),
        ({"ball": 0.1}, "ball must be a Ball"),
        ({"ball": rm.KL([0.1, 0.2])}, "one for each of the 9 state-action pairs"),
        ({"criterion": 40}, "criterion must be .* not 40"),
        ({"nature": "average"}, "nature must be 'worst' or 'best', not 'average'"),
        ({"tolerance": 0}, "tolerance must be a positive number, not 0"),
        ({"tolerance": np.nan}, "tolerance must be a positive number, not nan"),
        ({"initial_values": [0, 1]}, "initial_values must hold a value for each of 5 states"),
        ({"initial_values": np.full(5, np.inf)}, "initial_values"),
        ({"initial_values": {"unknown": 1}}, "unknown"),
        ({"initial_values": np.zeros(5), "criterion": rm.FiniteHorizon(2)}, r"initial_values .* horizon=2"),
        ({"mdp": build_mdp([(0, 0, 0, 1, 1e308)])}, "overflows"),
    ],
)
def test_solve_rejects_invalid_arguments(arguments, message):
    defaults = {"mdp": rm.problems.gambler(4), "ball": BALL, "criterion": rm.Discounted(0.9)}
    with pytest.raises(ValueError, match=message):
        rm.solve(**defaults | arguments)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (None, "policy is None"),
        (np.full(5, 2), "action 2 in state 0"),
        ({1: 1}, "no action for state 2"),
        (np.zeros((3, 5), int), "3 steps"),
    ],
)
def test_evaluate_rejects_invalid_policy(policy, message):
    with pytest.raises(ValueError, match=message):
        rm.evaluate(rm.problems.gambler(4), BALL, rm.FiniteHorizon(2), policy)
