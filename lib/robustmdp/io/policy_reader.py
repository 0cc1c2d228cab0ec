"""Reading a policy from a CSV file, a data frame or a Series."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np

from .._types import ColumnMapping, FileSource, Indices
from ..model.labelled_policy import NO_ACTION
from ..model.labels import Labels
from ..model.state_action_index import StateActionIndex
from ..model.tabular_policy import TabularPolicy, collect_labels
from .column_names import translate_column_names
from .column_reader import ColumnReader, list_cells
from .csv_table import read_csv_table

if TYPE_CHECKING:
    import pandas as pd

_REQUIRED_COLUMNS = ("state", "action")
_INDEX_COLUMNS = {"step", "state", "action"}
_POLICY_COLUMNS = {*_INDEX_COLUMNS, "probability"}


def read_policy(
    path: FileSource, *, columns: ColumnMapping | None = None, decimal: str | None = None, encoding: str = "utf-8"
) -> TabularPolicy:
    """Read a policy from a CSV file, such as a result's `to_csv` writes.

    The file is read as by `read_csv`. It has the columns ``state`` and ``action``, which is blank where a state has no
    action. A policy that depends on the step also has ``step``, counted from 0. A stochastic policy has one line for
    each action that it may play, with its ``probability``. Other columns, such as values, are ignored.

    Parameters
    ----------
    path : str, os.PathLike or file object
        The file, which may be compressed with gzip. A file object may be text or binary, and is left open.
    columns : dict, optional
        Maps the file's column names to the library's, or to None to ignore a column.
    decimal : {".", ","}, optional
        The decimal mark. It is needed only if the numbers can be read both ways.
    encoding : str, default "utf-8"
        The file's encoding. A byte-order mark is allowed.

    Returns
    -------
    TabularPolicy
        The policy, which `evaluate` and `simulate` match to a model by label.

    Raises
    ------
    ValueError
        If the file is not such a table, or lists a state or an action twice. Whether the labels exist and the
        probabilities sum to 1 is checked when the policy meets a model.

    Examples
    --------
    >>> import io
    >>> import robustmdp as rm
    >>> text = '''state,action,probability
    ... 0,drift,0.25
    ... 0,swim,0.75
    ... 1,swim,1'''
    >>> policy = rm.read_policy(io.StringIO(text))
    >>> river = rm.problems.river_swim(2, forward=1, backward=0, bank=0)
    >>> rm.evaluate(river, rm.KL(0), rm.FiniteHorizon(2), policy).initial_value
    0.75
    """
    return _parse_table(read_csv_table(path, _REQUIRED_COLUMNS, columns=columns, decimal=decimal, encoding=encoding))


def read_pandas_policy(source: "pd.DataFrame | pd.Series", layout: StateActionIndex) -> TabularPolicy:
    """Read a policy for `layout` from a data frame or a Series.

    Index levels named `step`, `state` or `action` count as columns. Without a column `state`, the index holds the
    states, whose labels are tuples if it has several levels. A frame with a column for each action holds probabilities.
    """
    import pandas as pd

    level_names = translate_column_names(source.index.names, {})
    if isinstance(source, pd.Series):
        frame = source.to_frame("probability" if "action" in level_names else "action")
    elif "action" not in (*level_names, *source.columns) and (layout.actions.find_indices(source) >= 0).all():
        # `pivot` and `unstack` leave NaN where an action is not played.
        frame = source.melt(var_name="action", value_name="probability", ignore_index=False).dropna()
    else:
        frame = source

    column_names = set(translate_column_names(list(frame.columns), {}))
    if levels := [level for level, name in enumerate(level_names) if name in _INDEX_COLUMNS - column_names]:
        frame = frame.reset_index(levels)
    # Any further column might be the states under another name, so the index is then not assumed to hold them.
    if "state" not in (*level_names, *column_names) and column_names <= _POLICY_COLUMNS:
        states = frame.index.to_flat_index()
        _validate_index_states(states.unique().tolist(), layout)
        frame = frame.assign(state=states)
    return _parse_table(ColumnReader.from_table(frame))


def _validate_index_states(states: list[Hashable], layout: StateActionIndex) -> None:
    is_unknown = layout.states.find_indices(states) < 0
    if is_unknown.any():
        raise ValueError(
            f"the policy's index holds {states[is_unknown.argmax()]!r}, but there is no state with that label. If the "
            "index holds more than states, name its levels 'step', 'state' and 'action'"
        )


def _parse_table(table: ColumnReader) -> TabularPolicy:
    """Read the columns `state` and `action`, and `step` and `probability` if there are any. An action may be blank."""
    if missing := [name for name in _REQUIRED_COLUMNS if name not in table.names]:
        raise ValueError(
            f"the policy's table lacks the column {', '.join(missing)}; it has {', '.join(map(str, table.names))}"
        )
    if table.frame.empty:
        raise ValueError("the policy's table has no data rows")
    states, state = _factorize_column(table, "state")
    table.raise_if_invalid(state < 0, "state", "is missing")
    actions, action = _factorize_column(table, "action")
    step = table.read_counts("step") if "step" in table.names else None
    probability = None
    if "probability" in table.names:
        probability = table.read_numbers("probability", optional=True)
        table.raise_if_invalid((action == NO_ACTION) & (probability > 0), "action", "is missing")
        table.raise_if_invalid((action != NO_ACTION) & ~(probability >= 0), "probability", "is negative")
    return TabularPolicy.from_entries(states, actions, state, action, probability, step)


def _factorize_column(table: ColumnReader, column: str) -> tuple[Labels, Indices]:
    """Return a column's labels, and each cell's index among them, which is -1 for a blank."""
    try:
        codes, distinct = table.frame[column].factorize()
    except TypeError as error:
        raise ValueError(f"the policy's column {column} must hold numbers, text or tuples: {error}") from None
    names = list_cells(distinct)
    labels = collect_labels([name for name in names if not isinstance(name, str) or name.strip()])
    return labels, np.append(labels.find_indices(names), -1)[codes]
