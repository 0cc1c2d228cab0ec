"""Azar, Osband and Munos's UCB-VI, which knows of no adversary."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...balls import L1
from ..bonus import Bonus
from ..optimism import OptimisticAgent, OptimisticLearnerBase
from ..protocol import Task


@dataclass(frozen=True)
class UCBVI(OptimisticLearnerBase):
    r"""Optimistic value iteration for the nominal problem. It ignores the ball, which only scores it.

    With :math:`L = \log(5SAKH/\delta)`, the Hoeffding bonus is :math:`7HL/\sqrt N` and the Bernstein bonus is
    :math:`\sqrt{8L \operatorname{Var}[\overline V]/N} + 14HL/(3N) + \sqrt{8H^2/N}`, times `scale`. The paper's last
    term is smaller only once a state has had :math:`10^4HS^2AL^2` visits. Each plan starts afresh, without the
    paper's minimum with the plan before, which would preserve every underestimate of a scaled bonus.

    Parameters
    ----------
    scale : float
        Multiplies the whole bonus. At 1 the bonus is as printed; below 1 it gives no confidence bound.
    pooled : bool, default True
        Whether to share counts between steps. A model that depends on the step is never pooled.
    bonus : {"hoeffding", "bernstein"}, default "hoeffding"
        Which of the paper's two bonuses to use.
    delta : float, default 0.05
        The probability of failure in the bonus's logarithm.

    Raises
    ------
    ValueError
        If a parameter is out of range.

    References
    ----------
    Azar, Osband and Munos (2017). Minimax regret bounds for reinforcement learning.

    Examples
    --------
    >>> import robustmdp as rm
    >>> learner = rm.UCBVI(scale=1e-3)
    >>> run = rm.learn(rm.problems.gambler(4), rm.KL(0.1), learner, horizon=1, episodes=500, seed=0)
    >>> run.action(2)
    2
    """

    pooled: bool = True
    bonus: Literal["hoeffding", "bernstein"] = "hoeffding"
    delta: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bonus not in ("hoeffding", "bernstein"):
            raise ValueError(f"bonus must be 'hoeffding' or 'bernstein', not {self.bonus!r}")

    def start(self, task: Task, rng: np.random.Generator) -> OptimisticAgent:
        horizon = task.horizon
        log = math.log(5 * math.prod(task.shape) * task.episodes / self.delta)
        if self.bonus == "hoeffding":
            bonus = Bonus(inverse_root=7 * horizon * log)
        else:
            bonus = Bonus(
                deviation=math.sqrt(8 * log), inverse=14 * horizon * log / 3, inverse_root=math.sqrt(8) * horizon
            )
        return OptimisticAgent(task, rng, self, L1(0), bonus, horizon)
