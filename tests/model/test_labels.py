"""Ordering and matching of labels."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import robustmdp as rm
from robustmdp.model import Labels

INTEGER_SPELLINGS = [int, float, np.int64, np.float64, str, "{:.1f}".format, "{:.9e}".format, "{:.9E}".format]
GRID = {"state": [(0, 1), (1, 1)], "action": [(1, 0), (0, 0)], "next_state": [(1, 1), (2, 1)], "reward": 1}


@given(st.lists(st.tuples(st.integers(-(10**9), 10**9), st.sampled_from(INTEGER_SPELLINGS)), min_size=1))
@settings(derandomize=True, deadline=None, database=None)
def test_labels_match_every_spelling_of_integer(items):
    integers = [integer for integer, _ in items]
    values = [spell(integer) for integer, spell in items]
    labels = Labels.from_values(values)
    assert labels == tuple(sorted(set(integers)))
    assert labels.take(labels.find(values)).tolist() == integers
    among_text = Labels.from_values([*values, "end"])
    assert among_text.find(integers).tolist() == [list(dict.fromkeys(integers)).index(item) for item in integers]


@given(st.lists(st.text("ab(),'[1 \\", max_size=6), unique=True))
@settings(derandomize=True, deadline=None, database=None)
def test_labels_find_any_text(values):
    labels = Labels.from_values(["text", *values])
    assert labels.find(labels).tolist() == list(range(len(labels)))
    assert (labels.find_indices(values) > 0).all()


@pytest.mark.parametrize(
    "values",
    [["7", "007"], ["1.10", "1.1"], ["2.0", "1.5"], ["12e4", "120000", "0e12", "0e34", "beef"], ["(a)", "(1)", "1"]],
)
def test_labels_keep_distinct_text_in_order(values):
    assert Labels.from_values(values) == tuple(values)


def test_labels_match_every_spelling_of_tuple():
    values = [
        (np.int64(0), np.str_("a"), (np.True_, np.float32(0.1))),
        (0.0, "a", (True, 0.1)),
        '(0,"a",(True,0.1))',
        "(np.int64(0), np.str_('a'), (np.True_, np.float32(0.1)))",
    ]
    labels = Labels.from_values(values)
    assert labels == ("(0, 'a', (True, 0.1))",)
    assert [labels.index(value) for value in values] == [0] * len(values)
    assert (1, "a") not in labels


@pytest.mark.parametrize("terminal", [(2, 1), [(2, 1)], ((2, 1),), {(np.int8(2), 1)}])
@pytest.mark.parametrize("initial", [(0, 1), {(0, 1): 1}, tuple(np.arange(2))])
def test_mdp_accepts_tuple_labels(initial, terminal):
    mdp = rm.MDP.from_table(GRID | {"probability": 1}, initial=initial, terminal=terminal)
    plan = rm.solve(mdp, rm.KL(0), rm.FiniteHorizon(5))
    assert plan.initial_value == 2
    assert plan.action((np.int64(0), 1)) == "(1, 0)"


def test_mdp_rejects_unknown_tuple_label():
    with pytest.raises(ValueError, match=r"no state \(1, 0, 0\)"):
        rm.MDP.from_table(GRID | {"probability": 1}, initial=(1, 0, 0), terminal=(2, 1))


def test_observations_accept_tuple_labels():
    states = ((0, 1), (1, 1), (2, 1))
    data = rm.Observations.from_table(GRID, states=states, terminal=(2, 1), actions={(0, 1): (1, 0), (1, 1): [(0, 0)]})
    assert data.pairs == (("(0, 1)", "(1, 0)"), ("(1, 1)", "(0, 0)"))
    assert rm.Observations.from_table(GRID, actions=(5, 5)).actions == ("(5, 5)", "(1, 0)", "(0, 0)")


def test_terminal_tuple_lists_integer_labels():
    table = {"state": 0, "action": 0, "next_state": [1, 2], "probability": 0.5, "reward": 1}
    assert rm.MDP.from_table(table, terminal=(1, 2)).outcomes.terminated.all()
