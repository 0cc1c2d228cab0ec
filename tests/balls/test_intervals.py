"""`Intervals` and `LInfinity`, against linear programs and exact arithmetic."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import robustmdp as rm
from robustmdp.bellman import PairBellmanOperator
from tests.balls.catalogue import sample_extreme_batch
from tests.reference.bellman import run_backward_induction
from tests.reference.intervals import apply_linear_programs, sample_bounds, sample_interval_table, solve_linear_program
from tests.reference.models import for_each_nature, sample_ragged_mdp

for_each_support = pytest.mark.parametrize("support", ["nominal", "all"])


def build_one_step_model(rows, **columns):
    """Action `a` of state 0 has the row `rows[a] = (lower, upper, v)`, whose outcome `i` ends in state `i + 1`."""
    lower, upper, reward = map(np.concatenate, zip(*rows, strict=True))
    sizes = [len(row[0]) for row in rows]
    table = {
        "state": 0,
        "action": np.repeat(np.arange(len(rows)), sizes),
        "next_state": np.concatenate([1 + np.arange(size) for size in sizes]),
    }
    table |= {"lower": lower, "upper": upper, "reward": reward, **columns}
    return rm.MDP.from_table(table, initial=0, terminal=range(1, max(sizes) + 1))


def solve_one_step(rows, nature="worst"):
    """Return the value and nature's distribution for each row."""
    plan = rm.solve(build_one_step_model(rows), rm.Intervals(), rm.FiniteHorizon(1), nature=nature)
    frame = plan.worst_case_model.to_frame()
    distributions = [np.zeros(len(row[0])) for row in rows]
    for line in frame.itertuples():
        distributions[line.action][line.next_state - 1] = line.probability
    return plan.q_values[0, 0], distributions


def fill_exactly(lower, upper, v):
    """Return the worst distribution in rational arithmetic, by sorting."""
    q = list(lower)
    for i in np.argsort(v):
        q[i] += min(upper[i] - lower[i], 1 - sum(q))
    return q


@for_each_nature
@pytest.mark.parametrize("max_size", [3, 12, 300])
def test_intervals_row_matches_linear_program(max_size, nature):
    rng = np.random.default_rng(max_size)
    rows = []
    for index in range(60):
        p = rng.dirichlet(np.ones(rng.integers(1, max_size + 1)))
        v = rng.normal(size=len(p)) if index % 2 else rng.integers(3, size=len(p)) * 1.0
        rows.append((*sample_bounds(rng, p), v))
    direction = 1 if nature == "worst" else -1
    for (lower, upper, v), value, q in zip(rows, *solve_one_step(rows, nature), strict=True):
        assert value == pytest.approx(direction * solve_linear_program(lower, upper, direction * v), abs=1e-9)
        assert q @ v == pytest.approx(value, abs=1e-13)
        assert ((lower - 1e-15 <= q) & (q <= upper + 1e-15)).all()


@pytest.mark.parametrize("denominator", [10, 30, 100])
def test_intervals_distribution_is_exact_at_active_bounds(denominator):
    """Bounds such as 0.1, 0.2 and 0.7 often sum to 1 exactly, but not in floating point."""
    rng = np.random.default_rng(denominator)
    exact_rows = []
    for _ in range(500):
        size = rng.integers(2, 24)
        counts = rng.multinomial(denominator, np.full(size, 1 / size))
        lower = counts * rng.integers(2, size=size)
        upper = np.minimum(counts + rng.integers(3, size=size), denominator)
        bounds = ([Fraction(int(count), denominator) for count in bound] for bound in (lower, upper))
        exact_rows.append((*bounds, rng.permutation(size) * 1.0))
    rows = [tuple(np.array(column, dtype=float) for column in row) for row in exact_rows]
    operator = PairBellmanOperator(build_one_step_model(rows), rm.Intervals())
    operator.back_up_rows(np.zeros(len(operator.mdp.states) + 1), np.arange(len(rows), dtype=np.uint32), 1.0)
    for index, (lower, upper, v) in enumerate(exact_rows):
        outcomes = operator.get_worst_case_rows(slice(index, index + 1))
        q = np.bincount(outcomes.next_state - 1, outcomes.probability, len(v))
        expected = np.array(fill_exactly(lower, upper, v))
        assert_array_equal(q == 0, expected == 0)
        if operator.bound_ball.budget[index]:
            is_active = (expected == lower) | (expected == upper)
            assert_array_equal(q[is_active], expected[is_active].astype(float))
        assert_allclose(q, expected.astype(float), atol=1e-14)


@pytest.mark.parametrize(
    ("lower", "upper", "v", "expected"),
    [
        ([0.5, 1e-30], [1, 0.5], [0, 1], 1e-30),
        ([0.5, 0], [1, 1e-30], [1, 0], 1e-30),
        ([0, 0], [1 - 2**-40, 1], [0, 1], 2**-40),
    ],
)
def test_intervals_keeps_tiny_probability(lower, upper, v, expected):
    assert solve_one_step([(lower, upper, v)])[1][0][1] == expected


