"""The instance behind ORVIT's lower bound on regret."""

from numpy.typing import ArrayLike

from .._validation import validate_finite_array, validate_integer, validate_probability
from ..model import MDP
from ._transitions import Transition, build_mdp


def three_state(means: ArrayLike, p: float = 0.5, *, repeats: int | None = None) -> MDP:
    """Build ORVIT's lower-bound instance: a Gaussian bandit that an episode reaches with probability `p`.

    From the initial state "s1", every action leads to "s2" with probability `p`, and otherwise to "s3". Both are
    absorbing. "s3" pays 1, and action ``a`` in "s2" pays ``means[a]``, which a learner observes with standard Gaussian
    noise.

    Parameters
    ----------
    means : array_like
        The mean reward of each action in "s2".
    p : float, default 0.5
        The probability of reaching "s2".
    repeats : int, optional
        By default each step has its own action and its own draw of the noise. The paper's proof has one of each in an
        episode, and repeats that reward for the remaining H - 1 steps. ``repeats=H - 1`` gives that reading: the
        second step pays `repeats` times its reward, noise included, and terminates the episode.

    Returns
    -------
    MDP
        A model with three states and one action for each of `means`.

    Raises
    ------
    ValueError
        If `means` is not a non-empty vector of finite numbers, or another parameter is out of range.

    Examples
    --------
    >>> import robustmdp as rm
    >>> plan = rm.solve(rm.problems.three_state([0.1, 0.6]), rm.KL(0), rm.FiniteHorizon(2))
    >>> plan.action("s2", step=1), round(plan.initial_value, 6)
    (1, 0.8)
    """
    means = validate_finite_array("means", means)
    p = validate_probability("p", p)
    if means.ndim != 1 or not means.size:
        raise ValueError(f"means must hold one mean reward for each action, but has shape {means.shape}")
    reward_scale = 1 if repeats is None else validate_integer("repeats", repeats)
    terminated = repeats is not None
    transitions = []
    for action, mean in enumerate(means):
        transitions += [
            Transition("s1", action, "s2", p, 0.0),
            Transition("s1", action, "s3", 1 - p, 0.0),
            Transition("s2", action, "s2", 1.0, reward_scale * mean, terminated),
            Transition("s3", action, "s3", 1.0, reward_scale, terminated),
        ]
    mdp = build_mdp(transitions, "s1")
    reward_noise = [reward_scale if state == "s2" else 0 for state, _ in mdp.pairs]
    return MDP(mdp.layout, mdp.listed, "s1", reward_noise=reward_noise, arrival_rewards=False)
