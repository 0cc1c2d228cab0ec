"""Robust value iteration: Algorithm 1 of Ghosh, Atia and Wang's ORVIT."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from ...balls import KL, ChiSquared
from ..bonus import Bonus
from ..optimism import OptimisticAgent, OptimisticLearnerBase, compute_confidence_log
from ..protocol import Task


@dataclass(frozen=True)
class RVI(OptimisticLearnerBase):
    r"""ORVIT's Algorithm 1, for a χ² or KL ball. Its bonuses, with :math:`L = \log(S^3AH^2K^{3/2}/\delta)`, are

    .. math::

        \sqrt{\frac{\sigma L \operatorname{Var}[(\overline V + \underline V)/2]}{N}}
        + \frac{2\sqrt\sigma\,E[\overline V - \underline V]}{H} + \frac{\sqrt\sigma H^2S(2L+1)}{\sqrt N}
        + \sqrt{\frac\sigma K} \quad\text{and}\quad \frac{2H}\sigma \sqrt{\frac{L}{N \hat p_{\min}}} + \sqrt{\frac1K},

    its (21) and (22), times `scale`. The lower value is that of the action played, as the paper's proofs need, not the
    maximum in its (20). An unvisited pair leads to every state equally, as in (13). The paper knows the rewards, as
    `learn(..., known_rewards=True)` does; without them, such a pair is given the extreme ones. The policy that
    Algorithm 1 returns is the run's `output_policy`.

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
    Ghosh, Atia and Wang (2025). ORVIT: Near-optimal online distributionally robust reinforcement learning.

    Examples
    --------
    >>> import robustmdp as rm
    >>> learner = rm.RVI(scale=1e-3)
    >>> run = rm.learn(rm.problems.gambler(4), rm.KL(0.1), learner, horizon=1, episodes=500, seed=0)
    >>> run.action(2)
    2
    """

    delta: float = 0.05

    def start(self, task: Task, rng: np.random.Generator) -> OptimisticAgent:
        self._check_ball(task.ball, ChiSquared, KL)
        horizon, state_count, _ = task.shape
        radius = task.ball.radius
        log = compute_confidence_log(task, self.delta)
        if isinstance(task.ball, ChiSquared):
            bonus = Bonus(
                deviation=sqrt(radius * log),
                spread=2 * sqrt(radius) / horizon,
                inverse_root=sqrt(radius) * horizon**2 * state_count * (2 * log + 1),
                constant=sqrt(radius / task.episodes),
            )
        elif radius > 0:
            bonus = Bonus(rarest_outcome=2 * horizon / radius * sqrt(log), constant=sqrt(1 / task.episodes))
        else:
            raise ValueError("RVI's bonus for KL divides by the radius, so it has none for radius=0")
        return OptimisticAgent(task, rng, self, task.ball, bonus, horizon, keeps_lower=True, uniform_unvisited=True)
