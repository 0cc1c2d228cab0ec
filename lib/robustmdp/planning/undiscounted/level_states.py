"""Grouping the states among which the agent can cycle, so that an upper bound can be constant on them.

A group is worth as much as its best state, so any grouping gives an upper bound. These are chosen to keep it tight.
"""

import numpy as np

from ..._types import Flags, Floats, Indices
from .end_components import find_end_components
from .graphs import label_strong_components
from .quotient import Quotient

# Values nearer the floor than this fraction of their range never count as level.
MIN_LEVEL_HEIGHT = 1e-9


def merge_level_states(
    quotient: Quotient, values: Floats, exceeds_tolerance: Flags, max_difference: float, tolerance: float
) -> bool:
    """Group the slow states that reach each other for free on level values. Returns whether more rows stopped.

    A row needs no backup if each move that it must make stays in its group for free, or is sure to lose value under
    any bound within `tolerance` of `values`. If nature can remove one of its edges, play might stay for ever, so the
    row stops with the value 0. Otherwise it stops with one that is too low to count.
    """
    game = quotient.game
    source = game.edge_state
    is_worst = quotient.operator.nature == "worst"
    advantages = game.reward + values[game.successor] - values[source]
    is_listed = game.is_possible.copy()
    is_listed[quotient.off_support_edges] = False
    is_free_move = is_listed & (game.reward == 0) & quotient.is_live[game.successor]
    # Near the floor, small differences show the only way in which play ends.
    height = np.minimum((values - quotient.floor) / (quotient.magnitude or 1.0), 1.0)
    probability = game.back_up(values, quotient.operator.direction)[2]
    is_level = is_free_move & (probability > 0) & exceeds_tolerance[source] & exceeds_tolerance[game.successor]
    is_level &= (abs(advantages) <= max_difference * height[source]) & (height[source] > MIN_LEVEL_HEIGHT)
    if is_worst:
        is_level |= find_end_components(game.fix_nature(probability), is_free_move).is_internal

    top_states = _find_top_states(quotient, values, tolerance)
    linked_states = np.append(np.arange(game.state_count), top_states)
    partners = np.append(quotient.leader, np.roll(top_states, 1))
    labels = label_strong_components(
        np.concatenate([source[is_level], linked_states, partners]),
        np.concatenate([game.successor[is_level], partners, linked_states]),
        game.state_count,
    )
    is_internal = is_free_move & (labels[source] == labels[game.successor])
    is_internal[quotient.off_support_edges] = np.isin(source[quotient.off_support_edges], top_states)
    may_raise_bound = game.is_possible & ~is_internal & ~(is_listed & (advantages < -2 * tolerance))
    is_candidate = np.isnan(quotient.stop_values) & game.has_edge(is_internal)
    can_skip_backup = (
        game.can_avoid(may_raise_bound, is_candidate) if is_worst else is_candidate & ~game.has_edge(may_raise_bound)
    )
    if not can_skip_backup.any():
        return False
    can_stay = game.has_edge(game.is_possible & ~game.find_sure_edges(can_skip_backup))
    stop_values = np.where(can_stay, 0.0, values[game.row_state] - 2 * tolerance)
    quotient.set_groups(labels, np.where(can_skip_backup, stop_values, quotient.stop_values))
    return True


def _find_top_states(quotient: Quotient, values: Floats, tolerance: float) -> Indices:
    """Return the states that may have the highest bound, if as one group they gain nothing by leaving the support."""
    rewards = quotient.game.reward[quotient.off_support_edges]
    top_states = np.flatnonzero(values[:-1] >= values[:-1].max() - 2 * tolerance)
    is_needed = quotient.operator.nature == "best" and len(rewards) > 0
    return top_states if is_needed and rewards.max() <= 0 and quotient.is_live[top_states].all() else top_states[:0]
