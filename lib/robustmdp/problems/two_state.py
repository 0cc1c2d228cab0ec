"""The slowly mixing benchmark problem of Chen, Wang and Si, for the average reward."""

from .._validation import validate_probability
from ..model import MDP


def two_state(p: float) -> MDP:
    """Build a chain that switches between state 0, which pays 1, and state 1, which pays 0.

    The nominal gain is 1/2. For `p` up to 1/2 the minorization time is 1/(2p), so a small `p` makes the gain hard to
    estimate.

    Parameters
    ----------
    p : float
        The probability of switching state, under either action.

    Returns
    -------
    MDP
        A model with two states and two equivalent actions, which starts in state 0.

    Raises
    ------
    ValueError
        If `p` is not a probability.

    Examples
    --------
    >>> import robustmdp as rm
    >>> round(rm.solve(rm.problems.two_state(0.1), rm.ChiSquared(0.01), rm.AverageReward()).gain, 4)
    0.35
    """
    p = validate_probability("p", p)
    return MDP.from_arrays([[[1 - p, p]] * 2, [[p, 1 - p]] * 2], [[1, 1], [0, 0]], initial=0)
