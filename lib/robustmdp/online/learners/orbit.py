"""A reconstruction of He, Liu, Wang and Xu's ORBIT."""

from dataclasses import dataclass

import numpy as np

from ...balls import KL, L1, ChiSquared
from ..bonus import Bonus
from ..optimism import OptimisticAgent, OptimisticLearnerBase
from ..protocol import Task


@dataclass(frozen=True)
class ORBIT(OptimisticLearnerBase):
    """The robust backup plus `scale`/√N, capped at the steps left, for an L1, χ² or KL ball.

    This is a reconstruction from a secondary summary of the paper, by which its bonuses are c/√N with a constant that
    depends on the ball. Here `scale` is that constant.

    Parameters
    ----------
    scale : float
        The constant c.
    pooled : bool, default False
        Whether to share counts between steps. A model that depends on the step is never pooled.

    Raises
    ------
    ValueError
        If a parameter is out of range or, when a run starts, there is no bonus for its ball.

    References
    ----------
    He, Liu, Wang and Xu (2025), known through Ghosh, Atia and Wang and through a secondary summary.

    Examples
    --------
    >>> import robustmdp as rm
    >>> learner = rm.ORBIT(scale=0.1)
    >>> run = rm.learn(rm.problems.gambler(4), rm.KL(0.1), learner, horizon=1, episodes=500, seed=0)
    >>> run.action(2)
    2
    """

    def start(self, task: Task, rng: np.random.Generator) -> OptimisticAgent:
        self._check_ball(task.ball, L1, ChiSquared, KL)
        remaining_steps = np.arange(task.horizon, 0.0, -1)
        return OptimisticAgent(task, rng, self, task.ball, Bonus(inverse_root=1.0), remaining_steps)
