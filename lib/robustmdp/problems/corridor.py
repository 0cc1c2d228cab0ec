"""A hard instance in which the decisive state is rare under the nominal model and likely under the worst case."""

from itertools import pairwise

from .._validation import check_memory, validate_integer, validate_probability
from ..model import MDP
from ._transitions import SIDES, Side, Transition, build_mdp, validate_side

_BYTES_PER_CELL = 2000.0


def corridor(length: int, p: float = 0.5, *, correct: Side = "left") -> MDP:
    """Build a corridor that ends in a fork, which training reaches with probability ``p**length``.

    Each cell leads on with probability `p`, whatever the action, and otherwise to "safe", which pays 1 for ever. After
    the last cell comes "fork", where the `correct` action leads to "safe" and the other to "trap", which pays 0.

    An adversary can make the fork certain if its radius is at least ``1 / p - 1`` under χ², or ``-log(p)`` under KL.
    With a horizon of ``2 * length + 1`` the robust value is then `length` for the correct action and 0 for the other.
    A short corridor with a tiny `p` is hard under KL, whose adversary raises `p` to at least ``radius / log(1 / p)``.

    Parameters
    ----------
    length : int
        The number of cells before the fork. The initial state is "cell 0".
    p : float, default 0.5
        The probability of advancing by one cell.
    correct : {"left", "right"}, default "left"
        The action that leads from "fork" to "safe".

    Returns
    -------
    MDP
        A model with ``length + 3`` states and the actions "left" and "right".

    Raises
    ------
    ValueError
        If a parameter is out of range, or the model would exceed the memory limit.

    Examples
    --------
    >>> import robustmdp as rm
    >>> plan = rm.solve(rm.problems.corridor(3, correct="right"), rm.ChiSquared(1), rm.FiniteHorizon(7))
    >>> plan.action("fork", step=3), round(plan.initial_value, 6)
    ('right', 3.0)
    """
    length = validate_integer("length", length)
    p = validate_probability("p", p)
    validate_side("correct", correct)
    check_memory(_BYTES_PER_CELL * length, f"corridor(length={length})")
    path = [*(f"cell {cell}" for cell in range(length)), "fork"]
    transitions = []
    for side in SIDES:
        for state, next_state in pairwise(path):
            transitions.append(Transition(state, side, next_state, p, 0.0))
            transitions.append(Transition(state, side, "safe", 1 - p, 0.0))
        transitions += [
            Transition("fork", side, "safe" if side == correct else "trap", 1.0, 0.0),
            Transition("safe", side, "safe", 1.0, 1.0),
            Transition("trap", side, "trap", 1.0, 0.0),
        ]
    return build_mdp(transitions, path[0])
