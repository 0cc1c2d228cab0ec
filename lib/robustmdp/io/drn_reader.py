"""Reading Storm's direct encoding, DRN."""

import re
import sys
from array import array
from collections import defaultdict
from functools import lru_cache

import numpy as np

from .._types import FileSource
from ..model import MDP, Sign
from ..model.state_action_index import InitialLike, indptr_to_row_indices
from .explicit_model import (
    INDEX,
    MODEL_TYPES,
    VALUE,
    Choices,
    LineReader,
    TransitionList,
    build_model,
    quote,
    select_payoff,
)

UNNAMED_ACTION = "__NOLABEL__"

_SECTION = re.compile(r"@(\w++)\s*+:?\s*+(.*)")
_SECTION_NAMES = ("type", "value_type", "parameters", "placeholders", "reward_models", "nr_states", "nr_choices")
_TRANSITION = re.compile(rf"({INDEX})\s*+:\s*+{VALUE}")
_STATE = re.compile(rf"state\s++({INDEX})(?![^\s\[])\s*+(.*)")
_ACTION = re.compile(r"action\s++([^\s\[]++)\s*+(.*)")
# Rewards are a list in brackets, each a number or an interval.
_REWARDS = re.compile(rf"\[\s*+(?:{VALUE}\s*+(?:,\s*+(?!\])|(?=\])))*+\]")
_REWARD = re.compile(VALUE)
_LABEL = re.compile(r'"([^"]++)"|([^\s"\[]\S*+)')
_SPACE = re.compile(r"\s*+")
# Many lines repeat the same labels and rewards.
_MAX_CACHED_ANNOTATIONS = 4096


def read_drn(
    path: FileSource,
    reward: str | None = None,
    cost: str | None = None,
    *,
    initial: InitialLike = None,
    encoding: str = "utf-8",
) -> MDP:
    """Read a model in DRN, the explicit format of the model checker Storm.

    The file holds an MDP or a DTMC, whose probabilities are decimals, fractions or intervals. If any is an interval,
    the model has bounds and no nominal probabilities, and is solved with `Intervals`.

    Parameters
    ----------
    path : str, os.PathLike or file object
        The file, which may be compressed with gzip. A file object may be text or binary, and is left open.
    reward : str, optional
        The name of the reward model to maximise, or "" for one without a name. A step pays the reward of its state
        plus that of its action. With neither `reward` nor `cost`, every reward is 0.
    cost : str, optional
        The name of the reward model to minimise.
    initial : label, dict or array_like, optional
        The start. By default it is the state labelled ``init``, if there is exactly one.
    encoding : str, default "utf-8"
        The file's encoding. A byte-order mark is allowed.

    Returns
    -------
    MDP
        Its states are the file's numbers, and its `state_sets` are the file's labels. Its `arrival_rewards` is false.

    Raises
    ------
    ValueError
        If the file is malformed, is parametric or of another model type, has no such reward model, gives that one an
        interval of rewards, or declares a size above the memory limit. The message names the line.

    Notes
    -----
    An action is labelled by its name or, if it has none, by its number within its state. Where a state uses one name
    twice, each gets its number as a suffix: ``"send#0"`` and ``"send#1"``.

    Examples
    --------
    >>> import io
    >>> import robustmdp as rm
    >>> text = '''@type: MDP
    ... @reward_models
    ... time
    ... @nr_states
    ... 2
    ... @model
    ... state 0 [1] init
    ...     action send
    ...         0 : [0.1, 0.3]
    ...         1 : [0.7, 0.9]
    ... state 1 [0] delivered
    ...     action wait
    ...         1 : [1, 1]'''
    >>> mdp = rm.read_drn(io.StringIO(text), cost="time")
    >>> mdp.state_sets
    {'init': frozenset({0}), 'delivered': frozenset({1})}
    >>> round(rm.solve(mdp, rm.Intervals(), rm.FiniteHorizon(2)).initial_value, 4)
    1.3
    """
    reward_name, sign = select_payoff(reward, cost)
    return _DrnParser(LineReader(path, encoding, "//"), reward_name, sign).parse(initial)


