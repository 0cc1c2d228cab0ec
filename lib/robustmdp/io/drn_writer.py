"""Writing Storm's direct encoding, DRN."""

import gzip
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._types import FilePath, Flags, Floats, Indices
from ..model import MDP, Outcomes
from ..model.bounds import Bounds
from .atomic_write import GZIP_LEVEL, is_gzip_path, replace_file
from .drn_reader import UNNAMED_ACTION
from .explicit_model import INITIAL_LABEL

# Storm ends an action's name at a space, and takes a bracket for the start of its rewards.
_ACTION_NAME = re.compile(r"[^\s\[]+")
_PLAIN_LABEL = re.compile(r"\w+")
_QUOTABLE_LABEL = re.compile(r'[^"\r\n]+')


class _ExtraStates(NamedTuple):
    """The states that follow the model's own. Each has one action, which pays `reward` and leads to `next_state`.

    `original` is the state whose labels each one has, or -1.
    """

    next_state: Indices
    reward: Floats
    original: Indices


def write_drn(path: FilePath, mdp: MDP, split_rewards: bool) -> None:
    """Write `mdp`. See `MDP.to_drn`."""
    if mdp.layout.step_count:
        raise ValueError("mdp depends on the step, which DRN cannot express; use to_csv")
    if mdp.bounds is None:
        outcomes, bounds = mdp.outcomes, None
    else:
        is_possible = mdp.bounds.upper > 0
        outcomes = mdp.listed.select(is_possible)
        bounds = Bounds(mdp.bounds.lower[is_possible], mdp.bounds.upper[is_possible])
    is_split = _find_split_rows(mdp, outcomes, split_rewards)
    destination, extra_states = _route_outcomes(mdp, outcomes, is_split[outcomes.row] & (outcomes.reward != 0))
    row_reward = np.where(is_split, 0.0, outcomes.reward[outcomes.indptr[:-1]])

    # A row may now reach one state twice.
    merged_entry = np.empty(len(destination), dtype=np.int64)
    no_flags = np.zeros(len(destination), dtype=bool)
    routed = Outcomes.from_entries(
        mdp.layout.row_count,
        outcomes.row,
        destination,
        outcomes.probability,
        row_reward[outcomes.row],
        no_flags,
        entry_out=merged_entry,
    )
    lines = _format_lines(mdp, routed, None if bounds is None else bounds.merge(merged_entry), extra_states)
    with replace_file(path) as temporary_path, open(temporary_path, "wb") as file:
        content = "".join(lines).encode()
        file.write(gzip.compress(content, GZIP_LEVEL, mtime=0) if is_gzip_path(path) else content)


def _find_split_rows(mdp: MDP, outcomes: Outcomes, split_rewards: bool) -> Flags:
    """Return the rows whose outcomes have different rewards, which must be none unless `split_rewards` is true."""
    row_start = outcomes.indptr[:-1]
    is_split: Flags = np.minimum.reduceat(outcomes.reward, row_start) < np.maximum.reduceat(outcomes.reward, row_start)
    if is_split.any() and not split_rewards:
        raise ValueError(
            f"{mdp.layout.format_row(int(is_split.argmax()))}: the outcomes have different {mdp.sign.column}s, but DRN "
            "has one for each action. Pass split_rewards=True to pay them in extra states, which keeps total rewards "
            "and the probability of ever reaching a state, but not results with a horizon or a discount"
        )
    return is_split


