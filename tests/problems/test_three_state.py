import numpy as np
import pytest

import robustmdp as rm
from robustmdp.problems import three_state

MEANS = [0.1, 0.0, 0.6]


@pytest.mark.parametrize("repeated", [False, True])
@pytest.mark.parametrize(("p", "radius"), [(0.5, 0.05), (0.02, 1.0), (0.5, 3.0), (1.0, 0.1), (0.0, 0.1)])
def test_three_state_values_match_closed_form(p, radius, repeated):
    horizon = 7
    worst_case_p = min(1, p + np.sqrt(radius * p * (1 - p)))
    mdp = three_state(MEANS, p, repeats=horizon - 1 if repeated else None)
    for action, mean in enumerate(MEANS):
        plan = rm.evaluate(mdp, rm.ChiSquared(radius), rm.FiniteHorizon(horizon), dict.fromkeys(mdp.states, action))
        assert plan.initial_value == pytest.approx((horizon - 1) * (worst_case_p * mean + 1 - worst_case_p))


@pytest.mark.parametrize(("repeats", "variance"), [(None, 4), (4, 16)])
def test_three_state_noise_affects_only_bandit_state(repeats, variance):
    mdp = three_state(MEANS, 0.5, repeats=repeats)
    episodes = rm.simulate(mdp, dict.fromkeys(mdp.states, 2), horizon=5, episodes=40_000, seed=0)
    bandit = episodes.states[:, 1] == mdp.states.index("s2")
    assert (episodes.returns[~bandit] == 4).all()
    assert episodes.returns[bandit].mean() == pytest.approx(4 * 0.6, abs=0.15)
    assert episodes.returns[bandit].var() == pytest.approx(variance, rel=0.05)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"means": []}, "means"),
        ({"means": [[0.1]]}, "means"),
        ({"means": [0.1, np.nan]}, r"means\[1\]"),
        ({"means": MEANS, "p": 1.5}, "p must"),
        ({"means": MEANS, "repeats": 0}, "repeats"),
    ],
)
def test_three_state_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        three_state(**arguments)
