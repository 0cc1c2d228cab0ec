"""What the model checkers' explicit formats share: numbered states, whose choices list transitions."""

import math
import os
import reprlib
from array import array
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._types import FileSource, Flags, Floats, Indices
from .._validation import SUM_TOLERANCE, check_memory
from ..model import MDP, Labels, Outcomes, Sign, StateActionIndex
from ..model.bounds import Bounds
from ..model.read_only import mark_read_only
from ..model.state_action_index import InitialLike
from .csv_header import iterate_lines
from .text_source import get_source_name, read_text

# Patterns for a number that fits in 64 bits, for a decimal or a fraction, and for that or an interval of two.
INDEX = r"[0-9]{1,18}+"
NUMBER = r"[-+0-9.eE/]++"
VALUE = rf"(?:({NUMBER})|\[\s*+({NUMBER})\s*+,\s*+({NUMBER})\s*+\])"
INITIAL_LABEL = "init"
MODEL_TYPES = ("MDP", "DTMC", "IMDP", "IDTMC")

# The peak memory of reading, apart from the text.
_BYTES_PER_STATE = 150.0
_BYTES_PER_CHOICE = 100.0
_BYTES_PER_TRANSITION = 150.0
# A model's offsets and indices have 32 bits.
_MAX_COUNT = 2**31 - 1

_SHORT_REPR = reprlib.Repr(maxstring=80)


def quote(text: str) -> str:
    """Return part of a file, shortened for a message."""
    return _SHORT_REPR.repr(text.strip())


class LineReader:
    """The lines of a file, without blank lines and comments. It can be iterated in several stages.

    `line_number` is that of the last line given out, from 1.
    """

    def __init__(self, source: FileSource, encoding: str, comment_prefix: str | tuple[str, ...]) -> None:
        self.name = os.path.basename(get_source_name(source))
        self.line_number = 1
        self.raw_line = ""
        self._lines = self._iterate(read_text(source, encoding).removeprefix("\ufeff"), comment_prefix)

    def __iter__(self) -> Iterator[str]:
        return self._lines

    def read_line(self, expected: str) -> str:
        """Return the next line, which must exist."""
        line = next(self._lines, None)
        if line is None:
            raise self.build_error(f"the file ends before {expected}")
        return line

    def format_location(self, line_number: int | None = None) -> str:
        """Return the location of a line, by default the current one, for a message."""
        return f"line {line_number or self.line_number} of {self.name}"

    def build_error(self, message: str, line_number: int | None = None) -> ValueError:
        """Return an error about a line, by default the current one."""
        return ValueError(f"{self.format_location(line_number)}: {message}")

    def parse_number(self, text: str) -> float:
        """Return the value of a decimal or of a fraction such as 1/3, which must be finite."""
        try:
            if "/" in text:
                numerator, denominator = text.split("/")
                number = int(numerator) / int(denominator)
            else:
                number = float(text)
        except ValueError, ArithmeticError:
            number = math.nan
        if not math.isfinite(number):
            raise self.build_error(f"{quote(text)} is not a finite number")
        return number

    def parse_state(self, text: str, state_count: int) -> int:
        """Return the state that a match of `INDEX` names."""
        state = int(text)
        if state >= state_count:
            raise self.build_error(f"there is no state {state}; the header declares states 0 to {state_count - 1}")
        return state

    def check_size(self, state_count: int, choice_count: int, transition_count: int) -> None:
        """Reject a header that declares no states, or more than can be held."""
        size = (
            _BYTES_PER_STATE * state_count + _BYTES_PER_CHOICE * choice_count + _BYTES_PER_TRANSITION * transition_count
        )
        check_memory(size, f"{self.format_location()}: a model of the size that the header declares")
        if state_count == 0 or max(state_count, choice_count, transition_count) > _MAX_COUNT:
            raise self.build_error(f"a model must have from 1 to {_MAX_COUNT:,} states, choices and transitions")

    def check_count(self, noun: str, count: int, declared_count: int, line_number: int) -> None:
        """Reject a file that has another number of items than a line of its header declares."""
        if count != declared_count:
            message = f"the header declares {declared_count:,} {noun}, but the file has {count:,}"
            raise self.build_error(message, line_number)

    def _iterate(self, text: str, comment_prefix: str | tuple[str, ...]) -> Iterator[str]:
        for line_number, match in enumerate(iterate_lines(text), 1):
            line = match[0].strip()
            if line and not line.startswith(comment_prefix):
                self.line_number = line_number
                self.raw_line = match[0]
                yield line


class Choices(NamedTuple):
    """Each choice's state, its number within that state, and its action's name or None. They are sorted."""

    state: Indices
    number: Indices
    name: Sequence[str | None]


class TransitionList:
    """A file's transitions, in its order. A plain probability is both bounds."""

    def __init__(self, reader: LineReader, state_count: int) -> None:
        self.reader = reader
        self.state_count = state_count
        self.has_intervals = False
        self.next_state = array("q")
        self.lower = array("d")
        self.upper = array("d")
        self.line_number = array("q")

    def __len__(self) -> int:
        return len(self.next_state)

    def append(self, next_state: str, probability: str | None, lower: str, upper: str) -> None:
        """Add the transition on the current line, from the groups of `INDEX` and `VALUE`."""
        reader = self.reader
        self.next_state.append(reader.parse_state(next_state, self.state_count))
        self.line_number.append(reader.line_number)
        if probability is None:
            self.has_intervals = True
            self.lower.append(reader.parse_number(lower))
            self.upper.append(reader.parse_number(upper))
        else:
            number = reader.parse_number(probability)
            self.lower.append(number)
            self.upper.append(number)

    def raise_if_invalid(self, invalid_mask: Flags, message: str) -> None:
        """Raise a ValueError about the first invalid transition, if there is one."""
        if invalid_mask.any():
            raise self.reader.build_error(message, self.line_number[invalid_mask.argmax()])


