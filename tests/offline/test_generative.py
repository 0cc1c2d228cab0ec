import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import robustmdp as rm

BALLS = [rm.KL(0.1), rm.ChiSquared(0.3), rm.CressieRead(0.1, 3), rm.L1(0.2)]
ESTIMATORS = [rm.anchor, rm.reduce_to_discounted]


def build_machine_log(payoff_column="reward", **overrides):
    """A machine that fails with frequency 1/4 in 16 observations, and is repaired with frequency 1/2 in 36."""
    columns = {
        "state": ["up", "up", "down", "down"],
        "action": ["run", "run", "repair", "repair"],
        "next_state": ["up", "down", "up", "down"],
        payoff_column: [1, 1, 0, 0],
        "count": [12, 4, 18, 18],
    }
    return rm.Observations.from_table(columns | overrides, actions={"up": "run", "down": "repair"})


@pytest.mark.parametrize("ball", BALLS, ids=repr)
@pytest.mark.parametrize("state", [0, 3])
def test_anchor_matches_relative_value_iteration_on_anchored_model(ball, state):
    sample_size = 25
    restart_probability = 0.2
    data = rm.sample(rm.problems.random_sparse(4, 3, 3, seed=state, transition_rewards=True), sample_size, seed=1)
    table = data.to_frame()
    indices = table.state, table.action, table.next_state
    P = np.zeros((4, 3, 4))
    P[indices] = table["count"] / sample_size
    R = np.zeros((4, 3, 4))
    R[indices] = table.reward
    bias = np.zeros(4)
    for _ in range(120):
        q_values = ball.worst_case(P, R + (1 - restart_probability) * bias + restart_probability * bias[state]).value
        gains = q_values.max(axis=1) - bias
        bias = q_values.max(axis=1) - q_values.max()
    estimate = rm.anchor(data, ball, state)
    assert_allclose(gains, estimate.gain, atol=1e-7)
    assert estimate.policy.tolist() == q_values.argmax(axis=1).tolist()


@pytest.mark.parametrize("payoff_column", ["reward", "cost"])
def test_reduce_to_discounted_derives_discount_from_smallest_count(payoff_column):
    data = build_machine_log(payoff_column)
    expected = np.linalg.solve(np.eye(2) - 0.75 * np.array([[0.75, 0.25], [0.5, 0.5]]), [1, 0]) / 4
    estimate = rm.reduce_to_discounted(data, rm.KL(0))
    assert_allclose(estimate.gain_by_state, expected, atol=1e-7)
    assert estimate.gain == pytest.approx(expected.mean())
    assert rm.anchor(data, rm.KL(0)).gain == pytest.approx(expected[0])
    assert rm.anchor(data, rm.KL(0), "down").gain == pytest.approx(expected[1])


def test_anchor_raises_costs_and_lowers_rewards():
    nominal_gain = rm.anchor(build_machine_log(), rm.KL(0)).gain
    assert rm.anchor(build_machine_log("cost"), rm.KL(0.1)).gain > nominal_gain
    assert rm.anchor(build_machine_log("reward"), rm.KL(0.1)).gain < nominal_gain


def test_reduce_to_discounted_returns_immediate_reward_for_one_sample():
    data = rm.sample(rm.problems.two_state(0.3), 1, seed=0)
    assert rm.reduce_to_discounted(data, rm.KL(0.1)).gain_by_state.tolist() == [1, 0]


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(seed=st.integers(0, 10**6), exponent=st.integers(0, 8), ball=st.sampled_from(BALLS))
def test_gain_by_state_brackets_empirical_gain(seed, exponent, ball):
    """Odoni's bounds at the discounted values V: the gain lies between the extremes of (1 - discount) V."""
    mdp = rm.problems.random_dense(3, 2, seed=seed)
    table = mdp.to_frame()
    table["count"] = np.ceil(table.pop("probability") * 10**exponent)
    data = rm.Observations.from_table(table)
    gain_by_state = rm.reduce_to_discounted(data, ball).gain_by_state
    gain = rm.solve(data.estimate(), ball, rm.AverageReward()).gain
    assert gain_by_state.min() - 1e-6 <= gain <= gain_by_state.max() + 1e-6


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_estimator_converges_to_optimal_gain_and_policy(estimator):
    mdp = rm.problems.random_dense(5, 4, seed=0)
    ball = rm.KL(0.05)
    estimate = estimator(rm.sample(mdp, 10**14, seed=0), ball)
    expected = rm.solve(mdp, ball, rm.AverageReward()).gain
    assert estimate.gain == pytest.approx(expected, abs=1e-6)
    assert rm.evaluate(mdp, ball, rm.AverageReward(), estimate).gain == pytest.approx(expected, abs=1e-6)


def test_gain_estimate_reports_labels():
    estimate = rm.anchor(build_machine_log(), rm.KL(0))
    assert estimate.action("down") == "repair"
    assert estimate.to_frame()[["state", "action"]].to_numpy().tolist() == [["up", "run"], ["down", "repair"]]
    assert repr(estimate) == "GainEstimate(KL(0.0), gain 0.769231, by state 0.461538 to 0.769231)"


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_estimator_rejects_invalid_data(estimator):
    with pytest.raises(ValueError, match="data must be an Observations"):
        estimator(rm.problems.two_state(0.1), rm.KL(0.1))
    with pytest.raises(ValueError, match="terminated outcome at state 'down', action 'repair'"):
        estimator(build_machine_log(terminated=[False, False, False, True]), rm.KL(0.1))
    with pytest.raises(ValueError, match="no data"):
        estimator(build_machine_log(count=[12, 4, 0, 0]), rm.KL(0.1))


def test_anchor_rejects_unknown_state():
    with pytest.raises(ValueError, match="no state 'idle'"):
        rm.anchor(build_machine_log(), rm.KL(0.1), "idle")
