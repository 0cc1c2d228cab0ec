"""Checks that ignoring a table's unknown columns cannot lose its terminations or its weights."""

import re
from typing import TYPE_CHECKING

from .column_names import BOUND_COLUMNS, KNOWN_COLUMNS, normalize_column_name
from .column_reader import FLAG_VALUES, ColumnReader, normalize_flag

if TYPE_CHECKING:
    import pandas as pd

_AMBIGUOUS_FLAG_NAMES = re.compile(r"dones?|terminal|steptype")
# These two patterns match any one word of a name.
_FLAG_WORDS = re.compile(
    r"(is|not|non)?(dones?|term|termin\w+|end|ends|ended|ending|final|finish(ed)?|last|over|gameover|stop(ped)?"
    r"|absorb\w+|dead|died|death|alive|continues?|masks?|discounts?|reset)"
)
_WEIGHT_WORDS = re.compile(
    r"\w*weights?|wt|(sample|visit)?counts?|cnt|tally|freq|frequenc(y|ies)|occurrences?|multiplicity|repeats"
    r"|repetitions|visits|times|proportion|n|num|nobs"
)
# pandas names the result of groupby().size() "size" or 0, and Polars names it "len".
_WEIGHT_NAMES = re.compile(r"w|p|size|0|len|total|cases|nb|number|samples|quantity|qty")
# An identifier or a row number may happen to take only the values 0 and 1.
_IDENTIFIER_WORDS = re.compile(r"id|idoutcome|index|unnamed|seed")
_SAMPLE_SIZE = 1000
# A column with more distinct cells than this is not a flag, however it spells true and false.
MAX_FLAG_SPELLINGS = 12


def _has_word(name: str, pattern: re.Pattern[str]) -> bool:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return any(pattern.fullmatch(word.lower()) for word in words)


def _get_unknown_names(table: ColumnReader) -> list[str]:
    # `closed` has its meaning only beside `declared`.
    is_written_log = "declared" in table.names
    return [name for name in table.names if name not in KNOWN_COLUMNS or (name == "closed" and not is_written_log)]


def _could_be_flag(name: str, column: "pd.Series") -> bool:
    """Whether a column holds truth values, some of them true, or has two values at most and a flag's name."""
    if _AMBIGUOUS_FLAG_NAMES.fullmatch(normalize_column_name(name)):
        return True
    try:
        if column.iloc[:_SAMPLE_SIZE].nunique() > MAX_FLAG_SPELLINGS:
            return False
        words = {normalize_flag(value) for value in column.dropna().unique()} - {""}
    except TypeError:
        # The cells are not hashable, as Gymnasium's `info` dictionaries are not.
        return False
    if _has_word(name, _FLAG_WORDS) and 0 < len(words) <= 2:
        return True
    if not words <= FLAG_VALUES.keys() or not any(FLAG_VALUES[word] for word in words):
        return False
    if words <= {"0", "1"}:
        return len(words) == 2 and not _has_word(name, _IDENTIFIER_WORDS)
    return True


def check_unknown_flags(table: ColumnReader) -> None:
    """Reject an unknown column that could mark terminations, unless the table has a column `terminated`."""
    unknown_names = _get_unknown_names(table)
    if not unknown_names or "terminated" in table.names:
        return
    for name, column in table.frame.items():
        if name in unknown_names and _could_be_flag(str(name), column):
            raise ValueError(
                f"the column {name!r} may mark the ends of episodes. Pass columns={{{name!r}: 'terminated'}} if it is "
                f"true exactly for the moves that have no future, or columns={{{name!r}: None}} if it marks a time "
                "limit or something else. If it mixes terminations with time limits, separate them first"
            )


def check_unknown_weights(table: ColumnReader) -> None:
    """Reject a column of a log that could say how often each line was observed, unless it has a column `count`."""
    if "count" in table.names:
        return
    if "probability" in table.names:
        raise ValueError(
            "the table has a column of probabilities, so it seems to be a model: use read_csv or MDP.from_table, or "
            "else ignore that column under its own name, as in columns={'probability': None} or columns={'prob': None}"
        )
    if set(BOUND_COLUMNS) <= set(table.names):
        raise ValueError(
            "the table has lower and upper bounds, so it seems to be an interval model: use read_csv or "
            "MDP.from_table, or else ignore a column under its own name, as in columns={'lower': None}"
        )
    for name in _get_unknown_names(table):
        if _has_word(name, _WEIGHT_WORDS) or _WEIGHT_NAMES.fullmatch(normalize_column_name(name)):
            raise ValueError(
                f"the column {name!r} may hold weights. Pass columns={{{name!r}: 'count'}} if it says how often each "
                f"line was observed, or columns={{{name!r}: None}} to ignore it"
            )
