"""The L∞ ball: an interval of one width around each nominal probability."""

from dataclasses import dataclass
from typing import Literal

from .._jit.simd import load, store, where
from .._types import EPSILON, Floats
from ._box import solve_box
from .base import Ball
from .batch import BUDGET, SIZE, Solver, solves
from .binding import validate_support

# A probability that exceeds the radius by at most this factor equals it but for rounding, and can be removed.
ROUNDING_FACTOR = 1 + 4 * EPSILON


@dataclass(frozen=True, eq=False, repr=False)
class LInfinity(Ball):
    r"""The distributions with :math:`|q_i - p_i| \le \sigma` for every outcome :math:`i`.

    These are the `Intervals` from :math:`\max(p_i - \sigma, 0)` to :math:`\min(p_i + \sigma, 1)`.

    Parameters
    ----------
    radius : float, array_like, mapping or pandas.Series
        The radius :math:`\sigma \ge 0`, or one for each state-action pair. See `Ball`.
    support : {"nominal", "all"}, default "nominal"
        With "nominal", mass moves only among outcomes of positive probability. With "all", any other outcome, and in a
        model any other state, may receive up to :math:`\sigma`.

    Raises
    ------
    ValueError
        If a radius is negative or not finite, or `support` is another value.

    Notes
    -----
    The radius applies to each outcome, so the set grows with their number, and two outcomes that reach one state with
    different rewards move by :math:`\sigma` each. For that reason `is_monotone` is false, and `certify` refuses it.

    With ``support="all"``, a move off the support pays the reward that `L1` describes. Every row then lists every
    state, so a model takes as much memory as a dense one.

    Examples
    --------
    >>> import robustmdp as rm
    >>> p, v = [0.0, 0.2, 0.3, 0.5], [0, 1, 2, 3]
    >>> rm.LInfinity(0.1).worst_case(p, v).distribution.round(4)
    array([0. , 0.3, 0.3, 0.4])
    >>> rm.LInfinity(0.1, support="all").worst_case(p, v).distribution.round(4)
    array([0.1, 0.3, 0.2, 0.4])
    """

    support: Literal["nominal", "all"] = "nominal"

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_support(self.support)

    @property
    def solver(self) -> Solver:
        return _solve_l_infinity()

    @property
    def leaves_support(self) -> bool:
        return self.support == "all"


@solves
def _solve_l_infinity(
    parameters: Floats, p: Floats, z: Floats, q: Floats, metadata: Floats, lane_count: int, tolerance: float
) -> None:
    """Put the upper bounds in `q`, and the lower bounds in `p`."""
    radius = load(metadata, BUDGET)
    size = load(metadata, SIZE)
    for i in range(len(p)):
        p_i = load(p, i)
        store(q, i, where(size > i, min(p_i + radius, 1), 0))
        store(p, i, where(p_i > ROUNDING_FACTOR * radius, p_i - radius, 0))
    solve_box(p, q, z, metadata)
