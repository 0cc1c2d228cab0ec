"""The construction that the gambler and the lake share: an episode that ends in a goal state or a failure state."""

from typing import Literal, get_args

import numpy as np

from .._types import Flags, Floats, Indices
from ..model import MDP, Labels, Outcomes, StateActionIndex
from ..model.state_action_index import InitialLike

GoalPays = Literal["once", "every step"]


def build_absorbing_mdp(
    state: Indices,
    action: Indices,
    next_states: Indices,
    probabilities: Floats,
    *,
    is_goal: Flags,
    is_failure: Flags,
    goal_pays: GoalPays,
    initial: InitialLike,
) -> MDP:
    """Build the model in which `(state[i], action[i])` leads to `next_states[i, j]` with `probabilities[j]`.

    Goal and failure states are absorbing, whatever `next_states` holds for them.
    """
    if goal_pays not in get_args(GoalPays):
        raise ValueError(f"goal_pays must be 'once' or 'every step', not {goal_pays!r}")
    layout, row = StateActionIndex.group(Labels(range(len(is_goal))), Labels(range(action.max() + 1)), state, action)
    is_absorbing = is_goal | is_failure
    is_possible = probabilities > 0
    next_states = np.where(is_absorbing[state, None], state[:, None], next_states)[:, is_possible]
    if goal_pays == "once":
        is_rewarded = is_goal[next_states] & ~is_goal[state, None]
        terminated = is_absorbing[next_states]
    else:
        is_rewarded = is_goal[next_states]
        terminated = is_failure[next_states]
    outcomes = Outcomes.from_entries(
        layout.row_count,
        np.repeat(row, next_states.shape[1]),
        next_states.ravel(),
        np.tile(probabilities[is_possible], len(row)),
        is_rewarded.ravel().astype(float),
        terminated.ravel(),
    )
    return MDP(layout, outcomes, initial, arrival_rewards=True)
