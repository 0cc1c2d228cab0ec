"""The worst case of one row under a budget for moving mass between states.

For a Lagrange multiplier λ, each outcome sends its mass to the destination with the least `value + λ * distance`. Such
an *assignment* has a mean and a transport cost, and gives a tangent of the concave, piecewise linear dual. The solver
keeps one assignment over the budget and one within it, and evaluates the λ at which their tangents cross, until that
gives no better assignment. The mixture of the two that spends the budget is then optimal.

A row need not list every state. The value of an unlisted state is the row's `unlisted_offset` plus the state's height.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._jit import inline, kernel, signed, unsigned
from .._types import EPSILON, Floats, Indices
from ._line_search import HullTree, build_hulls, search_range
from .dense_rows import DenseRows

# A cost that exceeds the budget by at most this factor equals it but for rounding, so that an outcome can be removed.
ROUNDING_FACTOR = 1 + 4 * EPSILON
# A sum over n outcomes has a relative rounding error of at most n plus this many times EPSILON.
ROUNDING_TERMS = 4
# The first two multipliers are the warm start times and divided by this factor, which usually brackets the optimum.
WARM_START_FACTOR = 1.02
# Each iteration divides the product of the dual gap and the costs' difference by 4, so float64 ends the search sooner.
MAX_ITERATIONS = 2_200
# The ratio of consecutive strides in Shell's sort.
STRIDE_RATIO = 3
NOT_LISTED = -1

# A listed outcome. `index` is its position in the row, and the last two fields describe the last assignment.
OUTCOME_DTYPE = np.dtype(
    [
        ("index", "i8"),
        ("rank", "i8"),
        ("probability", "f8"),
        ("value", "f8"),
        ("destination_value", "f8"),
        ("destination_distance", "f8"),
    ]
)


class TransportWorkspace(NamedTuple):
    """One thread's working space, which takes the role of a `Batch`.

    Attributes
    ----------
    outcomes : numpy.ndarray
        The row's records of OUTCOME_DTYPE, and a spare one for sorting.
    destinations : numpy.ndarray
        Three assignments. In a row of n outcomes, an entry below n is an outcome, and any other is n plus a rank.
    tree : HullTree
        The height of each rank and, on a line, their hulls.
    min_height : numpy.ndarray
        The least height, as its only entry.
    lowest_outcome : numpy.ndarray
        While a row is solved under a matrix, its outcome of least value at each state. Otherwise NOT_LISTED.
    """

    outcomes: NDArray[np.void]
    destinations: Indices
    tree: HullTree
    min_height: Floats
    lowest_outcome: Indices


class TransportSolver(NamedTuple):
    """The distances between states. Compiled code is specialised on this type, which takes the role of a `Solver`.

    Attributes
    ----------
    rank, state_by_rank : numpy.ndarray
        Each state's position in order of coordinate, and the inverse. Under a matrix both are the identity.
    coordinates : numpy.ndarray
        The coordinate of each rank, or empty under a matrix.
    matrix, neighbours : numpy.ndarray
        The distances, and for each state all the states in order of distance. Both are empty on a line.
    """

    rank: Indices
    state_by_rank: Indices
    coordinates: Floats
    matrix: Floats
    neighbours: Indices

    @classmethod
    def from_distance(cls, distance: Floats) -> TransportSolver:
        """Build the solver for a vector of coordinates or a matrix."""
        if distance.ndim == 1:
            order = np.argsort(distance, kind="stable")
            return cls(np.argsort(order), order, distance[order], np.empty((0, 0)), np.empty((0, 0), np.uint32))
        identity = np.arange(len(distance))
        neighbours = np.argsort(distance, axis=1, kind="stable").astype(np.uint32, order="C")
        return cls(identity, identity, np.empty(0), distance.copy(order="C"), neighbours)

    def allocate_batch(self, max_row_size: int) -> TransportWorkspace:
        """Allocate one thread's working space for rows of up to `max_row_size` outcomes."""
        return TransportWorkspace(
            outcomes=np.zeros(max_row_size + 1, OUTCOME_DTYPE),
            destinations=np.zeros((3, max_row_size), np.int64),
            tree=HullTree.allocate(self.coordinates, np.zeros(len(self.rank))),
            min_height=np.zeros(1),
            lowest_outcome=np.full(len(self.matrix), NOT_LISTED),
        )


