"""Building models from dense arrays, and from one matrix for each action."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import robustmdp as rm
from robustmdp.io import action_matrices

P = np.array([[[0.5, 0.5], [1, 0]], [[0, 1], [0.25, 0.75]]])
R = np.array([[1.0, 0], [2, 3]])
STATE_COUNT = 5
ACTION_COUNT = 3


def to_object_array(matrices):
    array = np.empty(len(matrices), dtype=object)
    array[:] = [sparse.csr_matrix(matrix) for matrix in matrices]
    return array


MATRIX_FORMS = {
    "array": np.asarray,
    "lists": lambda matrices: matrices.tolist(),
    "sparse arrays": lambda matrices: tuple(map(sparse.coo_array, matrices)),
    "object array": to_object_array,
    "mixed": lambda matrices: [sparse.csc_array(matrices[0]), *matrices[1:]],
}


def draw_matrices(seed):
    """Return probabilities and rewards indexed [a, s, s'], each with zeros."""
    rng = np.random.default_rng(seed)
    shape = ACTION_COUNT, STATE_COUNT, STATE_COUNT
    weights = rng.random(shape) * (rng.random(shape) < 0.3) + np.roll(np.eye(STATE_COUNT), 1, axis=1)
    return weights / weights.sum(axis=2, keepdims=True), rng.normal(size=shape) * (rng.random(shape) < 0.5)


def compute_one_step_values(mdp, ball):
    return rm.solve(mdp, ball, rm.FiniteHorizon(1)).values[0]


def test_from_arrays_lists_positive_probabilities():
    table = rm.MDP.from_arrays(P, R).to_frame()
    assert_array_equal(table.probability, P[P > 0])
    assert_array_equal(table[["state", "action", "next_state"]], np.argwhere(P > 0))
    assert_array_equal(table.reward, R[table.state, table.action])


def test_from_arrays_omits_unavailable_action():
    available = np.array([[True, False], [True, True]])
    for mdp in (rm.MDP.from_arrays(P, R, available=available), rm.MDP.from_arrays(P, np.where(available, R, -np.inf))):
        assert mdp.pairs == ((0, 0), (1, 0), (1, 1))


@pytest.mark.parametrize("step_axis", [(), (3,)])
def test_from_arrays_ends_episode_at_terminal_state(step_axis):
    transitions = np.broadcast_to([[[0.5, 0.5]], [[0, 0]]], (*step_axis, 2, 1, 2))
    mdp = rm.MDP.from_arrays(transitions, np.ones((*step_axis, 2, 1)), terminal=1)
    assert_allclose(rm.solve(mdp, rm.KL(0), rm.FiniteHorizon(3)).values[0], [1 + 0.5 + 0.25, 0])


@pytest.mark.parametrize(
    ("P", "R", "message"),
    [
        (P[0], R, "shape"),
        (np.ones((2, 3, 3)) / 3, np.ones((3, 2)), "from_action_matrices"),
        ([sparse.eye_array(2)] * 2, R, "from_action_matrices"),
        (P, R[0], "shape"),
        (P * [1, 0.9], R, "state 0, action 0: the probabilities sum to 0.95"),
        (P + [[[0, 0], [0.5, -0.5]]], R, "state 0, action 1: -0.5 is not a probability"),
        (P, R * [1, np.nan], "state 0, action 1: a reward is nan"),
        (P, R * 1j, "R holds values of type complex"),
        (P, R.astype(int).astype("timedelta64[s]"), "R holds values of type timedelta64"),
        (P, np.full((2, 2), -np.inf), "state 0 has no available action"),
        (np.broadcast_to(1e-5, (10**5, 2, 10**5)), np.zeros((10**5, 2)), "above the limit"),
    ],
)
def test_from_arrays_rejects_invalid_arguments(P, R, message):
    with pytest.raises(ValueError, match=message):
        rm.MDP.from_arrays(P, R)


def test_from_arrays_applies_memory_limit_to_outcomes(monkeypatch):
    monkeypatch.setenv("ROBUSTMDP_MEMORY_GB", "2e-4")
    assert len(rm.MDP.from_arrays(np.eye(100)[:, None], np.zeros((100, 1))).pairs) == 100
    with pytest.raises(ValueError, match="10,000 outcomes.*above the limit"):
        rm.MDP.from_arrays(np.full((100, 1, 100), 0.01), np.zeros((100, 1)))


@pytest.mark.parametrize("convert", MATRIX_FORMS.values(), ids=MATRIX_FORMS)
@pytest.mark.parametrize("terminal", [(), 2])
def test_from_action_matrices_matches_from_arrays(convert, terminal):
    transitions, rewards = draw_matrices(0)
    pair_rewards = rewards.sum(axis=2).T
    available = np.ones((STATE_COUNT, ACTION_COUNT), dtype=bool)
    available[1, 0] = False
    options = {"terminal": terminal, "available": available, "initial": 1}
    for given, dense in (
        (convert(rewards), rewards.transpose(1, 0, 2)),
        (pair_rewards, pair_rewards),
        (sparse.csr_array(pair_rewards), pair_rewards),
        (sparse.csr_matrix(pair_rewards).todense(), pair_rewards),
        (pair_rewards[:, 0], pair_rewards[:, [0] * ACTION_COUNT]),
    ):
        mdp = rm.MDP.from_action_matrices(convert(transitions), given, **options)
        expected = rm.MDP.from_arrays(transitions.transpose(1, 0, 2), dense, **options)
        pd.testing.assert_frame_equal(mdp.to_frame(), expected.to_frame())
        assert mdp.initial[1] == 1


@pytest.mark.parametrize("seed", range(3))
def test_from_action_matrices_pays_given_reward_off_support(seed):
    transitions, rewards = draw_matrices(seed)
    rewards[0] = 0.25
    mdp = rm.MDP.from_action_matrices(to_object_array(transitions), to_object_array(rewards))
    assert not mdp.arrival_rewards
    expected = rewards.min(axis=2).max(axis=0)
    assert_allclose(compute_one_step_values(mdp, rm.L1(2, support="all")), expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_from_action_matrices_keeps_large_rewards_sparse(seed, monkeypatch):
    monkeypatch.setattr(action_matrices, "MAX_DENSE_MOVES", 0)
    transitions, signed_rewards = draw_matrices(seed)
    for rewards in (signed_rewards, abs(signed_rewards), transitions):
        mdp = rm.MDP.from_action_matrices(to_object_array(transitions), to_object_array(rewards))
        assert_allclose(mdp.mean_reward, (transitions * rewards).sum(axis=2).T.ravel(), atol=1e-12)
        expected = rewards.min(axis=2).max(axis=0)
        assert_allclose(compute_one_step_values(mdp, rm.L1(2, support="all")), expected, atol=1e-12)


def test_from_action_matrices_does_not_densify_large_model():
    identity = sparse.eye_array(10**5)
    for rewards in (np.ones(10**5), [identity, identity]):
        assert len(rm.MDP.from_action_matrices([identity, identity], rewards).outcomes.reward) == 2 * 10**5


@pytest.mark.parametrize(
    ("P", "R", "message"),
    [
        (np.eye(2), [0, 0], "sequence of"),
        (np.ones((3, 2, 3)) / 3, np.ones((3, 2)), r"P\[0\] must have the shape.*from_arrays"),
        ([np.eye(3)] * 2, np.ones((2, 3)), r"R must have the shape.*\(3, 2\)"),
        ([np.eye(3)] * 2, [np.eye(3)], "one matrix for each of 2 actions"),
        ([sparse.eye_array(2) * 1j], [0, 0], "complex"),
        ([sparse.eye_array(2), sparse.csr_array((2, 2))], [0, 0], "state 0, action 1: the probabilities sum to 0"),
    ],
)
def test_from_action_matrices_rejects_invalid_arguments(P, R, message):
    with pytest.raises(ValueError, match=message):
        rm.MDP.from_action_matrices(P, R)
