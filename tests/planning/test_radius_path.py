"""`solve_radii`, against separate solves and a closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import robustmdp as rm
from tests.reference.models import for_each_ball, for_each_nature, transform_rewards

MDP = rm.problems.random_sparse(12, 3, 4, seed=0, transition_rewards=True)


@for_each_ball
@for_each_nature
@pytest.mark.parametrize("criterion", [rm.FiniteHorizon(5), rm.Discounted(0.95), rm.AverageReward()], ids=repr)
def test_solve_radii_matches_separate_solves_in_given_order(criterion, nature, ball):
    radii = [0.2, 0, 1e-12, 0.05, 0.2, 0.1]
    path = rm.solve_radii(MDP, ball, criterion, radii, nature=nature)
    assert path.radii.tolist() == radii
    for radius, plan in zip(radii, path, strict=True):
        expected = rm.solve(MDP, ball.with_radius(radius), criterion, nature=nature)
        assert plan.ball == expected.ball
        tolerance = plan.error_bound + expected.error_bound
        assert plan.initial_value == pytest.approx(expected.initial_value, abs=tolerance)


@pytest.mark.parametrize("column", ["reward", "cost"])
def test_solve_radii_takes_fewer_iterations_than_separate_solves(column):
    mdp = transform_rewards(MDP, 1, column=column)
    criterion = rm.Discounted(0.99)
    path = rm.solve_radii(mdp, rm.KL(0), criterion, np.linspace(0.01, 0.2, 40))
    cold_iteration_count = sum(rm.solve(mdp, plan.ball, criterion).iteration_count for plan in path)
    assert sum(plan.iteration_count for plan in path) < cold_iteration_count


def test_solve_radii_applies_tolerance_to_each_plan():
    path = rm.solve_radii(MDP, rm.KL(0), rm.Discounted(0.9), iter([0, 0.1, 0.2]), tolerance=1e-12)
    assert len(path) == 3
    assert max(plan.error_bound for plan in path) <= 1e-12


def test_radius_path_tabulates_closed_form_gains():
    path = rm.solve_radii(rm.problems.two_state(0.5), rm.L1(0), rm.AverageReward(), [0.4, 0, 0.2])
    frame = path.to_frame()
    assert list(frame) == ["radius", "state", "action", "bias", "gain"]
    assert frame.radius.tolist() == [0.4, 0.4, 0, 0, 0.2, 0.2]
    assert_allclose(frame.gain, 0.5 - frame.radius / 2, atol=1e-7)
    assert repr(path) == "RadiusPath(L1, AverageReward(), 3 radii from 0 to 0.4)"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"radii": []}, "radii must be a list"),
        ({"radii": 0.1}, "radii must be a list"),
        ({"radii": [[0.1]]}, "radii must be a list"),
        ({"radii": [0.1, np.nan]}, "radii"),
        ({"radii": [0.1, -1]}, "negative"),
        ({"ball": rm.KL}, "ball must be a Ball"),
        ({"criterion": 0.9}, "criterion"),
    ],
)
def test_solve_radii_rejects_invalid_arguments(arguments, message):
    defaults = {"ball": rm.KL(0), "criterion": rm.Discounted(0.9), "radii": [0, 0.1]}
    with pytest.raises(ValueError, match=message):
        rm.solve_radii(MDP, **defaults | arguments)
