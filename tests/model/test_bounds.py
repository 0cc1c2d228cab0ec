"""Models with bounds on their probabilities: input, output, and what needs a nominal model."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustmdp as rm
from robustmdp.sweeps.keys import compute_hash
from tests.reference.intervals import apply_linear_programs, sample_interval_table

TABLE = {
    "state": "on",
    "action": "run",
    "next_state": ["on", "off"],
    "lower": [0.6, 0.1],
    "upper": [0.9, 0.3],
    "cost": [1, 5],
}
for_each_kind = pytest.mark.parametrize("columns", [{}, {"probability": None}], ids=["with nominal", "bounds only"])


def build_model(**columns):
    return rm.MDP.from_table(TABLE | columns, initial="on", terminal="off")


def test_from_table_sums_bounds_of_repeated_lines():
    table = {"state": 0, "action": 0, "next_state": [0, 0, 1], "lower": [0.25, 0.125, 0], "upper": [0.75, 0.5, 0.5]}
    frame = rm.MDP.from_table(table | {"reward": 0}, terminal=1).to_frame()
    assert frame[["next_state", "lower", "upper"]].values.tolist() == [[0, 0.375, 1], [1, 0, 0.5]]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"lower": [0.8, 0.3]}, r"state 'on', action 'run'\): .* lower bounds sum to 1.1, which is more than 1"),
        ({"upper": [0.6, 0.3]}, r"state 'on', action 'run'\): .* upper bounds sum to 0.9, which is less than 1"),
        ({"lower": [0.6, 0.4]}, r"data row 2 .*\[0.4, 0.3\] are empty"),
        ({"lower": [0.6, -0.1]}, "data row 2 .* lower '-0.1' is negative"),
        ({"upper": [90, 30]}, r"data row 1 .* must lie from 0 to 1"),
        ({"upper": [0.9, np.nan]}, "data row 2 .* upper is missing"),
        ({"probability": [0.65, 0.35]}, r"data row 2 .*\[0.1, 0.3\] do not contain the probability 0.35"),
        ({"probability": [0.7, 0.2]}, "sum to 0.9, not 1"),
    ],
)
def test_from_table_rejects_invalid_bounds(columns, message):
    with pytest.raises(ValueError, match=message):
        build_model(**columns)


def test_from_table_rejects_one_bound_without_other():
    with pytest.raises(ValueError, match="needs both lower and upper"):
        rm.MDP.from_table(TABLE, terminal="off", columns={"upper": None})


def test_read_csv_reads_spreadsheet_bounds_and_names_line():
    text = "State;Action;Next state;Lower bound;Upper bound;Cost\non;run;on;60%;0,9;1\non;run;off;10%;0,3;5\n"
    assert rm.read_csv(io.StringIO(text), terminal="off").to_frame().equals(build_model().to_frame())
    with pytest.raises(ValueError, match="line 3 .* are empty"):
        rm.read_csv(io.StringIO(text.replace("10%", "40%")), terminal="off")


def test_log_rejects_interval_model():
    with pytest.raises(ValueError, match="seems to be an interval model"):
        rm.Observations.from_table(TABLE)


@for_each_kind
@pytest.mark.parametrize("method", ["frame", "csv", "pickle"])
def test_bounds_survive_round_trip(method, columns, tmp_path):
    mdp = rm.MDP.from_table(sample_interval_table(1), initial=0, columns=columns)
    expected = rm.solve(mdp, rm.Intervals(), rm.FiniteHorizon(3)).values
    mdp.to_csv(tmp_path / "model.csv")
    copy = {
        "frame": lambda: rm.MDP.from_table(mdp.to_frame(), initial=0),
        "csv": lambda: rm.read_csv(tmp_path / "model.csv"),
        "pickle": lambda: pickle.loads(pickle.dumps(mdp)),
    }[method]()
    pd.testing.assert_frame_equal(copy.to_frame(), mdp.to_frame(), check_exact=True)
    assert ("probability" in copy.to_frame()) == copy.has_nominal == (not columns)
    assert compute_hash(copy) == compute_hash(mdp)
    assert not copy.bounds.lower.flags.writeable
    assert (rm.solve(copy, rm.Intervals(), rm.FiniteHorizon(3)).values == expected).all()


def test_hash_depends_on_bounds_and_on_nominal():
    point = {"lower": [0.75, 0.25], "upper": [0.75, 0.25]}
    nominal = {"probability": [0.75, 0.25]}
    models = [build_model(**point), build_model(**point, **nominal), build_model(**nominal)]
    assert len(set(map(compute_hash, models))) == 3


@pytest.mark.parametrize("has_nominal", [True, False])
def test_from_arrays_matches_linear_programs(has_nominal):
    rng = np.random.default_rng(0)
    P = rng.dirichlet(np.ones(4), (4, 2)) * (rng.random((4, 2, 4)) < 0.7) + np.eye(4)[0] / 10
    P /= P.sum(axis=-1, keepdims=True)
    lower, upper = P / 2, np.minimum(P + 0.2 * rng.integers(2, size=P.shape), 1)
    R = rng.random((4, 2))
    mdp = rm.MDP.from_arrays(P if has_nominal else None, R, lower=lower, upper=upper)
    state, action, next_state = np.indices(P.shape).reshape(3, -1)
    table = pd.DataFrame({"state": state, "action": action, "next_state": next_state, "reward": R[state, action]})
    table = table.assign(lower=lower.ravel(), upper=upper.ravel(), terminated=False)
    values = rm.solve(mdp, rm.Intervals(), rm.FiniteHorizon(3)).values
    assert_allclose(values[0], apply_linear_programs(table, values[1]), atol=1e-9)
    assert mdp.has_nominal == has_nominal


def test_from_arrays_ignores_bounds_of_terminal_and_unavailable_rows():
    upper = np.zeros((3, 2, 2, 2))
    upper[:, 0, 0] = 0.75
    options = {"available": [[True, False], [True, True]], "terminal": 1, "initial": 0}
    mdp = rm.MDP.from_arrays(None, np.ones((3, 2, 2)), lower=0 * upper, upper=upper, **options)
    assert rm.solve(mdp, rm.Intervals(), rm.FiniteHorizon(3)).initial_value == 1 + 0.25 + 0.25**2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "pass P, or both lower and upper"),
        ({"upper": np.ones((1, 2, 1))}, "pass P, or both lower and upper"),
        ({"lower": np.ones((1, 2, 1)), "upper": np.ones((1, 1, 1))}, r"upper must have the shape \(1, 2, 1\)"),
        ({"lower": [[[0], [0]]], "upper": [[[1], [0]]]}, "state 0, action 1: the upper bounds sum to 0"),
        ({"lower": [[[0], [0]]], "upper": [[[1], [0.5]]]}, "state 0, action 1: .* upper bounds sum to 0.5"),
        ({"lower": [[[0], [np.nan]]], "upper": [[[1], [1]]]}, "state 0, action 1: .* must lie from 0 to 1"),
    ],
)
def test_from_arrays_rejects_invalid_bounds(arguments, message):
    with pytest.raises(ValueError, match=message):
        rm.MDP.from_arrays(None, [[0, 0]], **arguments)


@pytest.mark.parametrize(
    ("caller", "call"),
    [
        (r"KL\(0.0\)", lambda mdp, plan: rm.solve(mdp, rm.KL(0), plan.criterion)),
        ("LInfinity.*", lambda mdp, plan: rm.evaluate(mdp, rm.LInfinity(0.1), plan.criterion, plan)),
        ("simulate", lambda mdp, plan: rm.simulate(mdp, plan, horizon=2)),
        ("sample", lambda mdp, plan: rm.sample(mdp, 10)),
        ("learn", lambda mdp, plan: rm.learn(mdp, rm.KL(0.1), horizon=2, episodes=2)),
        ("sweep", lambda mdp, plan: rm.sweep({"a": (mdp, rm.KL(0), 2)}, {"b": rm.UCBVI(1)}, episodes=2, seeds=[0])),
        ("occupancy", lambda mdp, plan: rm.occupancy(mdp, plan, horizon=2)),
        ("visitation_ratio", lambda mdp, plan: rm.visitation_ratio(plan)),
        ("minorization", lambda mdp, plan: rm.minorization(mdp)),
    ],
)
def test_call_rejects_model_without_nominal(caller, call):
    mdp = build_model()
    with pytest.raises(ValueError, match=f"{caller} needs nominal probabilities"):
        call(mdp, rm.solve(mdp, rm.Intervals(), rm.FiniteHorizon(2)))


def test_repr_shows_bounds():
    assert repr(build_model()).endswith("2 outcomes, bounds only, costs)")
    assert repr(build_model(probability=[0.8, 0.2])).endswith("2 outcomes, with bounds, costs)")
