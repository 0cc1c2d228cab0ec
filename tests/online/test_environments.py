"""`learn` on a live Gymnasium environment."""

import ast

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit
from numpy.testing import assert_allclose, assert_array_equal

import robustmdp as rm
from tests.online.agents import ConstantAgent, RandomMutationAgent

BALL = rm.KL(0.05)
# Moving left from the start of this lake never ends an episode.
SAFE_LAKE = ["SFG"]
MOVE_LEFT = ConstantAgent([0, 0, 0])
TIME_LIMIT = 3


class TruncatingLake(FrozenLakeEnv):
    """Has a time limit that neither `spec` nor a wrapper shows."""

    def reset(self, **options):
        self.step_count = 0
        return super().reset(**options)

    def step(self, action):
        observation, reward, terminated, _, info = super().step(action)
        self.step_count += 1
        return observation, reward, terminated, self.step_count >= TIME_LIMIT, info


for_each_time_limit = pytest.mark.parametrize(
    "build_environment",
    [
        lambda: gym.make("FrozenLake-v1", desc=SAFE_LAKE, max_episode_steps=TIME_LIMIT),
        lambda: RecordEpisodeStatistics(TimeLimit(FrozenLakeEnv(desc=SAFE_LAKE), TIME_LIMIT)),
        lambda: TimeLimit(gym.make("FrozenLake-v1", desc=SAFE_LAKE, max_episode_steps=TIME_LIMIT), 100),
        lambda: TruncatingLake(desc=SAFE_LAKE),
    ],
    ids=["spec", "no spec", "inner wrapper", "own step"],
)


def learn_lake(environment, learner, **options):
    return rm.learn(environment, BALL, learner, seed=0, reward_range=(0, 1), **options)


def test_learn_finds_robust_policy_without_transition_table():
    environment = gym.make("FrozenLake-v1", success_rate=0.9)
    run = learn_lake(environment, rm.ORBIT(0.1, pooled=True), horizon=12, episodes=500)
    mdp = rm.problems.frozen_lake(4, 0.9)
    optimum = rm.solve(mdp, BALL, rm.FiniteHorizon(12)).initial_value
    assert rm.evaluate(mdp, BALL, rm.FiniteHorizon(12), run).initial_value > 0.8 * optimum


def test_live_run_is_determined_by_seed():
    environment = gym.make("FrozenLake-v1")
    first, second = (learn_lake(environment, RandomMutationAgent(), horizon=12, episodes=20) for _ in range(2))
    assert first.observations.to_frame().equals(second.observations.to_frame())


def test_live_run_has_no_regret():
    run = learn_lake(gym.make("FrozenLake-v1"), rm.ORBIT(0.1), horizon=2, episodes=2)
    assert list(run.to_frame()) == ["episode", "return", "lower", "upper"]
    with pytest.raises(AttributeError, match="no table"):
        _ = run.regret


def test_live_run_records_observed_starts_and_episodes(tmp_path):
    agent = RandomMutationAgent()
    run = learn_lake(gym.make("FrozenLake-v1", desc=["FSH", "SFG"]), agent, horizon=4, episodes=50)
    starts = [episode.states[0] for episode in agent.episodes]
    assert set(starts) == {1, 3}
    assert_allclose(run.observations.initial, np.bincount(starts, minlength=6) / 50)

    run.observations.to_csv(tmp_path / "log.csv")
    frame = pd.read_csv(tmp_path / "log.csv").dropna(subset="episode")
    assert {episode.terminated for episode in agent.episodes} == {False, True}
    for (_, lines), episode in zip(frame.groupby("episode"), agent.episodes, strict=True):
        assert_array_equal(lines.state, episode.states[:-1])
        assert_array_equal(lines.action, episode.actions)
        assert_array_equal(lines.next_state, episode.states[1:])
        assert_array_equal(lines.reward, episode.rewards)
        assert lines.terminated.tolist() == [False] * (len(lines) - 1) + [episode.terminated]


def test_live_run_keeps_tuple_observations_as_labels():
    agent = RandomMutationAgent()
    run = rm.learn(gym.make("Blackjack-v1"), BALL, agent, horizon=4, episodes=50, seed=0, reward_range=(-1, 1))
    states = run.observations.states
    visited = [states[state] for episode in agent.episodes for state in episode.states[:-1]]
    player_sums, dealer_cards, _ = np.transpose([ast.literal_eval(label) for label in visited])
    assert 4 <= player_sums.min() < player_sums.max() <= 21
    assert 1 <= dealer_cards.min() < dealer_cards.max() <= 10
    assert run.action((20, 10, 0)) == run.policy[0, run.observations.states.index("(20, 10, 0)")]


@for_each_time_limit
def test_learn_rejects_time_limit_below_horizon(build_environment):
    with pytest.raises(ValueError, match=f"after {TIME_LIMIT} steps, before horizon={TIME_LIMIT + 1}"):
        learn_lake(build_environment(), MOVE_LEFT, horizon=TIME_LIMIT + 1, episodes=2)


@for_each_time_limit
def test_truncation_at_horizon_is_not_termination(build_environment):
    run = learn_lake(build_environment(), MOVE_LEFT, horizon=TIME_LIMIT, episodes=2)
    assert run.observations.counts.sum() == 2 * TIME_LIMIT
    assert not run.observations.seen.terminated.any()


@pytest.mark.parametrize(
    ("name", "reward_range", "message"),
    [
        ("CartPole-v1", (0, 1), "discrete"),
        ("FrozenLake-v1", None, "give reward_range"),
        ("CliffWalking-v1", (0, 1), "outside reward_range"),
    ],
)
def test_learn_rejects_invalid_environment(name, reward_range, message):
    with pytest.raises(ValueError, match=message):
        rm.learn(gym.make(name), BALL, rm.ORBIT(1), horizon=5, episodes=2, reward_range=reward_range)
