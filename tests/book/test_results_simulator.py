"""The stored results of the simulator chapter come from today's code."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import robustmdp as rm
from experiments import _rvi_q_learning, simulator
from support import load_result


def load_curve(study, case, method):
    table = load_result("simulator", "errors")
    return table[(table.study == study) & (table.case == case) & (table.method == method)]


@pytest.mark.parametrize("curve", simulator.CURVES, ids=lambda curve: f"{curve.study}, {curve.case}")
def test_measure_errors_matches_stored_first_seed(curve):
    # The errors are differences of solves, each of which is exact only to its tolerance.
    tolerance = 10 * simulator.EXACT_TOLERANCE * (max(curve.x) if curve.study == "horizon" else 1)
    for method, errors in simulator.measure_errors(curve, [0]).items():
        points = load_curve(curve.study, curve.case, method)
        assert_allclose(points.x, curve.x, rtol=1e-5)
        assert_allclose(errors[0], points["first"], rtol=1e-4, atol=tolerance)


def test_q_learning_with_tuned_settings_matches_stored_errors():
    best = load_result("simulator", "tuning").sort_values("error").iloc[0]
    errors = simulator.measure_q_learning_errors(simulator.TABLE_DRAWS[:4], delay=best.delay, stop=best.stop, seed=0)
    assert_allclose(errors.mean(axis=0), load_curve("table 2", "two states", "Q-learning")["mean"][:4], rtol=1e-4)


def test_estimate_worst_case_is_unbiased():
    rng = np.random.default_rng(0)
    run_count = 100_000
    stop = 0.6
    ball = rm.KL(0.1)
    values = np.tile([0.0, 1.0], (run_count, 1))
    levels = rng.geometric(stop, run_count) - 1
    estimates = _rvi_q_learning.estimate_worst_case(np.array([[[0.3, 0.7]]]), ball, values, levels, stop, rng)
    assert estimates.mean() == pytest.approx(ball.worst_case([0.3, 0.7], [0, 1]).value, abs=0.01)
