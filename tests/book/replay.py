"""Replay the start of a stored run."""

from dataclasses import dataclass, replace

import robustmdp as rm


@dataclass(frozen=True)
class FixedEpisodeCountLearner:
    """`learner`, given `episodes` as the length of the run, since its bonus depends on that length."""

    learner: rm.Learner
    episodes: int

    def start(self, task, rng):
        return self.learner.start(replace(task, episodes=self.episodes), rng)
