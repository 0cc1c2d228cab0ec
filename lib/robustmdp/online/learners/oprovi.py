"""Lu, Zhong, Zhang and Blanchet's OPROVI-TV."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from ...balls import L1
from ..bonus import Bonus
from ..optimism import OptimisticAgent, OptimisticLearnerBase, compute_confidence_log
from ..protocol import Task


@dataclass(frozen=True)
class OPROVI(OptimisticLearnerBase):
    r"""Optimistic robust value iteration for an L1 ball. With :math:`L = \log(S^3AH^2K^{3/2}/\delta)`, its bonus is

    .. math::

        \sqrt{\frac{L \operatorname{Var}[(\overline V + \underline V)/2]}{N}} + \frac{2\,E[\overline V - \underline V]}H
        + \frac{H^2SL}N + \sqrt{\frac1K},

    times `scale`. With `support="all"`, the paper's setting, it takes the paper's assumption that some state is worth
    nothing: the adversary moves mass there, and values are capped at 2/radius. With `support="nominal"`, it does not.

    Parameters
    ----------
    scale : float
        Multiplies the whole bonus. At 1 the bonus is as printed; below 1 it gives no confidence bound.
    pooled : bool, default False
        Whether to share counts between steps. A model that depends on the step is never pooled.
    delta : float, default 0.05
        The probability of failure in the bonus's logarithm.

    Raises
    ------
    ValueError
        If a parameter is out of range or, when a run starts, there is no bonus for its ball.

    References
    ----------
    Lu, Zhong, Zhang and Blanchet (2024). Distributionally robust reinforcement learning with interactive data
    collection.

    Examples
    --------
    >>> import robustmdp as rm
    >>> learner = rm.OPROVI(scale=1e-3)
    >>> run = rm.learn(rm.problems.gambler(4), rm.L1(0.4, support="all"), learner, horizon=1, episodes=500, seed=0)
    >>> run.action(2)
    2
    """

    delta: float = 0.05

    def start(self, task: Task, rng: np.random.Generator) -> OptimisticAgent:
        ball = task.ball
        self._check_ball(ball, L1)
        horizon, state_count, _ = task.shape
        log = compute_confidence_log(task, self.delta)
        bonus = Bonus(
            deviation=sqrt(log),
            spread=2 / horizon,
            inverse=horizon**2 * state_count * log,
            constant=sqrt(1 / task.episodes),
        )
        cap = min(horizon, max(2 / ball.radius, 1)) if ball.leaves_support and ball.radius > 0 else horizon
        return OptimisticAgent(task, rng, self, ball, bonus, cap, keeps_lower=True, has_fail_state=True)
