"""The bounds that a model itself puts on each probability."""

from dataclasses import dataclass, field
from typing import NoReturn, cast

import numpy as np
from numpy.typing import ArrayLike

from .._jit import prefetch, unsigned, view_as_writable
from .._jit.simd import broadcast_scalar, store
from .._types import Floats
from ._box import solve_box
from ._radius import RadiusLike
from .base import Ball
from .batch import FIRST_OUTCOME, SIZE, WIDTH, Solver, solves
from .binding import BoundBall, KnownModel, Model, Support

# The number of float64 in a cache line.
CACHE_LINE_SIZE = 8


@dataclass(frozen=True, eq=False, repr=False)
class Intervals(Ball):
    r"""The distributions with :math:`l_i \le q_i \le u_i`, for the bounds that the model gives each outcome.

    The worst case fills the outcomes up to their upper bounds, from the lowest value on. It has the value
    :math:`\max_\tau \tau + \sum_i l_i (v_i - \tau)_+ - \sum_i u_i (\tau - v_i)_+`.

    The bounds are the columns ``lower`` and ``upper`` of a table or a CSV file, the arguments of those names in
    `MDP.from_arrays`, or the intervals in a file for `read_drn` or `read_prism`. A model without bounds has no
    uncertainty, so its solution is the nominal one.

    Notes
    -----
    Nature chooses anew at each visit to a pair. It can remove an outcome whose lower bound is 0 if the other upper
    bounds sum to at least 1, up to rounding. Nominal probabilities play no part, so it can also use an outcome whose
    nominal probability is 0.

    The set belongs to a model and has no radius, so `worst_case`, `with_radius`, `solve_radii`, `learn` and `certify`
    raise ValueError. `LInfinity` gives intervals around a nominal row. :ref:`intervals` derives the solution.

    Examples
    --------
    >>> import robustmdp as rm
    >>> table = {"state": "start", "action": "go", "next_state": ["goal", "trap"], "reward": [1, 0]}
    >>> table |= {"lower": [0.6, 0.1], "upper": [0.95, 0.3]}
    >>> mdp = rm.MDP.from_table(table, initial="start", terminal=["goal", "trap"])
    >>> for nature in ("worst", "best"):
    ...     print(nature, round(rm.solve(mdp, rm.Intervals(), rm.FiniteHorizon(1), nature=nature).initial_value, 4))
    worst 0.7
    best 0.9
    """

    radius: None = field(default=None, init=False)

    def __post_init__(self) -> None:
        pass

    @property
    def solver(self) -> Solver:
        return _solve_intervals()

    def select_model[ModelType: KnownModel](self, mdp: ModelType) -> ModelType:
        return mdp.interval_model

    def bind(self, model: Model) -> BoundBall:
        """Resolve the set against the rows of a model that `select_model` returned."""
        mdp = cast(KnownModel, model)
        solver = self.solver._replace(parameters=view_as_writable(mdp.interleaved_bounds))
        return BoundBall(solver, mdp.is_uncertain_row.astype(np.float64), Support.NOMINAL)

    def require_center(self, caller: str) -> NoReturn:
        raise ValueError(
            f"{caller} needs a set around a nominal row, but Intervals() takes its bounds from a known model, whatever "
            "the nominal row or the data are. Use solve or evaluate on that model, or a ball with a radius"
        )

    def worst_case(self, p: ArrayLike, v: ArrayLike) -> NoReturn:
        self.require_center("worst_case")

    def with_radius(self, radius: RadiusLike) -> NoReturn:
        raise ValueError("Intervals() has no radius to replace; LInfinity(radius) gives intervals of any width")

    def __repr__(self) -> str:
        return "Intervals()"


@solves
def _solve_intervals(
    parameters: Floats, p: Floats, z: Floats, q: Floats, metadata: Floats, lane_count: int, tolerance: float
) -> None:
    """`parameters` holds each outcome's lower and upper bound in turn. Copy them to `p` and `q`."""
    for lane in range(lane_count):
        start = 2 * int(metadata[FIRST_OUTCOME, lane])
        for offset in range(0, 2 * int(metadata[SIZE, lane]), CACHE_LINE_SIZE):
            prefetch(parameters, start + offset)
    for i in range(len(q)):
        store(q, i, broadcast_scalar(0))
    for lane in range(WIDTH):
        bounds = parameters[2 * int(metadata[FIRST_OUTCOME, lane]) :]
        for i in range(unsigned(metadata[SIZE, lane])):
            p[i, lane] = bounds[unsigned(2 * i)]
            q[i, lane] = bounds[unsigned(2 * i + 1)]
    solve_box(p, q, z, metadata)
