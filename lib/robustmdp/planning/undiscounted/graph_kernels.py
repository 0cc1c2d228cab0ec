"""The compiled loops of the graph algorithms. Their callers allocate the arrays."""

from typing import NamedTuple

import numpy as np

from ..._jit import inline, kernel, unsigned
from ..._types import Flags, Floats, Indices


class RowGraph(NamedTuple):
    """State `s` owns the entries of `rows` from `first_row[s]`, and row `r` the edges from `indptr[r]`."""

    first_row: Indices
    rows: Indices
    indptr: Indices
    successor: Indices


class Subgraph(NamedTuple):
    """The rows and edges that are left. A row goes if a required edge does, and only links connect states."""

    is_active: Flags
    is_kept: Flags
    is_required: Flags
    is_link: Flags


@kernel
def run_reverse_search(source: Indices, target: Indices, distances: Floats, buffers: Indices) -> None:
    """Replace each infinite distance by the fewest edges to a state at distance 0. `buffers` must start as zeros."""
    state_count = len(distances)
    end = buffers[: state_count + 1]
    queue = buffers[state_count + 1 : 2 * state_count + 1]
    predecessors = buffers[2 * state_count + 1 :]
    for state in target:
        end[unsigned(state + 1)] += 1
    for state in range(state_count):
        end[state + 1] += end[state]
    for edge in range(len(target)):
        predecessors[end[target[edge]]] = source[edge]
        end[target[edge]] += 1

    queue_size = 0
    for state in range(state_count):
        if distances[state] == 0:
            queue[queue_size] = state
            queue_size += 1
    index = 0
    while index < queue_size:
        state = queue[index]
        for edge in range(end[state - 1] if state > 0 else unsigned(0), end[state]):
            if distances[predecessors[edge]] == np.inf:
                distances[predecessors[edge]] = distances[state] + 1
                queue[queue_size] = predecessors[edge]
                queue_size += 1
        index += 1


@inline
def _filter_state(graph: RowGraph, part: Subgraph, labels: Indices, state: int) -> tuple[bool, bool]:
    """Drop the edges that leave a state's component. Returns whether any did, and whether a link to another is left."""
    has_dropped = has_link = False
    for row in graph.rows[graph.first_row[state] : graph.first_row[state + 1]]:
        if not part.is_active[row]:
            continue
        has_edge = is_blocked = row_has_link = False
        for edge in range(graph.indptr[row], graph.indptr[row + 1]):
            successor = graph.successor[edge]
            is_kept = part.is_kept[edge] & (labels[successor] == labels[state])
            has_dropped |= is_kept != part.is_kept[edge]
            part.is_kept[edge] = is_kept
            has_edge |= is_kept
            is_blocked |= part.is_required[edge] & ~is_kept
            row_has_link |= is_kept & part.is_link[edge] & (successor != state)
        if is_blocked or not has_edge:
            has_dropped = True
            part.is_active[row] = False
            for edge in range(graph.indptr[row], graph.indptr[row + 1]):
                part.is_kept[edge] = False
        else:
            has_link |= row_has_link
    return has_dropped, has_link


@kernel
def drop_leaving_edges(graph: RowGraph, part: Subgraph, labels: Indices) -> bool:
    """Drop the edges between different labels, and return whether there were any.

    A state that is left with no link gets a label of its own, from `len(labels)` up, and the edges into it go too.
    """
    state_count = len(labels)
    has_dropped = is_ascending = False
    is_stale = True
    while is_stale:
        is_stale = False
        is_ascending = not is_ascending
        for index in range(state_count):
            state = unsigned(index if is_ascending else state_count - 1 - index)
            if labels[state] < state_count:
                state_has_dropped, has_link = _filter_state(graph, part, labels, state)
                has_dropped |= state_has_dropped
                if not has_link:
                    labels[state] = state_count + state
                    has_dropped |= _filter_state(graph, part, labels, state)[0]
                    is_stale = True
    return has_dropped


@kernel
def select_nearest_rows(graph: RowGraph, probability: Floats, is_link: Flags, distances: Floats, rows: Indices) -> None:
    """In each state, select the row of least mean distance among those with a link to a nearer state, if any has one.

    An edge that is no link counts as going very far.
    """
    far = float(len(distances))
    for state in range(len(distances)):
        best_distance = np.inf
        for row in graph.rows[graph.first_row[state] : graph.first_row[state + 1]]:
            mean_distance = 0.0
            makes_progress = False
            for edge in range(graph.indptr[row], graph.indptr[row + 1]):
                distance = min(distances[graph.successor[edge]], far) if is_link[edge] else far
                mean_distance += probability[edge] * distance
                makes_progress |= distance < min(distances[state], far)
            if makes_progress and mean_distance < best_distance:
                best_distance = mean_distance
                rows[state] = row
