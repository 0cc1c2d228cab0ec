import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import rel_entr

import robustmdp as rm
from robustmdp.problems import corridor


@pytest.mark.parametrize("correct", ["left", "right"])
@pytest.mark.parametrize("ball", [rm.ChiSquared(1 / 0.4 - 1), rm.KL(-np.log(0.4))])
@pytest.mark.parametrize("length", [1, 2, 30])
def test_corridor_robust_value_depends_only_on_fork_action(length, ball, correct):
    mdp = corridor(length, 0.4, correct=correct)
    criterion = rm.FiniteHorizon(2 * length + 1)
    assert rm.solve(mdp, ball, criterion).action("fork", step=length) == correct
    for side in ("left", "right"):
        value = rm.evaluate(mdp, ball, criterion, dict.fromkeys(mdp.states, side)).initial_value
        assert value == pytest.approx(length * (side == correct), abs=1e-9)


def test_corridor_variants_differ_only_at_fork():
    left, right = (corridor(3, correct=side).to_frame() for side in ("left", "right"))
    differences = left.compare(right)
    assert set(differences.columns.get_level_values(0)) == {"next_state"}
    assert set(left.state[differences.index]) == {"fork"}


@pytest.mark.parametrize("p", [1e-2, 1e-6, 1e-40])
def test_corridor_keeps_large_gap_under_kl_for_tiny_p(p):
    mdp = corridor(2, p)
    ball = rm.KL(0.5)
    criterion = rm.FiniteHorizon(5)
    worst_case_p = brentq(lambda q: rel_entr(q, p) + rel_entr(1 - q, 1 - p) - 0.5, p, 1)
    best, worst = (
        rm.evaluate(mdp, ball, criterion, dict.fromkeys(mdp.states, side)).initial_value for side in ("left", "right")
    )
    assert best - worst == pytest.approx(2 * worst_case_p**2, rel=1e-6)
    assert worst_case_p >= 0.5 / np.log(1 / p)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"length": 0}, "length"), ({"length": 10**9}, "GB"), ({"length": 2, "correct": "up"}, "correct")],
)
def test_corridor_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        corridor(**arguments)
