"""The contamination set: a mixture of the nominal row and an arbitrary distribution."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._jit.simd import broadcast_scalar, load, store, where
from .._types import Floats
from ._radius import check_radius_range
from .base import Ball
from .batch import BUDGET, VALUE, Solver, solves
from .binding import Support, validate_support


@dataclass(frozen=True, eq=False, repr=False)
class Contamination(Ball):
    r"""The distributions :math:`(1 - \sigma) p + \sigma m`, for any distribution :math:`m`.

    The worst case has the value :math:`(1 - \sigma) E_p[v] + \sigma \min v`.

    Parameters
    ----------
    radius : float, array_like, mapping or pandas.Series
        The weight :math:`0 \le \sigma \le 1` of the contamination, or one for each state-action pair. See `Ball`.
    support : {"nominal", "all"}, default "nominal"
        With "nominal", :math:`m` is on the outcomes of positive probability. With "all" it may be on any outcome, and
        in a model on any state, with the reward that `L1` describes.

    Raises
    ------
    ValueError
        If a radius is not from 0 to 1, or `support` is another value.

    Examples
    --------
    >>> import robustmdp as rm
    >>> p, v = [0.0, 0.5, 0.5], [0, 1, 3]
    >>> rm.Contamination(0.2).worst_case(p, v).distribution.round(4)
    array([0. , 0.6, 0.4])
    >>> rm.Contamination(0.2, support="all").worst_case(p, v).distribution.round(4)
    array([0.2, 0.4, 0.4])
    """

    support: Literal["nominal", "all"] = "nominal"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_radius_range("radius", self.radius, np.asarray(self.radius) <= 1, "a mixture weight from 0 to 1")
        validate_support(self.support)

    @property
    def is_monotone(self) -> bool:
        return self._inherits_set_from(Contamination)

    @property
    def solver(self) -> Solver:
        return _solve_contamination()

    @property
    def leaves_support(self) -> bool:
        return self.support == "all"

    def get_support(self) -> Support:
        if self.leaves_support and self._inherits_set_from(Contamination):
            return Support.EXTREME_STATE
        return super().get_support()


@solves
def _solve_contamination(
    parameters: Floats, p: Floats, z: Floats, q: Floats, metadata: Floats, lane_count: int, tolerance: float
) -> None:
    """Scale the row down, and give the remaining mass to the first outcome with z = 0."""
    moved_mass = load(metadata, BUDGET)
    kept_fraction = 1 - moved_mass
    mean = broadcast_scalar(0)
    for i in range(len(p)):
        kept_p = kept_fraction * load(p, i)
        z_i = load(z, i)
        store(q, i, kept_p + where(z_i == 0, moved_mass, 0))
        moved_mass = where(z_i == 0, 0, moved_mass)
        mean += kept_p * z_i
    store(metadata, VALUE, mean)
