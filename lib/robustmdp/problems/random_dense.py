"""The random benchmark problem of Chen, Wang and Si, for the average reward."""

from typing import Literal

import numpy as np

from .._validation import check_memory, validate_integer
from ..model import MDP

_BYTES_PER_OUTCOME = 60.0
_MAX_STANDARD_DEVIATION = 100


def random_dense(
    states: int = 20, actions: int = 30, *, seed: int, negatives: Literal["reflect", "clip"] = "reflect"
) -> MDP:
    """Build a random model whose rows are normalised draws from N(1, s²), each with its own s uniform on [0, 100].

    The paper does not give the rewards, which here are uniform on [0, 1], one for each state-action pair.

    Parameters
    ----------
    states : int, default 20
        The number of states.
    actions : int, default 30
        The number of actions.
    seed : int
        The seed of the random number generator.
    negatives : {"reflect", "clip"}, default "reflect"
        What becomes of a negative draw, which the paper does not say. It is reflected to its absolute value, or
        clipped to 0 unless that would empty its row.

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
    >>> rm.problems.random_dense(3, 2, seed=0)
    MDP(3 states, 2 actions, 6 pairs, 18 outcomes)
    """
    state_count = validate_integer("states", states)
    action_count = validate_integer("actions", actions)
    if negatives not in ("reflect", "clip"):
        raise ValueError(f"negatives must be 'reflect' or 'clip', not {negatives!r}")
    check_memory(_BYTES_PER_OUTCOME * state_count**2 * action_count, f"random_dense({states=}, {actions=})")
    rng = np.random.default_rng(seed)
    standard_deviations = rng.uniform(0, _MAX_STANDARD_DEVIATION, (state_count, action_count, 1))
    draws = rng.normal(1, standard_deviations, (state_count, action_count, state_count))
    weights = abs(draws)
    if negatives == "clip":
        weights[(draws < 0) & (draws > 0).any(axis=2, keepdims=True)] = 0
    rewards = rng.random((state_count, action_count))
    return MDP.from_arrays(weights / weights.sum(axis=2, keepdims=True), rewards, initial=0)
