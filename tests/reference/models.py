"""The models, balls and policies that the tests of planning and learning share."""

import numpy as np
import pytest

import robustmdp as rm

BALLS = [rm.KL(0), rm.L1(0.3), rm.L1(0.3, support="all"), rm.ChiSquared(0.4), rm.KL(0.15), rm.CressieRead(0.1, 3)]
NATURES = ["worst", "best"]
MAX_ACTION_COUNT = 4
MAX_OUTCOME_COUNT = 5

for_each_ball = pytest.mark.parametrize("ball", BALLS, ids=repr)
for_each_nature = pytest.mark.parametrize("nature", NATURES)


def build_mdp(lines, column="reward", **options):
    """Build a model from tuples (state, action, next_state, probability, reward or cost[, terminated])."""
    names = "state", "action", "next_state", "probability", column, "terminated"
    return rm.MDP.from_table(dict(zip(names, zip(*lines, strict=True), strict=False)), **options)


def transform_rewards(mdp, scale, shift=0.0, column="reward"):
    """Return the model with `scale * (reward + shift)` as its reward or cost."""
    table = mdp.to_frame()
    table[column] = scale * (table.pop("reward") + shift)
    return rm.MDP.from_table(table, initial=mdp.initial)


def sample_ragged_mdp(seed, state_count=7, termination_probability=0.0):
    """Uneven numbers of actions and outcomes, repeated successors, tied rewards and moves of probability 0."""
    rng = np.random.default_rng(seed)
    lines = []
    for state in range(state_count):
        for action in rng.permutation(MAX_ACTION_COUNT)[: rng.integers(1, MAX_ACTION_COUNT + 1)]:
            probabilities = rng.dirichlet(np.ones(rng.integers(1, MAX_OUTCOME_COUNT + 1)))
            for probability in np.append(probabilities, np.zeros(rng.integers(2))):
                next_state = rng.integers(state_count)
                reward = rng.integers(-2, 3)
                lines.append((state, action, next_state, probability, reward, rng.random() < termination_probability))
    return build_mdp(lines, initial=0)


def sample_policy(mdp, horizon, seed):
    """Return random probabilities `[h, s, a]` of the actions that a stationary model has."""
    is_available = np.zeros((len(mdp.states), len(mdp.actions)))
    for state, action in mdp.pairs:
        is_available[mdp.states.index(state), mdp.actions.index(action)] = 1
    weights = np.random.default_rng(seed).random((horizon, *is_available.shape)) * is_available
    return weights / weights.sum(axis=2, keepdims=True)


def build_ring(state_count, stay_probability):
    """Stay, or step round a ring. Only state 0 pays, and the two actions tie."""
    identity = np.eye(state_count)
    chain = stay_probability * identity + (1 - stay_probability) * np.roll(identity, 1, axis=1)
    return rm.MDP.from_arrays(np.stack([chain, chain], axis=1), identity[:, [0, 0]])


def sample_cyclic_mdp(seed, rewards, state_count=4, max_outcome_count=2):
    """Few outcomes, with probabilities in quarters, so that cycles, ties and edges that a ball can remove abound."""
    rng = np.random.default_rng(seed)
    termination_probability = rng.choice([0, 0.15, 0.3])
    lines = []
    for state in range(state_count):
        for action in range(rng.integers(1, 3)):
            outcome_count = rng.integers(1, max_outcome_count + 1)
            for quarters in 1 + rng.multinomial(4 - outcome_count, np.full(outcome_count, 1 / outcome_count)):
                outcome = rng.integers(state_count), quarters / 4, rng.choice(rewards)
                lines.append((state, action, *outcome, rng.random() < termination_probability))
    return build_mdp(lines, initial=0)
