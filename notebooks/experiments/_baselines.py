"""The published learners, with their bonuses on one common scale."""

from dataclasses import dataclass, replace
from math import log, sqrt

import robustmdp as rm
from robustmdp.online.bonus import Bonus
from robustmdp.online.optimism import OptimisticAgent

# Each method's class, and whether it pools its counts over steps. The first three count as their papers do.
METHODS = {
    "RVI": (rm.RVI, False),
    "ORBIT": (rm.ORBIT, False),
    "UCB-VI": (rm.UCBVI, True),
    "RVI, pooled": (rm.RVI, True),
    "ORBIT, pooled": (rm.ORBIT, True),
    "UCB-VI, per step": (rm.UCBVI, False),
}
# The learners' default δ, which enters the logarithm of each bonus.
FAILURE_PROBABILITY = 0.05


@dataclass(frozen=True)
class NormalizedBonusLearner:
    """A published learner, scaled so that the leading term of its bonus is `width` / √N.

    The printed bonuses differ by factors of up to a million, and grow differently with the horizon. A width puts them
    on one grid, and means the same at every horizon and size.
    """

    learner_class: type
    pooled: bool
    width: float

    def compute_scale(self, task):
        """Return the `scale` argument of `learner_class` that gives `width` on `task`."""
        H, S, A = task.shape
        K = task.episodes
        if self.learner_class is rm.ORBIT:
            return self.width
        if self.learner_class is rm.UCBVI:
            return self.width / (7 * H * log(5 * S * A * K * H / FAILURE_PROBABILITY))
        log_term = log(S**3 * A * H**2 * K**1.5 / FAILURE_PROBABILITY)
        if isinstance(task.ball, rm.KL):
            return self.width / (2 * H / task.ball.radius * sqrt(log_term))
        return self.width / (sqrt(task.ball.radius) * H**2 * S * (2 * log_term + 1))

    def start(self, task, rng):
        return self.learner_class(self.compute_scale(task), self.pooled).start(task, rng)


@dataclass(frozen=True)
class UnknownRewardLearner:
    """`learner`, on a task from which the reward function has been removed."""

    learner: rm.Learner

    def start(self, task, rng):
        return self.learner.start(replace(task, rewards=None), rng)


@dataclass(frozen=True)
class UpperOnlyLearner:
    """`learner`, without its lower values if its bonus does not read them. It plays the same policies, faster."""

    learner: rm.Learner

    def start(self, task, rng):
        agent = self.learner.start(task, rng)
        bonus = agent.config.bonus
        if bonus.deviation == 0 and bonus.spread == 0:
            agent.config = agent.config._replace(keeps_lower=False)
        return agent


@dataclass(frozen=True)
class UniformRowUCBVI(rm.UCBVI):
    """UCB-VI with the bonus `scale` / √N, and with ORVIT's (13): an untried row leads to every state equally."""

    def start(self, task, rng):
        return OptimisticAgent(task, rng, self, rm.L1(0), Bonus(inverse_root=1.0), task.horizon, uniform_unvisited=True)


def build_baseline(method, width):
    """Return the learner that the stored tables call `method`, with the bonus width `width`."""
    learner_class, pooled = METHODS[method]
    return NormalizedBonusLearner(learner_class, pooled, float(width))