@for_each_nature
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("ignored_column", [{}, {"probability": None}], ids=["with nominal", "bounds only"])
def test_intervals_matches_linear_programs_over_finite_horizon(ignored_column, seed, nature):
    table = sample_interval_table(seed)
    mdp = rm.MDP.from_table(table, columns=ignored_column)
    values = rm.solve(mdp, rm.Intervals(), rm.FiniteHorizon(4), nature=nature).values
    for step in range(4):
        assert_allclose(values[step], apply_linear_programs(table, values[step + 1], 1, nature), atol=1e-9)


@for_each_nature
@pytest.mark.parametrize("seed", range(4))
def test_intervals_reaches_discounted_fixed_point(seed, nature):
    table = sample_interval_table(seed)
    criterion = rm.Discounted(0.9)
    plan = rm.solve(rm.MDP.from_table(table), rm.Intervals(), criterion, nature=nature)
    assert_allclose(plan.values, apply_linear_programs(table, plan.values, 0.9, nature), atol=1e-6)
    assert_allclose(rm.evaluate(plan.worst_case_model, rm.KL(0), criterion, plan).values, plan.values, atol=1e-6)


@pytest.mark.parametrize(("nature", "expected"), [("worst", 0.1 / (0.1 + 0.4)), ("best", 0.3 / (0.3 + 0.2))])
def test_intervals_gain_of_two_state_chain(nature, expected):
    lower = [[[0, 0.1]], [[0.2, 0]]]
    upper = [[[1, 0.3]], [[0.4, 1]]]
    mdp = rm.MDP.from_arrays(None, [[0], [1]], lower=lower, upper=upper)
    assert rm.solve(mdp, rm.Intervals(), rm.AverageReward(), nature=nature).gain == pytest.approx(expected, abs=1e-6)


def test_intervals_on_plain_model_is_nominal():
    mdp = sample_ragged_mdp(0)
    expected = run_backward_induction(mdp, rm.KL(0), 5)
    assert_allclose(rm.solve(mdp, rm.Intervals(), rm.FiniteHorizon(5)).values, expected, atol=1e-12)


def test_only_intervals_uses_outcome_of_nominal_probability_zero():
    mdp = build_one_step_model([([0.5, 0], [1, 0.25], [1, -3])], probability=[1, 0])
    assert rm.solve(mdp, rm.Intervals(), rm.FiniteHorizon(1)).initial_value == 0
    for ball in (rm.KL(5), rm.L1(1), rm.LInfinity(0.5)):
        assert rm.solve(mdp, ball, rm.FiniteHorizon(1)).initial_value == 1


@pytest.mark.parametrize("seed", range(4))
def test_operator_starts_inside_bounds_on_exactly_the_possible_outcomes(seed):
    operator = PairBellmanOperator(rm.MDP.from_table(sample_interval_table(seed)), rm.Intervals())
    listed = operator.mdp.listed
    for row, budget in enumerate(operator.bound_ball.budget):
        lower, upper, start = (column[listed.row == row] for column in (*operator.mdp.bounds, listed.probability))
        least = np.array([solve_linear_program(lower, upper, unit) for unit in np.eye(len(start))])
        greatest = np.array([-solve_linear_program(lower, upper, -unit) for unit in np.eye(len(start))])
        assert_array_equal(start > 0, greatest > 1e-12)
        assert ((least - 1e-12 <= start) & (start <= greatest + 1e-12)).all()
        assert (budget > 0) == (greatest - least > 1e-12).any()


@pytest.mark.parametrize(
    ("lower", "upper", "expected"),
    [
        ([0.1, 0.2, 0.7, 0], [1, 1, 1, 1], [0.1, 0.2, 0.7]),
        ([0, 0, 0, 0], [0.7, 0.2, 0.1, 0], [0.7, 0.2, 0.1]),
        ([0.4, 0.3, 0.1], [0.4, 0.3, 0.6], [0.4, 0.3, 0.3]),
        ([0.333333] * 3, [0.333333] * 3, [1 / 3] * 3),
        ([0.166667] * 6, [0.5] * 6, [1 / 6] * 6),
    ],
)
def test_set_of_one_point_has_no_budget(lower, upper, expected):
    operator = PairBellmanOperator(build_one_step_model([(lower, upper, np.arange(len(lower)))]), rm.Intervals())
    assert operator.bound_ball.budget.tolist() == [0]
    assert_allclose(operator.mdp.outcomes.probability, expected, rtol=1e-14)


def test_evaluate_needs_action_where_only_bounds_differ():
    mdp = build_one_step_model([([0.25, 0.25], [0.75, 0.75], [0, 1]), ([0, 0], [1, 1], [0, 1])], probability=0.5)
    assert rm.evaluate(mdp, rm.KL(0), rm.FiniteHorizon(1), {1: 0}).initial_value == 0.5
    with pytest.raises(ValueError, match="state 0"):
        rm.evaluate(mdp, rm.Intervals(), rm.FiniteHorizon(1), {1: 0})


