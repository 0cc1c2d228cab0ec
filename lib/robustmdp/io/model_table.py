"""Models given as tables with one line for each outcome."""

from typing import Any

import numpy as np

from .._types import ColumnMapping, Flags, Floats, Indices, TableLike
from .._validation import SUM_TOLERANCE
from ..model.bounds import Bounds
from ..model.labels import LabelsLike
from ..model.outcomes import Outcomes
from ..model.read_only import mark_read_only
from ..model.state_action_index import InitialLike, StateActionIndex
from .column_names import BOUND_COLUMNS, FLAG_COLUMNS, LABEL_COLUMNS, NUMBER_COLUMNS
from .column_reader import ColumnReader
from .transition_table import TransitionTable


def read_model_table(
    source: TableLike,
    initial: InitialLike,
    terminal: LabelsLike,
    columns: ColumnMapping | None,
    arrival_rewards: bool | None,
) -> tuple[StateActionIndex, Outcomes, dict[str, Any]]:
    """Return the layout, the outcomes and the keyword arguments of an `MDP`. See `MDP.from_table`."""
    reader = ColumnReader.from_table(source, columns)
    has_bounds = _has_bounds(reader.names)
    has_nominal = "probability" in reader.names or not has_bounds
    required_columns = ("probability", "reward") if has_nominal else ("reward",)
    table = TransitionTable(reader, required_columns, terminal)
    bounds = Bounds(*map(table.read_numbers, BOUND_COLUMNS)) if has_bounds else None
    # Without that column, the lower bounds stand in for the probabilities, which `MDP` then ignores.
    probability_column = "probability" if has_nominal else "lower"
    probability = table.read_numbers(probability_column)
    table.raise_if_invalid(probability < 0, probability_column, "is negative")
    layout, row = _group_lines(table)
    is_invalid = (
        _find_invalid_sums(row, probability) if bounds is None or has_nominal else bounds.find_infeasible_rows(row)
    )
    # Two spellings are two labels if they are declared separately, or if each has a whole distribution of its own.
    if (table.declared.any() or is_invalid.any()) and table.has_merged_text_labels():
        table = TransitionTable(reader, required_columns, terminal, merge_spellings=False)
        layout, row = _group_lines(table)
    if has_nominal:
        _check_sums(table, row, probability)
    if bounds is not None:
        bounds.check(row, probability if has_nominal else None, table.format_location)

    lacks_rows = (layout.action_counts.sum(axis=0) == 0)[table.next_state] & ~table.terminated
    message = "has no rows of its own. Correct it, add its rows, or list it in terminal="
    table.raise_if_invalid(lacks_rows, "next_state", message)
    merged_entry = np.empty(len(row), dtype=np.int64) if has_bounds else None
    outcomes = Outcomes.from_entries(
        layout.row_count, row, table.next_state, probability, table.reward, table.terminated, entry_out=merged_entry
    )
    options: dict[str, Any] = {
        "initial": table.read_initial(initial),
        "sign": table.sign,
        "arrival_rewards": table.read_arrival_rewards(arrival_rewards),
    }
    if bounds is not None and merged_entry is not None:
        options |= {"bounds": mark_read_only(bounds.merge(merged_entry)), "has_nominal": has_nominal}
    if "reward_noise" in table.names:
        options["reward_noise"] = table.read_group_numbers("reward_noise", row, layout.row_count, "pair")
    return layout, mark_read_only(outcomes), options


def _has_bounds(names: list[str]) -> bool:
    """Return whether a table has the columns `lower` and `upper`. One without the other is an error."""
    present = [name for name in BOUND_COLUMNS if name in names]
    if len(present) == 1:
        raise ValueError(
            f"the table has the column {present[0]}, but a bound on the probabilities needs both lower and upper. Add "
            f"the other, or ignore this one under its own name, as in columns={{{present[0]!r}: None}}"
        )
    return bool(present)


def _group_lines(table: TransitionTable) -> tuple[StateActionIndex, Indices]:
    return StateActionIndex.group(table.states, table.actions, table.state, table.action, table.step)


def _find_invalid_sums(group: Indices, probability: Floats) -> Flags:
    return abs(np.bincount(group, probability) - 1) > SUM_TOLERANCE


def _check_sums(table: TransitionTable, row: Indices, probability: Floats) -> None:
    is_invalid = _find_invalid_sums(row, probability)
    if is_invalid.any():
        line = int(is_invalid[row].argmax())
        raise ValueError(
            f"{table.format_location(line)}: the probabilities of this pair sum to "
            f"{probability[row == row[line]].sum():.9g}, not 1{_diagnose_stacked_models(table, row, probability)}"
        )


def _diagnose_stacked_models(table: TransitionTable, row: Indices, probability: Floats) -> str:
    """Return a hint if the rows would sum to 1 once split by some other column, or all sum to one whole number."""
    for name, column in table.frame.items():
        if name not in LABEL_COLUMNS + NUMBER_COLUMNS + FLAG_COLUMNS:
            codes, models = column.astype(str).factorize(use_na_sentinel=False)
            _, group = np.unique(row * len(models) + codes, return_inverse=True)
            if not _find_invalid_sums(group, probability).any():
                return f". The column {name!r} stacks {len(models)} models in one table; keep one of them"
    totals = np.bincount(row, probability)
    common_total = np.round(totals[0])
    if common_total > 1 and np.allclose(totals, common_total):
        cause = "they are percentages" if common_total == 100 else "several models are stacked in one table"
        return f". So do those of every pair, as if {cause}"
    return ""
