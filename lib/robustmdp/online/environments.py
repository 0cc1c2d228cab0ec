"""Where episodes come from: a model, or a live Gymnasium environment."""

import itertools
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._jit import kernel, view_as_writable
from .._types import Floats, Indices
from .._validation import check_memory, validate_finite_array
from ..model import MDP, Labels, Observations, Outcomes, Sign, StateActionIndex
from ..model.episode_index import EpisodeIndex
from ..model.simulation import draw
from ..model.state_action_index import counts_to_indptr, find_row
from .known_rewards import KnownRewards, extract_known_rewards
from .protocol import Episode
from .transition_counts import TransitionCounter

if TYPE_CHECKING:
    import gymnasium

BYTES_PER_PAIR = 100.0
# The rows of an episode's `path`.
STATES, ACTIONS = range(2)


class SamplerArrays(NamedTuple):
    """A model as the compiled sampler sees it. `reward_noise` is empty if there is none."""

    first_row: Indices
    row_action: Indices
    stride: int
    outcomes: Outcomes
    reward_noise: Floats
    cumulative_initial: Floats


@kernel
def sample_episode(
    model: SamplerArrays, policy: Indices, uniforms: Floats, normals: Floats, path: Indices, rewards: Floats
) -> tuple[int, bool]:
    """Fill `path` and `rewards`. Returns the number of steps, and whether the episode terminated.

    `uniforms` has a draw for each step, and last one for the start.
    """
    outcomes = model.outcomes
    path[STATES, 0] = np.searchsorted(model.cumulative_initial, uniforms[-1], side="right")
    for step in range(len(policy)):
        state = path[STATES, step]
        row = find_row(model.first_row, model.row_action, step * model.stride + state, policy[step, state])
        if row < 0:
            return step, True
        entry = draw(outcomes.indptr, outcomes.probability, row, uniforms[step])
        path[STATES, step + 1] = outcomes.next_state[entry]
        path[ACTIONS, step] = policy[step, state]
        noise = model.reward_noise[row] * normals[step] if len(model.reward_noise) else 0.0
        rewards[step] = outcomes.reward[entry] + noise
        if outcomes.terminated[entry]:
            return step + 1, True
    return len(policy), False


def _parse_reward_range(reward_range: tuple[float, float], sign: Sign, may_end: bool) -> tuple[float, float]:
    """The range of the rewards that the learner maximises, with 0 if an episode can end."""
    limits = validate_finite_array("reward_range", reward_range)
    if limits.shape != (2,) or limits[0] > limits[1]:
        raise ValueError(f"reward_range must be (least, greatest), not {reward_range!r}")
    min_reward, max_reward = sign.convert_interval(*limits.tolist())
    return (min(min_reward, 0.0), max(max_reward, 0.0)) if may_end else (min_reward, max_reward)


class ModelSampler:
    """Episodes drawn from a known model."""

    def __init__(
        self, mdp: MDP, horizon: int, rng: np.random.Generator, reward_range: tuple[float, float] | None
    ) -> None:
        layout = mdp.layout
        layout.validate_horizon(horizon)
        self.mdp = mdp
        self.layout = layout
        self.sign = mdp.sign
        self.horizon = horizon
        self.rng = rng
        self.noisy = len(mdp.reward_noise) > 0
        self.reward_range = mdp.signed_reward_range
        if reward_range is not None:
            self.reward_range = _parse_reward_range(reward_range, mdp.sign, mdp.terminates)
            if mdp.signed_reward_range[0] < self.reward_range[0] or mdp.signed_reward_range[1] > self.reward_range[1]:
                raise ValueError(
                    f"reward_range={reward_range!r} does not contain the {mdp.sign.column}s of mdp, which range from "
                    f"{mdp.reward_range[0]} to {mdp.reward_range[1]}"
                )
        cumulative_initial = np.cumsum(mdp.require_initial())
        self.arrays = SamplerArrays(
            view_as_writable(layout.first_row),
            view_as_writable(layout.row_action),
            layout.stride,
            Outcomes._make(map(view_as_writable, mdp.outcomes)),
            view_as_writable(mdp.reward_noise),
            cumulative_initial / cumulative_initial[-1],
        )

    def get_off_support_reward_cap(self) -> float:
        return self.mdp.off_support_reward_cap

    def get_known_rewards(self) -> KnownRewards:
        return extract_known_rewards(self.mdp)

    def draw_random_numbers(self, episode_count: int) -> tuple[Floats, Floats]:
        """The `uniforms` and `normals` of some episodes. They do not depend on how the episodes are grouped."""
        if not self.noisy:
            return self.rng.random((episode_count, self.horizon + 1)), np.empty((episode_count, 0))
        uniforms = np.empty((episode_count, self.horizon + 1))
        normals = np.empty((episode_count, self.horizon))
        for index in range(episode_count):
            self.rng.random(out=uniforms[index])
            self.rng.standard_normal(out=normals[index])
        return uniforms, normals

    def play(self, policy: Indices) -> Episode:
        path = np.empty((2, self.horizon + 1), dtype=np.int32)
        rewards = np.empty(self.horizon)
        uniforms, normals = self.draw_random_numbers(1)
        step_count, terminated = sample_episode(self.arrays, policy, uniforms[0], normals[0], path, rewards)
        return Episode(path[STATES, : step_count + 1], path[ACTIONS, :step_count], rewards[:step_count], terminated)

    def build_observations(self, counter: TransitionCounter) -> Observations:
        """The counts of a run. Its episodes are not kept, since a model can supply very many."""
        mdp = self.mdp
        return Observations(
            mdp.layout,
            counter.build_outcomes(),
            mdp.initial,
            mdp.sign,
            may_end=mdp.terminates,
            averaged=self.noisy,
            arrival_rewards=mdp.declared_arrival_rewards,
        )


