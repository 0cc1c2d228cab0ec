import pytest

import robustmdp as rm
from robustmdp.problems import support_shift


@pytest.mark.parametrize("correct", ["left", "right"])
@pytest.mark.parametrize("fail_state", [False, True])
def test_support_shift_value_matches_closed_form(correct, fail_state):
    mdp = support_shift(0.8, 0.3, correct=correct, fail_state=fail_state)
    shift = 0.25
    for side in ("left", "right"):
        plan = rm.evaluate(mdp, rm.L1(2 * shift, support="all"), rm.FiniteHorizon(3), dict.fromkeys(mdp.states, side))
        after_shift = 0 if fail_state else (0.8 if side == correct else 0.3) - shift
        assert plan.initial_value == pytest.approx(1 + (1 - shift) * (2 - shift) + shift * after_shift)


@pytest.mark.parametrize(
    ("arguments", "message"), [({"p": 0.3, "q": 0.3}, "less than p"), ({"correct": "up"}, "correct")]
)
def test_support_shift_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        support_shift(**arguments)
