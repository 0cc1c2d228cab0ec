"""Models given as dense arrays."""

import numpy as np
from numpy.typing import ArrayLike

from .._types import Flags, Floats
from .._validation import check_memory, validate_real_array
from ..model.bounds import Bounds
from ..model.labels import LabelsLike
from ..model.outcomes import Outcomes
from ..model.read_only import mark_read_only
from ..model.state_action_index import StateActionIndex, counts_to_indptr

# A copy of P in double precision, and the masks over it.
BYTES_PER_DENSE_ENTRY = 10.0
# An outcome's 21 bytes, and the temporary arrays that validate it.
BYTES_PER_OUTCOME = 40.0

_ACTION_MATRICES_HINT = "For one dense or sparse (S, S) matrix for each action, use MDP.from_action_matrices"


def read_arrays(
    P: ArrayLike | None,
    R: ArrayLike,
    available: ArrayLike | None,
    terminal: LabelsLike,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
) -> tuple[StateActionIndex, Outcomes, Bounds | None]:
    """Return the layout, the outcomes and the bounds of an `MDP`. See `MDP.from_arrays`."""
    if (lower is None) != (upper is None) or (P is None and lower is None):
        raise ValueError("pass P, or both lower and upper, or all three")
    given = {name: array for name, array in (("P", P), ("lower", lower), ("upper", upper)) if array is not None}
    for name, array in (*given.items(), ("R", R)):
        if isinstance(array, np.ndarray):
            check_memory(BYTES_PER_DENSE_ENTRY * array.size * len(given), f"reading {name} of shape {array.shape}")
    arrays = _validate_transition_arrays(given)
    first_name = next(iter(arrays))
    shape = arrays[first_name].shape
    R = validate_real_array("R", R)
    if R.shape not in (shape, shape[:-1]):
        raise ValueError(f"R must have the shape {shape[:-1]} or {shape} to match {first_name}, not {R.shape}")
    state_count, action_count = shape[-3:-1]
    layout = StateActionIndex.complete(state_count, action_count, shape[0] if len(shape) == 4 else None)
    matrices = [array.reshape(layout.row_count, state_count) for array in arrays.values()]
    R = R.reshape(layout.row_count, -1)

    is_kept, is_terminal = select_rows(layout, ~np.isneginf(R).all(axis=1), available, terminal)
    if not is_kept.all():
        layout = layout.select(is_kept)
        matrices = [matrix[is_kept] for matrix in matrices]
        R = R[is_kept]

    is_listed = matrices[0] != 0
    for matrix in matrices[1:]:
        is_listed |= matrix != 0
    if R.shape[1] > 1:
        # An unlisted move pays its row's lowest reward, so only a row with unequal rewards needs every move listed.
        is_listed |= (R[:, :1] != R).any(axis=1, keepdims=True)
    row_sizes = is_listed.sum(axis=1)
    check_memory(BYTES_PER_OUTCOME * row_sizes.sum() * len(matrices), f"a model with {row_sizes.sum():,} outcomes")
    next_state = np.broadcast_to(np.arange(state_count, dtype=np.uint32), is_listed.shape)[is_listed]
    reward = R[is_listed] if R.shape[1] > 1 else R[:, 0].repeat(row_sizes)
    terminated = is_terminal[next_state] if is_terminal.any() else np.zeros(len(reward), dtype=bool)
    # Without P, the lower bounds stand in for the probabilities, which `MDP` then ignores.
    entries = [matrix[is_listed] for matrix in matrices]
    outcomes = Outcomes(counts_to_indptr(row_sizes), next_state, entries[0], reward, terminated)
    return layout, mark_read_only(outcomes), None if lower is None else mark_read_only(Bounds(*entries[-2:]))


def _validate_transition_arrays(given: dict[str, ArrayLike]) -> dict[str, Floats]:
    """Return the probabilities and the bounds, by their names, as arrays of one valid shape."""
    try:
        arrays = {name: validate_real_array(name, array) for name, array in given.items()}
    except ValueError as error:
        raise ValueError(f"{error} {_ACTION_MATRICES_HINT}") from None
    first_name, first = next(iter(arrays.items()))
    if first.ndim not in (3, 4) or first.shape[-1] != first.shape[-3] or not first.size:
        raise ValueError(
            f"{first_name} must have the shape (S, A, S) or (H, S, A, S), not {first.shape}. {_ACTION_MATRICES_HINT}"
        )
    for name, array in arrays.items():
        if array.shape != first.shape:
            raise ValueError(f"{name} must have the shape {first.shape} to match {first_name}, not {array.shape}")
    return arrays


def select_rows(
    layout: StateActionIndex, has_reward: Flags, available: ArrayLike | None, terminal: LabelsLike
) -> tuple[Flags, Flags]:
    """Return masks of the rows of a complete layout that the model keeps, and of its terminal states."""
    pair_shape = len(layout.states), len(layout.actions)
    shape = (layout.step_count, *pair_shape) if layout.step_count else pair_shape
    is_kept = has_reward.reshape(shape)
    if available is not None:
        if np.shape(available) not in (shape, pair_shape):
            raise ValueError(f"available must have the shape {shape}, not {np.shape(available)}")
        is_kept = is_kept & np.asarray(available, dtype=bool)
    is_terminal = np.zeros(len(layout.states), dtype=bool)
    terminal_states = layout.states.find(terminal, "state")
    if not len(terminal_states) and is_kept.all():
        return is_kept.ravel(), is_terminal
    is_terminal[terminal_states] = True
    if is_terminal.all():
        raise ValueError(f"terminal lists all {len(is_terminal)} states, so the model has no actions")
    is_valid = is_kept.any(axis=-1) | is_terminal
    if not is_valid.all():
        raise ValueError(f"state {is_valid.argmin() % len(layout.states)} has no available action")
    return (is_kept & ~is_terminal[:, None]).ravel(), is_terminal
