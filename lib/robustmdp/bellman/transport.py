"""The backup of a row under a Wasserstein ball, which also chooses the states of its off-support outcomes."""

import numpy as np

from .._jit import inline, signed, unsigned
from .._types import Floats
from ..balls._transport import TransportSolver, TransportWorkspace, load_outcome, solve_transport, store_distribution
from .arrays import BackupArrays


@inline
def back_up_transport_row(
    arrays: BackupArrays,
    solver: TransportSolver,
    workspace: TransportWorkspace,
    values: Floats,
    discount: float,
    row: int,
) -> tuple[float, float]:
    """Return a row's robust value and its magnitude, and cache nature's distribution.

    If the row has off-support outcomes, `set_heights` must have been called with the signed, discounted values.
    """
    start = signed(arrays.row_start[row])
    end = signed(arrays.row_end[row])
    listed_end = end - signed(arrays.off_support_count[row]) if len(arrays.off_support_count) > 0 else end
    size = listed_end - start
    low = np.inf
    magnitude = 0.0
    for index in range(size):
        i = unsigned(start + index)
        value = arrays.direction * (arrays.reward[i] + discount * values[arrays.successor[i]])
        load_outcome(workspace, index, solver.rank[arrays.next_state[i]], arrays.probability[i], value)
        low = min(low, value)
        magnitude = max(magnitude, abs(value))
    nominal_excess = 0.0
    for index in range(size):
        outcome = workspace.outcomes[index]
        outcome["value"] -= low
        nominal_excess += outcome["probability"] * outcome["value"]
    # A row that a learner has not visited is empty.
    if size == 0:
        return 0.0, 0.0
    if arrays.budget[row] == 0:
        return arrays.direction * (low + nominal_excess), magnitude

    unlisted_offset = arrays.direction * arrays.reward[listed_end] - low if listed_end < end else np.inf
    solution = solve_transport(solver, workspace, size, unlisted_offset, arrays.budget[row], arrays.warm_start[row])
    arrays.warm_start[row] = solution.multiplier
    q = arrays.worst_case_probability
    store_distribution(solver, workspace, solution, q[start:end], arrays.successor[listed_end:end])
    mean_reward = 0.0
    for i in range(unsigned(start), unsigned(end)):
        mean_reward += q[i] * arrays.reward[i]
        if i >= listed_end and q[i] > 0:
            magnitude = max(magnitude, abs(arrays.reward[i] + discount * values[arrays.successor[i]]))
    arrays.worst_case_reward[row] = mean_reward
    return arrays.direction * (low + solution.value), magnitude
