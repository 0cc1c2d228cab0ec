"""The columns that tables of outcomes and logs of transitions share."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from .._types import Indices, TableLike
from .._validation import MAX_EXACT_COUNT, check_memory
from ..model.labels import Labels, LabelsLike
from ..model.sign import Sign
from ..model.state_action_index import InitialLike
from .column_names import LABEL_COLUMNS
from .column_reader import ColumnReader
from .unknown_columns import check_unknown_flags

_BYTES_PER_NODE = 16.0


class TransitionTable(ColumnReader):
    """The labels, rewards, steps and terminations of a table's transitions, as indices and numbers.

    `states` and `actions` declare labels that the table need not show. So do its lines that are marked `declared`,
    which hold no transition. `merge_spellings` is that of `Labels.from_values`.
    """

    def __init__(
        self,
        source: TableLike,
        required: tuple[str, ...],
        terminal: LabelsLike = (),
        states: LabelsLike = (),
        actions: LabelsLike | Mapping[Any, LabelsLike] = (),
        *,
        merge_spellings: bool = True,
    ) -> None:
        reader = ColumnReader.from_table(source)
        _check_required_columns(reader.names, required)
        check_unknown_flags(reader)
        self.declared = reader.read_flags("declared", blank=False)
        super().__init__(reader.whole, reader.locate, np.flatnonzero(~self.declared) if self.declared.any() else None)
        has_transition = self.declared.copy()
        has_transition[self.declared] = [cell != "" for cell in self._get_declared_cells("next_state")]
        reader.raise_if_invalid(has_transition, "next_state", "does not belong on a declared line")
        if self.frame.empty:
            raise ValueError("the table has no data rows")

        self._merge_spellings = merge_spellings
        self.states, (self.state, self.next_state) = self._encode_labels(("state", "next_state"), states)
        self.actions, (self.action,) = self._encode_labels(("action",), actions)
        self.sign = Sign.COST if "cost" in self.names else Sign.REWARD
        self.reward = np.zeros(len(self.state))
        if self.sign.column in self.names:
            self.reward += self.sign.convert(self.read_numbers(self.sign.column))
        self.step = self._read_steps() if "step" in self.names else None
        self.terminal = np.zeros(len(self.states), dtype=bool)
        self.terminal[self.states.find(terminal, "state")] = True
        self.terminal[self._read_declared_terminal_states()] = True
        self.terminated = self.read_flags("terminated") | self.terminal[self.next_state]

    def read_initial(self, initial: InitialLike) -> InitialLike:
        """Return `initial`, or if it is None the start that the column `initial` gives, if there is one."""
        if initial is not None or "initial" not in self.names:
            return initial
        state = np.empty(len(self.whole), dtype=np.int64)
        state[~self.declared] = self.state
        state[self.declared] = self.states.find_indices(self._get_declared_cells("state"))
        # A line that declares only an action has state -1, and so falls into a last group of its own.
        reader = ColumnReader(self.whole, self.locate)
        return reader.read_group_numbers("initial", state, len(self.states) + 1, "state")[:-1]

    def read_arrival_rewards(self, arrival_rewards: bool | None) -> bool | None:
        """Return `arrival_rewards`, or if it is None the value in the column of that name, if there is one."""
        return self.read_constant_flag("arrival_rewards") if arrival_rewards is None else arrival_rewards

    def read_declared_pairs(self) -> tuple[Indices, Indices, Indices]:
        """Return the states, actions and steps of the declared lines that name both a state and an action."""
        state = self.states.find_indices(self._get_declared_cells("state"))
        action = self.actions.find_indices(self._get_declared_cells("action"))
        is_pair = (state >= 0) & (action >= 0)
        step: Indices = np.zeros_like(state[is_pair])
        if "step" in self.names:
            step = self.select(np.flatnonzero(self.declared)[is_pair]).read_counts("step")
        return state[is_pair], action[is_pair], step

    def has_merged_text_labels(self) -> bool:
        """Whether `state` or `action` holds two spellings of one text label, such as "7" and "7.0" among words.

        Such labels can be distinct in a file that `to_csv` wrote, so its reader may have to keep them apart.
        """
        for column, labels in (("state", self.states), ("action", self.actions)):
            if not labels.is_integer:
                spellings = {cell for cell in self.whole[column].unique() if isinstance(cell, str) and cell}
                if len(set(labels.find_indices(spellings))) < len(spellings):
                    return True
        return False

    def _read_declared_terminal_states(self) -> Indices:
        """Return the states of the declared lines that are marked `terminated`."""
        state = self.states.find_indices(self._get_declared_cells("state"))
        if len(state) == 0:
            return state
        lines = ColumnReader(self.whole, self.locate, np.flatnonzero(self.declared))
        return state[lines.read_flags("terminated", blank=False) & (state >= 0)]

    def _read_steps(self) -> Indices:
        step = self.read_counts("step")
        check_memory(_BYTES_PER_NODE * len(self.states) * step.max(), f"a model with {step.max() + 1:,} steps")
        first_step = self.read_declared_pairs()[2].min(initial=step.min())
        self.raise_if_invalid((step == first_step) & (first_step > 0), "step", "is the lowest, but steps count from 0")
        return step

    def _get_declared_cells(self, column: str) -> list[Hashable]:
        if not self.declared.any():
            return []
        return list(self.whole[column][self.declared].astype(object).fillna(""))

    def _encode_labels(
        self, columns: tuple[str, ...], declared: LabelsLike | Mapping[Any, LabelsLike]
    ) -> tuple[Labels, list[Indices]]:
        """Return the labels of these columns, after the declared ones, and each column as indices into them."""
        encoded = [self.read_codes(column) for column in columns]
        shown = [cell for cell in self._get_declared_cells(columns[0]) if cell != ""]
        shown += [value for _, values in encoded for value in values]
        labels = Labels.from_values(shown, merge_spellings=self._merge_spellings)
        _check_rounded_labels(labels, shown, columns[0])
        if declared_labels := list_declared_labels(labels, declared):
            labels = Labels.from_values(declared_labels + shown, merge_spellings=self._merge_spellings)
        return labels, [labels.find_indices(values)[codes] for codes, values in encoded]


def list_declared_labels(labels: Labels, declared: LabelsLike | Mapping[Any, LabelsLike]) -> list[Hashable]:
    """Return the names in an argument that is one label, several labels, or a mapping to either."""
    groups = declared.values() if isinstance(declared, Mapping) else [declared]
    return [label for group in groups for label in labels.to_list(group)]


def _check_rounded_labels(labels: Labels, cells: list[Hashable], noun: str) -> None:
    """Reject an integer label that also appears as a float with too few digits to hold it, as after `shift`."""
    if not labels.is_integer or max(-int(labels[0]), int(labels[-1])) <= MAX_EXACT_COUNT:
        return
    texts = dict.fromkeys(map(str, cells))
    integer_texts = dict.fromkeys(text for text in texts if text.removeprefix("-").isdigit())
    float_cells = {float(str(cell)): cell for cell in cells if str(cell) not in integer_texts}
    for text in integer_texts:
        float_cell = float_cells.get(float(text))
        if float_cell is not None and labels.index(float_cell) != labels.index(text):
            raise ValueError(
                f"the {noun} {float_cell} seems to be the {noun} {text} rounded to floating point. Keep such labels as "
                "integers or text, for example with .astype('Int64') before .shift()"
            )


def _check_required_columns(names: list[str], required: tuple[str, ...]) -> None:
    present = [*names, "reward"] if "cost" in names else names
    if missing := [name for name in (*LABEL_COLUMNS, *required) if name not in present]:
        hint = ". If each line holds only its own state, take next_state from the following line of its episode"
        raise ValueError(
            f"the table lacks the column {', '.join(missing)}; it has {', '.join(names)}. "
            f"To rename one, pass columns={{'its name': {missing[0]!r}}}{hint if missing == ['next_state'] else ''}"
        )
    if "cost" in names and "reward" in names:
        raise ValueError("the table has both a reward and a cost column; remove one, or map it to None in columns=")
