"""The names of a table's columns: one set of rules for data frames and files."""

from collections.abc import Hashable, Sequence

from .._types import ColumnMapping

LABEL_COLUMNS = ("state", "action", "next_state")
BOUND_COLUMNS = ("lower", "upper")
NUMBER_COLUMNS = ("probability", *BOUND_COLUMNS, "reward", "cost", "step", "count", "initial", "reward_noise")
FLAG_COLUMNS = ("terminated", "declared", "closed", "averaged", "arrival_rewards", "distinct_labels")
# These group and order a log's lines. A truncation is not a termination, so that column changes no transition.
EPISODE_COLUMNS = ("episode", "time", "truncated")
KNOWN_COLUMNS = (*LABEL_COLUMNS, *NUMBER_COLUMNS, *FLAG_COLUMNS, *EPISODE_COLUMNS)

# The names of CRAAM, Gymnasium, d3rlpy, Minari and D4RL, and other common ones. "done", "dones" and "terminal" are
# absent: in some logs they include time limits, or describe the line's state rather than its move.
_SYNONYMS = {
    "state": ("idstatefrom", "states", "observation", "observations", "obs"),
    "action": ("idaction", "actions"),
    "next_state": ("idstateto", "next_states", "next_observation", "next_observations", "next_obs"),
    "probability": ("probabilities", "prob", "probs"),
    "lower": ("lower_bound",),
    "upper": ("upper_bound",),
    "reward": ("rewards",),
    "cost": ("costs",),
    "count": ("counts",),
    "terminated": ("termination", "terminations", "terminateds", "terminals"),
    "truncated": ("truncation", "truncations", "truncateds", "timeout", "timeouts", "TimeLimit.truncated"),
    "episode": ("episodes", "episode_id", "episode_index", "trajectory", "trajectory_id"),
    "time": ("timestep", "timesteps", "t", "timestamp"),
}
# Beside the column itself a synonym is normally just another column, as `observation` is beside `state`. A second
# termination flag or count could contradict the first, so it is reported as a duplicate.
_EXCLUSIVE_COLUMNS = ("terminated", "count")


def normalize_column_name(name: Hashable) -> str:
    """Return the key by which column names are matched, which ignores case, spaces and punctuation."""
    return "".join(filter(str.isalnum, str(name))).lower()


_COLUMN_BY_KEY = {normalize_column_name(name): name for name in KNOWN_COLUMNS}
_COLUMN_BY_SYNONYM = {normalize_column_name(word): name for name, words in _SYNONYMS.items() for word in words}


def translate_column_names(names: Sequence[Hashable], columns: ColumnMapping) -> list[str | None]:
    """Return the library's name for each column, its own name if it is unknown, or None if `columns` ignores it."""
    column_by_key = _COLUMN_BY_KEY | {normalize_column_name(name): target for name, target in columns.items()}
    keys = [normalize_column_name(name) for name in names]
    # A key of `columns` that matches exactly applies to that column alone, and so separates "Reward" from "reward".
    exact_keys = {normalize_column_name(name) for name in columns if name in names}
    translated: list[str | None] = []
    for name, key in zip(names, keys, strict=True):
        if name in columns:
            translated.append(columns[name])
        else:
            translated.append((_COLUMN_BY_KEY if key in exact_keys else column_by_key).get(key, str(name)))
    present = set(translated)
    for index, key in enumerate(keys):
        target = _COLUMN_BY_SYNONYM.get(key)
        if target and key not in column_by_key and (target not in present or target in _EXCLUSIVE_COLUMNS):
            translated[index] = target
            if target in EPISODE_COLUMNS:
                present.add(target)
    return translated


def check_column_names(names: Sequence[Hashable], translated: Sequence[str | None], columns: ColumnMapping) -> None:
    """Reject an entry of `columns` that matches nothing, and two columns with one meaning."""
    keys = set(map(normalize_column_name, names))
    for name, target in columns.items():
        if normalize_column_name(name) not in keys:
            raise ValueError(f"columns= is invalid: there is no column {name!r} among {', '.join(map(str, names))}")
        if target is not None and target not in KNOWN_COLUMNS:
            raise ValueError(f"columns[{name!r}] must be None or one of {', '.join(KNOWN_COLUMNS)}, not {target!r}")
    for target in KNOWN_COLUMNS:
        if translated.count(target) > 1:
            first, second, *_ = (name for name, meaning in zip(names, translated, strict=True) if meaning == target)
            raise ValueError(
                f"the table has two columns named {target}: {first!r} and {second!r}. Remove one, or ignore it with "
                f"columns={{{second!r}: None}}"
            )