def test_intervals_is_value_without_radius():
    assert rm.Intervals() == pickle.loads(pickle.dumps(rm.Intervals())) != rm.LInfinity(0)
    assert len({rm.Intervals(), rm.Intervals()}) == 1
    assert repr(rm.Intervals()) == "Intervals()"
    with pytest.raises(ValueError, match="no radius"):
        rm.solve_radii(sample_ragged_mdp(0), rm.Intervals(), rm.FiniteHorizon(1), [0.1])


@pytest.mark.parametrize(
    ("caller", "call"),
    [
        ("worst_case", lambda mdp, ball: ball.worst_case([0.5, 0.5], [0, 1])),
        ("learn", lambda mdp, ball: rm.learn(mdp, ball, horizon=2, episodes=2)),
        ("certify", lambda mdp, ball: rm.certify(rm.sample(mdp, 5), ball, rm.FiniteHorizon(2), reward_range=(-1, 1))),
        ("sweep", lambda mdp, ball: rm.sweep({"a": (mdp, ball, 2)}, {"b": rm.UCBVI(1)}, episodes=2, seeds=[0])),
    ],
)
def test_call_without_known_model_rejects_intervals(caller, call):
    mdp = rm.MDP.from_table(sample_interval_table(0), initial=0)
    with pytest.raises(ValueError, match=f"{caller} needs a set around a nominal row"):
        call(mdp, rm.Intervals())


@for_each_support
@pytest.mark.parametrize("size", [2, 5, 40])
def test_l_infinity_matches_exact_arithmetic_on_extreme_rows(size, support):
    radii, p, v = sample_extreme_batch(np.random.default_rng(size), 200, size)
    worst = rm.LInfinity(radii, support).worst_case(p, v)
    for index, radius in enumerate(map(Fraction, radii)):
        row = [Fraction(probability) for probability in p[index]]
        row = [probability / sum(row) for probability in row]
        lower = [max(probability - radius, 0) for probability in row]
        upper = [probability + radius if probability or support == "all" else 0 for probability in row]
        expected = float(np.dot(fill_exactly(lower, upper, v[index]), list(map(Fraction, v[index]))))
        tolerance = 1e-15 * (size * np.ptp(v[index]) + abs(v[index]).max())
        assert worst.value[index] == pytest.approx(expected, abs=tolerance, rel=0)
        assert worst.lower_bound[index] == pytest.approx(expected, abs=tolerance, rel=0)
    assert (abs(worst.distribution - p) <= radii[:, None] + 1e-15).all()
    assert_allclose(worst.distribution.sum(axis=1), 1, rtol=1e-13)


def test_l_infinity_removes_outcome_whose_probability_rounds_above_radius():
    assert rm.LInfinity(0.3).worst_case([0.7, 0.1 + 0.2], [0, 1]).distribution.tolist() == [1, 0]


@for_each_nature
@for_each_support
def test_l_infinity_with_radius_for_each_pair_matches_reference_induction(support, nature):
    mdp = sample_ragged_mdp(3, termination_probability=0.1)
    ball = rm.LInfinity(np.random.default_rng(0).choice([0, 0.05, 0.4], len(mdp.pairs)), support)
    expected = run_backward_induction(mdp, ball, 6, nature=nature)
    assert_allclose(rm.solve(mdp, ball, rm.FiniteHorizon(6), nature=nature).values, expected, atol=1e-12)


@for_each_support
def test_l_infinity_works_in_learn(support):
    mdp, ball = rm.problems.river_swim(3), rm.LInfinity(0.05, support)
    run = rm.learn(mdp, ball, horizon=6, episodes=20, seed=0)
    values = run_backward_induction(mdp, ball, 6)
    policy_values = run_backward_induction(mdp, ball, 6, policy=np.eye(2)[run.policy])
    assert run.gaps[-1] == pytest.approx(values[0, 0] - policy_values[0, 0], abs=1e-12)


def test_l_infinity_rejects_unknown_support():
    with pytest.raises(ValueError, match="support must be 'nominal' or 'all'"):
        rm.LInfinity(0.1, support="some")


@for_each_nature
@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_intervals_reachability_is_limit_of_finite_horizons(seed, minimize, nature):
    """Lower bounds of 0 let nature remove edges, and so stay in a cycle for ever."""
    mdp = rm.MDP.from_table(sample_interval_table(seed, state_count=10))
    criteria = (rm.Reachability(0, avoid=1, horizon=horizon, minimize=minimize) for horizon in (None, 50_000))
    unbounded, bounded = (rm.solve(mdp, rm.Intervals(), criterion, nature=nature) for criterion in criteria)
    assert_allclose(unbounded.values, bounded.values[0], atol=1e-6)
