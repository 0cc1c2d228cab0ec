"""Building models from tables."""

import datetime

import numpy as np
import pandas as pd
import pytest

import robustmdp as rm

TABLE = {
    "state": ["new", "new", "worn"],
    "action": ["run", "run", "sell"],
    "next_state": ["new", "worn", "sold"],
    "probability": [0.75, 0.25, 1],
    "cost": [0, 4, -2],
}


def test_from_table_costs_are_raised_by_adversary():
    mdp = rm.MDP.from_table(TABLE, initial="new", terminal="sold")
    # The adversary moves 0.1 to the worn machine: 0.35 × (4 - 2) + 0.65 × (0.35 × 4).
    assert rm.solve(mdp, rm.L1(0.2), rm.FiniteHorizon(2)).initial_value == pytest.approx(1.61)


def test_from_table_renormalizes_only_rounding_error():
    def build_model(third):
        return rm.MDP.from_table({"state": 0, "action": 0, "next_state": 0, "probability": third, "reward": [1, 2, 3]})

    assert build_model(0.333333).outcomes.probability == pytest.approx([1 / 3] * 3, abs=1e-15)
    with pytest.raises(ValueError, match="sum to 0.999,"):
        build_model(0.333)


def test_from_table_declared_lines_set_label_order_and_initial():
    declared = pd.DataFrame({"state": ["sold", "worn", None], "action": [None, None, "sell"], "declared": True})
    table = pd.concat([declared.assign(initial=[0.5, 0.5, None]), pd.DataFrame(TABLE)])
    mdp = rm.MDP.from_table(table, terminal="sold")
    assert (mdp.states, mdp.actions, mdp.initial.tolist()) == (("sold", "worn", "new"), ("sell", "run"), [0.5, 0.5, 0])
    with pytest.raises(ValueError, match=r"data row 6 \(state 'worn', action 'sell'\): next_state 'sold' has no rows"):
        rm.MDP.from_table(table)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"probability": [0.75, 0.3, 1]}, r"data row 1 \(state 'new', action 'run'\).*sum to 1.05"),
        ({"probability": [75, 25, 100]}, "percentages"),
        ({"probability": [1.25, -0.25, 1]}, "data row 2.*'-0.25' is negative"),
        ({"cost": [0, 4, np.nan]}, "data row 3.*cost is missing"),
        ({"cost": [0, "four", 2]}, "data row 2.*'four' is not a finite number"),
        ({"cost": pd.to_timedelta([0, 4, 2], unit="h")}, "column cost holds values of type timedelta64"),
        ({"cost": pd.to_timedelta([0, 4, 2], unit="h").astype("category")}, "type timedelta64"),
        ({"cost": [0, np.timedelta64(4, "ns"), "2"]}, "type timedelta64"),
        ({"cost": [0, datetime.timedelta(4), 2]}, "type timedelta"),
        ({"cost": pd.date_range("2020", periods=3)}, "type datetime64"),
        ({"cost": pd.date_range("2020", periods=3, tz="UTC")}, "type Timestamp"),
        ({"cost": [0, 4j, 2]}, "type complex"),
        ({"state": [[0], [0], [1]]}, "state must hold numbers, text or tuples"),
        ({"arrival_rewards": [True, None, False]}, "data row 3.*contradicts"),
        ({"reward": 0}, "both a reward and a cost"),
        ({"state": ["new", None, "worn"]}, "data row 2.*state is missing"),
        ({"terminated": ["no", "maybe", "yes"]}, "data row 2.*neither true nor false"),
        ({"terminal": False}, "column 'terminal' may mark"),
        ({"step": [0, 0.5, 0]}, "data row 2.*whole number"),
        ({"step": [1, 1, 2]}, "data row 1.*steps count from 0"),
        ({"step": [0, 0, 10**12]}, "above the limit"),
        ({"initial": [0.5, 0.25, 0.5]}, "data row 2.*differs"),
        ({"initial": [0.5, None, 0.25]}, "initial sums to 0.75"),
        ({"declared": [False, True, False]}, "data row 2.*declared line"),
    ],
)
def test_from_table_rejects_invalid_column(changes, message):
    with pytest.raises(ValueError, match=message):
        rm.MDP.from_table(TABLE | changes, terminal="sold")
