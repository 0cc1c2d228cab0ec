"""The gain, against closed forms, vanishing discounts and the residual of a plain backup."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import robustmdp as rm
from tests.reference.bellman import compute_residual
from tests.reference.models import build_mdp, build_ring, for_each_ball, for_each_nature, sample_ragged_mdp

MODELS = {
    "random": rm.problems.random_sparse(9, 3, 6, seed=0, transition_rewards=True),
    "periodic": build_ring(25, 0),
    "ring": build_ring(20, 0.3),
}
TWO_CLASSES = [("low", "stay", "low", 1, 0), ("high", "stay", "high", 1, 1)]


@for_each_ball
@for_each_nature
@pytest.mark.parametrize("mdp", MODELS.values(), ids=MODELS)
def test_gain_and_bias_satisfy_bellman_equation(mdp, nature, ball):
    plan = rm.solve(mdp, ball, rm.AverageReward(), nature=nature)
    assert abs(compute_residual(plan)).max() <= plan.error_bound + 1e-11
    assert plan.error_bound <= 2e-7
    assert rm.evaluate(mdp, ball, rm.AverageReward(), plan, nature=nature).gain == pytest.approx(plan.gain, abs=3e-7)


@pytest.mark.parametrize(("nature", "expected"), [("worst", 3 / 8), ("best", 5 / 8)])
@pytest.mark.parametrize("p", [0.3, 1e-3, 1e-7])
def test_gain_of_two_state_chain_matches_closed_form(p, nature, expected):
    # Nature adds p / 4 to one switching probability, and takes it from the other.
    plan = rm.solve(rm.problems.two_state(p), rm.L1(p / 2), rm.AverageReward(), nature=nature)
    assert plan.gain == pytest.approx(expected, abs=1e-7)


@for_each_ball
@for_each_nature
@pytest.mark.parametrize("seed", range(12))
def test_gain_is_returned_only_if_constant(seed, nature, ball):
    mdp = sample_ragged_mdp(seed, 5)
    discount_gap = 1e-6
    gains = discount_gap * rm.solve(mdp, ball, rm.Discounted(1 - discount_gap), tolerance=1e-2, nature=nature).values
    if np.ptp(gains) > 1e-2:
        with pytest.raises(ValueError, match="depends on the start"):
            rm.solve(mdp, ball, rm.AverageReward(), nature=nature)
    else:
        assert_allclose(gains, rm.solve(mdp, ball, rm.AverageReward(), nature=nature).gain, atol=1e-3)


@for_each_nature
@pytest.mark.parametrize("column", ["reward", "cost"])
def test_multichain_error_names_states_and_gains(column, nature):
    with pytest.raises(ValueError, match="at least 1 from state 'high', but at most 0 from state 'low'"):
        rm.solve(build_mdp(TWO_CLASSES, column), rm.KL(0.1), rm.AverageReward(), nature=nature)


@pytest.mark.parametrize(("nature", "expected"), [("worst", 0), ("best", 1)])
def test_off_support_moves_join_closed_classes(nature, expected):
    mdp = build_mdp(TWO_CLASSES, arrival_rewards=False)
    plan = rm.solve(mdp, rm.L1(0.01, support="all"), rm.AverageReward(), nature=nature)
    assert plan.gain == pytest.approx(expected, abs=1e-7)


def test_gain_depends_on_start_only_if_nature_closes_class():
    # "low" leaks into "high" with probability 0.1, which this ball can remove.
    mdp = build_mdp([("low", "stay", "low", 0.9, 0), ("low", "stay", "high", 0.1, 0), TWO_CLASSES[1]])
    assert rm.solve(mdp, rm.L1(0.2), rm.AverageReward(), nature="best").gain == pytest.approx(1, abs=1e-7)
    with pytest.raises(ValueError, match="depends on the start"):
        rm.solve(mdp, rm.L1(0.3), rm.AverageReward())


def test_average_reward_rejects_terminating_mdp():
    with pytest.raises(ValueError, match="can terminate"):
        rm.solve(rm.problems.gambler(4), rm.KL(0.1), rm.AverageReward())
