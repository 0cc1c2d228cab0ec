"""An upper bound on the total that one maximiser can earn, who picks both the rows and their distributions.

With the opponent's strategy fixed, either side of a game is such a problem. The graph decides which totals are
infinite. Each end component that pays nothing then becomes one state, in which play may stop. That leaves the Bellman
equation one solution, which `StoppingSolver` approaches from above.
"""

from typing import NamedTuple

import numpy as np

from ..._types import Flags, Floats
from ...bellman.game import Game
from .chain_solver import ChainSolver
from .end_components import find_end_components
from .graphs import (
    NO_ROW,
    Strategy,
    compute_reachable_maximum,
    find_trapped_states,
    label_strong_components,
    route_to_states,
    select_progress_strategy,
)
from .stopping import EndlessPlayError, StoppingProblem, StoppingSolver


class UndefinedTotalError(Exception):
    """The total from `state` has no limit, for the reason `cause`."""

    def __init__(self, state: int, cause: str) -> None:
        self.state = state
        self.cause = cause


class Response(NamedTuple):
    """The upper bound, a strategy for the states in which it is +inf, and the iterations that it took."""

    upper: Floats
    unbounded_strategy: Strategy
    iteration_count: int


def bound_best_response(
    game: Game, guess: Floats, lower: Floats, tolerance: float, chain_solver: ChainSolver
) -> Response:
    """Bound the best total from above. Only states that play goes on from may have rows.

    Where `lower`, a known lower bound, is within half of `tolerance` of what the graph alone proves, that will do.
    """
    unbounded_strategy = _find_unbounded_strategy(game, chain_solver)
    final_values = np.where(unbounded_strategy.rows == NO_ROW, game.final_values, np.inf)
    is_active = np.isnan(final_values[game.row_state])
    is_free_move = is_active[game.edge_row] & (game.reward == 0) & np.isnan(final_values[game.successor])
    representative, is_internal_row, is_internal, _ = find_end_components(game, is_free_move)
    can_stop = np.bincount(game.row_state[is_internal_row], minlength=game.state_count) > 0
    is_trapped = np.zeros(game.state_count, dtype=bool)
    if (game.reward < 0).any():
        is_trapped, is_active = find_trapped_states(game, can_stop | ~np.isnan(final_values), is_active)
        _check_gain_is_negative(game, is_trapped, chain_solver)
        final_values[is_trapped] = -np.inf
    is_forbidden = is_trapped[game.successor] & game.is_possible

    # These states need no iteration, which could not prove much if play takes very long to end there.
    is_edge = is_active[game.edge_row] & game.is_possible & ~is_forbidden
    ceiling = _bound_by_graph(game, final_values, can_stop, is_edge, 1.0)
    if np.isfinite(ceiling[np.isnan(final_values)]).any():
        floor = np.maximum(lower, -_bound_by_graph(game, final_values, can_stop, is_edge, -1.0))
        is_tight = np.zeros(game.state_count, dtype=bool)
        is_tight[representative[np.isfinite(ceiling) & (floor >= ceiling - tolerance / 2)]] = True
        final_values = np.where(np.isnan(final_values) & is_tight[representative], ceiling, final_values)
    is_active &= np.isnan(final_values[game.row_state]) & game.has_edge(is_edge & ~is_internal)
    if not np.isnan(final_values).any():
        return Response(final_values, unbounded_strategy, 0)

    problem = StoppingProblem(game, final_values, representative, can_stop, is_active, is_internal, is_forbidden)
    solver = StoppingSolver(problem, guess, True, chain_solver)
    solver.select_initial_strategy()
    max_ceiling = float(ceiling[np.isnan(final_values)].max())
    is_endless = solver.run(max_ceiling + abs(max_ceiling) + float(abs(solver.values).max()) + tolerance)
    if is_endless.any():
        _raise_cycle_error(solver, is_endless)
    upper = np.where(np.isnan(final_values), np.minimum(solver.values[representative], ceiling), final_values)
    return Response(upper, unbounded_strategy, solver.iteration_count)


def _bound_by_graph(game: Game, final_values: Floats, can_stop: Flags, is_edge: Flags, sign: float) -> Floats:
    """Bound `sign` times the total by the best way to end, wherever no reward of that sign can be earned before."""
    is_ending = ~np.isnan(final_values[game.successor])
    edge_bounds = np.where(sign * game.reward > 0, np.inf, -np.inf)
    edge_bounds[is_ending] = sign * (game.reward + final_values[game.successor])[is_ending]
    bounds = np.where(can_stop, 0.0, -np.inf)
    np.maximum.at(bounds, game.edge_state[is_edge], edge_bounds[is_edge])
    is_move = is_edge & ~is_ending
    return compute_reachable_maximum(game.edge_state[is_move], game.successor[is_move], bounds)


