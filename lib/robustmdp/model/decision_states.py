"""Where a policy must choose: the states that an episode can be in, and whose actions differ."""

import numpy as np

from .._types import Flags, Floats
from .mdp import MDP


def find_states_with_distinct_actions(mdp: MDP, budget: Floats | None, any_state_reachable: bool) -> Flags:
    """Return, for each `[step, state]` of the model, whether two actions differ in their outcomes or in `budget`."""
    layout = mdp.layout
    listed = mdp.listed
    first_row = layout.first_row[layout.row_node]
    row_size = np.diff(listed.indptr)
    differs = row_size != row_size[first_row]
    if len(mdp.reward_noise):
        differs |= mdp.reward_noise != mdp.reward_noise[first_row]
    if budget is not None:
        # An adversary that keeps to the support cannot change a row with one outcome.
        differs |= (budget != budget[first_row]) & (any_state_reachable | (row_size > 1))

    # Compare each entry with the one at the same offset in the first row of its state.
    row = listed.row
    first_row_entry = np.arange(len(row)) - listed.indptr[row] + listed.indptr[first_row[row]]
    bounds = () if mdp.bounds is None or mdp.has_nominal else mdp.bounds
    for column in (listed.next_state, listed.probability, listed.reward, listed.terminated, *bounds):
        differs[row[column != column[first_row_entry]]] = True
    has_distinct_actions = np.zeros(layout.action_counts.size, dtype=bool)
    has_distinct_actions[layout.row_node[differs]] = True
    return has_distinct_actions.reshape(layout.action_counts.shape)


def find_reachable_states(mdp: MDP, is_final: Flags) -> Flags:
    """Return the states of a stationary model that an episode can be in. It also ends in those of `is_final`."""
    from scipy.sparse import csgraph, csr_array

    outcomes = mdp.outcomes
    continues = ~outcomes.terminated & ~is_final[mdp.layout.row_node[outcomes.row]]
    edges = mdp.layout.row_node[outcomes.row[continues]], outcomes.next_state[continues].astype(np.int32)
    graph = csr_array((np.ones(len(edges[0])), edges), shape=(len(mdp.states),) * 2)
    sources = np.flatnonzero(_find_initial_states(mdp))
    is_reachable: Flags = np.isfinite(csgraph.dijkstra(graph, indices=sources, min_only=True))
    return is_reachable


def find_reachable_states_by_step(mdp: MDP, horizon: int, is_final: Flags) -> Flags:
    """Return, for each `[step, state]`, whether an episode can be in it. It also ends in the states `is_final`."""
    layout = mdp.layout
    outcomes = mdp.outcomes
    source_state = layout.row_node[outcomes.row] % len(mdp.states)
    is_reachable = np.zeros((horizon, len(mdp.states)), dtype=bool)
    is_reachable[0] = _find_initial_states(mdp)
    for step in range(horizon - 1):
        rows = layout.get_step_rows(step)
        entries = slice(outcomes.indptr[rows.start], outcomes.indptr[rows.stop])
        continues = (is_reachable[step] & ~is_final)[source_state[entries]] & ~outcomes.terminated[entries]
        is_reachable[step + 1, outcomes.next_state[entries][continues]] = True
    return is_reachable


def _find_initial_states(mdp: MDP) -> Flags:
    """Without `mdp.initial`, an episode may start in any state in which none terminates."""
    if mdp.initial is not None:
        return mdp.initial > 0
    is_initial = np.ones(len(mdp.states), dtype=bool)
    is_initial[mdp.outcomes.next_state[mdp.outcomes.terminated]] = False
    return is_initial
