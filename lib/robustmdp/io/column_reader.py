"""Typed access to a table's columns, with errors that name the data row."""

from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .._types import ColumnMapping, Flags, Floats, Indices, TableLike
from .._validation import MAX_EXACT_COUNT, check_real_type
from ..model.labels import format_label, normalize_label
from .column_names import check_column_names, normalize_column_name, translate_column_names

if TYPE_CHECKING:
    import pandas as pd

_TRUE_WORDS = ("true", "t", "1", "yes", "y")
_FALSE_WORDS = ("false", "f", "0", "no", "n")
FLAG_VALUES = dict.fromkeys(_TRUE_WORDS, True) | dict.fromkeys(_FALSE_WORDS, False)
_INVALID_FLAG = -1


def normalize_flag(cell: object) -> str:
    """Return the key of `FLAG_VALUES` that a cell spells, if it spells one."""
    return normalize_label(format_label(cell).strip()).lower()


def _to_column(values: object) -> object:
    """Convert an array of shape (n, 1) to its one column, and one of shape (n, k) to n tuples."""
    if not isinstance(values, np.ndarray) or values.ndim != 2:
        return values
    return values[:, 0] if values.shape[1] == 1 else list(map(tuple, values.tolist()))


def list_cells(cells: Any) -> list[Hashable]:
    """Return an index as Python objects. A float32 stays one, since as a float its 0.1 would be 0.10000000149."""
    return list(cells.to_numpy() if cells.dtype.kind == "f" else cells.tolist())


def _move_index_to_columns(frame: "pd.DataFrame") -> "pd.DataFrame":
    """Make a column of each named level of the index, as a file of the frame has, unless there is such a column."""
    levels = [name for name in frame.index.names if name is not None]
    if not levels:
        return frame
    keys = set(map(normalize_column_name, frame.columns))
    return frame.reset_index([name for name in levels if normalize_column_name(name) not in keys])


def _build_frame(table: Mapping[Any, Any], names: list[Hashable]) -> "pd.DataFrame":
    """Return these entries of a dict of columns as a data frame."""
    import pandas as pd

    try:
        return pd.DataFrame({index: _to_column(table[name]) for index, name in enumerate(names)}, copy=False)
    except ValueError as error:
        sizes = ", ".join(
            f"{name} {getattr(table[name], 'shape', len(table[name]))}"
            for name in names
            if np.iterable(table[name]) and not isinstance(table[name], str)
        )
        raise ValueError(
            f"each column must have one cell for each line ({error}), but their sizes are: {sizes or 'all scalar'}. "
            "Ignore an entry with columns={name: None}. If observations include the last one, as Minari's do, pass "
            "observations[:-1] as state and observations[1:] as next_state"
        ) from None


