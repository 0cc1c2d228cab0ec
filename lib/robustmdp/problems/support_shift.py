"""A hard instance in which the decisive state lies outside the nominal model's support."""

from .._validation import validate_probability
from ..model import MDP
from ._transitions import SIDES, Side, Transition, build_mdp, validate_side


def support_shift(p: float = 0.9, q: float = 0.4, *, correct: Side = "left", fail_state: bool = False) -> MDP:
    """Build Example 3.1 of Lu et al. (2024): a state that training never visits, but that an L1 adversary can reach.

    The initial state, "good", pays 1 and is absorbing. "bad" pays 0, and may return to "good". With a horizon of 3 and
    ``L1(2 * ρ, support="all")``, where ``ρ <= q``, the incorrect action loses ``ρ * (p - q)``.

    Parameters
    ----------
    p : float, default 0.9
        The probability of returning from "bad" to "good" under the `correct` action.
    q : float, default 0.4
        That probability under the other action, less than `p`.
    correct : {"left", "right"}, default "left"
        The better action in "bad".
    fail_state : bool, default False
        Whether to add "failed", which is absorbing and pays 0, so that the model meets the assumption of `OPROVI`.

    Returns
    -------
    MDP
        A model with two or three states and the actions "left" and "right".

    Raises
    ------
    ValueError
        If a parameter is out of range, or `q` is not less than `p`.

    Examples
    --------
    >>> import robustmdp as rm
    >>> mdp = rm.problems.support_shift(correct="right")
    >>> rm.solve(mdp, rm.L1(0.5, support="all"), rm.FiniteHorizon(3)).action("bad", step=1)
    'right'
    """
    p = validate_probability("p", p)
    q = validate_probability("q", q)
    if q >= p:
        raise ValueError(f"q must be less than p, so that the correct action is the better one, but q={q} and p={p}")
    validate_side("correct", correct)
    transitions = []
    for side in SIDES:
        return_probability = p if side == correct else q
        transitions += [
            Transition("good", side, "good", 1.0, 1.0),
            Transition("bad", side, "good", return_probability, 0.0),
            Transition("bad", side, "bad", 1 - return_probability, 0.0),
        ]
        if fail_state:
            transitions.append(Transition("failed", side, "failed", 1.0, 0.0))
    return build_mdp(transitions, "good")
