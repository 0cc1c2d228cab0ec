"""The order of observed transitions, and the episodes to which they belong."""

from typing import NamedTuple

import numpy as np

from .._types import Floats, Indices
from .outcomes import Outcomes
from .read_only import as_read_only
from .state_action_index import StateActionIndex, indptr_to_row_indices


class EpisodeIndex(NamedTuple):
    """Episode `e` is the sequence `entries[indptr[e]:indptr[e + 1]]` of indices into `Observations.seen`.

    A transition takes four bytes. To resample episodes, concatenate their entries and count them with `np.bincount`.
    """

    indptr: Indices
    entries: Indices

    @property
    def episode_count(self) -> int:
        """The number of episodes."""
        return len(self.indptr) - 1

    @property
    def episode(self) -> Indices:
        """The episode of each of `entries`, numbered from 0."""
        return indptr_to_row_indices(self.indptr)

    def validate(self, seen: Outcomes) -> EpisodeIndex:
        """Check that the episodes hold exactly the transitions that `seen` counts, and return them read-only."""
        indptr, entries = (as_read_only(np.asarray(array, dtype=np.uint32)) for array in self)
        if len(indptr) < 2 or indptr[0] != 0 or indptr[-1] != len(entries) or (indptr[1:] <= indptr[:-1]).any():
            raise ValueError(f"episodes.indptr must increase strictly from 0 to {len(entries)}, but is {indptr}")
        if not np.array_equal(np.bincount(entries, minlength=len(seen.probability)), seen.probability):
            raise ValueError("episodes.entries must hold each entry of seen as often as seen counts it")
        return EpisodeIndex(indptr, entries)

    def compute_start_distribution(self, layout: StateActionIndex, seen: Outcomes) -> Floats | None:
        """Return the frequencies of the episodes' first states, or None unless every episode is a path.

        In a path each transition starts where the one before it ended, and only the last may terminate. If an episode
        is not one, its transitions were shuffled or filtered, and the first need not be its start.
        """
        state = layout.row_state[seen.row][self.entries]
        first = self.indptr[:-1]
        is_linked = np.zeros(len(state), dtype=bool)
        is_linked[1:] = seen.successors(len(layout.states))[self.entries[:-1]] == state[1:]
        is_linked[first] = True
        if not is_linked.all():
            return None
        return np.bincount(state[first], minlength=len(layout.states)) / self.episode_count
