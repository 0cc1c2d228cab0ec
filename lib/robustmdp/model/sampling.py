"""The generative model: independent draws from every state-action pair."""

import numpy as np

from .._types import Floats
from .._validation import MAX_EXACT_COUNT, validate_integer
from .mdp import MDP
from .observations import Observations
from .read_only import mark_read_only


def sample(mdp: MDP, n: int, *, seed: int | None = None) -> Observations:
    """Draw `n` outcomes from every state-action pair. The cost does not grow with `n`.

    Parameters
    ----------
    mdp : MDP
        The model. If its rewards are noisy, each outcome is recorded with the mean of its noisy rewards.
    n : int
        The number of draws from each pair.
    seed : int, optional
        The seed of the random number generator.

    Returns
    -------
    Observations
        They have the labels, the start and the `arrival_rewards` of `mdp`.

    Raises
    ------
    ValueError
        If `n` is not a whole number from 1 to 2**53.

    Examples
    --------
    >>> import robustmdp as rm
    >>> rm.sample(rm.problems.river_swim(2), 1000, seed=0)
    Observations(2 states, 2 actions, 4 pairs, 4,000 transitions)
    """
    mdp.require_nominal("sample")
    n = validate_integer("n", n)
    if n > MAX_EXACT_COUNT:
        raise ValueError(f"n must be at most 2**53, up to which counts are exact, not {n}")
    rng = np.random.default_rng(seed)
    outcomes = mdp.outcomes
    row_sizes = np.diff(outcomes.indptr)
    counts: Floats = np.zeros(len(outcomes.reward))
    for row_size in np.unique(row_sizes):
        entries = outcomes.indptr[:-1][row_sizes == row_size, None] + np.arange(row_size)
        # Merged lines can round to a probability just above 1, which NumPy rejects.
        counts[entries] = rng.multinomial(n, np.minimum(outcomes.probability[entries], 1))
    seen = outcomes._replace(probability=counts)
    if not counts.all():
        seen = seen.select(counts > 0)
    is_noisy = len(mdp.reward_noise) > 0
    if is_noisy:
        seen = seen._replace(reward=rng.normal(seen.reward, mdp.reward_noise[seen.row] / np.sqrt(seen.probability)))
    return Observations(
        mdp.layout,
        mark_read_only(seen),
        mdp.initial,
        mdp.sign,
        may_end=mdp.terminates,
        averaged=is_noisy,
        arrival_rewards=mdp.arrival_rewards,
    )