def select_payoff[Source](reward: Source | None, cost: Source | None) -> tuple[Source | None, Sign]:
    """Return whichever of a reader's arguments `reward` and `cost` is given, and its sign."""
    if reward is not None and cost is not None:
        raise ValueError(f"pass either reward or cost, not both reward={reward!r} and cost={cost!r}")
    return (reward, Sign.REWARD) if cost is None else (cost, Sign.COST)


def build_model(
    transitions: TransitionList,
    choices: Choices,
    choice: Indices,
    payoff: Floats,
    sign: Sign,
    state_sets: Mapping[str, Sequence[int]],
    initial: InitialLike,
    state_labels: Sequence[int] | Sequence[str] | None = None,
) -> MDP:
    """Build the model in which transition `i` belongs to `choice[i]` and pays `payoff[i]`.

    `state_labels` gives each of the file's states a distinct label. By default that is its number.
    """
    states, state_index = _index_states(transitions.state_count, state_labels)
    actions, action = _index_actions(choices)
    layout, choice_row = StateActionIndex.group(states, actions, state_index[choices.state], action)
    row = choice_row[choice]

    def locate(entry: int) -> str:
        location = transitions.reader.format_location(transitions.line_number[entry])
        return f"{location} ({layout.format_row(row[entry])})"

    transitions.raise_if_invalid(~np.isfinite(payoff), f"the {sign.column}s of this transition sum to infinity")
    bounds = Bounds(np.asarray(transitions.lower), np.asarray(transitions.upper))
    if transitions.has_intervals:
        bounds.check(row, None, locate)
    else:
        transitions.raise_if_invalid(bounds.lower < 0, "the probability is negative")
        totals = np.bincount(row, bounds.lower)
        is_invalid = abs(totals - 1) > SUM_TOLERANCE
        if is_invalid.any():
            entry = int(is_invalid[row].argmax())
            raise ValueError(f"{locate(entry)}: the probabilities of this pair sum to {totals[row[entry]]:.9g}, not 1")

    merged_entry = np.empty(len(row), dtype=np.int64)
    next_state = state_index[np.asarray(transitions.next_state)]
    terminated = np.zeros(len(row), dtype=bool)
    outcomes = Outcomes.from_entries(
        layout.row_count, row, next_state, bounds.lower, sign.convert(payoff), terminated, entry_out=merged_entry
    )
    labelled_sets = {name: _label_states(states, state_index, members) for name, members in state_sets.items()}
    if initial is None and len(labelled_sets.get(INITIAL_LABEL, ())) == 1:
        (initial,) = labelled_sets[INITIAL_LABEL]
    return MDP(
        layout,
        mark_read_only(outcomes),
        initial,
        sign,
        # A reward that is the same for all of a choice's transitions belongs to the choice.
        arrival_rewards=outcomes.has_unequal_rewards(),
        bounds=mark_read_only(bounds.merge(merged_entry)) if transitions.has_intervals else None,
        has_nominal=not transitions.has_intervals,
        state_sets=labelled_sets,
    )


def _label_states(states: Labels, state_index: Indices, members: Sequence[int]) -> frozenset[int | str]:
    return frozenset(map(states.__getitem__, state_index[np.asarray(members, dtype=np.int64)].tolist()))


def _index_states(state_count: int, labels: Sequence[int] | Sequence[str] | None) -> tuple[Labels, Indices]:
    """Return the model's states, and the index among them of each of the file's. Integer labels are sorted."""
    if labels is None:
        return Labels(range(state_count)), np.arange(state_count)
    if isinstance(labels[0], str):
        return Labels(labels), np.arange(state_count)
    return Labels(sorted(labels)), np.argsort(np.argsort(labels))


def _index_actions(choices: Choices) -> tuple[Labels, Indices]:
    """Return the model's actions, and the index among them of each choice's. Those of one state are distinct."""
    numbers = choices.number.tolist()
    names = [str(number) if name is None else name for name, number in zip(choices.name, numbers, strict=True)]
    actions, action = _encode_names(names)
    key = choices.state.astype(np.int64) * len(actions) + action
    sorted_key = np.sort(key)
    if (sorted_key[1:] != sorted_key[:-1]).all():
        return actions, action
    key_counts = Counter(key.tolist())
    # With the suffix on every name that has a "#", no two names of a state can end up equal.
    return _encode_names(
        [
            f"{name}#{number}" if key_counts[choice_key] > 1 or "#" in name else name
            for name, number, choice_key in zip(names, numbers, key.tolist(), strict=True)
        ]
    )


def _encode_names(names: list[str]) -> tuple[Labels, Indices]:
    distinct_names = list(dict.fromkeys(names))
    actions = Labels.from_values(distinct_names, merge_spellings=False)
    index_by_name = dict(zip(distinct_names, actions.find_indices(distinct_names).tolist(), strict=True))
    return actions, np.fromiter(map(index_by_name.__getitem__, names), dtype=np.int32, count=len(names))
