"""A radius for each state-action pair, by position or by label."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import robustmdp as rm
from tests.balls.catalogue import FAMILIES, P, V, sample_dense_mdp

MDP = sample_dense_mdp(seed=0, state_count=3, action_count=3)
RADII = np.linspace(0, 0.8, 9)
RADII_BY_PAIR = dict(reversed(list(zip(MDP.pairs, RADII, strict=True))))
SERIES = pd.Series(RADII_BY_PAIR)
CRITERION = rm.FiniteHorizon(3)


def compute_q_values(ball, mdp=MDP):
    return rm.solve(mdp, ball, CRITERION).q_values


@pytest.mark.parametrize(
    "radius",
    [
        RADII_BY_PAIR,
        SERIES,
        SERIES.convert_dtypes(),
        SERIES.rename_axis(["state", "action"]).swaplevel(),
        {(float(state), str(action)): radius for (state, action), radius in RADII_BY_PAIR.items()},
        pd.Series(RADII),
    ],
    ids=["mapping", "Series", "nullable Series", "named levels", "other label types", "default index"],
)
@pytest.mark.parametrize("name", ["L1 off support", "k=3", "f=KL"])
def test_solve_aligns_radius_by_label(name, radius):
    build_ball = FAMILIES[name].build_ball
    np.testing.assert_array_equal(compute_q_values(build_ball(radius)), compute_q_values(build_ball(RADII)))


@settings(derandomize=True, deadline=None, database=None, max_examples=25)
@given(order=st.permutations(range(len(RADII))))
def test_labelled_radius_is_independent_of_key_order(order):
    ball = rm.KL(SERIES.iloc[order])
    np.testing.assert_array_equal(ball.align_radius(MDP).radius, RADII)
    assert ball == rm.KL(RADII_BY_PAIR)
    assert hash(ball) == hash(rm.KL(RADII_BY_PAIR))


def test_labelled_radius_accepts_tuple_states():
    states = [(0, 1), (0, 1), (0, 0), (0, 0)]
    columns = {"state": states, "action": "go", "next_state": states, "probability": 0.5, "reward": [0, 1, 0, 1]}
    mdp = rm.MDP.from_table(pd.DataFrame(columns))
    ball = rm.L1({((0, 0), "go"): 0.2, ((0, 1), "go"): 0.6})
    np.testing.assert_allclose(rm.solve(mdp, ball, rm.FiniteHorizon(1)).values[0], [0.2, 0.4])


def test_labelled_radius_accepts_step_dependent_pairs():
    mdp = rm.MDP.from_arrays(np.full((3, 2, 1, 2), 0.5), np.zeros((3, 2, 1)))
    radii = {(step, state, 0): step + state / 2 for state in (1, 0) for step in (2, 0, 1)}
    np.testing.assert_array_equal(rm.KL(radii).align_radius(mdp).radius, np.arange(6) / 2)


def test_learn_aligns_radius_by_label():
    actual, expected = (rm.learn(MDP, rm.KL(radius), horizon=3, episodes=20, seed=0).gaps for radius in (SERIES, RADII))
    assert expected.any()
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("possible", [None, MDP], ids=["data alone", "possible moves"])
def test_certify_aligns_radius_by_label(possible):
    data = rm.sample(MDP, 1000, seed=0)
    actual, expected = (
        rm.certify(data, rm.KL(radius), CRITERION, reward_range=(0, 1), possible=possible).lower
        for radius in (SERIES, RADII)
    )
    np.testing.assert_array_equal(actual, expected)


def test_labelled_radius_keeps_labels_in_copies_and_arithmetic():
    ball = rm.CressieRead(RADII_BY_PAIR, 3)
    expected = rm.CressieRead(RADII, 3)
    for duplicate in (pickle.loads(pickle.dumps(ball)), copy.deepcopy(ball), replace(ball)):
        assert duplicate == ball
        assert duplicate.align_radius(MDP) == expected
    assert replace(ball, k=2).align_radius(MDP) == rm.CressieRead(RADII, 2)
    assert ball.with_radius(2 * ball.radius).align_radius(MDP) == rm.CressieRead(2 * RADII, 3)
    assert repr(ball) == "CressieRead(<9 radii>, k=3.0)"


def test_labelled_radius_compares_labels():
    assert rm.KL(SERIES) != rm.KL(SERIES.to_numpy())
    assert rm.KL(SERIES) != rm.KL(SERIES.set_axis(SERIES.index[::-1]))


def test_labelled_radius_is_copied_and_read_only():
    series = SERIES.copy()
    ball = rm.KL(series)
    series.iloc[:] = 9
    with pytest.raises(ValueError, match="read-only"):
        ball.radius.iloc[0] = 9
    assert ball == rm.KL(SERIES)


def test_worst_case_rejects_labelled_radius():
    with pytest.raises(ValueError, match="labelled by state-action pair"):
        rm.KL(SERIES).worst_case(P, V)
    np.testing.assert_array_equal(rm.KL(pd.Series(RADII)).worst_case(P, V).value, rm.KL(RADII).worst_case(P, V).value)


@pytest.mark.parametrize(
    ("radius", "message"),
    [
        (SERIES.drop((1, 2)), r"no entry for the pair \(1, 2\)"),
        ({}, r"no entry for the pair \(0, 0\)"),
        (RADII_BY_PAIR | {(3, 0): 0.1}, r"key \(3, 0\), which is not a state-action pair"),
        (RADII_BY_PAIR | {(0, 0, 0): 0.1}, r"key \(0, 0, 0\), which is not"),
        (RADII_BY_PAIR | {("1", 2): 0.1}, r"more than one entry for the pair \(1, 2\): \[\(1, 2\), \('1', 2\)\]"),
        (pd.concat([SERIES, SERIES.iloc[:1]]), r"more than one entry for the pair \(2, 2\)"),
        (pd.Series(RADII).sort_values(ascending=False), "key 8, which is not"),
        (pd.Series(RADII).rename_axis("state"), "key 0, which is not"),
        (RADII_BY_PAIR | {(1, 2): -1}, r"radius\[\(1, 2\)\] must be a finite number of at least 0, not -1"),
        (RADII_BY_PAIR | {(1, 2): None}, r"radius\[\(1, 2\)\] must be .* not None"),
        ({0: {0: 0.1}}, r"radius\[0\] must be"),
        (RADII[1:], r"each of the 9 state-action pairs, but has shape \(8,\)"),
    ],
)
def test_solve_rejects_invalid_radius(radius, message):
    with pytest.raises(ValueError, match=message):
        compute_q_values(rm.KL(radius))
