"""The probability of reaching a set of states."""

from dataclasses import dataclass

import numpy as np

from .._types import Flags, Floats
from .._validation import validate_integer
from ..bellman import BellmanOperator
from ..model import MDP, Observations, Sign
from ..model.labels import LabelsLike
from .criterion import Criterion, Solution, SolveOptions
from .finite_horizon import solve_finite_horizon
from .state_sets import find_states, format_states, freeze_states
from .undiscounted import solve_total_reward


@dataclass(frozen=True, repr=False)
class Reachability(Criterion):
    """The probability of arriving in a target state, before any state to avoid. The model's rewards are ignored.

    A move into a target counts even if it terminates the episode. With no horizon, the result lies between two proven
    bounds, and the policy attains it, as under `TotalReward`.

    Parameters
    ----------
    target : label or collection of labels
        The states to reach.
    avoid : label or collection of labels, optional
        The states in which the attempt fails. A state in both sets is a target.
    horizon : int, optional
        The most steps that may be taken.
    minimize : bool, default False
        Whether the agent minimises the probability, as that of a failure. The adversary then maximises it.

    Raises
    ------
    ValueError
        If `horizon` is not a positive integer, or `minimize` is not True or False.

    Examples
    --------
    >>> import robustmdp as rm
    >>> gambler = rm.problems.gambler(goal=20, p_head=0.6)
    >>> round(rm.solve(gambler, rm.KL(0.1), rm.Reachability(20)).initial_value, 4)
    0.3779
    >>> round(rm.solve(gambler, rm.KL(0.1), rm.Reachability(0, minimize=True)).initial_value, 4)
    0.0
    """

    target: LabelsLike
    avoid: LabelsLike = ()
    horizon: int | None = None
    minimize: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "target", freeze_states(self.target))
        object.__setattr__(self, "avoid", freeze_states(self.avoid))
        if self.horizon is not None:
            object.__setattr__(self, "horizon", validate_integer("horizon", self.horizon))
        if not isinstance(self.minimize, bool | np.bool_):
            raise ValueError(f"minimize must be True or False, not {self.minimize!r}")

    def __repr__(self) -> str:
        parts = [format_states(self.target)]
        if self.avoid != ():
            parts.append(f"avoid={format_states(self.avoid)}")
        if self.horizon is not None:
            parts.append(f"horizon={self.horizon}")
        if self.minimize:
            parts.append("minimize=True")
        return f"Reachability({', '.join(parts)})"

    def get_horizon(self) -> int | None:
        return self.horizon

    def is_total(self) -> bool:
        return True

    def get_discount(self) -> float:
        return 1.0

    def get_sign(self, mdp: MDP | Observations) -> Sign:
        return Sign.COST if self.minimize else Sign.REWARD

    def get_value_name(self, mdp: MDP | Observations) -> str:
        return "value"

    def uses_rewards(self) -> bool:
        return False

    def compute_final_values(self, mdp: MDP | Observations) -> Floats:
        values: Floats = self.get_sign(mdp).convert(find_states(mdp, self.target, "target").astype(float))
        return values

    def find_final_states(self, mdp: MDP | Observations) -> Flags:
        return find_states(mdp, self.target, "target") | find_states(mdp, self.avoid, "avoid")

    def prepare(self, operator: BellmanOperator) -> None:
        operator.clear_rewards(find_states(operator.mdp, self.target, "target"))
        super().prepare(operator)

    def solve(self, operator: BellmanOperator, options: SolveOptions) -> Solution:
        mdp = operator.mdp
        is_final = self.find_final_states(mdp)
        rewards = self.compute_final_values(mdp)
        if self.horizon is not None:
            return solve_finite_horizon(
                operator, options._replace(terminal_values=rewards), self.horizon, 1.0, is_final
            )
        solution = solve_total_reward(operator, np.where(is_final, rewards, np.nan), options, 1.0)
        return solution._replace(values=solution.values.clip(min(rewards.min(), 0), max(rewards.max(), 0)))
