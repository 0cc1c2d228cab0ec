"""Counting a log's transitions, and estimating a model from them."""

from collections import Counter

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import robustmdp as rm

LOG = {
    "state": ["new", "new", "new", "worn"],
    "action": ["run", "run", "run", "mend"],
    "next_state": ["new", "new", "worn", "new"],
    "reward": [1, 1, 0, -2],
}


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 4, st.booleans()), min_size=1, max_size=60))
@settings(derandomize=True, deadline=None, database=None, max_examples=50)
def test_from_table_counts_match_counter(lines):
    names = ["state", "action", "next_state", "reward", "terminated"]
    data = rm.Observations.from_table(pd.DataFrame(lines, columns=names))
    frame = data.to_frame().assign(terminated=data.seen.terminated)
    assert dict(zip(frame[names].itertuples(index=False), frame["count"], strict=True)) == Counter(lines)


def test_estimate_rejects_or_drops_pair_without_data():
    data = rm.Observations.from_table(LOG)
    assert data.counts.tolist() == [3, 0, 0, 1]
    assert "2 pairs without data" in repr(data)
    with pytest.raises(ValueError, match="2 of 4 pairs have no data, the first being state 'new', action 'mend'"):
        data.estimate()
    limited = rm.Observations.from_table(LOG, actions={"new": "run", "worn": ["mend"]})
    for model in (data.estimate(drop_unseen=True), limited.estimate()):
        assert model.pairs == (("new", "run"), ("worn", "mend"))
        assert model.outcomes.probability.tolist() == [2 / 3, 1 / 3, 1]


def test_estimate_rejects_reachable_state_without_data():
    with pytest.raises(ValueError, match="'worn' has no actions"):
        rm.Observations.from_table(pd.DataFrame(LOG)[:3]).estimate(drop_unseen=True)
    with pytest.raises(ValueError, match="start state 'boxed' has no data"):
        rm.Observations.from_table(LOG, states=["boxed", "new", "worn"], initial="boxed").estimate(drop_unseen=True)


def test_from_table_adds_declared_states_and_actions():
    data = rm.Observations.from_table(LOG, states=["worn", "new", "lost", "sold"], actions="sell", terminal="sold")
    assert data.states == ("worn", "new", "lost", "sold")
    assert data.pairs == tuple((s, a) for s in ("worn", "new", "lost") for a in ("sell", "run", "mend"))


def test_from_table_does_not_infer_terminal_state():
    log = {"state": "a", "action": "go", "next_state": ["a", "end"], "reward": 1, "terminated": [False, True]}
    data = rm.Observations.from_table(log, initial="a")
    assert data.pairs == (("a", "go"), ("end", "go"))
    assert rm.Observations.from_table(log, terminal="end").pairs == (("a", "go"),)
    assert data.estimate().pairs == (("a", "go"),)
    assert rm.solve(data.estimate(), rm.KL(0), rm.FiniteHorizon(3)).initial_value == 1 + 0.5 + 0.25


def test_estimate_requires_data_where_episode_continues():
    log = {"state": ["a", "a"], "action": "go", "next_state": "end", "reward": 1, "terminated": [False, True]}
    with pytest.raises(ValueError, match="1 of 2 pairs have no data, the first being state 'end'"):
        rm.Observations.from_table(log).estimate()


def test_from_table_sets_closed_and_may_end():
    def read_flags(table=LOG, **declared):
        data = rm.Observations.from_table(table, **declared)
        return data.closed, data.may_end

    assert read_flags() == (False, True)
    assert read_flags(states=["new", "worn"]) == (True, False)
    assert read_flags(LOG | {"terminated": False}, states=["new", "worn"]) == (True, True)


@pytest.mark.parametrize(
    ("changes", "declared", "message"),
    [
        ({"count": [1, 2, -1, 1]}, {}, "data row 3.*whole number"),
        ({}, {"states": ["new", "wron"]}, "data row 4.*'worn' is not among the states declared"),
        ({}, {"actions": {"worn": ["run"]}}, "data row 4.*'mend' is not among those declared"),
        ({}, {"actions": {"wron": ["run"]}}, "no state 'wron'"),
        ({}, {"terminal": "wron"}, "no state 'wron'"),
    ],
)
def test_from_table_rejects_invalid_arguments(changes, declared, message):
    with pytest.raises(ValueError, match=message):
        rm.Observations.from_table(LOG | changes, **declared)
