"""A policy that is given by labels alone, with no model: a mapping, a table or a file."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types import Floats, Indices
from .._validation import check_memory, validate_probability
from .labelled_policy import NO_ACTION, LabelledPolicy, has_step_axis, is_stochastic
from .labels import Labels, format_label, normalize_label


@dataclass(frozen=True, eq=False, repr=False)
class TabularPolicy(LabelledPolicy):
    """A policy with its own labels, as `read_policy` returns it. A model matches it by label.

    Attributes
    ----------
    states : tuple
        The labels of the states.
    actions : tuple
        The labels of the actions.
    policy : numpy.ndarray
        Indices into `actions`, `[s]` or `[h, s]`, with -1 where there is no action. A stochastic policy has
        probabilities instead, `[s, a]` or `[h, s, a]`.

    Examples
    --------
    >>> import io
    >>> import robustmdp as rm
    >>> policy = rm.read_policy(io.StringIO("state,action\\nnew,run\\nworn,repair\\n"))
    >>> policy
    TabularPolicy(2 states, 2 actions)
    >>> policy.action("worn")
    'repair'
    """

    states: Labels
    actions: Labels
    policy: NDArray[Any] = field()

    @classmethod
    def from_entries(
        cls,
        states: Labels,
        actions: Labels,
        state: Indices,
        action: Indices,
        probability: Floats | None = None,
        step: Indices | None = None,
    ) -> TabularPolicy:
        """Build the policy that plays `action[i]`, which may be `NO_ACTION`, in `state[i]` at `step[i]`."""
        has_action = action != NO_ACTION
        coordinates = [state[has_action]]
        shape = [len(states)]
        if step is not None:
            coordinates.insert(0, step[has_action])
            shape.insert(0, int(step.max()) + 1)
        if probability is not None and len(actions):
            coordinates.append(action[has_action])
            shape.append(len(actions))
            values: NDArray[Any] = probability[has_action]
            fill_value = 0
        else:
            values = action[has_action].astype(np.int32)
            fill_value = NO_ACTION
        check_memory(8.0 * np.prod(shape, dtype=float), f"a policy of shape {tuple(shape)}")

        flat_index = np.ravel_multi_index(coordinates, shape)
        is_duplicate = np.bincount(flat_index)[flat_index] > 1
        if is_duplicate.any():
            entry = np.flatnonzero(has_action)[is_duplicate.argmax()]
            location = format_state(states, state[entry], None if step is None else step[entry])
            if probability is not None:
                raise ValueError(f"the policy lists action {actions[action[entry]]!r} more than once for {location}")
            raise ValueError(
                f"the policy lists {location} more than once; a stochastic policy needs the column 'probability', "
                "and one that depends on the step needs the column 'step'"
            )
        policy = np.full(shape, fill_value, dtype=values.dtype)
        policy.flat[flat_index] = values
        return cls(states, actions, policy)

    @classmethod
    def from_mapping(cls, mapping: Mapping[Any, Any]) -> TabularPolicy:
        """Build a policy from `{state: action}` or `{state: {action: probability}}`. An action may be None or NaN."""
        state_names: list[Hashable] = []
        action_names: list[Hashable] = []
        probabilities: list[float] = []
        has_probabilities = False
        for state, choice in mapping.items():
            if hasattr(choice, "items"):
                has_probabilities = True
                for action, probability in choice.items():
                    state_names.append(state)
                    action_names.append(action)
                    probabilities.append(validate_probability(f"policy[{state!r}][{action!r}]", probability))
            elif choice is not None and not (isinstance(choice, float | np.floating) and np.isnan(choice)):
                state_names.append(state)
                action_names.append(choice)
                probabilities.append(1.0)
        states = collect_labels(state_names)
        actions = collect_labels(action_names)
        state = states.find_indices(state_names)
        action = actions.find_indices(action_names)
        return cls.from_entries(states, actions, state, action, np.array(probabilities) if has_probabilities else None)

    def get_labels(self) -> tuple[Labels, Labels]:
        """Return `states` and `actions`."""
        return self.states, self.actions

    def __repr__(self) -> str:
        steps = f", {len(self.policy):,} steps" if has_step_axis(self.policy) else ""
        stochastic = ", stochastic" if is_stochastic(self.policy) else ""
        return f"TabularPolicy({len(self.states):,} states, {len(self.actions):,} actions{steps}{stochastic})"


def format_state(states: Labels, state: int, step: int | None) -> str:
    """Return the location of a policy's entry, for an error message."""
    return f"state {states[state]!r}" + ("" if step is None else f" at step {step}")


def collect_labels(names: Sequence[Hashable]) -> Labels:
    """Return the distinct labels of a policy, keeping apart the spellings that a model might keep apart.

    A policy may show only some of a model's text labels, so a lone "1e3" must not become the integer 1000.
    """
    spellings = dict.fromkeys(map(format_label, names))
    if all(normalize_label(spelling).removeprefix("-").isdigit() for spelling in spellings):
        return Labels.from_values(spellings, merge_spellings=False)
    return Labels(spellings)
