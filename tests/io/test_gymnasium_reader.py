"""Building models from Gymnasium's environments."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv

import robustmdp as rm


class ShapedReward(gym.Wrapper):
    def step(self, action):
        state, reward, *rest = self.env.step(action)
        return state, reward - 1, *rest


class ShapedTimeLimit(gym.wrappers.TimeLimit):
    step = ShapedReward.step


class MovedStart(FrozenLakeEnv):
    def reset(self, **options):
        super().reset(**options)
        self.s = 1
        return self.s, {}


class SmallLake(FrozenLakeEnv):
    def __init__(self):
        super().__init__(desc=["GS"], is_slippery=False)


class CoinFlip(gym.Env):
    def __init__(self):
        self.P = {0: {0: [(0.5, 0, 1.0, False), (0.5, 0, 0.0, True)]}}

    def step(self, action):
        _, *outcome = self.P[0][action][self.np_random.integers(2)]
        return *outcome, False, {}


class NamedWrapper(gym.Wrapper):
    name = "lake"


def make_patched_lake():
    env = gym.make("FrozenLake-v1")
    env.unwrapped.step = lambda action: (0, 1.0, False, False, {})
    return env


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalking-v1", "Taxi-v4"])
def test_from_gymnasium_lists_every_live_transition(name):
    env = gym.wrappers.RecordEpisodeStatistics(gym.make(name))
    mdp = rm.MDP.from_gymnasium(env)
    listed = set(mdp.to_frame()[["state", "action", "next_state", "reward", "terminated"]].itertuples(index=False))
    for seed in range(5):
        state, _ = env.reset(seed=seed)
        assert mdp.initial[state] > 0
        for action in np.random.default_rng(seed).integers(len(mdp.actions), size=30):
            next_state, reward, terminated, *_ = env.step(action)
            assert (state, action, next_state, reward, terminated) in listed
            if terminated:
                break
            state = next_state


def test_from_gymnasium_accepts_subclass_that_inherits_step_and_reset():
    mdp = rm.MDP.from_gymnasium(NamedWrapper(SmallLake()), arrival_rewards=False)
    assert mdp.initial.tolist() == [0, 1]
    assert not mdp.arrival_rewards


def test_from_gymnasium_reads_trusted_table_of_custom_environment():
    with pytest.raises(ValueError, match=r"CoinFlip has its own step.*trust_table=True"):
        rm.MDP.from_gymnasium(CoinFlip())
    mdp = rm.MDP.from_gymnasium(gym.wrappers.TimeLimit(CoinFlip(), 5), initial=0, trust_table=True)
    assert rm.solve(mdp, rm.KL(0), rm.FiniteHorizon(2)).initial_value == pytest.approx(0.5 + 0.25)
    with pytest.raises(ValueError, match="ShapedReward"):
        rm.MDP.from_gymnasium(ShapedReward(CoinFlip()), trust_table=True)


@pytest.mark.parametrize(
    ("make_env", "message"),
    [
        (lambda: gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), abs), "TransformReward"),
        (lambda: gym.wrappers.Autoreset(gym.make("FrozenLake-v1")), "Autoreset"),
        (lambda: gym.wrappers.TimeLimit(ShapedReward(FrozenLakeEnv()), 5), "ShapedReward has its own step"),
        (lambda: ShapedTimeLimit(FrozenLakeEnv(), 5), "ShapedTimeLimit has its own step"),
        (MovedStart, "MovedStart has its own reset"),
        (make_patched_lake, "FrozenLakeEnv has its own step"),
        (lambda: gym.make("Taxi-v4", fickle_passenger=True), "fickle"),
        (lambda: gym.make("Blackjack-v1"), "no transition table"),
        (lambda: "FrozenLake-v1", "env must be"),
    ],
)
def test_from_gymnasium_rejects_environment_that_table_may_not_describe(make_env, message):
    with pytest.raises(ValueError, match=message):
        rm.MDP.from_gymnasium(make_env())


@pytest.mark.parametrize(("size", "success"), [(4, 1 / 3), (8, 0.8)])
def test_from_gymnasium_matches_frozen_lake_problem(size, success):
    mdp = rm.MDP.from_gymnasium(gym.make("FrozenLake-v1", map_name=f"{size}x{size}", success_rate=success))
    pd.testing.assert_frame_equal(mdp.to_frame(), rm.problems.frozen_lake(size, success).to_frame())
