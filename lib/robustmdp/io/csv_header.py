"""Finding the header of a CSV file, and with it the separator."""

import csv
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from .._types import ColumnMapping
from .column_names import check_column_names, translate_column_names

_SEPARATORS = ",;\t|"
_MAX_HEADER_LINE = 100
# The csv module rejects a longer field.
_MAX_HEADER_LENGTH = 100_000
_MAX_LENGTH_SHOWN = 200


class Header(NamedTuple):
    """The header's line, from 1; the offset of the text after it; and the library's name for each column, or None."""

    line: int
    end: int
    separator: str
    names: list[str | None]


def iterate_lines(text: str, start: int = 0) -> Iterator[re.Match[str]]:
    """Iterate over the lines from offset `start`, without copying the text."""
    return re.compile(r".*\n|.+").finditer(text, start)


def find_header(text: str, source_name: str, required_columns: tuple[str, ...], columns: ColumnMapping) -> Header:
    """Return the first line that names all of `required_columns`."""
    closest_line = ""
    closest_match_count = -1
    for number, match in enumerate(itertools.islice(iterate_lines(text), _MAX_HEADER_LINE), 1):
        line = match[0][:_MAX_HEADER_LENGTH].lstrip("\ufeff")
        for separator in _SEPARATORS:
            cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
            names = [name or None for name in translate_column_names(cells, columns)]
            match_count = len(set(required_columns) & set(names))
            if match_count == len(required_columns):
                check_column_names(cells, names, columns)
                return Header(number, match.end(), separator, names)
            if match_count > closest_match_count:
                closest_line = line.strip()[:_MAX_LENGTH_SHOWN]
                closest_match_count = match_count
    raise ValueError(
        f"{source_name} has no header that names the columns {', '.join(required_columns)}; the closest line is "
        f"{closest_line!r}. Name your own with columns={{'from': {required_columns[0]!r}, ...}}"
    )
