import pytest

import robustmdp as rm
from robustmdp.problems import gambler


def test_gambler_stakes_are_limited_by_fortune_and_goal():
    expected = [(fortune, stake) for fortune in range(6) for stake in range(min(fortune, 5 - fortune) + 1)]
    assert list(gambler(5).pairs) == expected


def test_gambler_bold_play_is_optimal_with_unfavourable_coin():
    # From 3 of 4: win at once, or fall to 2 and win from there.
    plan = rm.solve(gambler(4, 0.4, initial=3), rm.KL(0), rm.FiniteHorizon(50))
    assert plan.initial_value == pytest.approx(0.4 + 0.6 * 0.4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"goal": 1}, "goal"),
        ({"goal": 10**6}, "goal=1000000"),
        ({"p_head": 2}, "p_head"),
        ({"goal_pays": "twice"}, "goal_pays"),
    ],
)
def test_gambler_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        gambler(**arguments)


def test_gambler_goal_pays_for_every_remaining_step():
    mdp = rm.problems.gambler(2, goal_pays="every step")
    assert rm.solve(mdp, rm.KL(0), rm.FiniteHorizon(5)).initial_value == pytest.approx(0.6 * 5)
