"""Array types and the floating-point constant that every package uses."""

import os
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
FilePath = str | os.PathLike[str]
# A path, or an open text or binary file.
FileSource = FilePath | IO[str] | IO[bytes]
# Whatever `pandas.DataFrame` accepts. pandas is imported on first use, so its types cannot be named here.
TableLike = Any
# Maps a table's column names to the library's, or to None to ignore a column.
ColumnMapping = Mapping[Any, str | None]

# The spacing of float64 at 1.
EPSILON = 2.0**-52
