"""Random models with a fixed number of outcomes in each row."""

import numpy as np

from .._validation import check_memory, validate_integer
from ..model import MDP, Outcomes, StateActionIndex

_BYTES_PER_OUTCOME = 40.0


def random_sparse(
    states: int, actions: int, outcomes: int, *, seed: int, steps: int | None = None, transition_rewards: bool = False
) -> MDP:
    """Build a random model in which each state-action pair leads to a few distinct states.

    Each row's probabilities are uniform on the simplex, and rewards are uniform on [0, 1].

    Parameters
    ----------
    states : int
        The number of states.
    actions : int
        The number of actions.
    outcomes : int
        The number of next states of each pair, at most `states`.
    seed : int
        The seed of the random number generator.
    steps : int, optional
        The number of steps, each with its own transitions and rewards. By default the model is stationary.
    transition_rewards : bool, default False
        Whether to draw one reward for each outcome, instead of one for each pair.

    Returns
    -------
    MDP
        A model that starts in state 0.

    Raises
    ------
    ValueError
        If a parameter is out of range, or the model would exceed the memory limit.

    Examples
    --------
    >>> import robustmdp as rm
    >>> rm.problems.random_sparse(10, 2, 3, seed=0)
    MDP(10 states, 2 actions, 20 pairs, 60 outcomes)
    """
    state_count = validate_integer("states", states)
    action_count = validate_integer("actions", actions)
    row_size = validate_integer("outcomes", outcomes)
    step_count = None if steps is None else validate_integer("steps", steps)
    if row_size > state_count:
        raise ValueError(f"outcomes must be at most states, but {outcomes=} and {states=}")
    row_count = state_count * action_count * (step_count or 1)
    entry_count = row_count * row_size
    check_memory(_BYTES_PER_OUTCOME * entry_count, f"random_sparse({states=}, {actions=}, {outcomes=}, {steps=})")

    # Sorted draws become distinct once each is increased by its rank.
    rng = np.random.default_rng(seed)
    next_state = rng.integers(state_count - row_size + 1, size=(row_count, row_size), dtype=np.uint32)
    next_state.sort(axis=1)
    next_state += np.arange(row_size, dtype=np.uint32)
    probability = rng.dirichlet(np.ones(row_size), row_count).ravel()
    reward = rng.random(entry_count) if transition_rewards else np.repeat(rng.random(row_count), row_size)
    indptr = np.arange(row_count + 1, dtype=np.uint32) * np.uint32(row_size)
    return MDP(
        StateActionIndex.complete(state_count, action_count, step_count),
        Outcomes(indptr, next_state.ravel(), probability, reward, np.zeros(entry_count, dtype=bool)),
        initial=0,
        arrival_rewards=False,
    )
