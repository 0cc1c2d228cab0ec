"""The construction that the hard instances share: a small model that is listed one transition at a time."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

from ..model import MDP
from ..model.labels import Label

Side = Literal["left", "right"]
SIDES: tuple[Side, ...] = get_args(Side)


class Transition(NamedTuple):
    """One outcome of a state-action pair. The fields are the columns of `MDP.from_table`."""

    state: str
    action: Label
    next_state: str
    probability: float
    reward: float
    terminated: bool = False


def validate_side(name: str, value: str) -> None:
    """Raise a `ValueError` unless `value` is one of `SIDES`."""
    if value not in SIDES:
        raise ValueError(f"{name} must be 'left' or 'right', not {value!r}")


def build_mdp(transitions: Iterable[Transition], initial: str) -> MDP:
    """Build the model with these transitions. Its rewards belong to the state-action pairs, not to the next states."""
    columns = dict(zip(Transition._fields, zip(*transitions, strict=True), strict=True))
    return MDP.from_table(columns, initial=initial, arrival_rewards=False)
