"""The argument `possible` of `certify`: every move that can happen, aligned with the data and checked against them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._types import Flags, Floats, Indices, TableLike
from .._validation import check_memory
from ..io.transition_table import TransitionTable
from ..model import MDP, Labels, Observations, Outcomes, StateActionIndex
from ..model.sign import Sign

BYTES_PER_TRANSITION = 100.0


@dataclass(frozen=True, eq=False)
class KnownTransitions:
    """The possible moves, as a model of which only the support counts.

    Attributes
    ----------
    has_rewards : bool
        Whether the user gave the model's rewards.
    is_exact : bool
        Whether the user gave a model, which also fixes the moves off the support.
    off_support_reward_cap : float
        That of the user's model, if `is_exact` and the ball leaves the support.
    """

    model: MDP
    has_rewards: bool
    is_exact: bool
    off_support_reward_cap: float

    def get_model(self, default_reward: float) -> MDP:
        """Return the model, in which every move pays `default_reward` if the user gave no rewards."""
        if self.has_rewards:
            return self.model
        listed = self.model.listed
        return MDP(self.model.layout, listed._replace(reward=np.full(len(listed.reward), default_reward)))


class _TransitionColumns(NamedTuple):
    """One entry for each possible move. The labels include those of the data, and `sign` is None without rewards."""

    states: Labels
    actions: Labels
    sign: Sign | None
    step: Indices | None
    state: Indices
    action: Indices
    next_state: Indices
    weight: Floats
    reward: Floats
    terminated: Flags
    is_declared_terminal: Flags


def restrict_to_possible(
    data: Observations, possible: MDP | TableLike, leaves_support: bool, uses_rewards: bool
) -> tuple[Observations, KnownTransitions]:
    """Return `data` on the states and pairs of `possible`, and the moves of those pairs.

    Unless `uses_rewards`, any rewards in `possible` are ignored.
    """
    columns = _read_model(data, possible) if isinstance(possible, MDP) else _read_table(data, possible)
    if not uses_rewards:
        columns = columns._replace(sign=None, reward=np.zeros(len(columns.reward)))
    if columns.sign not in (None, data.sign):
        raise ValueError(f"data has a {data.sign.column} column, so possible must too, or have neither")
    if columns.step is not None and not data.layout.step_count:
        raise ValueError("possible depends on the step, but data does not")
    model = _build_support_model(columns, data)
    reward_cap = np.inf
    if isinstance(possible, MDP) and leaves_support and uses_rewards:
        reward_cap = possible.off_support_reward_cap
    known = KnownTransitions(model, columns.sign is not None, isinstance(possible, MDP), reward_cap)
    return _align_observations(data, known), known


def raise_if_invalid_move(data: Observations, outcomes: Outcomes, invalid_mask: Flags, message: str) -> None:
    """Raise ValueError about the first invalid entry of `outcomes`, whose rows are those of `data`."""
    if not invalid_mask.any():
        return
    index = int(invalid_mask.argmax())
    location = data.layout.format_row(int(outcomes.row[index]))
    next_state = data.states[outcomes.next_state[index]]
    noun = "terminated move" if outcomes.terminated[index] else "move"
    payoff = f"{data.sign.column} {data.sign.convert(outcomes.reward[index])}"
    raise ValueError(f"{location}: the {noun} to {next_state!r} with {payoff} {message}")


def _read_model(data: Observations, mdp: MDP) -> _TransitionColumns:
    layout = mdp.layout
    listed = mdp.listed
    states = Labels.from_values([*data.states, *mdp.states])
    actions = Labels.from_values([*data.actions, *mdp.actions])
    state_index = states.find_indices(mdp.states)
    step, state = np.divmod(layout.row_node[listed.row], len(mdp.states))
    is_terminal = np.zeros(len(states), dtype=bool)
    is_terminal[state_index] = ~layout.action_counts.any(axis=0)
    return _TransitionColumns(
        states=states,
        actions=actions,
        sign=mdp.sign,
        step=step if layout.step_count else None,
        state=state_index[state],
        action=actions.find_indices(mdp.actions)[layout.row_action[listed.row]],
        next_state=state_index[listed.next_state],
        weight=listed.probability,
        reward=listed.reward,
        terminated=listed.terminated,
        is_declared_terminal=is_terminal,
    )


def _read_table(data: Observations, source: TableLike) -> _TransitionColumns:
    table = TransitionTable(source, (), (), data.states, data.actions)
    is_terminal = np.zeros(len(table.states), dtype=bool)
    is_terminal[table.states.find_indices(data.states)] = data.terminal
    is_terminal[table.state] = False
    terminated = table.terminated | is_terminal[table.next_state]
    # The table is complete, so it declares terminal a state that it enters by terminating and never leaves.
    is_terminal[table.next_state[terminated]] = True
    return _TransitionColumns(
        states=table.states,
        actions=table.actions,
        sign=table.sign if table.sign.column in table.names else None,
        step=table.step,
        state=table.state,
        action=table.action,
        next_state=table.next_state,
        weight=np.ones(len(terminated)),
        reward=table.reward,
        terminated=terminated,
        is_declared_terminal=is_terminal,
    )


def _build_support_model(columns: _TransitionColumns, data: Observations) -> MDP:
    """Return a model with these moves. If only `data` depends on the step, every step has all of them."""
    entries = np.arange(len(columns.state))
    step = columns.step
    step_count = data.layout.step_count
    if step_count and step is None:
        check_memory(BYTES_PER_TRANSITION * len(entries) * step_count, f"possible at each of {step_count:,} steps")
        step = np.repeat(np.arange(step_count), len(entries))
        entries = np.tile(entries, step_count)
    layout, row = StateActionIndex.group(
        columns.states, columns.actions, columns.state[entries], columns.action[entries], step
    )
    is_undefined = ~layout.action_counts.any(axis=0) & ~columns.is_declared_terminal
    is_undefined[columns.next_state] = False
    if is_undefined.any():
        state = columns.states[is_undefined.argmax()]
        raise ValueError(f"data has the state {state!r}, but possible lists no move into it or out of it")

    weight = columns.weight[entries]
    outcomes = Outcomes.from_entries(
        layout.row_count,
        row,
        columns.next_state[entries],
        weight / np.bincount(row, weight)[row],
        columns.reward[entries],
        columns.terminated[entries],
    )
    try:
        return MDP(layout, outcomes, sign=data.sign)
    except ValueError as error:
        raise ValueError(f"possible is incomplete: {error}") from None


def _align_observations(data: Observations, known: KnownTransitions) -> Observations:
    """Return `data` on the layout of `known`, or raise ValueError if an observation is not a possible move."""
    layout = known.model.layout
    possible = known.model.outcomes
    seen = data.seen
    state_count = len(layout.states)
    state_index = layout.states.find_indices(data.states)

    def encode_destinations(node: Indices, action: Indices, next_state: Indices, terminated: Flags) -> Indices:
        """Return codes that increase in the order of a model's outcomes."""
        shape = max(len(layout.action_counts), len(data.layout.action_counts)) * state_count, len(layout.actions)
        codes: Indices = np.ravel_multi_index((node, action, next_state, terminated), (*shape, state_count, 2))
        return codes

    step, state = np.divmod(data.layout.row_node[seen.row], len(data.states))
    action = layout.actions.find_indices(data.actions)[data.layout.row_action[seen.row]]
    next_state = state_index[seen.next_state]
    seen_codes = encode_destinations(step * state_count + state_index[state], action, next_state, seen.terminated)
    possible_row = possible.row
    possible_codes = encode_destinations(
        layout.row_node[possible_row], layout.row_action[possible_row], possible.next_state, possible.terminated
    )
    first = np.searchsorted(possible_codes, seen_codes)
    end = np.searchsorted(possible_codes, seen_codes, side="right")
    raise_if_invalid_move(data, seen, first == end, "is in data, but not in possible")
    if known.has_rewards:
        is_outside = (seen.reward < possible.reward[first]) | (seen.reward > possible.reward[end - 1])
        raise_if_invalid_move(data, seen, is_outside, "is in data, but outside the range that possible lists for it")

    aligned = Outcomes.from_entries(
        layout.row_count, possible_row[first], next_state, seen.probability, seen.reward, seen.terminated
    )
    initial = None if data.initial is None else np.bincount(state_index, data.initial, state_count)
    # A table does not say whether a move off the support terminates.
    may_end = known.model.terminates or (data.may_end and not known.is_exact)
    return Observations(layout, aligned, initial, data.sign, may_end=may_end, averaged=data.averaged)
