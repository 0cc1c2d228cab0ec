"""A built-in learner gives exactly the same run in the compiled loop as through the protocol."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import robustmdp as rm
from tests.online.agents import ForwardingAgent
from tests.reference.models import build_mdp, sample_ragged_mdp, transform_rewards

HORIZON = 4
REWARD_COUNT = 60
RANDOM_MDP = rm.problems.random_sparse(5, 3, 3, seed=0, transition_rewards=True)
MODELS = {
    "terminating": sample_ragged_mdp(1, termination_probability=0.1),
    "noise": rm.MDP(RANDOM_MDP.layout, RANDOM_MDP.outcomes, initial={0: 0.3, 2: 0.7}, reward_noise=0.5),
    "costs": transform_rewards(RANDOM_MDP, 3, column="cost"),
    "step-dependent": rm.problems.random_sparse(4, 2, 3, seed=1, steps=HORIZON + 1),
    "start without actions": build_mdp(
        [("on", "walk", "on", 0.6, -1), ("on", "walk", "end", 0.4, -1), ("on", "ride", "end", 1, -3)],
        terminal="end",
        initial={"on": 0.8, "end": 0.2},
    ),
    # New outcomes keep appearing, so the counts and the solver's batch are reallocated during the run.
    "long rows": build_mdp(
        [
            (state, action, index % 2, 1 / REWARD_COUNT, np.sin(index + action))
            for state, action, index in np.ndindex(2, 2, REWARD_COUNT)
        ],
        initial=0,
    ),
}
LEARNERS = [
    (rm.RVI(2e-4), rm.ChiSquared(0.3)),
    (rm.RVI(1e-3, pooled=True), rm.KL(0.2)),
    (rm.ORBIT(0.1), rm.L1(0.3, support="all")),
    (rm.ORBIT(0.3, pooled=True), rm.KL(0.1)),
    (rm.OPROVI(2e-4), rm.L1(0.6, support="all")),
    (rm.UCBVI(2e-3), rm.KL(0.1)),
    (rm.UCBVI(1e-3, pooled=False, bonus="bernstein"), rm.L1(0.1)),
    (rm.BudgetedOptimism(), rm.KL(0.1)),
]


def assert_same_runs(mdp, ball, learner, **options):
    run = rm.learn(mdp, ball, learner, horizon=HORIZON, seed=1, **options)
    expected = rm.learn(mdp, ball, ForwardingAgent(learner), horizon=HORIZON, seed=1, **options)
    pd.testing.assert_frame_equal(run.to_frame(), expected.to_frame(), check_exact=True)
    pd.testing.assert_frame_equal(run.observations.to_frame(), expected.observations.to_frame(), check_exact=True)
    assert_array_equal(run.policy, expected.policy)
    assert_array_equal(run.output_policy, expected.output_policy)
    assert_array_equal(run.agent.policy(), expected.agent.policy())


@pytest.mark.parametrize("mdp", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize(("learner", "ball"), LEARNERS, ids=repr)
def test_compiled_loop_matches_protocol(learner, ball, mdp):
    assert_same_runs(mdp, ball, learner, episodes=300)


@pytest.mark.parametrize("episodes", [1, 2, 5000])
def test_compiled_loop_matches_protocol_for_any_episode_count(episodes):
    assert_same_runs(MODELS["noise"], rm.KL(0.1), rm.ORBIT(0.3), episodes=episodes)


@pytest.mark.parametrize(("learner", "ball"), LEARNERS, ids=repr)
def test_compiled_loop_matches_protocol_with_known_rewards_and_sparse_scoring(learner, ball):
    assert_same_runs(rm.problems.gambler(6), ball, learner, episodes=100, known_rewards=True, score_every=7)
