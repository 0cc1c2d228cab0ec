"""The undiscounted total reward."""

from dataclasses import dataclass

import numpy as np

from .._types import Flags
from ..bellman import BellmanOperator
from ..model import MDP, Observations
from ..model.labels import LabelsLike
from .criterion import Criterion, Solution, SolveOptions
from .state_sets import find_states, format_states, freeze_states
from .undiscounted import solve_total_reward


@dataclass(frozen=True, repr=False)
class TotalReward(Criterion):
    """The undiscounted total reward, until the episode terminates or arrives in one of some states.

    A cycle that pays nothing adds nothing, so a policy may stay in one if that is its best choice. It never does so
    only because of a tie: the policy attains the value. A total that grows without bound is `inf` or `-inf`. The solver
    refuses one that is undefined, because play can go on for ever on rewards that cancel, or can end up unbounded in
    either direction.

    Parameters
    ----------
    until : label or collection of labels, optional
        States in which the total stops. The move into one still pays its reward.

    Notes
    -----
    The result lies between two proven bounds, and `error_bound` is the distance to the farther. A total that depends
    on play that lasts for more than about 1e10 steps raises `ConvergenceError`. If some totals are infinite, a ball
    that leaves the support needs memory for every pair and next state. See :ref:`total-reward`.

    Examples
    --------
    >>> import robustmdp as rm
    >>> table = {"state": "away", "action": "walk", "next_state": ["home", "away"], "probability": 0.5, "cost": 1}
    >>> walk = rm.MDP.from_table(table, terminal="home", initial="away")
    >>> [round(rm.solve(walk, rm.L1(radius), rm.TotalReward()).initial_value, 4) for radius in (0, 0.5, 1)]
    [2.0, 4.0, inf]
    """

    until: LabelsLike = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "until", freeze_states(self.until))

    def __repr__(self) -> str:
        return "TotalReward()" if self.until == () else f"TotalReward(until={format_states(self.until)})"

    def is_total(self) -> bool:
        return True

    def get_discount(self) -> float:
        return 1.0

    def find_final_states(self, mdp: MDP | Observations) -> Flags:
        return find_states(mdp, self.until, "until")

    def solve(self, operator: BellmanOperator, options: SolveOptions) -> Solution:
        min_reward, max_reward = operator.mdp.signed_reward_range
        final_values = np.where(self.find_final_states(operator.mdp), 0.0, np.nan)
        return solve_total_reward(operator, final_values, options, max(max_reward, 0.0) - min(min_reward, 0.0))
