"""A policy in any accepted form, aligned with a model's indices and checked against it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._types import Flags, Floats, Indices
from .._validation import SUM_TOLERANCE
from .decision_states import find_reachable_states, find_reachable_states_by_step, find_states_with_distinct_actions
from .labelled_policy import NO_ACTION, LabelledPolicy, has_step_axis, is_stochastic
from .labels import Labels
from .mdp import MDP
from .state_action_index import StateActionIndex, counts_to_indptr
from .tabular_policy import TabularPolicy, format_state


class PolicyRows(NamedTuple):
    """One step of a policy: state `s` plays `rows[i]` with probability `weights[i]`, `indptr[s] <= i < indptr[s+1]`."""

    indptr: Indices
    rows: Indices
    weights: Floats

    @classmethod
    def from_rows(cls, rows: Indices) -> PolicyRows:
        """Play `rows[s]` in state `s`, or nothing where that is -1."""
        played_rows = rows[rows >= 0]
        return cls(counts_to_indptr(rows >= 0), played_rows.astype(np.uint32), np.ones(len(played_rows)))


class AlignedPolicy:
    """A policy in the indices of a model, with an available action in every state that has any.

    A policy may omit a state in which the choice cannot matter: one whose actions are all equivalent, or one that no
    episode reaches. It is completed there with the state's first action, so that every state has a value.

    Parameters
    ----------
    model : MDP or StateActionIndex
        The model. An index has no transitions, so only a state with one action may then be omitted, and only by a
        policy that has labels.
    policy : object
        A result that has a policy, a table or a Series, `{state: action}` or `{state: {action: probability}}`, all
        matched by label; action indices `[s]` or `[h, s]`; or probabilities `[s, a]` or `[h, s, a]`.
    horizon : int or None
        The number of steps, or None for an infinite horizon.
    any_state_reachable : bool, default True
        Whether every state counts as reachable. Pass False if episodes keep to the model's support, as they do unless
        an adversary can leave it.
    budget : numpy.ndarray, optional
        The adversary's budget for each row. Actions with different budgets are not equivalent.
    is_final : numpy.ndarray, optional
        The states in which the criterion stops. The choice does not matter in them, nor in those beyond them.

    Attributes
    ----------
    table : numpy.ndarray
        Action indices `[h, s]` or probabilities `[h, s, a]`. The first axis has length 1 if both the policy and the
        model are stationary.
    """

    def __init__(
        self,
        model: MDP | StateActionIndex,
        policy: object,
        horizon: int | None,
        *,
        any_state_reachable: bool = True,
        budget: Floats | None = None,
        is_final: Flags | None = None,
    ) -> None:
        layout = model.layout if isinstance(model, MDP) else model
        self.layout = layout
        labelled_policy = _parse_labelled_policy(layout, policy)
        table = _validate_array(layout, policy) if labelled_policy is None else _align_labels(layout, labelled_policy)
        self._has_steps = has_step_axis(table) or layout.step_count is not None
        table = _add_step_axis(layout, table, horizon)
        action_counts = layout.action_counts[: len(table)]
        has_actions = action_counts > 0
        if is_stochastic(table):
            self.table = np.where(has_actions[..., None], table, 0.0)
            is_omitted = has_actions & ~self.table.any(axis=2)
        else:
            self._validate_indices(table, has_actions)
            self.table = np.where(has_actions, table.astype(np.int32, copy=False), NO_ACTION)
            is_omitted = has_actions & (self.table == NO_ACTION)

        if is_omitted.any():
            if isinstance(model, MDP):
                is_final = np.zeros(len(layout.states), dtype=bool) if is_final is None else is_final
                self._check_omitted_states(model, is_omitted & ~is_final, any_state_reachable, budget, is_final)
            else:
                self._raise_if_omitted(is_omitted if labelled_policy is None else is_omitted & (action_counts > 1))
            self._fill_first_actions(is_omitted)

        self._rows_by_step: dict[int, PolicyRows] = {}
        if is_stochastic(table):
            self._normalize_probabilities(has_actions)
            self._rows_by_step = {step: self._build_stochastic_rows(step) for step in range(len(table))}
        else:
            self._rows = layout.find_rows(self.table)
            is_unavailable = has_actions & (self._rows < 0)
            if is_unavailable.any():
                step, state = np.argwhere(is_unavailable)[0]
                raise self._build_unavailable_error(step, state, self.table[step, state])

    def get_rows(self, step: int) -> PolicyRows:
        """Return the rows that are played at `step`."""
        step = min(step, len(self.table) - 1)
        if step not in self._rows_by_step:
            self._rows_by_step[step] = PolicyRows.from_rows(self._rows[step])
        return self._rows_by_step[step]

    def _validate_indices(self, table: Indices, has_actions: Flags) -> None:
        action_count = len(self.layout.actions)
        if table.min() >= NO_ACTION and table.max() < action_count:
            return
        is_out_of_range = has_actions & ((table < NO_ACTION) | (table >= action_count))
        if is_out_of_range.any():
            step, state = np.argwhere(is_out_of_range)[0]
            raise ValueError(
                f"the policy holds the index {table[step, state]} for {self._format_state(step, state)}, but there are "
                f"only {action_count} actions"
            )

    def _check_omitted_states(
        self, mdp: MDP, is_omitted: Flags, any_state_reachable: bool, budget: Floats | None, is_final: Flags
    ) -> None:
        step_count = len(self.table)
        needs_action = is_omitted & (self.layout.action_counts[:step_count] > 1)
        if needs_action.any():
            needs_action &= find_states_with_distinct_actions(mdp, budget, any_state_reachable)[:step_count]
        if needs_action.any() and not any_state_reachable:
            if self._has_steps:
                needs_action &= find_reachable_states_by_step(mdp, step_count, is_final)
            else:
                needs_action &= find_reachable_states(mdp, is_final)
        self._raise_if_omitted(needs_action)

    def _raise_if_omitted(self, needs_action: Flags) -> None:
        if needs_action.any():
            raise ValueError(f"the policy gives no action for {self._format_state(*np.argwhere(needs_action)[0])}")

    def _fill_first_actions(self, is_omitted: Flags) -> None:
        layout = self.layout
        step, state = np.nonzero(is_omitted)
        first_action = layout.row_action[layout.first_row[step * layout.stride + state]]
        if is_stochastic(self.table):
            self.table[step, state, first_action] = 1.0
        else:
            self.table[step, state] = first_action

    def _normalize_probabilities(self, has_actions: Flags) -> None:
        self.table = self.table.astype(np.float64, copy=False)
        is_invalid = ~(self.table >= 0)
        if is_invalid.any():
            step, state, action = np.argwhere(is_invalid)[0]
            raise ValueError(
                f"the policy gives action {self.layout.actions[action]!r} in {self._format_state(step, state)} the "
                f"probability {self.table[step, state, action]}, but a probability must be from 0 to 1"
            )
        totals = np.where(has_actions, self.table.sum(axis=2), 1.0)
        is_unnormalized = abs(totals - 1) > SUM_TOLERANCE
        if is_unnormalized.any():
            step, state = np.argwhere(is_unnormalized)[0]
            raise ValueError(
                f"the policy's probabilities in {self._format_state(step, state)} sum to {totals[step, state]:.9g}, "
                "not 1"
            )
        self.table /= totals[..., None]

    def _build_stochastic_rows(self, step: int) -> PolicyRows:
        layout = self.layout
        probabilities = self.table[step]
        step_rows = layout.get_step_rows(step)
        rows = np.arange(step_rows.start, step_rows.stop, dtype=np.uint32)
        pair_indices = layout.row_node[step_rows] % len(layout.states), layout.row_action[step_rows]
        is_unavailable = probabilities > 0
        is_unavailable[pair_indices] = False
        if is_unavailable.any():
            raise self._build_unavailable_error(step, *np.argwhere(is_unavailable)[0])
        weights = probabilities[pair_indices]
        return PolicyRows(counts_to_indptr((probabilities > 0).sum(axis=1)), rows[weights > 0], weights[weights > 0])

    def _build_unavailable_error(self, step: int, state: int, action: int) -> ValueError:
        return ValueError(
            f"the policy plays action {self.layout.actions[action]!r} in {self._format_state(step, state)}, where it "
            "is not available"
        )

    def _format_state(self, step: int, state: int) -> str:
        return format_state(self.layout.states, state, step if self._has_steps else None)


def _parse_labelled_policy(layout: StateActionIndex, policy: Any) -> LabelledPolicy | None:
    """Return `policy` with its own labels, or None if it has none and must be an array.

    A result or its table may come from a model with more states. In a mapping, an unknown state is a mistake.
    """
    if isinstance(policy, LabelledPolicy):
        return policy
    if hasattr(policy, "reset_index"):
        from ..io.policy_reader import read_pandas_policy

        return read_pandas_policy(policy, layout)
    if hasattr(policy, "items"):
        for state, _ in policy.items():
            layout.states.get_index(state, "state")
        return TabularPolicy.from_mapping(policy)
    return None


def _validate_array(layout: StateActionIndex, policy: object) -> NDArray[Any]:
    """Return `policy` as action indices or probabilities, of a shape that fits `layout`."""
    state_count = len(layout.states)
    action_count = len(layout.actions)
    table = np.asarray(policy)
    if table.dtype.kind in "iu" and table.ndim in (1, 2) and table.shape[-1] == state_count:
        return table
    if is_stochastic(table) and table.ndim in (2, 3) and table.shape[-2:] == (state_count, action_count):
        return table
    raise ValueError(
        "policy must be a result (read_policy makes one from a file), a table, a {state: action} mapping, integer "
        f"indices of shape ({state_count},) or (H, {state_count}), or probabilities of shape ({state_count}, "
        f"{action_count}) or (H, {state_count}, {action_count}), not {table.dtype} of shape {table.shape}"
    )


def _align_labels(layout: StateActionIndex, source: LabelledPolicy) -> NDArray[Any]:
    """Return `source.policy` in the indices of `layout`, with no action in the states that `source` lacks."""
    states, actions = source.get_labels()
    table = np.asarray(source.policy)
    if (states, actions) == (layout.states, layout.actions):
        return table
    state_index = layout.states.find_indices(states)
    action_index = layout.actions.find_indices(actions)
    is_shared = state_index >= 0
    if len(states) and not is_shared.any():
        raise ValueError(
            f"the policy shares no state with the model: it starts with state {states[0]!r}, and the model with "
            f"{layout.states[0]!r}"
        )
    _check_distinct_indices(state_index[is_shared], layout.states, "state")

    if is_stochastic(table):
        table = table[..., is_shared, :]
        played_actions = np.unique(np.nonzero(table)[-1])
    else:
        table = table[..., is_shared]
        played_actions = np.unique(table[table != NO_ACTION])
    for action in played_actions:
        layout.actions.get_index(actions[action], "action")

    if is_stochastic(table):
        _check_distinct_indices(action_index[played_actions], layout.actions, "action")
        aligned = np.zeros((*table.shape[:-2], len(layout.states), len(layout.actions)))
        aligned[..., state_index[is_shared, None], action_index[played_actions]] = table[..., played_actions]
    else:
        aligned = np.full((*table.shape[:-1], len(layout.states)), NO_ACTION, dtype=np.int32)
        aligned[..., state_index[is_shared]] = np.append(action_index, NO_ACTION)[table]
    return aligned


def _check_distinct_indices(indices: Indices, labels: Labels, noun: str) -> None:
    counts = np.bincount(indices)
    if (counts > 1).any():
        raise ValueError(f"the policy spells the {noun} {labels[counts.argmax()]!r} in more than one way")


def _add_step_axis(layout: StateActionIndex, table: NDArray[Any], horizon: int | None) -> NDArray[Any]:
    """Return `table` with a first axis of length `horizon`, or of length 1 if nothing depends on the step."""
    if not has_step_axis(table):
        step_count = horizon if layout.step_count and horizon else 1
        return np.broadcast_to(table, (step_count, *table.shape))
    if len(table) != horizon:
        expected = "an infinite horizon needs a stationary policy" if horizon is None else f"the horizon is {horizon}"
        hint = " (give probabilities as floats)" if table.shape == (len(layout.states), len(layout.actions)) else ""
        raise ValueError(f"the policy has {len(table)} steps, but {expected}{hint}")
    return table
