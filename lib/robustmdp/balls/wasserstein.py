"""The Wasserstein ball of order 1, in which moving mass costs the distance between two states."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._types import Floats, Indices
from .._validation import validate_finite_array
from ._radius import to_hashable
from ._transport import TransportSolver, solve_dense_transport
from .base import Ball
from .binding import BoundBall, Model, StateLabels, Support
from .dense_rows import DenseRows


@dataclass(frozen=True, eq=False, repr=False)
class Wasserstein(Ball):
    r"""The distributions that moving mass between states can reach, at a mean distance of at most :math:`\sigma`.

    The worst case has the value :math:`\max_{\lambda \ge 0} \sum_i p_i \min_j (v_j + \lambda d_{ij}) - \lambda \sigma`.

    Parameters
    ----------
    radius : float, array_like, mapping or pandas.Series
        The radius :math:`\sigma \ge 0`, in the units of `distance`, or one for each state-action pair. See `Ball`.
    distance : array_like, mapping, pandas.Series or pandas.DataFrame
        One coordinate for each state, which puts the states on a line, or a matrix ``[s, s']`` of the costs of moving
        mass from `s` to `s'`. A matrix is finite and not negative, with a diagonal of 0, but need not be a metric.
        An array follows the order of ``mdp.states``. A mapping or a pandas object is aligned by label.

    Raises
    ------
    ValueError
        If a radius is negative or not finite, or `distance` is not as described. A `distance` that does not cover the
        states one to one raises when the ball meets a model.

    Notes
    -----
    Mass may move to any state, and a move that the model does not list pays the reward that `L1` describes. Outcomes of
    one row that reach the same state are at distance 0, so at any positive radius nature takes the worst of them.
    Radius 0 is still the ordinary problem. In `worst_case`, outcome `i` is state `i`.

    Rows stay sparse. On a line, the time of a row's backup grows with its own outcomes and with the logarithm of the
    number of states. Under a matrix it grows with the number of states near enough to be worth a move. The exception
    is `TotalReward` or `Reachability` with no horizon, whose graph has an edge from every row to every state.

    The worst case depends on where the outcomes lie, and not only on the distribution of their values. So `is_monotone`
    is false, and `certify` refuses the ball. :ref:`geometry` derives the solution.

    Examples
    --------
    >>> import robustmdp as rm
    >>> worst = rm.Wasserstein(0.3, [0, 1, 2]).worst_case([0.0, 0.5, 0.5], [0, 2, 3])
    >>> worst.distribution.round(4), round(worst.value, 4)
    (array([0.3, 0.2, 0.5]), 1.9)
    >>> mdp = rm.problems.river_swim()
    >>> rm.solve(mdp, rm.Wasserstein(0.05, range(6)), rm.Discounted(0.95)).action(0)
    'swim'
    """

    distance: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "distance", _validate_distance(self.distance))

    @cached_property
    def solver(self) -> TransportSolver:
        return TransportSolver.from_distance(np.asarray(self.distance))

    @property
    def leaves_support(self) -> bool:
        return True

    def get_support(self) -> Support:
        return Support.TRANSPORT

    def bind(self, model: Model) -> BoundBall:
        states = model.layout.states
        if isinstance(self.distance, np.ndarray):
            _check_state_count(self.distance, len(states), f"the model has {len(states):,} states")
            return super().bind(model)
        indices = [_find_state_positions(axis.tolist(), states) for axis in self.distance.axes]
        return Wasserstein(self.radius, self.distance.to_numpy()[np.ix_(*indices)]).bind(model)

    def _solve_dense_rows(self, rows: DenseRows) -> None:
        if not isinstance(self.distance, np.ndarray):
            raise ValueError("distance is labelled by state, but worst_case matches by position; pass it as an array")
        outcome_count = rows.p.shape[1]
        _check_state_count(self.distance, outcome_count, f"p has {outcome_count:,} outcomes")
        solve_dense_transport(rows, self.solver, self.solver.allocate_batch(outcome_count))

    def _get_comparison_key(self) -> tuple[Hashable, ...]:
        labels = tuple(map(tuple, getattr(self.distance, "axes", ())))
        values = np.asarray(self.distance)
        return type(self), to_hashable(self.radius), labels, values.shape, values.tobytes()

    def __repr__(self) -> str:
        count = len(self.distance)
        distance = f"<{count} coordinates>" if self.distance.ndim == 1 else f"<{count} × {count} matrix>"
        return f"{type(self).__name__}({self._format_radius()}, distance={distance})"


def _validate_distance(distance: Any) -> Any:
    """Return a read-only copy: an array, or a Series or a DataFrame whose columns are in the order of its index."""
    if not hasattr(distance, "items"):
        return _validate_distance_array(distance)

    import pandas as pd

    if isinstance(distance, Mapping):
        index = pd.Index(list(distance), dtype=object, tupleize_cols=False)
        distance = pd.Series(list(distance.values()), index=index)
    if distance.ndim == 1:
        return pd.Series(_validate_distance_array(distance), index=distance.index, copy=False)
    if not distance.columns.is_unique or set(distance.index) != set(distance.columns):
        raise ValueError("the index and the columns of distance must hold the same states, each once")
    matrix = _validate_distance_array(distance.reindex(columns=distance.index))
    return pd.DataFrame(matrix, index=distance.index, columns=distance.index, copy=False)


def _validate_distance_array(distance: Any) -> Floats:
    # The sum is a copy, in which -0.0 has become 0.0.
    values = validate_finite_array("distance", distance) + 0.0
    if values.size == 0 or values.shape not in (values.shape[:1], values.shape[:1] * 2) or values.ndim == 0:
        raise ValueError(
            f"distance must be one coordinate for each state, or a square matrix, but has shape {values.shape}"
        )
    if float(values.max()) - float(values.min()) == math.inf:
        raise ValueError(f"distance ranges from {values.min()} to {values.max()}, which overflows float64; rescale it")
    if values.ndim == 2:
        is_invalid = values < 0
        np.fill_diagonal(is_invalid, values.diagonal() != 0)
        if is_invalid.any():
            index = np.argwhere(is_invalid)[0].tolist()
            raise ValueError(
                f"distance{index} is {values[tuple(index)]}, but a matrix must be 0 on its diagonal and not negative"
            )
    values.flags.writeable = False
    return values


def _check_state_count(distance: Floats, expected_count: int, reason: str) -> None:
    if len(distance) != expected_count:
        raise ValueError(f"distance covers {len(distance):,} states, but {reason}")


def _find_state_positions(labels: list[Hashable], states: StateLabels) -> Indices:
    """Return the position in `labels` of each state."""
    indices = states.find_indices(labels)
    if (indices < 0).any():
        raise ValueError(f"distance has the label {labels[indices.argmin()]!r}, which is not a state of the model")
    label_counts = np.bincount(indices, minlength=len(states))
    if (label_counts != 1).any():
        state = int((label_counts != 1).argmax())
        raise ValueError(f"distance has {label_counts[state]} entries for the state {states[state]!r}, but needs one")
    return np.argsort(indices)
