"""Column names, their synonyms and unknown columns. Frames and files must follow the same rules."""

import io

import numpy as np
import pandas as pd
import pytest

import robustmdp as rm

LOG = {"state": [0, 0, 0], "action": 0, "next_state": 0, "reward": [1, 2, 3]}
MODEL = LOG | {"probability": [0.25, 0.25, 0.5]}
LAST = [False, False, True]


@pytest.fixture(params=["dict", "frame", "file"])
def read_table(request):
    def read_table(table, kind=rm.Observations, **options):
        if request.param == "file":
            read_file = rm.read_csv if kind is rm.MDP else rm.read_log
            return read_file(io.StringIO(pd.DataFrame(table).to_csv(index=False)), **options)
        return kind.from_table(table if request.param == "dict" else pd.DataFrame(table), **options)

    return read_table


@pytest.mark.parametrize("name", ["Terminated", " TERMINATED", "terminals", "terminations", "termination"])
def test_termination_synonym_is_read(name, read_table):
    assert read_table(LOG | {name: LAST}).seen.terminated.tolist() == LAST
    assert read_table(MODEL | {name: [0.0, 0.0, 1.0]}, rm.MDP).outcomes.terminated.tolist() == LAST


@pytest.mark.parametrize("name", ["truncated", "truncations", "timeouts", "TimeLimit.truncated"])
def test_truncation_is_not_termination(name, read_table):
    assert not read_table(LOG | {name: LAST}).seen.terminated.any()
    data = read_table(LOG | {name: [False, True, True], "terminals": LAST})
    assert data.seen.terminated.tolist() == LAST


@pytest.mark.parametrize("name", ["Count", "counts"])
def test_count_synonym_is_read(name, read_table):
    assert read_table(LOG | {name: [97, 2, 1]}).estimate().mean_reward == pytest.approx([1.04])


@pytest.mark.parametrize(
    "names",
    [
        ("observations", "actions", "next_observations", "rewards"),
        ("observation", "action", "next_observation", "reward"),
        ("obs", "Action", "next_obs", "Reward"),
    ],
)
def test_label_synonyms_are_read(names, read_table):
    data = read_table(dict(zip(names, (["a"], ["go"], ["b"], [2]), strict=True)))
    assert data.to_frame().to_numpy().tolist() == [["a", "go", "b", 1, 2]]


def test_synonym_beside_its_column_is_ignored(read_table):
    assert read_table(LOG | {"observation": [5, 6, 7], "t": [0, 1, 2], "timestamp": [7, 8, 9]}).states == (0,)


def test_from_table_accepts_two_dimensional_arrays():
    cells = np.array([[0, 1], [1, 1]], dtype=np.float32)
    log = {"observations": cells, "actions": np.zeros((2, 1)), "next_observations": cells[::-1], "rewards": [1, 2]}
    data = rm.Observations.from_table(log | {"infos": np.zeros((2, 2, 2))}, columns={"infos": None})
    assert data.pairs == (("(0, 1)", 0), ("(1, 1)", 0))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("done", [False] * 3),
        ("Dones", [0, 0, 1]),
        ("terminal", LAST),
        ("is_last", LAST),
        ("gameOver", [1, 1, 1]),
        ("ended", ["", "", "x"]),
        ("discounts", [0.99, 0.99, 0]),
        ("crashed", [0, 0, 1]),
        ("fertig", ["no", "no", "yes"]),
        ("closed", LAST),
    ],
)
def test_possible_termination_flag_must_be_mapped_or_dropped(name, cells, read_table):
    for kind, table in ((rm.Observations, LOG), (rm.MDP, MODEL)):
        with pytest.raises(ValueError, match=f"columns={{'{name}': 'terminated'}}"):
            read_table(table | {name: cells}, kind)
    assert not read_table(LOG | {name: cells}, columns={name: None}).seen.terminated.any()
    assert read_table(LOG | {name: LAST}, columns={name: "terminated"}).seen.terminated.tolist() == LAST
    assert read_table(LOG | {name: cells, "terminated": LAST}).seen.terminated.tolist() == LAST


