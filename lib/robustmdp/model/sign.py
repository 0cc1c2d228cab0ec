"""Rewards or costs. The library always maximises, so costs are negated on input and again on output."""

from enum import IntEnum
from typing import Any


class Sign(IntEnum):
    """Whether the user's numbers are rewards (1) or costs (-1)."""

    REWARD = 1
    COST = -1

    @property
    def column(self) -> str:
        """The name of the table column: "reward" or "cost"."""
        return self.name.lower()

    @property
    def value_noun(self) -> str:
        """What a total is called: "value" or "cost"."""
        return "value" if self is Sign.REWARD else "cost"

    def convert(self, values: Any) -> Any:
        """Convert between the user's units and rewards, in either direction. The result is never -0.0."""
        return values if self is Sign.REWARD else 0.0 - values

    def convert_interval(self, lower: Any, upper: Any) -> tuple[Any, Any]:
        """Convert the ends of an interval, in either direction, and keep them in increasing order."""
        return (lower, upper) if self is Sign.REWARD else (self.convert(upper), self.convert(lower))
