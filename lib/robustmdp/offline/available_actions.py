"""The states to which data give no actions. A bound takes their value to be 0, which only a declaration justifies."""

import numpy as np

from ..model import Observations, StateActionIndex
from ..model.state_action_index import counts_to_indptr
from .possible_transitions import raise_if_invalid_move


def complete_available_actions(data: Observations) -> Observations:
    """Return `data` with every action in each state that has none, but was not declared terminal.

    A file of version 0.1 can have such states. Raise ValueError if an episode continues in a state without actions.
    """
    layout = data.layout
    if layout.action_counts.all():
        return data
    seen = data.seen
    # A step-dependent problem needs no actions after its last step.
    has_actions = np.vstack([layout.action_counts > 0, np.ones(len(data.states), dtype=bool)])
    next_step = layout.row_node[seen.row] // len(data.states) + bool(layout.step_count)
    is_dead_end = ~has_actions[next_step, seen.next_state] & ~seen.terminated
    message = "continues in a state that has no actions; give it some, or list it in terminal="
    raise_if_invalid_move(data, seen, is_dead_end, message)

    is_undeclared = ~layout.action_counts.any(axis=0) & ~data.terminal
    if data.closed or not is_undeclared.any():
        return data
    shape = len(layout.action_counts), len(data.states), len(data.actions)
    step, state, action = np.nonzero(np.broadcast_to(is_undeclared[:, None], shape))
    completed, row = StateActionIndex.group(
        data.states,
        data.actions,
        np.r_[layout.row_state, state],
        np.r_[layout.row_action, action],
        np.r_[layout.row_node // len(data.states), step] if layout.step_count else None,
    )
    seen = seen._replace(indptr=counts_to_indptr(np.bincount(row[seen.row], minlength=completed.row_count)))
    return Observations(
        completed, seen, data.initial, data.sign, closed=False, averaged=data.averaged, terminal=data.terminal
    )