class GymnasiumSampler:
    """Episodes played through `reset` and `step`. Observations are `Discrete`, or a tuple of such."""

    sign = Sign.REWARD
    noisy = False

    def __init__(
        self,
        env: "gymnasium.Env[Any, Any]",
        horizon: int,
        rng: np.random.Generator,
        reward_range: tuple[float, float] | None,
    ) -> None:
        from gymnasium import spaces

        if reward_range is None:
            raise ValueError("a live environment does not state its rewards: give reward_range=(least, greatest)")
        self.reward_range = _parse_reward_range(reward_range, self.sign, may_end=True)
        _check_time_limit(_find_time_limit(env), horizon)

        space: Any = env.observation_space
        self._is_compound = isinstance(space, spaces.Tuple | spaces.MultiDiscrete)
        factors: list[Any] = [*space, env.action_space] if self._is_compound else [space, env.action_space]
        if not all(isinstance(factor, spaces.Discrete) for factor in factors):
            raise ValueError(f"observations and actions must be discrete, but they are {space} and {env.action_space}")
        check_memory(BYTES_PER_PAIR * math.prod(int(factor.n) for factor in factors), f"the observation space {space}")
        *ranges, actions = (range(int(factor.start), int(factor.start + factor.n)) for factor in factors)
        observations = list(itertools.product(*ranges) if self._is_compound else ranges[0])
        grid = StateActionIndex.complete(len(observations), len(actions))
        states = Labels.from_values(observations)
        self.layout = StateActionIndex(states, Labels(actions), None, grid.first_row, grid.row_action)
        self.env = env
        self._state_indices = {observation: index for index, observation in enumerate(observations)}
        self._episodes: list[Episode] = []
        self._seed: int | None = int(rng.integers(2**31))

    def get_off_support_reward_cap(self) -> float:
        return self.reward_range[0]

    def get_known_rewards(self) -> KnownRewards:
        raise ValueError("known_rewards=True needs a model, but a live environment has no table of rewards")

    def play(self, policy: Indices) -> Episode:
        min_reward, max_reward = self.reward_range
        observation, _ = self.env.reset(seed=self._seed)
        self._seed = None
        states = [self._get_state_index(observation)]
        actions = []
        rewards = []
        for step_actions in policy:
            actions.append(step_actions[states[-1]])
            observation, reward, terminated, truncated, _ = self.env.step(self.layout.actions[actions[-1]])
            if not min_reward <= float(reward) <= max_reward:
                raise ValueError(f"the environment paid {reward}, which is outside reward_range={self.reward_range}")
            states.append(self._get_state_index(observation))
            rewards.append(reward)
            if terminated:
                break
            if truncated:
                _check_time_limit(len(actions), len(policy))
        episode = Episode(
            np.array(states, np.int32), np.array(actions, np.int32), np.array(rewards, float), bool(terminated)
        )
        # The agent gets arrays of its own, which it may change.
        self._episodes.append(
            Episode(episode.states.copy(), episode.actions.copy(), episode.rewards.copy(), episode.terminated)
        )
        return episode

    def build_observations(self, counter: TransitionCounter) -> Observations:
        """The transitions of a run, with its episodes, and so with its observed starts."""
        episodes = self._episodes
        indptr = counts_to_indptr(np.array([len(episode.actions) for episode in episodes]))
        state = np.concatenate([episode.states[:-1] for episode in episodes])
        row = self.layout.first_row[state] + np.concatenate([episode.actions for episode in episodes])
        next_state = np.concatenate([episode.states[1:] for episode in episodes])
        reward = np.concatenate([episode.rewards for episode in episodes])
        terminated = np.zeros(len(row), dtype=bool)
        terminated[indptr[1:] - 1] = [episode.terminated for episode in episodes]
        entries = np.empty(len(row), dtype=np.uint32)
        seen = Outcomes.from_entries(
            self.layout.row_count, row, next_state, np.ones(len(row)), reward, terminated, entry_out=entries
        )
        return Observations(self.layout, seen, episodes=EpisodeIndex(indptr, entries))

    def _get_state_index(self, observation: Any) -> int:
        return self._state_indices[tuple(observation) if self._is_compound else int(observation)]


def _find_time_limit(env: Any) -> float:
    """The fewest steps that any `TimeLimit` wrapper allows, whether or not `env.spec` shows it."""
    from gymnasium import Wrapper
    from gymnasium.wrappers import TimeLimit

    limit = math.inf
    while isinstance(env, Wrapper):
        if isinstance(env, TimeLimit):
            limit = min(limit, env._max_episode_steps)
        env = env.env
    return limit


def _check_time_limit(step_count: float, horizon: int) -> None:
    if step_count < horizon:
        raise ValueError(
            f"the environment truncates an episode after {step_count} steps, before horizon={horizon}; make it with "
            f"max_episode_steps={horizon}, or lower the horizon"
        )
