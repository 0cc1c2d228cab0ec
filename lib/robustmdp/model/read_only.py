"""Read-only arrays. A model caches what it derives from its arrays, so they must not change after construction."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def mark_read_only[Value](value: Value) -> Value:
    """Clear the writeable flag of an array, or of each array in a tuple, in place. No caller may hold the arrays."""
    for item in value if isinstance(value, tuple) else (value,):
        if isinstance(item, np.ndarray):
            item.flags.writeable = False
    return value


def as_read_only[Scalar: np.generic](array: NDArray[Scalar]) -> NDArray[Scalar]:
    """Return `array` if neither it nor the owner of its memory is writeable, and otherwise a read-only copy."""
    owner = array if array.base is None else array.base
    is_immutable = isinstance(owner, np.ndarray) and owner.flags.owndata and not owner.flags.writeable
    if is_immutable and not array.flags.writeable:
        return array
    return mark_read_only(np.array(array, order="C"))


class ReadOnlyArrays:
    """A base class whose array attributes stay read-only through `pickle` and `copy.deepcopy`."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: mark_read_only(value) for name, value in state.items()})
