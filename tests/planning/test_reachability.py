"""`Reachability`, against closed forms and the same question asked with rewards."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import robustmdp as rm
from tests.reference.bellman import run_backward_induction
from tests.reference.models import build_mdp, for_each_ball, for_each_nature, sample_policy, sample_ragged_mdp

NOMINAL = rm.L1(0)
TARGET = 5
AVOIDED = 6


def build_absorbing_mdp(mdp):
    """Return the model with no rewards, in which nothing leaves TARGET or AVOIDED, and no move to TARGET terminates."""
    lines = [
        (state, action, next_state, probability, 0, terminated and next_state != TARGET)
        for state, action, next_state, probability, _, terminated in mdp.to_frame().itertuples(index=False)
        if state < TARGET
    ]
    return build_mdp(lines + [(state, action, state, 1, 0, False) for state, action in mdp.pairs if state >= TARGET])


@for_each_ball
@for_each_nature
@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize("is_random_policy", [False, True])
def test_horizon_matches_reference_induction(ball, nature, minimize, is_random_policy):
    mdp = sample_ragged_mdp(1, termination_probability=0.2)
    absorbing_mdp = build_absorbing_mdp(mdp)
    absorbing_ball = ball.with_radius([ball.radius * (state < TARGET) for state, _ in mdp.pairs])
    criterion = rm.Reachability(TARGET, avoid=[AVOIDED], horizon=6, minimize=minimize)
    sign = -1 if minimize else 1
    policy = sample_policy(mdp, 6, seed=0) if is_random_policy else None
    terminal = sign * np.eye(len(mdp.states))[TARGET]
    expected = sign * run_backward_induction(absorbing_mdp, absorbing_ball, 6, 1, nature, policy, terminal)
    if is_random_policy:
        plan = rm.evaluate(mdp, ball, criterion, policy, nature=nature)
    else:
        plan = rm.solve(mdp, ball, criterion, nature=nature)
    assert_allclose(plan.values, expected, atol=1e-10)
    assert_allclose(rm.evaluate(plan.worst_case_model, NOMINAL, criterion, plan).values, expected, atol=1e-7)


@for_each_ball
@for_each_nature
@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_solve_matches_long_horizon(ball, nature, minimize, seed):
    mdp = sample_ragged_mdp(seed, termination_probability=0.05)
    plan = rm.solve(mdp, ball, rm.Reachability(TARGET, AVOIDED, minimize=minimize), nature=nature)
    long_horizon = rm.Reachability(TARGET, AVOIDED, 20_000, minimize)
    assert_allclose(plan.values, rm.solve(mdp, ball, long_horizon, nature=nature).values[0], atol=2e-7)
    assert_allclose(plan.values, rm.evaluate(mdp, ball, long_horizon, plan, nature=nature).values[0], atol=2e-7)


@pytest.mark.parametrize("length", [5, 25])
def test_solve_does_not_stop_early(length):
    """By symmetry each end is reached with probability 1/2, but a step of value iteration gains about 2**-length."""
    lines = [(0, 0, 1, 0.5, 0), (0, 0, -1, 0.5, 0)]
    for state in [*range(1, length), *range(1 - length, 0)]:
        lines += [(state, 0, state + np.sign(state), 0.5, 0), (state, 0, 0, 0.5, 0)]
    plan = rm.solve(build_mdp(lines, terminal=[-length, length], initial=0), NOMINAL, rm.Reachability(length))
    assert abs(plan.initial_value - 0.5) <= plan.error_bound <= 1e-6


def test_solve_matches_gamblers_ruin():
    lines = [(state, 0, state + step, 0.5, 7) for state in range(1, 200) for step in (-1, 1)]
    plan = rm.solve(build_mdp(lines, "cost", terminal=[0, 200]), rm.L1(0.02), rm.Reachability(200))
    odds = 0.51 / 0.49
    assert abs(plan.values - (odds ** np.arange(201) - 1) / (odds**200 - 1)).max() <= plan.error_bound <= 1e-7
    assert list(plan.to_frame()) == ["state", "action", "value"]


def test_target_takes_precedence_over_avoid():
    plan = rm.solve(rm.problems.gambler(4, 0.5), NOMINAL, rm.Reachability(4, avoid=[0, 4]))
    assert_allclose(plan.values, np.arange(5) / 4, atol=1e-7)


def test_empty_target_is_never_reached():
    assert not rm.solve(rm.problems.gambler(4), rm.KL(0.1), rm.Reachability(set())).values.any()


def test_repr_shows_arguments():
    assert repr(rm.Reachability({2, 1}, 0, 5, True)) == "Reachability([1, 2], avoid=0, horizon=5, minimize=True)"
    assert repr(rm.Reachability(range(1000))) == "Reachability(<1,000 states>)"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": 9}, "9"),
        ({"target": 4, "avoid": "ruin"}, "ruin"),
        ({"target": np.arange(5) == 4}, "mask"),
        ({"target": 4, "horizon": 0}, "horizon"),
        ({"target": 4, "minimize": "yes"}, "minimize"),
    ],
)
def test_reachability_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        rm.solve(rm.problems.gambler(4), NOMINAL, rm.Reachability(**arguments))
