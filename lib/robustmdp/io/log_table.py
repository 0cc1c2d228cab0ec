"""Observations given as tables with one line for each transition."""

from collections.abc import Hashable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .._types import ColumnMapping, Floats, Indices, TableLike
from .._validation import check_memory
from ..model.episode_index import EpisodeIndex
from ..model.labels import Labels, LabelsLike
from ..model.outcomes import Outcomes
from ..model.read_only import mark_read_only
from ..model.state_action_index import InitialLike, StateActionIndex, counts_to_indptr
from .column_reader import ColumnReader
from .transition_table import TransitionTable, list_declared_labels
from .unknown_columns import check_unknown_weights

if TYPE_CHECKING:
    import pandas as pd

_BYTES_PER_PAIR = 60.0


def read_log_table(
    source: TableLike,
    initial: InitialLike,
    terminal: LabelsLike,
    states: LabelsLike | None,
    actions: LabelsLike | Mapping[Any, LabelsLike],
    columns: ColumnMapping | None,
    arrival_rewards: bool | None,
) -> tuple[StateActionIndex, Outcomes, dict[str, Any]]:
    """Return the layout, the counts and the keyword arguments of `Observations`. See `Observations.from_table`."""
    reader = ColumnReader.from_table(source, columns)
    check_unknown_weights(reader)
    # An iterator can be read only once.
    if isinstance(states, Iterator):
        states = list(states)
    if isinstance(actions, Iterator):
        actions = list(actions)
    arguments = reader, ("reward",), terminal, () if states is None else states, actions
    log = TransitionTable(*arguments)
    # A log with the column `declared` was written by `to_csv`, so its labels are exact.
    has_distinct_labels = "declared" in log.names or log.read_constant_flag("distinct_labels")
    if has_distinct_labels and log.has_merged_text_labels():
        log = TransitionTable(*arguments, merge_spellings=False)
    if states is not None:
        is_undeclared = np.ones(len(log.states), dtype=bool)
        is_undeclared[log.states.find(states, "state")] = False
        log.raise_if_invalid(is_undeclared[log.state], "state", "is not among the states declared")
        log.raise_if_invalid(is_undeclared[log.next_state], "next_state", "is not among the states declared")
    # A log has no row sums that would reveal a mistyped label.
    if not has_distinct_labels:
        if states is None:
            _check_similar_labels(log, "state", log.states, [], log.state, log.next_state)
        _check_similar_labels(log, "action", log.actions, list_declared_labels(log.actions, actions), log.action)

    layout, row = _build_layout(log, actions if isinstance(actions, Mapping) else {})
    counts = log.read_counts("count").astype(float) if "count" in log.names else np.ones(len(row))
    # A line that stands for several transitions, or for none, has no position in an episode.
    has_episodes = "episode" in log.names and bool((counts == 1).all())
    entry = np.empty(len(row), dtype=np.uint32) if has_episodes else None
    seen = Outcomes.from_entries(
        layout.row_count, row, log.next_state, counts, log.reward, log.terminated, entry_out=entry
    )
    closed = states is not None or ("declared" in log.names and bool(log.read_flags("closed").all()))
    options = {
        "initial": log.read_initial(initial),
        "sign": log.sign,
        "closed": closed,
        "may_end": not closed or "terminated" in log.names or bool(log.terminal.any()),
        # Version 0.1 also omitted the pairs of a state that an open log showed only at the end of an episode.
        "terminal": log.terminal if "declared" in log.names and not closed else None,
        "averaged": bool(log.read_flags("averaged").any()),
        "episodes": None if entry is None else _read_episodes(log, entry),
        "arrival_rewards": log.read_arrival_rewards(arrival_rewards),
    }
    return layout, mark_read_only(seen.select(seen.probability > 0)), options


def _check_similar_labels(
    log: TransitionTable, noun: str, labels: Labels, declared: list[Hashable], *columns: Indices
) -> None:
    """Reject two labels that may be one, unless both are in `declared`. `columns` hold indices into `labels`."""
    if not labels.similar_pairs:
        return
    declared_indices = set(labels.find_indices(declared).tolist())
    for pair in labels.similar_pairs:
        if not declared_indices.issuperset(pair):
            first, second = (labels[index] for index in pair)
            has_second_label = (np.array(columns) == pair[1]).any(axis=0)
            raise ValueError(
                f"{log.format_location(int(has_second_label.argmax()))}: the {noun}s {first!r} and {second!r} may be "
                f"one label written in two ways. If so, correct the log. If they are distinct, list all the {noun}s "
                f"in {noun}s=, or add a column distinct_labels that is true"
            )