class _DrnParser:
    """One pass over a file. The constructor reads the header."""

    def __init__(self, reader: LineReader, reward_name: str | None, sign: Sign) -> None:
        self.reader = reader
        self.sign = sign
        self.sections: dict[str, tuple[str, int]] = {}
        self.reward_models_line = ""
        self._read_header()
        self.state_count = self._get_count("nr_states")
        self.reward_name = reward_name
        self.transitions = TransitionList(reader, self.state_count)
        self.transitions.has_intervals = "interval" in self._get_section("value_type").lower()
        self.state_sets: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))
        self.has_rewards = False
        self._parse_annotations = lru_cache(_MAX_CACHED_ANNOTATIONS)(self._parse_uncached_annotations)
        if reward_name not in (None, "", *self._get_section("reward_models").split()):
            raise self._build_reward_name_error()

    def parse(self, initial: InitialLike) -> MDP:
        """Read the states, and build the model."""
        reader = self.reader
        transitions = self.transitions
        # The first choice of each state, and the first transition of each choice.
        first_choice = array("q")
        first_transition = array("q")
        choice_names: list[str | None] = []
        choice_payoffs = array("d")
        state_payoff = 0.0
        # The kinds of line that may come next. A state needs an action, and an action needs a transition.
        expected: tuple[str, ...] = ("state",)
        any_kind = "transition", "action", "state"
        for line in reader:
            if match := _TRANSITION.fullmatch(line):
                if "transition" not in expected:
                    raise self._build_line_error(line, expected)
                transitions.append(*match.groups())
                expected = any_kind
            elif "action" in expected and (match := _ACTION.fullmatch(line)):
                payoff, labels = self._parse_annotations(match[2])
                if labels:
                    raise reader.build_error(f"an action has one name, but {quote(labels[0])} follows it")
                first_transition.append(len(transitions))
                choice_names.append(None if match[1] == UNNAMED_ACTION else sys.intern(match[1]))
                choice_payoffs.append(state_payoff + payoff)
                expected = ("transition",)
            elif "state" in expected and (match := _STATE.fullmatch(line)):
                state = reader.parse_state(match[1], self.state_count)
                if state != len(first_choice):
                    raise reader.build_error(f"expected state {len(first_choice)}, not {state}: states come in order")
                state_payoff, labels = self._parse_annotations(match[2])
                for label in labels:
                    self.state_sets[label].append(state)
                first_choice.append(len(choice_names))
                expected = ("action",)
            else:
                raise self._build_line_error(line, expected)
        if expected != any_kind:
            raise reader.build_error(f"the file ends before the {expected[0]} that must follow this line")
        reader.check_count("states", len(first_choice), self.state_count, self.sections["nr_states"][1])
        if "nr_choices" in self.sections:
            reader.check_count(
                "choices", len(choice_names), self._get_count("nr_choices"), self.sections["nr_choices"][1]
            )
        if self.reward_name == "" and not self.has_rewards:
            raise self._build_reward_name_error()

        choice_state = indptr_to_row_indices(np.append(first_choice, len(choice_names)))
        choice_number = np.arange(len(choice_names)) - np.asarray(first_choice)[choice_state]
        choice = indptr_to_row_indices(np.append(first_transition, len(transitions)))
        choices = Choices(choice_state, choice_number, choice_names)
        payoffs = np.asarray(choice_payoffs)[choice]
        return build_model(transitions, choices, choice, payoffs, self.sign, self.state_sets, initial)

    def _read_header(self) -> None:
        """Read up to @model. A section's value is on its own line or on the next."""
        reader = self.reader
        name = None
        while (line := reader.read_line("@model")) != "@model":
            value = line
            if match := _SECTION.fullmatch(line):
                name, value = match.groups()
                if name not in _SECTION_NAMES or name in self.sections:
                    raise reader.build_error(f"the section {quote('@' + name)} is unknown or repeated")
            elif name is None or self._get_section(name):
                raise reader.build_error(f"expected a section of a DRN header, such as '@type: MDP', not {quote(line)}")
            elif name == "reward_models":
                self.reward_models_line = reader.raw_line
            self.sections[name] = value, reader.line_number
            if value:
                self._check_section(name, value)
        for name in ("type", "nr_states"):
            if not self._get_section(name):
                raise reader.build_error(f"the header gives no @{name} before @model")

    def _check_section(self, name: str, value: str) -> None:
        if name == "type" and value.upper() not in MODEL_TYPES:
            raise self.reader.build_error(f"the model's type is {quote(value)}, but only an MDP or a DTMC can be read")
        if name in ("parameters", "placeholders"):
            raise self.reader.build_error(f"the model has {name}; export it with a number for each")
        if name in ("nr_states", "nr_choices"):
            # Each state has a choice, and each choice a transition.
            counts = [self._get_count(key) if self._get_section(key) else 1 for key in ("nr_states", "nr_choices")]
            self.reader.check_size(counts[0], max(counts), max(counts))

    def _get_section(self, name: str) -> str:
        return self.sections[name][0] if name in self.sections else ""

    def _get_count(self, name: str) -> int:
        value, line_number = self.sections[name]
        if not re.fullmatch(INDEX, value):
            message = f"@{name} must be a whole number of at most 18 digits, not {quote(value)}"
            raise self.reader.build_error(message, line_number)
        return int(value)

    def _parse_uncached_annotations(self, text: str) -> tuple[float, tuple[str, ...]]:
        """Return the selected reward and the labels in the rest of a line, which may come in any order."""
        payoff = None
        labels = []
        offset = 0
        while offset < len(text):
            if payoff is None and (match := _REWARDS.match(text, offset)):
                payoff = self._select_reward(_REWARD.findall(match[0][1:-1]))
            elif match := _LABEL.match(text, offset):
                labels.append(match[1] or match[2])
            else:
                raise self.reader.build_error(
                    f"expected a label, or one list of rewards such as [1, 0.5], not {quote(text[offset:])}"
                )
            offset = _SPACE.match(text, match.end()).end()  # type: ignore[union-attr]
        return payoff or 0.0, tuple(labels)

    def _select_reward(self, rewards: list[tuple[str, str, str]]) -> float:
        """Return the selected model's entry in a list of the groups of `VALUE`."""
        names = self._get_section("reward_models").split()
        if len(rewards) == len(names) + 1:
            # Storm writes a space after each name, so only the spacing shows a reward model without a name.
            spaced_names = self.reward_models_line.removesuffix("\n").removesuffix(" ").split(" ")
            if len(spaced_names) == len(rewards):
                names = spaced_names
        if len(rewards) != len(names):
            raise self.reader.build_error(
                f"the line has {len(rewards)} rewards, but @reward_models names {len(names)} reward models"
            )
        if self.reward_name is None:
            return 0.0
        if self.reward_name not in names:
            raise self._build_reward_name_error()
        self.has_rewards = True
        number, lower, upper = rewards[names.index(self.reward_name)]
        reward = self.reader.parse_number(number or lower)
        if upper and self.reader.parse_number(upper) != reward:
            raise self.reader.build_error(f"the reward is the interval [{lower}, {upper}], but must be one number")
        return reward

    def _build_reward_name_error(self) -> ValueError:
        names = self._get_section("reward_models").split()
        return ValueError(
            f"{self.sign.column}={self.reward_name!r} is not a reward model of {self.reader.name}, which names "
            f"{', '.join(map(quote, names)) or 'none'}. One without a name is selected by {self.sign.column}=''"
        )

    def _build_line_error(self, line: str, expected: tuple[str, ...]) -> ValueError:
        examples = {"state": "'state 0 init'", "action": "'action 0'", "transition": "'1 : 0.5' or '1 : [0.4, 0.6]'"}
        kinds = ", or ".join(
            f"{'an' if kind == 'action' else 'a'} {kind} such as {examples[kind]}" for kind in expected
        )
        return self.reader.build_error(f"expected {kinds}, not {quote(line)}")
