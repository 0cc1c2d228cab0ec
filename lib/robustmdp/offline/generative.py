"""The robust average reward from a generative model: Algorithms 2 and 3 of Chen, Wang and Si (2025).

Their Algorithm 1, for a given discount, is `solve(data.estimate(), ball, Discounted(discount))`.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from .._types import Floats, Indices
from ..balls import Ball
from ..model import Observations, StateActionIndex
from ..model.labelled_policy import LabelledPolicy
from ..planning import Discounted, Plan, solve

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class GainEstimate(LabelledPolicy):
    """An estimate of the optimal robust gain, and a policy for it.

    `anchor` and `reduce_to_discounted` return it. If the data hold costs, the gains are costs.

    Attributes
    ----------
    plan : Plan
        The empirical model's plan at the discount 1 - 1/√n. Its values V also solve the anchored equation.
    gain_by_state : numpy.ndarray
        V/√n, of shape (S,). Each entry estimates the gain.
    gain : float
        The mean of `gain_by_state` for `reduce_to_discounted`, and the anchor state's entry for `anchor`.
    policy : numpy.ndarray
        Indices into the data's `actions`, of shape (S,).

    Examples
    --------
    >>> import robustmdp as rm
    >>> data = rm.sample(rm.problems.two_state(0.3), 10**12, seed=0)
    >>> estimate = rm.reduce_to_discounted(data, rm.L1(0.2))
    >>> estimate.gain_by_state.round(2)
    array([0.33, 0.33])
    """

    plan: Plan
    gain_by_state: Floats
    gain: float

    @property
    def layout(self) -> StateActionIndex:
        return self.plan.layout

    @property
    def policy(self) -> Indices:
        policy: Indices = self.plan.policy  # type: ignore[assignment]
        return policy

    def to_frame(self) -> "pd.DataFrame":
        """Tabulate each state's action and gain estimate, by label.

        Returns
        -------
        pandas.DataFrame
            The columns `state`, `action` and `gain`.

        Examples
        --------
        >>> import robustmdp as rm
        >>> data = rm.sample(rm.problems.two_state(0.3), 10**12, seed=0)
        >>> rm.anchor(data, rm.L1(0.2)).to_frame()[["state", "gain"]].round(2)
           state  gain
        0      0  0.33
        1      1  0.33
        """
        return self._build_frame(gain=self.gain_by_state)

    def __repr__(self) -> str:
        gain_range = f"{self.gain_by_state.min():.6g} to {self.gain_by_state.max():.6g}"
        return f"GainEstimate({self.plan.ball!r}, gain {self.gain:.6g}, by state {gain_range})"


def reduce_to_discounted(data: Observations, ball: Ball) -> GainEstimate:
    """Estimate the optimal robust gain by solving the empirical model at the discount 1 - 1/√n.

    Here n is the smallest observation count of any pair. Within the radius `minorization(mdp).largest_radius(ball)`,
    the errors of the gain and of the policy are of order t_min / √(n p_∧), up to a logarithm, where t_min is the
    minorization time and p_∧ the smallest positive probability. The discount alone biases the gain by up to the span
    of V over √n.

    Parameters
    ----------
    data : Observations
        At least one observation of every pair, as from `sample`.
    ball : Ball
        The ambiguity set around each empirical row.

    Returns
    -------
    GainEstimate
        Its `gain` is the mean over the states of V/√n.

    Raises
    ------
    ValueError
        If `data` is not an `Observations`, has a pair without data or a terminated outcome, or depends on the step.
    ConvergenceError
        If the discounted problem cannot be solved to the default tolerance.

    References
    ----------
    Z. Chen, S. Wang and N. Si (2025). Sample Complexity of Distributionally Robust Average-Reward Reinforcement
    Learning. arXiv:2505.10007, Algorithm 2.

    Examples
    --------
    >>> import robustmdp as rm
    >>> mdp = rm.problems.two_state(0.3)
    >>> round(rm.reduce_to_discounted(rm.sample(mdp, 10**12, seed=0), rm.L1(0.2)).gain, 3)
    0.333
    >>> round(rm.solve(mdp, rm.L1(0.2), rm.AverageReward()).gain, 3)
    0.333
    """
    if not isinstance(data, Observations):
        raise ValueError(f"data must be an Observations, such as sample(mdp, n), not {data!r}")
    model = data.estimate()
    if model.terminates:
        location = model.layout.format_row(int(model.listed.row[model.listed.terminated.argmax()]))
        raise ValueError(
            f"data has a terminated outcome at {location}, so the long-run average reward is undefined; "
            "solve data.estimate() under Discounted or FiniteHorizon instead"
        )
    discount = 1 - float(data.counts.min()) ** -0.5
    plan = solve(model, ball, Discounted(discount))
    gain_by_state = (1 - discount) * plan.values
    return GainEstimate(plan, gain_by_state, float(gain_by_state.mean()))


def anchor(data: Observations, ball: Ball, state: Hashable | None = None) -> GainEstimate:
    """Estimate the optimal robust gain from the empirical model with a restart probability of 1/√n at each step.

    Here n is the smallest observation count of any pair. The restart goes to the anchor state, and the adversary
    cannot change it. The gain of that model equals V(state)/√n in `reduce_to_discounted` (the paper's Lemma D.6),
    which is how it is computed. The two policies are the same.

    Parameters
    ----------
    data : Observations
        At least one observation of every pair, as from `sample`.
    ball : Ball
        The ambiguity set around each empirical row.
    state : int, str or tuple, optional
        The label of the anchor state. The default is `data.states[0]`; the guarantee holds for any.

    Returns
    -------
    GainEstimate
        Its `gain` is the anchor state's entry of `gain_by_state`.

    Raises
    ------
    ValueError
        If `state` is not in `data.states`, or as in `reduce_to_discounted`.
    ConvergenceError
        As in `reduce_to_discounted`.

    References
    ----------
    Z. Chen, S. Wang and N. Si (2025). Sample Complexity of Distributionally Robust Average-Reward Reinforcement
    Learning. arXiv:2505.10007, Algorithm 3.

    Examples
    --------
    >>> import robustmdp as rm
    >>> data = rm.sample(rm.problems.two_state(0.3), 10**12, seed=0)
    >>> round(rm.anchor(data, rm.L1(0.2), state=1).gain, 3)
    0.333
    """
    estimate = reduce_to_discounted(data, ball)
    state_index = 0 if state is None else data.states.get_index(state, "state")
    return replace(estimate, gain=float(estimate.gain_by_state[state_index]))