def _build_layout(log: TransitionTable, actions_by_state: Mapping[Any, LabelsLike]) -> tuple[StateActionIndex, Indices]:
    """Return the index of the pairs that are available or observed, and the row of each line."""
    if "declared" in log.names:
        state, action, step = log.read_declared_pairs()
    else:
        state, action, step = _list_available_pairs(log, actions_by_state)
    layout, row = StateActionIndex.group(
        log.states,
        log.actions,
        np.r_[state, log.state],
        np.r_[action, log.action],
        None if log.step is None else np.r_[step, log.step],
    )
    return layout, row[len(state) :]


def _list_available_pairs(
    log: TransitionTable, actions_by_state: Mapping[Any, LabelsLike]
) -> tuple[Indices, Indices, Indices]:
    """Return the states, actions and steps of the pairs that exist whether or not the log shows them."""
    action_count = np.int64(len(log.actions))
    is_restricted = np.zeros(len(log.states), dtype=bool)
    restricted_keys = [np.empty(0, dtype=np.int64)]
    for label, actions in actions_by_state.items():
        state = log.states.get_index(label, "state")
        is_restricted[state] = True
        restricted_keys.append(state * action_count + log.actions.find(actions, "action"))
    keys = np.concatenate(restricted_keys)
    if actions_by_state:
        is_undeclared = is_restricted[log.state] & ~np.isin(log.state * action_count + log.action, keys)
        log.raise_if_invalid(is_undeclared, "action", "is not among those declared for this state")

    unrestricted_states = np.flatnonzero(~is_restricted & ~log.terminal)
    step_count = 1 if log.step is None else int(log.step.max()) + 1
    pair_count = step_count * (len(unrestricted_states) * len(log.actions) + len(keys))
    job = f"offering {pair_count:,} state-action pairs (actions={{state: [...]}} offers fewer)"
    check_memory(_BYTES_PER_PAIR * pair_count, job)
    keys = np.r_[keys, (unrestricted_states[:, None] * action_count + np.arange(action_count)).ravel()]
    return *np.divmod(np.tile(keys, step_count), action_count), np.repeat(np.arange(step_count), len(keys))


def _read_episodes(log: TransitionTable, entry: Indices) -> EpisodeIndex | None:
    """Group the lines by episode, in order of `step`, `time` or appearance. Return None if a beginning is missing."""
    episode, _ = log.read_codes("episode")
    indptr = counts_to_indptr(np.bincount(episode))
    order = np.argsort(episode, kind="stable")
    clock = _read_clock(log)
    if clock is not None:
        if ((np.diff(clock[order]) < 0) & (np.diff(episode[order]) == 0)).any():
            order = np.lexsort((clock, episode))
        first_times = clock[order[indptr[:-1]]]
        if log.step is not None:
            if first_times.any():
                return None
        elif _is_step_counter(clock) and np.ptp(first_times) > 0:
            return None
    return mark_read_only(EpisodeIndex(indptr, entry[order]))


def _read_clock(log: TransitionTable) -> Floats | None:
    """Return `step`, or else `time` if it holds a number, a date or a duration on every line."""
    if log.step is not None:
        return log.step.astype(float)
    if "time" not in log.names:
        return None
    time = log.frame["time"]
    if time.dtype.kind == "O":
        time = _parse_times(time.astype(str))
    if time.dtype.kind not in "iufmM" or time.isna().any():
        return None
    return np.asarray(time if time.dtype.kind in "iuf" else time.astype("int64"), dtype=np.float64)


def _parse_times(text: "pd.Series[str]") -> "pd.Series[Any]":
    """Read numbers, or else ISO 8601 dates, as the CSV reader does. Any other cell becomes missing."""
    import pandas as pd

    try:
        return pd.to_numeric(text)
    except ValueError:
        return pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)


def _is_step_counter(clock: Floats) -> bool:
    """Whether the times restart from 0 or 1 in each episode, rather than being read from one clock for all."""
    is_whole = bool((clock == np.floor(clock)).all())
    return is_whole and clock.min() in (0, 1) and len(np.unique(clock)) < len(clock)
