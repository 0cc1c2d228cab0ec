"""Questions about which moves of a game can happen, when the agent and nature act together."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._types import Flags, Floats, Indices
from ...bellman.game import Game
from ...model.state_action_index import counts_to_indptr
from .graph_kernels import RowGraph, run_reverse_search, select_nearest_rows

if TYPE_CHECKING:
    from scipy import sparse

NO_ROW = -1


class Strategy(NamedTuple):
    """The row played in each state, or NO_ROW, and the probability of each edge of those rows."""

    rows: Indices
    probability: Floats

    def override(self, game: Game, other: Strategy) -> Strategy:
        """Return this strategy, with `other` in the states where that plays a row."""
        is_replaced = other.rows[game.edge_state] == game.edge_row
        rows = np.where(other.rows == NO_ROW, self.rows, other.rows)
        return Strategy(rows, np.where(is_replaced, other.probability, self.probability))


def get_row_graph(game: Game) -> RowGraph:
    first_row = counts_to_indptr(np.bincount(game.row_state, minlength=game.state_count))
    rows = np.argsort(game.row_state, kind="stable").astype(np.uint32)
    return RowGraph(first_row, rows, game.indptr, game.successor.astype(np.uint32, copy=False))


def _build_graph(source: Indices, target: Indices, state_count: int) -> "sparse.csr_array":
    from scipy import sparse

    return sparse.csr_array((np.ones(len(source)), (source, target)), shape=(state_count, state_count))


def compute_distances(source: Indices, target: Indices, is_goal: Flags) -> Floats:
    """Return the fewest edges from each state to a goal."""
    distances = np.where(is_goal, 0.0, np.inf)
    buffers = np.zeros(2 * len(is_goal) + 1 + len(source), dtype=np.uint32)
    run_reverse_search(source.astype(np.uint32, copy=False), target.astype(np.uint32, copy=False), distances, buffers)
    return distances


def compute_reachable_maximum(source: Indices, target: Indices, values: Floats) -> Floats:
    """Return the largest of `values` among the states that each state can reach, itself included."""
    from scipy import sparse
    from scipy.sparse import csgraph

    # A shortest path from an extra state, whose edge to each state is longer by `count` for each larger value.
    count = len(values)
    negated_levels, rank = np.unique(-values, return_inverse=True)
    graph = _build_graph(target, source, count + 1)
    graph.data[:] = 1
    graph += sparse.csr_array((rank * count + 1.0, (np.full(count, count), np.arange(count))), shape=graph.shape)
    distances = csgraph.dijkstra(graph, indices=count)[:count].astype(np.int64)
    maxima: Floats = -negated_levels[(distances - 1) // count]
    return maxima


def label_strong_components(source: Indices, target: Indices, state_count: int) -> Indices:
    from scipy.sparse import csgraph

    labels: Indices = csgraph.connected_components(_build_graph(source, target, state_count), connection="strong")[1]
    return labels.astype(np.uint32)


def select_best_rows(row_state: Indices, scores: Floats, state_count: int) -> Indices:
    """Return each state's first row of highest score, or NO_ROW if it has none above -inf."""
    best_scores = np.full(state_count, -np.inf)
    np.maximum.at(best_scores, row_state, scores)
    rows = np.flatnonzero((scores == best_scores[row_state]) & (scores > -np.inf))[::-1]
    best_rows = np.full(state_count, NO_ROW)
    best_rows[row_state[rows]] = rows
    return best_rows


def find_trapped_states(game: Game, is_end: Flags, is_active: Flags) -> tuple[Flags, Flags]:
    """Return the states that cannot reach an end with probability 1, and the active rows that can avoid them."""
    is_trapped = np.zeros(game.state_count, dtype=bool)
    while True:
        is_edge = is_active[game.edge_row] & game.is_possible & ~is_trapped[game.successor]
        is_cut_off = np.isinf(compute_distances(game.edge_state[is_edge], game.successor[is_edge], is_end))
        if np.array_equal(is_cut_off, is_trapped):
            return is_trapped, is_active
        is_trapped = is_cut_off
        is_active = game.can_avoid(is_trapped[game.successor], is_active & ~is_trapped[game.row_state])


def select_progress_strategy(game: Game, is_allowed: Flags, is_progress: Flags) -> Strategy:
    """Return a strategy that plays only allowed edges, and takes a progress edge as often as it can in one step.

    Each row with an allowed edge must be able to avoid its other edges. A state with no progress edge gets NO_ROW.
    """
    is_progress = is_progress & is_allowed
    is_active = game.has_edge(is_progress)
    probability = game.maximize(is_progress.astype(float), is_active, ~is_allowed)
    scores = np.where(is_active, game.sum_edges(probability * is_progress), -np.inf)
    return Strategy(select_best_rows(game.row_state, scores, game.state_count), probability)


def route_to_states(game: Game, is_allowed: Flags, is_goal: Flags, representative: Indices | None = None) -> Strategy:
    """Return a strategy that reaches a goal with positive probability, in each other state where one exists.

    With `representative`, states that share one count as one state, and only some of them may get a row.
    """
    source = game.edge_state if representative is None else representative[game.edge_state]
    target = game.successor if representative is None else representative[game.successor]
    distances = compute_distances(source[is_allowed], target[is_allowed], is_goal)
    return select_progress_strategy(game, is_allowed, distances[target] < distances[source])


def route_to_nearest(game: Game, is_link: Flags, is_goal: Flags) -> Indices:
    """Return, in each other state that links lead to a goal from, a row that takes one of them a step nearer."""
    distances = compute_distances(game.edge_state[is_link], game.successor[is_link], is_goal)
    rows = np.full(game.state_count, NO_ROW)
    select_nearest_rows(get_row_graph(game), game.probability, is_link, distances, rows)
    return rows
