"""The Gambler's problem, one of the two benchmark problems of ORVIT."""

import numpy as np

from .._validation import check_memory, validate_integer, validate_probability
from ..model import MDP
from ..model.state_action_index import InitialLike
from ._absorbing import GoalPays, build_absorbing_mdp

_BYTES_PER_SQUARED_GOAL = 60.0


def gambler(goal: int = 20, p_head: float = 0.6, *, goal_pays: GoalPays = "once", initial: InitialLike = None) -> MDP:
    """Build the Gambler's problem: stake part of a fortune on a coin, to reach `goal` before 0.

    States are fortunes and actions are stakes. A stake runs from 0 to ``min(fortune, goal - fortune)``, and is won on
    heads.

    Parameters
    ----------
    goal : int, default 20
        The fortune to reach, at least 2.
    p_head : float, default 0.6
        The probability of heads.
    goal_pays : {"once", "every step"}, default "once"
        The goal pays 1 on arrival. With "once" that terminates the episode, and with "every step" the goal also pays
        1 at each later step.
    initial : int, dict or array_like, optional
        The initial fortune or its distribution, as for `MDP`. The default is ``goal // 2``.

    Returns
    -------
    MDP
        A model with ``goal + 1`` states.

    Raises
    ------
    ValueError
        If a parameter is out of range, or the model would exceed the memory limit.

    Examples
    --------
    Two wins in a row take a fortune of 1 to 4.

    >>> import robustmdp as rm
    >>> mdp = rm.problems.gambler(4, 0.6, initial=1)
    >>> round(rm.solve(mdp, rm.KL(0), rm.FiniteHorizon(2)).initial_value, 6)
    0.36
    """
    goal = validate_integer("goal", goal, minimum=2)
    p_head = validate_probability("p_head", p_head)
    check_memory(_BYTES_PER_SQUARED_GOAL * goal**2, f"gambler(goal={goal})")
    fortunes = np.arange(goal + 1)
    max_stakes = np.minimum(fortunes, goal - fortunes)
    fortune, stake = np.nonzero(np.arange(goal // 2 + 1) <= max_stakes[:, None])
    return build_absorbing_mdp(
        fortune,
        stake,
        np.column_stack([fortune - stake, fortune + stake]),
        np.array([1 - p_head, p_head]),
        is_goal=fortunes == goal,
        is_failure=fortunes == 0,
        goal_pays=goal_pays,
        initial=goal // 2 if initial is None else initial,
    )