class Assignment(NamedTuple):
    """The mean, transport cost and mean absolute value of `workspace.destinations[buffer]`."""

    buffer: int
    mean: float
    cost: float
    magnitude: float


class TransportSolution(NamedTuple):
    """The optimum, as a mixture of two of `workspace.destinations`, with the dual's maximiser and maximum."""

    value: float
    dual_value: float
    multiplier: float
    feasible_buffer: int
    feasible_weight: float
    infeasible_buffer: int
    infeasible_weight: float


@kernel
def set_heights(solver: TransportSolver, workspace: TransportWorkspace, values: Floats, scale: float) -> None:
    """Give each state the height `scale * values[state]`, for the rows solved next."""
    min_height = np.inf
    for state in range(len(solver.rank)):
        workspace.tree.heights[solver.rank[state]] = scale * values[state]
        min_height = min(min_height, scale * values[state])
    workspace.min_height[0] = min_height
    build_hulls(workspace.tree)


@inline
def load_outcome(workspace: TransportWorkspace, index: int, rank: int, probability: float, value: float) -> None:
    """Store a listed outcome of the row to be solved."""
    outcome = workspace.outcomes[unsigned(index)]
    outcome["index"] = index
    outcome["rank"] = rank
    outcome["probability"] = probability
    outcome["value"] = value


@inline
def _sort_by_rank(outcomes: NDArray[np.void], size: int) -> None:
    """Shell's sort, which needs only the spare record `outcomes[size]`."""
    is_sorted = True
    for i in range(1, size):
        is_sorted &= outcomes[i - 1]["rank"] <= outcomes[i]["rank"]
    stride = size
    while not is_sorted:
        stride = stride // STRIDE_RATIO + 1
        for end in range(stride, size):
            outcomes[size] = outcomes[end]
            i = end
            while i >= stride and outcomes[i - stride]["rank"] > outcomes[size]["rank"]:
                outcomes[i] = outcomes[i - stride]
                i -= stride
            outcomes[i] = outcomes[size]
        is_sorted = stride == 1


@inline
def _scan_line(
    workspace: TransportWorkspace, size: int, unlisted_offset: float, multiplier: float, buffer: int, step: int
) -> None:
    """Find each outcome's best destination on its left if `step` is 1, or improve on that from the right if it is -1.

    The best destination on one side of an outcome is that of the outcome before, a state between them, or itself.
    """
    tree = workspace.tree
    destinations = workspace.destinations[buffer]
    slope = step * multiplier
    previous_rank = -1 if step > 0 else len(tree.coordinates)
    best = 0
    best_value = np.inf
    best_x = 0.0
    for count in range(size):
        i = unsigned(count if step > 0 else size - 1 - count)
        outcome = workspace.outcomes[i]
        rank = outcome["rank"]
        x = tree.coordinates[unsigned(rank)]
        if step * (rank - previous_rank) > 1:
            point = search_range(tree, min(rank, previous_rank) + 1, max(rank, previous_rank), -slope, x)
            value = unlisted_offset + tree.heights[point]
            if value <= best_value + slope * (tree.coordinates[point] - best_x):
                best = size + signed(point)
                best_value = value
                best_x = tree.coordinates[point]
        previous_rank = rank
        if outcome["value"] <= best_value + slope * (x - best_x):
            best = signed(i)
            best_value = outcome["value"]
            best_x = x

        distance = abs(x - best_x)
        extra_distance = distance - outcome["destination_distance"]
        excess = best_value - outcome["destination_value"] + multiplier * extra_distance
        if step > 0 or excess < 0 or (excess == 0 and extra_distance < 0):
            destinations[i] = best
            outcome["destination_value"] = best_value
            outcome["destination_distance"] = distance


