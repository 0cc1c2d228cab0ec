import pytest

import robustmdp as rm
from robustmdp.problems import frozen_lake


def test_frozen_lake_starts_uniformly_on_start_cells():
    assert frozen_lake(["SFS", "HFG"]).initial.tolist() == [0.5, 0, 0.5, 0, 0, 0]


@pytest.mark.parametrize(("goal_pays", "expected"), [("once", 1), ("every step", 5)])
def test_frozen_lake_without_slipping_follows_shortest_path(goal_pays, expected):
    # The shortest path on the 4 × 4 map has six moves.
    mdp = frozen_lake(4, 1, goal_pays=goal_pays)
    assert rm.solve(mdp, rm.KL(0), rm.FiniteHorizon(5)).initial_value == 0
    assert rm.solve(mdp, rm.KL(0), rm.FiniteHorizon(10)).initial_value == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"size": 1}, "size"),
        ({"size": ["SF", "G"]}, "equally long"),
        ({"size": ["FG"]}, "at least one S"),
        ({"size": ["SX"]}, "SX"),
        ({"success": 2}, "success"),
    ],
)
def test_frozen_lake_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        frozen_lake(**arguments)
