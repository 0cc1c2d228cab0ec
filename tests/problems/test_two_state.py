import math

import pytest

import robustmdp as rm
from robustmdp.problems import two_state


@pytest.mark.parametrize(("p", "radius"), [(0.1, 0.0), (0.1, 0.01), (0.4, 0.3), (0.9, 0.05)])
def test_two_state_gain_matches_closed_form(p, radius):
    shift = math.sqrt(radius * p * (1 - p))
    plan = rm.solve(two_state(p), rm.ChiSquared(radius), rm.AverageReward())
    assert plan.gain == pytest.approx((p - shift) / (2 * p), abs=2e-7)


def test_two_state_actions_are_equivalent():
    table = two_state(0.2).to_frame()
    first, second = (table[table.action == action].drop(columns="action").to_numpy() for action in (0, 1))
    assert first.tolist() == second.tolist() == [[0, 0, 0.8, 1], [0, 1, 0.2, 1], [1, 0, 0.2, 0], [1, 1, 0.8, 0]]


@pytest.mark.parametrize(("arguments", "message"), [({"p": 1.5}, "p must be"), ({"p": -0.1}, "p must be")])
def test_two_state_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        two_state(**arguments)