@inline
def _scan_neighbours(
    solver: TransportSolver,
    workspace: TransportWorkspace,
    size: int,
    unlisted_offset: float,
    multiplier: float,
    buffer: int,
) -> None:
    """Try each outcome's destinations in order of distance, until even the least value could not repay the move."""
    min_value = min(unlisted_offset + workspace.min_height[0], 0.0)
    for i in range(size):
        outcome = workspace.outcomes[i]
        workspace.destinations[buffer, i] = i
        outcome["destination_value"] = min_total = outcome["value"]
        outcome["destination_distance"] = 0.0
        if outcome["probability"] == 0:
            continue
        for state in solver.neighbours[outcome["rank"]]:
            distance = solver.matrix[outcome["rank"], state]
            if min_value + multiplier * distance >= min_total:
                break
            destination = workspace.lowest_outcome[state]
            if destination == NOT_LISTED:
                destination = size + signed(state)
                value = unlisted_offset + workspace.tree.heights[state]
            else:
                value = workspace.outcomes[destination]["value"]
            if value + multiplier * distance < min_total:
                min_total = value + multiplier * distance
                workspace.destinations[buffer, i] = destination
                outcome["destination_value"] = value
                outcome["destination_distance"] = distance


@inline
def _assign_destinations(
    solver: TransportSolver,
    workspace: TransportWorkspace,
    size: int,
    unlisted_offset: float,
    multiplier: float,
    buffer: int,
) -> Assignment:
    """Minimise the Lagrangian. Of equally good listed destinations, the nearest is chosen."""
    if len(solver.coordinates) > 0:
        _scan_line(workspace, size, unlisted_offset, multiplier, buffer, 1)
        _scan_line(workspace, size, unlisted_offset, multiplier, buffer, -1)
    else:
        _scan_neighbours(solver, workspace, size, unlisted_offset, multiplier, buffer)
    mean = cost = magnitude = 0.0
    for i in range(size):
        outcome = workspace.outcomes[i]
        mean += outcome["probability"] * outcome["destination_value"]
        cost += outcome["probability"] * outcome["destination_distance"]
        magnitude += outcome["probability"] * abs(outcome["destination_value"])
    return Assignment(buffer, mean, cost, magnitude)


@inline
def _maximize_dual(
    solver: TransportSolver,
    workspace: TransportWorkspace,
    size: int,
    unlisted_offset: float,
    budget: float,
    warm_start: float,
) -> TransportSolution:
    """Run the search of the module's docstring, starting from the assignment that moves nothing."""
    nominal_mean = 0.0
    for i in range(size):
        workspace.destinations[0, i] = i
        nominal_mean += workspace.outcomes[i]["probability"] * workspace.outcomes[i]["value"]
    feasible = Assignment(signed(0), nominal_mean, 0.0, nominal_mean)
    infeasible = Assignment(signed(1), 0.0, np.inf, 0.0)
    spare_buffer = signed(2)
    multiplier = WARM_START_FACTOR * warm_start
    for iteration in range(MAX_ITERATIONS):
        trial = _assign_destinations(solver, workspace, size, unlisted_offset, multiplier, spare_buffer)
        dual_value = trial.mean + multiplier * (trial.cost - budget)
        if infeasible.cost < np.inf:
            improvement = min(
                feasible.mean - trial.mean + multiplier * (feasible.cost - trial.cost),
                infeasible.mean - trial.mean + multiplier * (infeasible.cost - trial.cost),
            )
            magnitude = trial.magnitude + feasible.magnitude + multiplier * feasible.cost
            if improvement <= EPSILON * (size + ROUNDING_TERMS) * magnitude:
                weight = max(budget - feasible.cost, 0.0) / (infeasible.cost - feasible.cost)
                complement = min((infeasible.cost - budget) / (infeasible.cost - feasible.cost), 1.0)
                value = complement * feasible.mean + weight * infeasible.mean
                return TransportSolution(
                    value, dual_value, multiplier, feasible.buffer, complement, infeasible.buffer, weight
                )

        if trial.cost > ROUNDING_FACTOR * budget:
            spare_buffer = infeasible.buffer
            infeasible = trial
        elif multiplier == 0:
            return TransportSolution(trial.mean, trial.mean, 0.0, trial.buffer, 1.0, trial.buffer, 0.0)
        else:
            spare_buffer = feasible.buffer
            feasible = trial

        if infeasible.cost < np.inf:
            multiplier = max(feasible.mean - infeasible.mean, 0.0) / (infeasible.cost - feasible.cost)
        else:
            multiplier = warm_start / WARM_START_FACTOR if iteration == 0 else 0.0
        if not math.isfinite(multiplier):
            break
    raise FloatingPointError("the Lagrange multiplier of a Wasserstein ball overflowed or cycled; rescale distance")


