"""The grid search that all experiments share."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import robustmdp as rm
from experiments._tuning import expand_grid, run_sweep, select_best, tune


@pytest.mark.parametrize(
    ("minimum", "expected_point", "expected_at_edge"),
    [
        ((2, 20), {"x": 2, "y": 20}, False),
        ((0, 20), {"x": 1, "y": 20}, True),
        ((2, 99), {"x": 2, "y": 30}, True),
    ],
)
def test_tune_finds_nearest_point_and_reports_edge(minimum, expected_point, expected_at_edge, capsys):
    def compute_losses(x, y):
        return (x - minimum[0]) ** 2 + (y - minimum[1]) ** 2 + np.array([-1, 1]) * x

    result = tune("quadratic", compute_losses, {"x": [3, 1, 2], "y": [10, 20, 30]})
    assert result.best_point == expected_point
    assert result.is_at_edge == expected_at_edge
    assert len(result.losses) == 9
    assert ("quadratic: the best point is at the edge" in capsys.readouterr().out) == expected_at_edge


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.data())
def test_select_best_matches_plain_loop(data):
    """Each method has its own grid, and the losses take few values, so that ties are common."""
    records = []
    expected = {}
    for method in ("a", "b"):
        widths = data.draw(st.lists(st.integers(1, 9), min_size=1, max_size=5, unique=True))
        totals = dict.fromkeys(widths, 0)
        for _, width in itertools.product(range(2), widths):
            regret = data.draw(st.integers(0, 2))
            totals[width] += regret
            records.append({"method": method, "width": width, "regret": regret})
        best_total, best_width = min((total, width) for width, total in totals.items())
        is_at_edge = best_width in (min(widths), max(widths))
        expected[method] = {"width": best_width, "regret": best_total / 2, "is_at_edge": is_at_edge}
    assert select_best(pd.DataFrame(records), ["width"], "regret", by=["method"]).to_dict("index") == expected


@pytest.mark.usefixtures("in_memory_sweeps")
def test_run_sweep_labels_each_run_with_its_point():
    mdp = rm.problems.river_swim(3)
    ball = rm.KL(0.1)
    points = expand_grid({"scale": [0.01, 1.0], "pooled": [False, True]})
    runs = run_sweep("test", {"river": (mdp, ball, 6)}, rm.ORBIT, points, episodes=30, seeds=[5], checkpoints=[30])
    assert runs.regret.nunique() == len(runs) == 4
    for record in runs.itertuples():
        learner = rm.ORBIT(scale=record.scale, pooled=record.pooled)
        assert record.regret == rm.learn(mdp, ball, learner, horizon=6, episodes=30, seed=5).regret[-1]
