"""Models given as one dense or sparse matrix for each action."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from .._types import Flags, Floats, Indices
from .._validation import check_memory, check_real_type, validate_real_array
from ..model.labels import LabelsLike
from ..model.outcomes import Outcomes
from ..model.read_only import mark_read_only
from ..model.state_action_index import StateActionIndex, indptr_to_row_indices
from .arrays import BYTES_PER_DENSE_ENTRY, BYTES_PER_OUTCOME, read_arrays, select_rows

# Up to this many moves, sparse rewards R[a][s, s'] are made dense, which lists every move with its exact reward.
MAX_DENSE_MOVES = 4_000_000

# A two-dimensional NumPy or SciPy array. SciPy has no type annotations.
Matrix = Any


def read_action_matrices(
    P: Any, R: Any, available: ArrayLike | None, terminal: LabelsLike
) -> tuple[StateActionIndex, Outcomes]:
    """Return the layout and the outcomes of an `MDP`. See `MDP.from_action_matrices`."""
    if not _is_matrix_sequence(P):
        raise ValueError(f"P must be a sequence of (S, S) matrices, one for each action, not of shape {np.shape(P)}")
    state_count = np.shape(P[0])[0]
    transitions = _validate_matrices("P", P, len(P), state_count)
    layout = StateActionIndex.complete(state_count, len(P))
    if not _is_matrix_sequence(R):
        return _read_pair_rewards(layout, _stack_sparse(transitions), R, available, terminal)

    rewards = _validate_matrices("R", R, len(P), state_count)
    move_count = layout.row_count * state_count
    if move_count > MAX_DENSE_MOVES and all(map(sparse.issparse, rewards)):
        return _read_sparse_rewards(layout, _stack_sparse(transitions), _stack_sparse(rewards), available, terminal)
    check_memory(3 * BYTES_PER_DENSE_ENTRY * move_count, f"a reward for each of {move_count:,} moves")
    return read_arrays(_stack_dense(transitions), _stack_dense(rewards), available, terminal)[:2]


def _is_matrix_sequence(value: Any) -> bool:
    if sparse.issparse(value):
        return bool(value.ndim == 3)
    # A row of an `np.matrix` has two dimensions too, so a two-dimensional array is ruled out first.
    is_sequence = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim in (1, 3))
    return is_sequence and len(value) > 0 and np.ndim(value[0]) == 2


def _validate_matrices(name: str, matrices: Any, action_count: int, state_count: int) -> list[Matrix]:
    if len(matrices) != action_count:
        raise ValueError(f"{name} must hold one matrix for each of {action_count} actions, not {len(matrices)}")
    validated = []
    for action, matrix in enumerate(matrices):
        if np.shape(matrix) != (state_count, state_count) or not state_count:
            raise ValueError(
                f"{name}[{action}] must have the shape (S, S) = {(state_count, state_count)}, not {np.shape(matrix)}. "
                "For arrays that are indexed [s, a, s'], use MDP.from_arrays"
            )
        if sparse.issparse(matrix):
            check_real_type(f"{name}[{action}]", np.empty(0, dtype=matrix.dtype))
            validated.append(matrix)
        else:
            size = BYTES_PER_DENSE_ENTRY * action_count * state_count**2
            check_memory(size, f"reading {name} of shape {(action_count, state_count, state_count)}")
            validated.append(validate_real_array(f"{name}[{action}]", matrix))
    return validated


def _stack_dense(matrices: list[Matrix]) -> Floats:
    """Return the array indexed [s, a, s']."""
    return np.stack([matrix.toarray() if sparse.issparse(matrix) else matrix for matrix in matrices], axis=1)


def _stack_sparse(matrices: list[Matrix]) -> Matrix:
    """Return a canonical CSR matrix whose row `s * A + a` is row `s` of matrix `a`."""
    count = sum(matrix.nnz if sparse.issparse(matrix) else np.count_nonzero(matrix) for matrix in matrices)
    check_memory(2 * BYTES_PER_OUTCOME * count, f"a model with {count:,} outcomes")
    stacked = sparse.vstack([sparse.csr_array(matrix, dtype=np.float64) for matrix in matrices], format="csr")
    stacked = stacked[np.arange(stacked.shape[0]).reshape(len(matrices), -1).T.ravel()]
    stacked.sum_duplicates()
    stacked.eliminate_zeros()
    return stacked


def _read_pair_rewards(
    layout: StateActionIndex, transitions: Matrix, R: Any, available: ArrayLike | None, terminal: LabelsLike
) -> tuple[StateActionIndex, Outcomes]:
    """Build the model for rewards R[s] or R[s, a]."""
    shape = len(layout.states), len(layout.actions)
    if np.shape(R) not in (shape, shape[:1]):
        raise ValueError(
            f"R must have the shape (S,) = {shape[:1]}, (S, A) = {shape} or (A, S, S) to match P, not {np.shape(R)}"
        )
    rewards = validate_real_array("R", R.toarray() if sparse.issparse(R) else R)
    pair_reward = np.broadcast_to(rewards.reshape(shape[0], -1), shape).ravel()
    is_kept, is_terminal = select_rows(layout, ~np.isneginf(pair_reward), available, terminal)
    transitions = transitions[is_kept]
    row = indptr_to_row_indices(transitions.indptr)
    reward = pair_reward[is_kept][row]
    return _build_outcomes(layout.select(is_kept), row, transitions.indices, transitions.data, reward, is_terminal)


def _read_sparse_rewards(
    layout: StateActionIndex, transitions: Matrix, rewards: Matrix, available: ArrayLike | None, terminal: LabelsLike
) -> tuple[StateActionIndex, Outcomes]:
    """Build the model for sparse rewards R[a][s, s'], listing each move that has a probability or a reward."""
    state_count = len(layout.states)
    is_kept, is_terminal = select_rows(layout, np.ones(layout.row_count, dtype=bool), available, terminal)
    transitions, rewards = transitions[is_kept], rewards[is_kept]
    listed = transitions.astype(bool) + rewards.astype(bool)
    listed.sort_indices()
    row = indptr_to_row_indices(listed.indptr)
    # An unlisted move pays its row's lowest reward, so each row lists its first unlisted move, whose reward is 0.
    is_in_prefix = listed.indices == np.arange(len(row)) - listed.indptr[row]
    first_unlisted = np.bincount(row[is_in_prefix], minlength=listed.shape[0])
    incomplete_rows = np.flatnonzero(first_unlisted < state_count)
    row = np.r_[row, incomplete_rows]
    next_state = np.r_[listed.indices, first_unlisted[incomplete_rows]]
    probability = transitions[row, next_state]
    return _build_outcomes(layout.select(is_kept), row, next_state, probability, rewards[row, next_state], is_terminal)


def _build_outcomes(
    layout: StateActionIndex, row: Indices, next_state: Indices, probability: Floats, reward: Floats, is_terminal: Flags
) -> tuple[StateActionIndex, Outcomes]:
    outcomes = Outcomes.from_entries(layout.row_count, row, next_state, probability, reward, is_terminal[next_state])
    return layout, mark_read_only(outcomes)
