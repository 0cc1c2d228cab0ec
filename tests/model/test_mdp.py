"""A model's start, reward range and arrival rewards."""

import io

import numpy as np
import pandas as pd
import pytest

import robustmdp as rm

P = np.array([[[0.5, 0.5], [1, 0]], [[0, 1], [0.25, 0.75]]])
R = np.array([[1.0, 0], [2, 3]])
CYCLE = {"state": [0, 1], "action": 0, "next_state": [1, 0], "probability": 1, "reward": [1, 0]}


@pytest.mark.parametrize(
    ("initial", "expected"),
    [
        (1, [0, 1]),
        (np.float32(1), [0, 1]),
        ({1: 0.3, 0: 0.7}, [0.7, 0.3]),
        (pd.Series({1: 0.3, 0: 0.7}), [0.7, 0.3]),
        ([0.2, 0.8], [0.2, 0.8]),
        ((0.2, 0.8), [0.2, 0.8]),
    ],
)
def test_initial_accepts_label_or_distribution(initial, expected):
    np.testing.assert_allclose(rm.MDP.from_arrays(P, R, initial=initial).initial, expected)


@pytest.mark.parametrize(("initial", "message"), [(2, "no state 2"), ([1], r"not \[1\]"), ({0: 0.5}, "sums to 0.5")])
def test_initial_rejects_invalid_value(initial, message):
    with pytest.raises(ValueError, match=message):
        rm.MDP.from_arrays(P, R, initial=initial)


def test_initial_is_never_guessed():
    text_labels = CYCLE | {"state": ["a", "b"], "next_state": "a"}
    for mdp in (
        rm.MDP.from_arrays(P, R),
        rm.MDP.from_action_matrices(P, R),
        rm.MDP.from_table(CYCLE),
        rm.MDP.from_table(text_labels),
        rm.Observations.from_table(CYCLE, columns={"probability": None}).estimate(),
    ):
        assert mdp.initial is None
        plan = rm.solve(mdp, rm.KL(0.1), rm.FiniteHorizon(2))
        with pytest.raises(ValueError, match="initial="):
            _ = plan.initial_value
        with pytest.raises(ValueError, match="initial="):
            rm.simulate(mdp, plan, horizon=2)


@pytest.mark.parametrize("column", ["reward", "cost"])
@pytest.mark.parametrize(("terminated", "expected"), [(False, (1, 5)), (True, (0, 5))])
def test_reward_range_is_in_units_of_table(column, terminated, expected):
    table = {"state": 0, "action": [0, 1], "next_state": 0, "probability": 1, column: [1, 5], "terminated": terminated}
    assert rm.MDP.from_table(table).reward_range == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, False),
        ({"reward": [1, 2, 0, 0]}, True),
        ({"next_state": [1, 1, 0, 0]}, True),
    ],
    ids=["linked states", "unequal rewards", "deterministic"],
)
def test_arrival_rewards_is_inferred(changes, expected):
    table = {"state": [0, 0, 1, 1], "action": 0, "next_state": [0, 1, 0, 1], "probability": 0.5, "reward": [1, 1, 0, 0]}
    mdp = rm.MDP.from_table(table | changes)
    assert mdp.arrival_rewards is expected
    assert mdp.off_support_reward_cap == (0 if expected else np.inf)


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("table", [CYCLE, rm.MDP.from_arrays(P, R).to_frame()], ids=["cycle", "linked states"])
def test_arrival_rewards_declaration_survives_conversion(table, declared, tmp_path):
    mdp = rm.MDP.from_table(table, arrival_rewards=declared)
    data = rm.sample(mdp, 100, seed=0)
    mdp.to_csv(tmp_path / "model.csv")
    data.to_csv(tmp_path / "log.csv")
    for converted in (
        rm.MDP.from_table(mdp.to_frame()),
        rm.read_csv(tmp_path / "model.csv"),
        rm.read_csv(io.StringIO(pd.DataFrame(table).to_csv()), arrival_rewards=declared),
        data.estimate(),
        rm.Observations.from_table(data.to_frame()).estimate(),
        rm.read_log(tmp_path / "log.csv").estimate(),
    ):
        assert converted.arrival_rewards is declared
    assert rm.read_csv(tmp_path / "model.csv", arrival_rewards=not declared).arrival_rewards is not declared


def test_arrival_rewards_rejects_text():
    with pytest.raises(ValueError, match="arrival_rewards must be True, False or None, not 'no'"):
        rm.MDP.from_table(CYCLE, arrival_rewards="no")