@kernel
def solve_transport(
    solver: TransportSolver,
    workspace: TransportWorkspace,
    size: int,
    unlisted_offset: float,
    budget: float,
    warm_start: float,
) -> TransportSolution:
    """Solve the row of `size` loaded outcomes, whose least value must be 0. `warm_start` is a multiplier, or 0."""
    outcomes = workspace.outcomes
    lowest_outcome = workspace.lowest_outcome
    has_matrix = len(solver.coordinates) == 0
    if has_matrix:
        for i in range(size):
            lowest = lowest_outcome[outcomes[i]["rank"]]
            if lowest == NOT_LISTED or outcomes[i]["value"] < outcomes[lowest]["value"]:
                lowest_outcome[outcomes[i]["rank"]] = i
    else:
        _sort_by_rank(outcomes, size)
    solution = _maximize_dual(solver, workspace, size, unlisted_offset, budget, warm_start)
    if has_matrix:
        for i in range(size):
            lowest_outcome[outcomes[i]["rank"]] = NOT_LISTED
    return solution


@inline
def store_distribution(
    solver: TransportSolver,
    workspace: TransportWorkspace,
    solution: TransportSolution,
    q: Floats,
    unlisted_states: Indices,
) -> None:
    """Fill `q` with the probabilities of the listed outcomes, and then of `unlisted_states`, which this chooses.

    If `unlisted_states` is too short, the mass that finds no entry stays at its source, so `q` is still in the ball.
    """
    size = len(q) - len(unlisted_states)
    for i in range(len(q)):
        q[i] = 0.0
    used_count = 0
    for buffer, weight in (
        (solution.feasible_buffer, solution.feasible_weight),
        (solution.infeasible_buffer, solution.infeasible_weight),
    ):
        for i in range(size):
            mass = weight * workspace.outcomes[i]["probability"]
            destination = workspace.destinations[buffer, i]
            index = workspace.outcomes[destination if destination < size else i]["index"]
            if destination >= size and mass > 0:
                state = solver.state_by_rank[destination - size]
                entry = 0
                while entry < used_count and unlisted_states[entry] != state:
                    entry += 1
                if entry < len(unlisted_states):
                    unlisted_states[entry] = state
                    used_count = max(used_count, entry + 1)
                    index = size + entry
            q[index] += mass


@kernel
def solve_dense_transport(rows: DenseRows, solver: TransportSolver, workspace: TransportWorkspace) -> None:
    """Do the work of `solve_dense_rows`, for rows whose outcome `i` is state `i`."""
    size = rows.p.shape[1]
    for row in range(len(rows.p)):
        low = np.inf
        for i in range(size):
            low = min(low, rows.v[row, i])
        mean = 0.0
        for i in range(size):
            load_outcome(workspace, i, solver.rank[i], rows.p[row, i], rows.v[row, i] - low)
            mean += rows.p[row, i] * (rows.v[row, i] - low)
        rows.value[row] = rows.dual_value[row] = low + mean
        if rows.budget[row] > 0:
            solution = solve_transport(solver, workspace, size, np.inf, rows.budget[row], 0.0)
            store_distribution(solver, workspace, solution, rows.q[row], solver.rank[:0])
            rows.value[row] = low + solution.value
            rows.dual_value[row] = low + solution.dual_value