def _find_unbounded_strategy(game: Game, chain_solver: ChainSolver) -> Strategy:
    """Return a strategy that earns +inf with positive probability, in each state where one exists."""
    strategy = Strategy(np.full(game.state_count, NO_ROW), game.probability)
    is_move = game.is_possible & np.isnan(game.final_values[game.successor])
    if not (is_move & (game.reward > 0)).any():
        return strategy

    # A component with no negative reward is unbounded as soon as it has a positive one.
    is_internal = find_end_components(game, is_move & (game.reward >= 0)).is_internal
    is_paying = is_internal & (game.reward > 0)
    if is_paying.any():
        is_goal = np.bincount(game.edge_state[is_paying], minlength=game.state_count) > 0
        strategy = route_to_states(game, is_internal, is_goal).override(
            game, select_progress_strategy(game, is_internal, is_paying)
        )
    strategy = _extend_strategy(game, strategy)

    # In any other it depends on the gain.
    while (is_move & (game.reward < 0)).any():
        is_bounded = strategy.rows == NO_ROW
        components = find_end_components(game, is_move & is_bounded[game.edge_state])
        is_mixed = np.zeros(game.state_count, dtype=bool)
        is_mixed[components.representative[game.edge_state[components.is_internal & (game.reward > 0)]]] = True
        is_mixed = is_mixed[components.representative]
        if not is_mixed.any():
            break
        solver = _build_gain_solver(game, components.is_internal & is_mixed[game.edge_state], False, chain_solver)
        is_endless = solver.run()
        if not is_endless.any():
            break
        cycle = solver.strategy._replace(rows=np.where(is_endless, solver.strategy.rows, NO_ROW))
        strategy = _extend_strategy(game, strategy.override(game, cycle))
    return strategy


def _check_gain_is_negative(game: Game, is_trapped: Flags, chain_solver: ChainSolver) -> None:
    """Raise UndefinedTotalError if the rewards of some cycle among the states that cannot end cancel."""
    is_move = is_trapped[game.edge_state] & is_trapped[game.successor]
    if (is_move & (game.reward > 0)).any():
        solver = _build_gain_solver(game, find_end_components(game, is_move).is_internal, True, chain_solver)
        is_endless = solver.run()
        if is_endless.any():
            _raise_cycle_error(solver, is_endless)


def _build_gain_solver(game: Game, is_internal: Flags, has_slack: bool, chain_solver: ChainSolver) -> StoppingSolver:
    """Play on these edges of end components, and stop at will. It pays never to stop only if some gain is positive."""
    is_member = np.bincount(game.edge_state[is_internal], minlength=game.state_count) > 0
    problem = StoppingProblem(
        game,
        final_values=np.where(is_member, np.nan, 0.0),
        representative=np.arange(game.state_count),
        can_stop=is_member,
        is_active=game.has_edge(is_internal),
        is_internal=np.zeros_like(is_internal),
        is_forbidden=game.is_possible & ~is_internal,
    )
    return StoppingSolver(problem, np.zeros(game.state_count), has_slack, chain_solver)


def _extend_strategy(game: Game, strategy: Strategy) -> Strategy:
    """Add the states that can reach one in which `strategy` plays."""
    is_goal = strategy.rows != NO_ROW
    return strategy.override(game, route_to_states(game, game.is_possible, is_goal)) if is_goal.any() else strategy


def _raise_cycle_error(solver: StoppingSolver, is_endless: Flags) -> None:
    """Explain why an improved strategy never ends. Its gain is 0, since a positive one would have been found."""
    game, _, representative, *_ = solver.problem
    is_edge = solver.get_played_edges() & is_endless[representative[game.edge_state]]
    source = representative[game.edge_state[is_edge]]
    target = representative[game.successor[is_edge]]
    labels = label_strong_components(source, target, game.state_count)
    is_recurrent = ~np.isin(labels[source], labels[source[labels[source] != labels[target]]])
    is_paying = is_recurrent & (game.reward[is_edge] > 0)
    if is_paying.any():
        raise UndefinedTotalError(
            int(game.edge_state[is_edge][is_paying][0]), "play can circle there on rewards that cancel"
        )
    # The cycle's rewards are lost in rounding the values.
    raise EndlessPlayError(int(is_endless.argmax()))
