"""A number for each state, as a user gives it."""

from typing import Any

import numpy as np

from .._types import Floats
from .._validation import validate_finite_array
from ..model import MDP, Observations


def align_state_values(name: str, values: Any, mdp: MDP | Observations) -> Floats:
    """One number for each state, from a number, an array, or a mapping or Series by label, which may omit zeros."""
    state_count = len(mdp.states)
    aligned = np.zeros(state_count)
    if hasattr(values, "items"):
        for label, value in values.items():
            aligned[mdp.states.get_index(label, "state")] = validate_finite_array(f"{name}[{label!r}]", value)
    elif np.shape(values) in ((), (state_count,)):
        aligned[:] = validate_finite_array(name, values)
    else:
        raise ValueError(f"{name} must hold a value for each of {state_count} states, not shape {np.shape(values)}")
    return aligned
