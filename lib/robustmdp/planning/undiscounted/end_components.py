"""End components: the largest sets of states in which play can stay for ever, and reach each from every other."""

from typing import NamedTuple

import numpy as np

from ..._types import Flags, Indices
from ...bellman.game import Game
from .graph_kernels import Subgraph, drop_leaving_edges
from .graphs import get_row_graph, label_strong_components


class EndComponents(NamedTuple):
    """`representative` maps each state to one state of its component, or to itself if it is in none.

    Play stays in a component on the *internal* edges, of which the *links* are enough to go everywhere in it.
    """

    representative: Indices
    is_internal_row: Flags
    is_internal: Flags
    is_link: Flags


def find_end_components(game: Game, is_allowed: Flags) -> EndComponents:
    """Return the components that use only these edges, if nature helps by removing a row's other edges."""
    is_kept = is_allowed & game.is_possible
    is_active = game.has_edge(is_kept)
    is_sure = game.find_sure_edges(is_active)
    while True:
        components = _refine(game, Subgraph(is_active, is_kept, is_sure, is_kept))
        can_stay = game.can_avoid(~is_kept, is_active)
        if np.array_equal(can_stay, is_active):
            return components
        is_active = can_stay
        is_kept &= can_stay[game.edge_row]


def find_controlled_components(game: Game, is_allowed_row: Flags) -> EndComponents:
    """Return the components of these rows that pay nothing, and that the agent controls whatever nature does."""
    is_kept = game.is_possible & (game.reward == 0)
    part = Subgraph(is_allowed_row.copy(), is_kept, game.is_possible, is_kept)
    if not is_kept.any():
        part.is_active[:] = False
    components = _refine(game, part)
    if (components.representative != np.arange(game.state_count)).any():
        is_sure = game.find_sure_edges(part.is_active)
        if (components.is_internal & ~is_sure).any():
            return _refine(game, part._replace(is_link=is_sure))
    return components


def _refine(game: Game, part: Subgraph) -> EndComponents:
    """Drop the edges that leave their strong component, which may split it, until none does. `part` is updated."""
    state_count = game.state_count
    states = np.arange(state_count)
    if not part.is_active.any():
        part.is_kept[:] = False
        return EndComponents(states, part.is_active, part.is_kept, part.is_kept)
    np.logical_and(part.is_kept, game.repeat_rows(part.is_active), out=part.is_kept)
    graph = get_row_graph(game)
    labels: Indices = np.zeros(state_count, dtype=np.uint32)
    drop_leaving_edges(graph, part, labels)
    while labels.min() < state_count:
        is_link = part.is_kept & part.is_link
        labels = label_strong_components(game.edge_state[is_link], game.successor[is_link], state_count)
        if not drop_leaving_edges(graph, part, labels):
            break
    representative_by_label = np.empty(2 * state_count, dtype=np.intp)
    representative_by_label[labels] = states
    return EndComponents(representative_by_label[labels], part.is_active, part.is_kept, part.is_kept & part.is_link)