def _route_outcomes(mdp: MDP, outcomes: Outcomes, needs_payment: Flags) -> tuple[Indices, _ExtraStates]:
    """Return the state of the file that each outcome leads to, and the extra states among those."""
    state_count = len(mdp.states)
    source = mdp.layout.row_state[outcomes.row]
    is_absorbing = np.ones(state_count, dtype=bool)
    is_absorbing[source[(outcomes.next_state != source) | (outcomes.reward != 0)]] = False
    destination = outcomes.next_state.astype(np.int64)

    needs_copy = outcomes.terminated & ~is_absorbing[destination]
    originals, copy_index = np.unique(destination[needs_copy], return_inverse=True)
    destination[needs_copy] = state_count + copy_index

    payments = np.column_stack([destination[needs_payment], outcomes.reward[needs_payment]])
    payments, payment_index = np.unique(payments, axis=0, return_inverse=True)
    destination[needs_payment] = state_count + len(originals) + payment_index
    return destination, _ExtraStates(
        np.r_[state_count + np.arange(len(originals)), payments[:, 0].astype(np.int64)],
        np.r_[np.zeros(len(originals)), payments[:, 1]],
        np.r_[originals, np.full(len(payments), -1)],
    )


def _format_state_labels(mdp: MDP, extra_states: _ExtraStates) -> dict[int, str]:
    """Return the text that follows each labelled state's number."""
    members = {name: mdp.states.find_indices(states) for name, states in mdp.state_sets.items()}
    if mdp.initial is not None:
        members[INITIAL_LABEL] = np.flatnonzero(mdp.initial)
    texts: defaultdict[int, str] = defaultdict(str)
    for name, states in members.items():
        if not _QUOTABLE_LABEL.fullmatch(name):
            raise ValueError(f"the name {name!r} in state_sets would not read back: it is empty, or has a quote")
        text = f" {name}" if _PLAIN_LABEL.fullmatch(name) else f' "{name}"'
        copies = np.flatnonzero(np.isin(extra_states.original, states) & (name != INITIAL_LABEL))
        for state in np.r_[states, len(mdp.states) + copies].tolist():
            texts[state] += text
    return texts


def _format_lines(mdp: MDP, outcomes: Outcomes, bounds: Bounds | None, extra_states: _ExtraStates) -> Iterator[str]:
    layout = mdp.layout
    state_count = len(mdp.states)
    terminal_count = np.count_nonzero(layout.action_counts == 0)
    yield (
        f"@type: MDP\n@value_type: {'double' if bounds is None else 'double-interval'}\n@parameters\n\n"
        f"@reward_models\n{mdp.sign.column}\n@nr_states\n{state_count + len(extra_states.reward)}\n"
        f"@nr_choices\n{layout.row_count + terminal_count + len(extra_states.reward)}\n@model\n"
    )
    labels = _format_state_labels(mdp, extra_states)
    names = list(map(str, mdp.actions))
    if not all(map(_ACTION_NAME.fullmatch, names)):
        names = list(map(str, range(len(names))))
    if bounds is None:
        values = list(map(repr, outcomes.probability.tolist()))
    else:
        values = list(map("[{!r}, {!r}]".format, bounds.lower.tolist(), bounds.upper.tolist(), strict=True))
    transition_lines = list(map("\t\t{} : {}\n".format, outcomes.next_state.tolist(), values, strict=True))
    row_rewards = mdp.sign.convert(outcomes.reward[outcomes.indptr[:-1]]).tolist()
    first_row = layout.first_row.tolist()
    row_action = layout.row_action.tolist()
    indptr = outcomes.indptr.tolist()
    certainty = "1" if bounds is None else "[1, 1]"

    def format_only_action(next_state: int, reward: float) -> str:
        return f"\taction {UNNAMED_ACTION} [{reward!r}]\n\t\t{next_state} : {certainty}\n"

    for state in range(state_count):
        yield f"state {state} [0]{labels.get(state, '')}\n"
        for row in range(first_row[state], first_row[state + 1]):
            yield f"\taction {names[row_action[row]]} [{row_rewards[row]!r}]\n"
            yield from transition_lines[indptr[row] : indptr[row + 1]]
        if first_row[state] == first_row[state + 1]:
            yield format_only_action(state, 0.0)
    extra_actions = zip(extra_states.next_state.tolist(), mdp.sign.convert(extra_states.reward).tolist(), strict=True)
    for state, (next_state, reward) in enumerate(extra_actions, state_count):
        yield f"state {state} [0]{labels.get(state, '')}\n"
        yield format_only_action(next_state, reward)
