"""Reading PRISM's explicit model files: transitions, labels, states and rewards."""

import os
import re
import sys
from array import array
from collections.abc import Sequence

import numpy as np

from .._types import FileSource, Floats, Indices
from ..model import MDP
from ..model.state_action_index import InitialLike
from .explicit_model import INDEX, NUMBER, VALUE, Choices, LineReader, TransitionList, build_model, quote, select_payoff

_COMMENT_PREFIX = "#"
_HEADER = re.compile(rf"({INDEX})\s++(?:({INDEX})\s++)?({INDEX})")
# A Markov chain's line has no choice, so that group is empty.
_MDP_SOURCE = rf"({INDEX})\s++({INDEX})\s++({INDEX})\s++"
_CHAIN_SOURCE = rf"({INDEX})\s++()({INDEX})\s++"
_ACTION_NAME = r"(?:\s++(\S++))?"
_STATE_REWARD = re.compile(rf"({INDEX})\s++({NUMBER})")
_LABEL_DECLARATION = rf'({INDEX})\s*+=\s*+"([^"]++)"\s*+'
_LABELLED_STATE = re.compile(rf"({INDEX})\s*+:((?:\s*+{INDEX}(?![0-9]))*+)")
_VARIABLES = re.compile(r"\(([^()]++)\)")
_VALUATION = re.compile(rf"({INDEX})\s*+:\s*+\(([^()]++)\)")
_INTEGER = re.compile(rf"-?{INDEX}")
_BOOLEANS = {"true": True, "false": False}


def read_prism(
    tra_path: FileSource,
    reward: FileSource | Sequence[FileSource] | None = None,
    cost: FileSource | Sequence[FileSource] | None = None,
    *,
    lab_path: FileSource | None = None,
    sta_path: FileSource | None = None,
    initial: InitialLike = None,
    encoding: str = "utf-8",
) -> MDP:
    """Read a model from the explicit files of the model checker PRISM.

    The files hold an MDP or a DTMC, whose probabilities are decimals, fractions or intervals. If any is an interval,
    the model has bounds and no nominal probabilities, and is solved with `Intervals`. Each file may be compressed with
    gzip, and each path may be a text or binary file object, which is left open.

    Parameters
    ----------
    tra_path : str, os.PathLike or file object
        The transitions, a ``.tra`` file.
    reward : str, os.PathLike, file object or list of them, optional
        The rewards to maximise: a ``.srew`` file, a ``.trew`` file, or several, which are added. A step pays the
        reward of the state that it leaves plus that of its transition. With neither `reward` nor `cost`, every reward
        is 0.
    cost : str, os.PathLike, file object or list of them, optional
        The same, to minimise.
    lab_path : str, os.PathLike or file object, optional
        The labels. If `tra_path` is a path, the default is the ``.lab`` or ``.lab.gz`` file beside it, if there is one.
    sta_path : str, os.PathLike or file object, optional
        The values of the states' variables. The default is the ``.sta`` or ``.sta.gz`` file, in the same way.
    initial : label, dict or array_like, optional
        The start. By default it is the state labelled ``init``, if there is exactly one.
    encoding : str, default "utf-8"
        The files' encoding. A byte-order mark is allowed.

    Returns
    -------
    MDP
        Its `state_sets` are the labels. With a ``.sta`` file, a state is labelled by the value of its one variable or
        by a tuple such as ``(2, True)``, and otherwise by its number. Its `arrival_rewards` is true only if two
        transitions of one choice have different rewards.

    Raises
    ------
    ValueError
        If a file is malformed, does not match the transitions, or declares a size above the memory limit. The message
        names the line.

    Notes
    -----
    Actions are labelled as in `read_drn`. A state without transitions gets a self-loop, as it does in PRISM.

    Examples
    --------
    >>> from pathlib import Path
    >>> import robustmdp as rm
    >>> _ = Path("link.tra").write_text('''2 2 3
    ... 0 0 0 [0.1,0.3] send
    ... 0 0 1 [0.7,0.9] send
    ... 1 0 1 [1,1] wait''')
    >>> _ = Path("link.lab").write_text('''0="init" 1="delivered"
    ... 0: 0
    ... 1: 1''')
    >>> _ = Path("time.srew").write_text('''2 1
    ... 0 1''')
    >>> mdp = rm.read_prism("link.tra", cost="time.srew")
    >>> mdp.state_sets["delivered"]
    frozenset({1})
    >>> round(rm.solve(mdp, rm.Intervals(), rm.FiniteHorizon(2)).initial_value, 4)
    1.3
    """
    payoff_sources, sign = select_payoff(reward, cost)
    if not isinstance(payoff_sources, list | tuple):
        payoff_sources = [] if payoff_sources is None else [payoff_sources]  # type: ignore[list-item]

    def open_file(source: FileSource) -> LineReader:
        return LineReader(source, encoding, _COMMENT_PREFIX)

    table = _TransitionFile(open_file(tra_path))
    state_count = table.transitions.state_count
    payoff = np.zeros(len(table.transitions))
    for source in payoff_sources:
        # `build_model` reports a sum that overflows.
        with np.errstate(over="ignore"):
            payoff += table.read_rewards(open_file(source))
    lab_path = _find_sibling(tra_path, ".lab") if lab_path is None else lab_path
    sta_path = _find_sibling(tra_path, ".sta") if sta_path is None else sta_path
    state_sets = {} if lab_path is None else _read_labels(open_file(lab_path), state_count)
    state_labels = None if sta_path is None else _read_states(open_file(sta_path), state_count)
    return build_model(table.transitions, table.choices, table.choice, payoff, sign, state_sets, initial, state_labels)


