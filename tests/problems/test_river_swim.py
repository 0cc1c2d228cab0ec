import numpy as np
import pytest

import robustmdp as rm
from robustmdp.problems import river_swim


def test_river_swim_matches_explicit_arrays():
    drift = [[1, 0, 0], [1, 0, 0], [0, 1, 0]]
    swim = [[0.7, 0.3, 0], [0.1, 0.6, 0.3], [0, 0.1, 0.9]]
    explicit = rm.MDP.from_arrays(np.stack([drift, swim], axis=1), [[0.02, 0], [0, 0], [0, 1]])
    river = river_swim(3, 0.3, 0.1, bank=0.02)
    for actual, expected in zip(river.outcomes, explicit.outcomes, strict=True):
        np.testing.assert_allclose(actual, expected)
    assert list(river.actions) == ["drift", "swim"]
    assert river.initial.tolist() == [1, 0, 0]


def test_river_swim_deterministic_value_matches_closed_form():
    plan = rm.solve(river_swim(5, 1, 0), rm.KL(2), rm.FiniteHorizon(20))
    assert (plan.initial_value, plan.action(0, step=0)) == (16, "swim")


def test_river_swim_large_radius_selects_drift():
    plan = rm.solve(river_swim(), rm.L1(0.7), rm.FiniteHorizon(20))
    assert plan.initial_value == pytest.approx(20 * 0.005)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"length": 1}, "length"), ({"forward": 0.7, "backward": 0.4}, "sum to at most 1"), ({"bank": -1}, "bank")],
)
def test_river_swim_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        river_swim(**arguments)