class ColumnReader:
    """Some lines of a table, or all, whose columns are validated as they are read.

    `frame` holds the selected lines, under the library's column names. Errors number the data rows of the whole table
    from 1. For a file, `locate` maps a data row's index to its line in the file.
    """

    def __init__(
        self, whole: "pd.DataFrame", locate: Callable[[int], str] | None = None, lines: Indices | None = None
    ) -> None:
        self.whole = whole
        self.locate = locate
        self._lines = lines
        self.frame = whole if lines is None else whole.iloc[lines]
        self.names = whole.columns.tolist()

    @staticmethod
    def from_table(table: TableLike, columns: ColumnMapping | None = None) -> ColumnReader:
        """Wrap a data frame or a dict of columns, translating its column names. A `ColumnReader` is returned as is."""
        import pandas as pd

        if isinstance(table, ColumnReader):
            return table
        if not isinstance(table, Mapping):
            table = _move_index_to_columns(
                table if isinstance(table, pd.DataFrame) else pd.DataFrame(table, copy=False)
            )
        names: list[Hashable] = list(table.keys()) if isinstance(table, Mapping) else table.columns.tolist()
        translated = translate_column_names(names, columns or {})
        check_column_names(names, translated, columns or {})
        if translated == names and isinstance(table, pd.DataFrame):
            return ColumnReader(table)
        kept = [index for index, name in enumerate(translated) if name is not None]
        if isinstance(table, Mapping):
            frame = _build_frame(table, [names[index] for index in kept])
        else:
            frame = table if len(kept) == len(names) else table.iloc[:, kept]
        return ColumnReader(frame.set_axis([translated[index] for index in kept], axis="columns"))

    def select(self, lines: Indices) -> ColumnReader:
        """Return a reader of these lines of the whole table."""
        return ColumnReader(self.whole, self.locate, lines)

    def format_location(self, line: int) -> str:
        """Return a line's data row, its line in the file and its labels, for a message."""
        if self._lines is not None:
            line = int(self._lines[line])
        details = [self.locate(line)] if self.locate else []
        for name in ("state", "action"):
            cells = self.whole[name].iloc[line : line + 1].dropna().tolist() if name in self.names else []
            if cells not in ([], [""]):
                details.append(f"{name} {format_label(cells[0])!r}")
        return f"data row {line + 1}" + (f" ({', '.join(details)})" if details else "")

    def raise_if_invalid(self, invalid_mask: Flags, column: str, message: str) -> None:
        """Raise a ValueError about the first invalid cell of a column, if there is one."""
        if not invalid_mask.any():
            return
        line = int(invalid_mask.argmax())
        cell = self.frame[column].iloc[line : line + 1]
        text = "" if cell.isna().all() else str(cell.iloc[0])
        problem = f"{text!r} {message}" if text.strip() else "is missing"
        raise ValueError(f"{self.format_location(line)}: {column} {problem}")

    def read_codes(self, column: str) -> tuple[Indices, list[Hashable]]:
        """Read a column with no blank cell as its distinct values, and each line's index into them."""
        try:
            codes, distinct = self.frame[column].factorize()
        except TypeError as error:
            raise ValueError(f"the column {column} must hold numbers, text or tuples: {error}") from None
        values = list_cells(distinct)
        is_blank = [isinstance(value, str) and not value.strip() for value in values]
        # The code of a missing value is -1.
        self.raise_if_invalid(np.array([*is_blank, True])[codes], column, "is missing")
        return codes, values

    def read_numbers(self, column: str, optional: bool = False) -> Floats:
        """Read a column of finite numbers. If it is `optional`, blank cells are NaN."""
        import pandas as pd

        cells = self.frame[column]
        if not isinstance(cells.dtype, pd.StringDtype):
            check_real_type(f"the column {column}", np.asarray(cells if cells.dtype.kind != "O" else cells.dropna()))
        try:
            values = cells.to_numpy(dtype=np.float64, na_value=np.nan)
        except TypeError, ValueError:
            values = pd.to_numeric(cells, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
        is_required = cells.notna().to_numpy() if optional else True
        self.raise_if_invalid(~np.isfinite(values) & is_required, column, "is not a finite number")
        return values

    def read_counts(self, column: str) -> Indices:
        """Read a column of whole numbers from 0."""
        values = self.read_numbers(column)
        is_invalid = (values < 0) | (values > MAX_EXACT_COUNT) | (values != np.floor(values))
        self.raise_if_invalid(is_invalid, column, "is not a whole number from 0")
        return values.astype(np.int64)

    def read_flags(self, column: str, blank: bool | None = None) -> Flags:
        """Read a column of truth values, all false if it is absent. A blank cell means `blank`, or is an error."""
        if column not in self.names:
            return np.zeros(len(self.frame), dtype=bool)
        cells = self.frame[column]
        if cells.dtype == bool:
            return cells.to_numpy(copy=True)
        codes, distinct = cells.factorize()
        meanings = {**FLAG_VALUES, "": _INVALID_FLAG if blank is None else blank}
        words = [*map(normalize_flag, distinct), ""]
        flags = np.array([meanings.get(word, _INVALID_FLAG) for word in words], dtype=np.int8)[codes]
        self.raise_if_invalid(flags == _INVALID_FLAG, column, "is neither true nor false")
        return np.asarray(flags, dtype=bool)

    def read_constant_flag(self, column: str) -> bool | None:
        """Read a column whose cells are blank or hold one and the same truth value. Return None if there is none."""
        if column not in self.names:
            return None
        is_true = self.read_flags(column, blank=False)
        is_false = ~self.read_flags(column, blank=True)
        if is_true.any():
            self.raise_if_invalid(is_false, column, "contradicts another line")
            return True
        return False if is_false.any() else None

    def read_group_numbers(self, column: str, group: Indices, group_count: int, noun: str) -> Floats:
        """Read a column that holds one number from 0 for each group of lines. It is 0 where none is given."""
        values = self.read_numbers(column, optional=True)
        self.raise_if_invalid(values < 0, column, "is negative")
        is_given = ~np.isnan(values)
        group_values = np.zeros(group_count)
        # Assign in reverse, so that each group keeps its first value.
        group_values[group[is_given][::-1]] = values[is_given][::-1]
        differs = is_given & (group_values[group] != values)
        self.raise_if_invalid(differs, column, f"differs from that on an earlier line of this {noun}")
        return group_values
