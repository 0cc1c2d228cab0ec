"""A set of states, as a criterion names it before it meets a model."""

from collections.abc import Iterable, Set

import numpy as np

from .._types import Flags
from ..model import MDP, Observations
from ..model.labels import LabelsLike

MAX_STATES_SHOWN = 4


def freeze_states(states: LabelsLike) -> LabelsLike:
    """Return one label as it is, and a collection as an immutable one. A tuple may be either, so it is kept."""
    if isinstance(states, str | bytes | tuple) or not isinstance(states, Iterable):
        return states
    labels = list(states)
    # A set would make True the label 1.
    if labels and all(isinstance(label, bool | np.bool_) for label in labels) and len(labels) > len(set(labels)):
        raise ValueError("a set of states must hold their labels, not a mask of booleans")
    return frozenset(labels) or ()


def find_states(model: MDP | Observations, states: LabelsLike, name: str) -> Flags:
    """Return whether each of a model's states is among `states`, the argument `name`."""
    labels = model.states.to_list(states)
    if any(isinstance(label, bool | np.bool_) for label in labels) and model.states.find_indices(labels).min() < 0:
        raise ValueError(f"{name} must hold the labels of states, not a mask of booleans")
    is_member = np.zeros(len(model.states), dtype=bool)
    is_member[model.states.find(labels, "state")] = True
    return is_member


def format_states(states: LabelsLike) -> str:
    if not isinstance(states, Set | tuple):
        return repr(states)
    if len(states) > MAX_STATES_SHOWN:
        return f"<{len(states):,} states>"
    return repr(states if isinstance(states, tuple) else sorted(states, key=str))
