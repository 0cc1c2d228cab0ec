"""Occupancies against matrix products and a simulation, and visitation ratios against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import robustmdp as rm
from robustmdp.problems import corridor, gambler, random_sparse, support_shift
from tests.reference.models import build_mdp, for_each_ball, for_each_nature


@pytest.mark.parametrize("seed", range(4))
def test_occupancy_matches_product_of_transition_matrices(seed):
    rng = np.random.default_rng(seed)
    horizon = 5
    state_count = 4
    action_count = 3
    transitions = rng.dirichlet(np.ones(state_count), (horizon, state_count, action_count))
    policy = rng.dirichlet(np.ones(action_count), (horizon, state_count))
    expected = rng.dirichlet(np.ones(state_count))
    mdp = rm.MDP.from_arrays(transitions, np.zeros(transitions.shape[:-1]), initial=expected)
    occupancy = rm.occupancy(mdp, policy, horizon=horizon)
    for step in range(horizon):
        assert_allclose(occupancy[step], expected)
        expected = np.einsum("s,sa,sat->t", expected, policy[step], transitions[step])


def test_occupancy_excludes_terminated_episodes():
    mdp = gambler(6)
    policy = np.array([0, 1, 1, 1, 1, 1, 0])
    episodes = rm.simulate(mdp, policy, horizon=8, episodes=50_000, seed=0)
    is_visited = (episodes.states[:, :-1, None] == np.arange(7)) & (episodes.actions[..., None] >= 0)
    assert_allclose(rm.occupancy(mdp, policy, horizon=8), is_visited.mean(axis=0), atol=0.01)


def test_occupancy_excludes_start_without_actions():
    mdp = build_mdp([("on", "go", "off", 1, 1)], terminal="off", initial={"on": 0.25, "off": 0.75})
    assert_allclose(rm.occupancy(mdp, {"on": "go"}, horizon=2), [[0.25, 0], [0, 0]])


def test_occupancy_rejects_invalid_horizon():
    with pytest.raises(ValueError, match="horizon"):
        rm.occupancy(gambler(4), np.zeros(5, dtype=int), horizon=0)


@for_each_ball
@for_each_nature
def test_worst_case_occupancy_earns_robust_value(nature, ball):
    rng = np.random.default_rng(1)
    transitions = rng.dirichlet(np.full(5, 0.3), (5, 2))
    rewards = rng.random((5, 2))
    plan = rm.solve(rm.MDP.from_arrays(transitions, rewards, initial=0), ball, rm.FiniteHorizon(6), nature=nature)
    total_reward = (rm.visitation_ratio(plan).worst_case * rewards[np.arange(5), plan.policy]).sum()
    assert total_reward == pytest.approx(plan.initial_value)


@pytest.mark.parametrize("seed", range(5))
def test_mean_ratio_grows_by_at_most_one_plus_chi_squared_radius_per_step(seed):
    plan = rm.solve(random_sparse(8, 2, 3, seed=seed), rm.ChiSquared(0.5), rm.FiniteHorizon(6))
    result = rm.visitation_ratio(plan)
    assert ((result.worst_case * result.ratios).sum(axis=1) <= 1.5 ** np.arange(6) + 1e-9).all()
    assert 1 < result.mean <= result.largest


def test_visitation_ratio_of_corridor_attains_growth_bound():
    result = rm.visitation_ratio(rm.solve(corridor(5), rm.ChiSquared(1), rm.FiniteHorizon(11)))
    assert (result.largest, result.mean) == pytest.approx((2**5, 2**5))
    assert repr(result) == "VisitationRatio(largest 32 at step 5, state 'fork'; mean 32)"
    line = result.to_frame().set_index(["step", "state"]).loc[5, "fork"]
    assert line.tolist() == pytest.approx([1 / 32, 1, 32])


def test_visitation_ratio_is_one_at_radius_zero():
    result = rm.visitation_ratio(rm.solve(gambler(10), rm.KL(0), rm.FiniteHorizon(12)))
    assert (result.largest, result.mean) == pytest.approx((1, 1))


def test_visitation_ratio_is_infinite_off_support():
    result = rm.visitation_ratio(rm.solve(support_shift(), rm.L1(0.4, support="all"), rm.FiniteHorizon(3)))
    assert result.largest == result.mean == np.inf


def test_visitation_ratio_is_exact_after_occupancy_underflows():
    mdp = rm.MDP.from_arrays([[[1e-3, 1 - 1e-3]], [[0, 1]]], [[0], [1]], initial=0)
    result = rm.visitation_ratio(rm.solve(mdp, rm.L1(2e-5), rm.FiniteHorizon(200)))
    assert result.nominal[-1, 0] == 0
    assert result.largest == pytest.approx(1.01**199)


def test_visitation_ratio_rejects_infinite_horizon_plan():
    with pytest.raises(ValueError, match="FiniteHorizon"):
        rm.visitation_ratio(rm.solve(gambler(4), rm.KL(0.1), rm.Discounted(0.9)))
