"""RiverSwim, a test of exploration: the large reward is far away, against the current."""

import numpy as np

from .._validation import check_memory, validate_integer, validate_probability
from ..model import MDP, Labels, Outcomes, StateActionIndex

_BYTES_PER_STATE = 500.0


def river_swim(length: int = 6, forward: float = 0.35, backward: float = 0.05, *, bank: float = 0.005) -> MDP:
    """Build RiverSwim: swim upstream to a large reward, or settle for a small one at the start.

    "drift" moves one state down. "swim" moves one state up or down, or stays, and pays 1 in the last state. A move
    past either end stays.

    Parameters
    ----------
    length : int, default 6
        The number of states, at least 2.
    forward : float, default 0.35
        The probability that "swim" moves up.
    backward : float, default 0.05
        The probability that "swim" moves down.
    bank : float, default 0.005
        The reward of "drift" in state 0, from 0 to 1.

    Returns
    -------
    MDP
        A model that starts in state 0.

    Raises
    ------
    ValueError
        If a parameter is out of range, `forward` and `backward` sum to more than 1, or the model would exceed the
        memory limit.

    Examples
    --------
    >>> import robustmdp as rm
    >>> river = rm.problems.river_swim()
    >>> [rm.solve(river, rm.L1(radius), rm.FiniteHorizon(20)).action(0) for radius in (0, 0.7)]
    ['swim', 'drift']
    """
    length = validate_integer("length", length, minimum=2)
    forward = validate_probability("forward", forward)
    backward = validate_probability("backward", backward)
    bank = validate_probability("bank", bank)
    if forward + backward > 1:
        raise ValueError(f"forward and backward must sum to at most 1, not {forward} + {backward}")
    check_memory(_BYTES_PER_STATE * length, f"river_swim(length={length})")
    complete = StateActionIndex.complete(length, 2)
    actions = Labels.from_values(["drift", "swim"])
    layout = StateActionIndex(complete.states, actions, None, complete.first_row, complete.row_action)

    # Each state has four outcomes: one of "drift", then three of "swim".
    state = np.arange(length)[:, None]
    row = np.add(2 * state, [0, 1, 1, 1])
    next_state = np.clip(np.add(state, [-1, -1, 0, 1]), 0, length - 1)
    probability = np.tile([1, backward, 1 - (forward + backward), forward], (length, 1))
    reward = np.where(row == 0, bank, row == layout.row_count - 1)
    terminated = np.zeros(row.shape, dtype=bool)
    is_possible = probability > 0
    outcomes = Outcomes.from_entries(
        layout.row_count,
        row[is_possible],
        next_state[is_possible],
        probability[is_possible],
        reward[is_possible],
        terminated[is_possible],
    )
    return MDP(layout, outcomes, initial=0, arrival_rewards=False)
