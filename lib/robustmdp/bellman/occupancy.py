"""The forward pass: where the process is one step later."""

from typing import NamedTuple

import numpy as np

from .._jit import kernel
from .._types import Floats, Indices


class Transitions(NamedTuple):
    """Row `r` leads to `successor[i]` with `probability[i]`, for `i` from `row_start[r]` up to `row_end[r]`."""

    row_start: Indices
    row_end: Indices
    successor: Indices
    probability: Floats

    @classmethod
    def from_indptr(cls, indptr: Indices, successor: Indices, probability: Floats) -> Transitions:
        return cls(indptr[:-1], indptr[1:], successor, probability)


@kernel
def advance_occupancy(
    transitions: Transitions, rows: Indices, row_mass: Floats, in_logs: bool, next_occupancy: Floats
) -> None:
    """Fill `next_occupancy` with the mass that reaches each successor if `rows[i]` is played with `row_mass[i]`.

    With `in_logs`, both masses are logarithms, which do not underflow over a long horizon.
    """
    for successor in range(len(next_occupancy)):
        next_occupancy[successor] = -np.inf if in_logs else 0.0
    for index in range(len(rows)):
        for i in range(transitions.row_start[rows[index]], transitions.row_end[rows[index]]):
            successor = transitions.successor[i]
            if in_logs:
                log_mass = row_mass[index] + np.log(transitions.probability[i])
                next_occupancy[successor] = np.logaddexp(next_occupancy[successor], log_mass)
            else:
                next_occupancy[successor] += row_mass[index] * transitions.probability[i]