@pytest.mark.parametrize("name", ["weight", "sample_weight", "Freq", "n", "n_obs", "visitCount", "size"])
def test_possible_weight_must_be_mapped_or_dropped(name, read_table):
    log = LOG | {name: [5, 3, 2]}
    with pytest.raises(ValueError, match=f"columns={{'{name}': 'count'}}"):
        read_table(log)
    assert read_table(log, columns={name: "count"}).counts.tolist() == [10]
    assert read_table(log, columns={name: None}).counts.tolist() == [3]


def test_other_unknown_columns_are_ignored(read_table):
    others = {
        "notes": ["", "checked", ""],
        "country": "FR",
        "end_date": ["2020-01-01", "2020-01-02", "2020-01-03"],
        "patient_id": [0, 0, 1],
        "batch": 1,
        "infos": [{}, {}, {"prob": 1}],
    }
    assert read_table(LOG | others).to_frame().equals(read_table(LOG).to_frame())


@pytest.mark.parametrize(
    ("changes", "columns", "message"),
    [
        ({"Reward": 0}, None, "two columns named reward: 'reward' and 'Reward'"),
        ({"terminated": LAST, "terminals": True}, None, "two columns named terminated"),
        ({"probability": 0.5}, None, "seems to be a model"),
        ({"x": LAST}, {"x": "termnated"}, r"columns\['x'\] must be None or one of"),
        ({}, {"x": None}, "no column 'x'"),
    ],
)
def test_column_names_are_validated(changes, columns, message, read_table):
    with pytest.raises(ValueError, match=message):
        read_table(LOG | changes, columns=columns)


def test_columns_separates_names_that_differ_in_case(read_table):
    assert read_table(LOG | {"Reward": 0}, columns={"Reward": None}).seen.reward.tolist() == [1, 2, 3]


@pytest.mark.parametrize("name", ["len", "total", "cases"])
def test_aggregate_column_is_not_ignored(name, read_table):
    with pytest.raises(ValueError, match=f"{name!r} may hold weights"):
        read_table(LOG | {name: [97, 2, 1]})


def test_flags_may_be_written_as_t_and_f(read_table):
    assert read_table(LOG | {"terminated": ["f", "F", "t"]}).seen.terminated.tolist() == LAST
    with pytest.raises(ValueError, match="'flag' may mark the ends"):
        read_table(LOG | {"flag": ["F", "F", "T"]})


@pytest.mark.parametrize(
    "times",
    [
        ["2020-01-10", "2020-01-09"],
        ["10", "9"],
        pd.to_datetime(["2020-01-10", "2020-01-09"]).date,
        pd.PeriodIndex(["2020-02", "2020-01"], freq="M"),
    ],
)
def test_time_orders_episode_that_is_listed_newest_first(times, read_table):
    log = {"episode": 1, "time": times, "state": [1, 0], "action": 0, "next_state": [0, 1], "reward": 1}
    assert read_table(log).initial.tolist() == [1, 0]


def test_named_index_levels_are_columns():
    log = pd.DataFrame(LOG | {"terminated": LAST, "episode": 1})
    data = rm.Observations.from_table(log.set_index(["episode", "terminated"]))
    assert data.seen.terminated.tolist() == LAST
    assert data.initial.tolist() == [1]
    assert rm.Observations.from_table(log.set_index("state", drop=False)).counts.tolist() == [3]
    assert rm.Observations.from_table(log.assign(reward=0).value_counts()).seen.probability.tolist() == [2, 1]


def test_columns_of_unequal_size_are_named():
    episode = {"observations": np.arange(3), "actions": np.zeros(2), "rewards": np.ones(2)}
    with pytest.raises(ValueError, match=r"observations \(3,\), actions \(2,\).*observations\[1:\] as next_state"):
        rm.Observations.from_table(episode)
