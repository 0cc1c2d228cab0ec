"""A lower and an upper bound on the probability of each outcome."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._types import EPSILON, Flags, Floats, Indices
from .._validation import BOUND_ROUNDING_TERMS, SUM_TOLERANCE
from .read_only import as_read_only


class Bounds(NamedTuple):
    """Two arrays with an entry for each outcome. In the methods, `row` holds the row of each entry."""

    lower: Floats
    upper: Floats

    def as_read_only(self) -> Bounds:
        """Return the same bounds in read-only arrays, copying those that could still be written to."""
        return Bounds(as_read_only(self.lower), as_read_only(self.upper))

    def merge(self, merged_entry: Indices) -> Bounds:
        """Return the bounds after each entry is added to entry `merged_entry`, which changes no reachable value.

        The sum of two probabilities takes every value between the sums of their bounds, but none above 1.
        """
        lower = np.bincount(merged_entry, self.lower).astype(np.float64)
        upper = np.bincount(merged_entry, self.upper)
        return Bounds(lower, np.minimum(upper, np.maximum(lower, 1)))

    def check(self, row: Indices, probability: Floats | None, locate: Callable[[int], str]) -> None:
        """Reject bounds that hold no distribution, or do not hold `probability`. `locate` describes an entry."""
        lower, upper = self
        checks = [
            ((lower >= 0) & (upper <= 1 + SUM_TOLERANCE), "must lie from 0 to 1"),
            (lower <= upper, "are empty, since lower is greater than upper"),
        ]
        if probability is not None:
            is_inside = (lower - SUM_TOLERANCE <= probability) & (probability <= upper + SUM_TOLERANCE)
            checks.append((is_inside, "do not contain the probability {:.9g}"))
        for is_valid, message in checks:
            if not is_valid.all():
                entry = int(is_valid.argmin())
                problem = message if probability is None else message.format(probability[entry])
                raise ValueError(f"{locate(entry)}: the bounds [{lower[entry]}, {upper[entry]}] {problem}")
        is_infeasible = self.find_infeasible_rows(row)
        if is_infeasible.any():
            entry = int(is_infeasible[row].argmax())
            lower_total, upper_total = (bound[row == row[entry]].sum() for bound in self)
            if lower_total > 1:
                cause = f"lower bounds sum to {lower_total:.9g}, which is more than 1"
            else:
                cause = f"upper bounds sum to {upper_total:.9g}, which is less than 1"
            raise ValueError(f"{locate(entry)}: no distribution lies within this pair's bounds, since its {cause}")

    def find_infeasible_rows(self, row: Indices) -> Flags:
        """Return whether each row's bounds miss a sum of 1 by more than `SUM_TOLERANCE`."""
        return (np.bincount(row, self.lower) > 1 + SUM_TOLERANCE) | (np.bincount(row, self.upper) < 1 - SUM_TOLERANCE)

    def find_uncertain_rows(self, row: Indices) -> Flags:
        """Return whether each row's set holds more than one distribution, beyond rounding."""
        is_lower_tight, is_upper_tight = self._find_tight_rows(row)
        return ~is_lower_tight & ~is_upper_tight & (np.bincount(row, self.lower < self.upper) > 1)

    def compute_interior_point(self, row: Indices) -> Floats:
        """Return a point of each row's set that is positive wherever any point is.

        It is the same fraction of the way from each lower bound to the upper. If either bound is tight it is that
        bound, whose sum may miss 1 by `SUM_TOLERANCE`.
        """
        is_lower_tight, is_upper_tight = self._find_tight_rows(row)
        width = self.upper - self.lower
        fraction = np.zeros(len(is_lower_tight))
        is_loose = ~is_lower_tight & ~is_upper_tight
        np.divide(1 - np.bincount(row, self.lower), np.bincount(row, width), out=fraction, where=is_loose)
        return np.where((is_upper_tight & ~is_lower_tight)[row], self.upper, self.lower + fraction[row] * width)

    def _find_tight_rows(self, row: Indices) -> tuple[Flags, Flags]:
        """Return the rows whose lower bounds leave no mass to assign, and those whose upper bounds leave no choice."""
        rounding_error = EPSILON * (np.bincount(row) + BOUND_ROUNDING_TERMS)
        return np.bincount(row, self.lower) >= 1 - rounding_error, np.bincount(row, self.upper) <= 1 + rounding_error