def _find_sibling(tra_path: FileSource, extension: str) -> str | None:
    """Return the file with this extension beside a path, compressed or not, if there is one."""
    if not isinstance(tra_path, str | os.PathLike):
        return None
    stem = os.path.splitext(os.path.expanduser(tra_path).removesuffix(".gz"))[0]
    return next(filter(os.path.isfile, (stem + extension, stem + extension + ".gz")), None)


def _read_header(reader: LineReader) -> tuple[int, int | None, int]:
    """Return the numbers of states, of choices (None for a Markov chain or for state rewards) and of further lines."""
    line = reader.read_line("its header")
    match = _HEADER.fullmatch(line)
    if not match:
        raise reader.build_error(
            f"expected the numbers of states, choices (for an MDP) and entries, such as '6 10 17', not {quote(line)}"
        )
    return int(match[1]), int(match[2]) if match[2] else None, int(match[3])


class _TransitionFile:
    """A ``.tra`` file, whose lines may be in any order. `choice` holds each transition's index into `choices`."""

    def __init__(self, reader: LineReader) -> None:
        state_count, self.choice_count, transition_count = _read_header(reader)
        header_line = reader.line_number
        reader.check_size(state_count, max(self.choice_count or 0, state_count), max(transition_count, state_count))
        self.transitions = transitions = TransitionList(reader, state_count)
        self._source_pattern = _CHAIN_SOURCE if self.choice_count is None else _MDP_SOURCE
        self._source_example = "0 1" if self.choice_count is None else "0 0 1"
        pattern = re.compile(self._source_pattern + VALUE + _ACTION_NAME)
        keys = array("q")
        names: list[str | None] = []
        for line in reader:
            match = pattern.fullmatch(line)
            if not match:
                examples = f"'{self._source_example} 0.5' or '{self._source_example} [0.4,0.6] name'"
                raise reader.build_error(f"expected a transition such as {examples}, not {quote(line)}")
            state, number, next_state, probability, lower, upper, name = match.groups()
            keys.append(self._parse_choice_key(reader, state, number))
            transitions.append(next_state, probability, lower, upper)
            # A chain's transitions may have different names, although they form one choice.
            names.append(sys.intern(name) if name and number else None)
        reader.check_count("transitions", len(transitions), transition_count, header_line)

        # As in PRISM, a state without transitions loops. An error about that loop would name the header.
        has_transitions = np.zeros(state_count, dtype=bool)
        has_transitions[np.asarray(keys) // self._key_stride] = True
        deadlocks = np.flatnonzero(~has_transitions).tolist()
        reader.line_number = header_line
        for deadlock in deadlocks:
            keys.append(deadlock * self._key_stride)
            transitions.append(str(deadlock), "1", "", "")
            names.append(None)

        self._choice_keys, first_transition, self.choice = np.unique(keys, return_index=True, return_inverse=True)
        if self.choice_count is not None:
            reader.check_count("choices", len(self._choice_keys) - len(deadlocks), self.choice_count, header_line)
        name_array = np.array(names, dtype=object)
        choice_names = name_array[first_transition]
        transitions.raise_if_invalid(
            name_array != choice_names[self.choice], "the action's name differs from that on this choice's first line"
        )
        self.choices = Choices(*np.divmod(self._choice_keys, self._key_stride), choice_names.tolist())

    @property
    def _key_stride(self) -> int:
        """A choice's key is `state * stride + number`."""
        return self.choice_count or 1

    def read_rewards(self, reader: LineReader) -> Floats:
        """Return what a ``.srew`` or ``.trew`` file pays for each transition. The length of a line tells them apart."""
        state_count, choice_count, entry_count = _read_header(reader)
        header_line = reader.line_number
        if state_count != self.transitions.state_count or choice_count not in (None, self.choice_count):
            raise reader.build_error(f"the numbers of states and choices differ from {self.transitions.reader.name}")
        transition_pattern = re.compile(rf"{self._source_pattern}({NUMBER})")
        # The header of an MDP's transition rewards has a number of choices. A chain's first line has to decide.
        is_by_state = None if self.choice_count is None else choice_count is None
        keys, next_states, line_numbers = array("q"), array("q"), array("q")
        rewards = array("d")
        for line in reader:
            if is_by_state is None:
                is_by_state = len(line.split()) == 2
            match = (_STATE_REWARD if is_by_state else transition_pattern).fullmatch(line)
            if not match:
                example = "0" if is_by_state else self._source_example
                raise reader.build_error(f"expected a reward such as '{example} 2.5', not {quote(line)}")
            if is_by_state:
                keys.append(reader.parse_state(match[1], state_count))
            else:
                keys.append(self._parse_choice_key(reader, match[1], match[2]))
                next_states.append(reader.parse_state(match[3], state_count))
            rewards.append(reader.parse_number(match.groups()[-1]))
            line_numbers.append(reader.line_number)
        reader.check_count("rewards", len(rewards), entry_count, header_line)

        if is_by_state:
            reward_key = np.asarray(keys)
            transition_key = self.choices.state[self.choice]
        else:
            choice = _find_keys(self._choice_keys, np.asarray(keys))
            reward_key = np.where(choice < 0, -1, choice * state_count + np.asarray(next_states))
            transition_key = self.choice * state_count + np.asarray(self.transitions.next_state)
        distinct_keys, transition_index = np.unique(transition_key, return_inverse=True)
        index = _find_keys(distinct_keys, reward_key)
        if (index < 0).any():
            message = f"there is no such transition in {self.transitions.reader.name}"
            raise reader.build_error(message, line_numbers[index.argmin()])
        is_repeated = np.ones(len(index), dtype=bool)
        is_repeated[np.unique(index, return_index=True)[1]] = False
        if is_repeated.any():
            raise reader.build_error("an earlier line already gives this reward", line_numbers[is_repeated.argmax()])
        distinct_rewards = np.zeros(len(distinct_keys))
        distinct_rewards[index] = rewards
        return distinct_rewards[transition_index]

    def _parse_choice_key(self, reader: LineReader, state: str, number: str) -> int:
        stride = self._key_stride
        choice_number = int(number or 0)
        if choice_number >= stride:
            raise reader.build_error(f"there is no choice {number}; the header declares {self.choice_count} in all")
        return reader.parse_state(state, self.transitions.state_count) * stride + choice_number


def _find_keys(sorted_keys: Indices, keys: Indices) -> Indices:
    """Return the index of each key, or -1 where it is absent."""
    index = np.searchsorted(sorted_keys, keys).clip(max=len(sorted_keys) - 1)
    return np.where(sorted_keys[index] == keys, index, -1)


def _read_labels(reader: LineReader, state_count: int) -> dict[str, Sequence[int]]:
    """Return the states of each label in a ``.lab`` file."""
    line = reader.read_line("the names of its labels")
    if not re.fullmatch(f"(?:{_LABEL_DECLARATION})++", line):
        raise reader.build_error(f"""expected the labels' names, such as '0="init" 1="goal"', not {quote(line)}""")
    declarations = re.findall(_LABEL_DECLARATION, line)
    names = {int(number): name for number, name in declarations}
    if len(set(names.values())) < len(declarations):
        raise reader.build_error("two labels have the same number or the same name")
    members = {number: array("q") for number in names}
    for line in reader:
        match = _LABELLED_STATE.fullmatch(line)
        if not match:
            raise reader.build_error(f"expected a state and its labels' numbers, such as '3: 0 2', not {quote(line)}")
        state = reader.parse_state(match[1], state_count)
        for number in map(int, match[2].split()):
            if number not in members:
                raise reader.build_error(f"the first line declares no label {number}")
            members[number].append(state)
    return {name: members[number] for number, name in names.items()}


def _read_states(reader: LineReader, state_count: int) -> list[int] | list[str]:
    """Return the label of each state in a ``.sta`` file: an integer, or the text of a boolean or of a tuple."""
    line = reader.read_line("the names of its variables")
    if not _VARIABLES.fullmatch(line):
        raise reader.build_error(f"expected the variables' names, such as '(x,y)', not {quote(line)}")
    variable_count = line.count(",") + 1
    texts: dict[str, None] = {}
    for line in reader:
        match = _VALUATION.fullmatch(line)
        cells = match[2].split(",") if match else []
        if not match or len(cells) != variable_count or reader.parse_state(match[1], state_count) != len(texts):
            raise reader.build_error(
                f"expected state {len(texts)} and its {variable_count} values, as in '0:(1,true)', not {quote(line)}"
            )
        values = tuple(_parse_value(reader, cell.strip()) for cell in cells)
        text = str(values if variable_count > 1 else values[0])
        if text in texts:
            raise reader.build_error(f"an earlier state has the same values, {quote(text)}")
        texts[text] = None
    if len(texts) < state_count:
        raise reader.build_error(f"the file ends after {len(texts):,} of the model's {state_count:,} states")
    return list(map(int, texts)) if all(map(_INTEGER.fullmatch, texts)) else list(texts)


def _parse_value(reader: LineReader, text: str) -> int | bool:
    if _INTEGER.fullmatch(text):
        return int(text)
    if text.lower() not in _BOOLEANS:
        raise reader.build_error(f"a variable's value must be an integer, true or false, not {quote(text)}")
    return _BOOLEANS[text.lower()]
