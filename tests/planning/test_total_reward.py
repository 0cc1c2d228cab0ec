"""`TotalReward`, against closed forms and long horizons."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import robustmdp as rm
from tests.reference.bellman import compute_q_values, run_backward_induction
from tests.reference.models import (
    build_mdp,
    for_each_ball,
    for_each_nature,
    sample_policy,
    sample_ragged_mdp,
    transform_rewards,
)

TOTAL = rm.TotalReward()
NOMINAL = rm.L1(0)


def build_walk(exit_probability, column="cost"):
    lines = [("away", "walk", "home", exit_probability, 1), ("away", "walk", "away", 1 - exit_probability, 1)]
    return build_mdp(lines, column, terminal="home", initial="away")


def build_leaky_mdp(seed):
    """Every row terminates with a probability that none of the shared balls can remove."""
    table = sample_ragged_mdp(seed).to_frame().assign(terminated=False)
    exits = table.drop_duplicates(["state", "action"]).assign(probability=1.0, terminated=True)
    lines = [*table.itertuples(index=False), *exits.itertuples(index=False)]
    return build_mdp([(*line[:3], line[3] / 2, *line[4:]) for line in lines], initial=0)


@for_each_ball
@for_each_nature
@pytest.mark.parametrize("seed", range(2))
def test_solve_matches_long_reference_induction(ball, nature, seed):
    mdp = build_leaky_mdp(seed)
    plan = rm.solve(mdp, ball, TOTAL, nature=nature)
    expected = run_backward_induction(mdp, ball, 120, nature=nature)[0]
    assert abs(plan.values - expected).max() <= plan.error_bound + 1e-10 <= 1e-6
    assert_allclose(plan.q_values, compute_q_values(mdp, ball, expected, nature=nature), atol=1e-6)
    assert_allclose(rm.evaluate(plan.worst_case_model, NOMINAL, TOTAL, plan).values, expected, atol=1e-6)


@for_each_ball
@for_each_nature
def test_evaluate_matches_long_reference_induction(ball, nature):
    mdp = build_leaky_mdp(3)
    policy = sample_policy(mdp, 1, seed=0)[0]
    expected = run_backward_induction(mdp, ball, 120, nature=nature, policy=[policy] * 120)[0]
    assert_allclose(rm.evaluate(mdp, ball, TOTAL, policy, nature=nature).values, expected, atol=1e-6)


@pytest.mark.parametrize("exit_probability", [0.5, 1e-3, 1e-6])
def test_error_bound_covers_geometric_total(exit_probability):
    mdp = build_walk(exit_probability)
    plan = rm.solve(mdp, rm.L1(exit_probability), TOTAL)
    # The stored chance of staying is rounded, which the number of steps magnifies.
    assert abs(plan.initial_value - 2 / exit_probability) <= plan.error_bound + 1e-15 / exit_probability**2
    assert plan.error_bound <= 1e-7 * plan.initial_value


@pytest.mark.parametrize(
    ("ball", "is_removable"),
    [
        (rm.L1(0.49), False),
        (rm.L1(0.5), True),
        (rm.LInfinity(0.24), False),
        (rm.LInfinity(0.25), True),
        (rm.ChiSquared(0.33), False),
        (rm.ChiSquared(0.34), True),
        (rm.KL(0.28), False),
        (rm.KL(0.29), True),
        (rm.CressieRead(0.12, 3), False),
        (rm.CressieRead(0.13, 3), True),
    ],
    ids=repr,
)
def test_total_is_infinite_if_ball_removes_exit(ball, is_removable):
    """To remove a quarter of the mass takes an L1 distance of 1/2, a χ² of 1/3 and a KL divergence of log(4/3)."""
    exit_probability = ball.worst_case([0.25, 0.75], [1, 0]).value
    expected = np.inf if is_removable else 1 / exit_probability
    assert rm.solve(build_walk(0.25), ball, TOTAL).initial_value == pytest.approx(expected)
    assert rm.solve(build_walk(0.25, "reward"), ball, TOTAL, nature="best").initial_value == pytest.approx(expected)


@pytest.mark.parametrize("ball", [rm.L1(0.3), rm.ChiSquared(0.1), rm.KL(0.1), rm.CressieRead(0.1, 3)], ids=repr)
@for_each_nature
def test_policy_leaves_tied_cycle(ball, nature):
    """A stake of 0 ties with the best stake in every state, but never reaches the goal."""
    mdp = rm.problems.gambler(12, 0.5)
    plan = rm.solve(mdp, ball, TOTAL, nature=nature)
    assert_allclose(plan.values, rm.solve(mdp, ball, rm.FiniteHorizon(3000), nature=nature).values[0], atol=1e-7)
    attained = rm.evaluate(mdp, ball, rm.FiniteHorizon(3000), plan, nature=nature)
    assert_allclose(attained.values[0], plan.values, atol=1e-7)


def test_policy_stays_in_cycle_that_beats_exit():
    mdp = build_mdp([(0, "leave", 2, 1, 3), (0, "stay", 1, 1, 0), (1, "stay", 0, 1, 0)], "cost", terminal=2)
    plan = rm.solve(mdp, NOMINAL, TOTAL)
    assert (plan.values.tolist(), plan.action(0)) == (pytest.approx([0, 0, 0], abs=1e-12), "stay")


def test_infinite_totals_leave_other_states_finite():
    lines = [("up", "loop", "up", 1, 1), ("down", "loop", "down", 1, -1), ("mid", "fall", "down", 1, 9)]
    mdp = build_mdp([*lines, ("mid", "stop", "end", 1, 2)], terminal="end", initial="mid")
    plan = rm.solve(mdp, rm.KL(0.1), TOTAL)
    assert plan.values.tolist() == pytest.approx([np.inf, -np.inf, 2, 0])
    assert (plan.initial_value, plan.action("mid")) == (pytest.approx(2), "stop")
    assert plan.q_values[2].tolist() == pytest.approx([-np.inf, -np.inf, 2])
    assert rm.solve(mdp, rm.KL(0.1), TOTAL, initial_values=plan).values.tolist() == pytest.approx(plan.values)


@pytest.mark.parametrize(
    "lines",
    [
        [("here", "go", "there", 1, 1), ("there", "go", "here", 1, -1)],
        [("here", "go", "here", 0.5, 1), ("here", "go", "here", 0.5, -1)],
        [("here", "go", "up", 0.5, 0), ("here", "go", "down", 0.5, 0), ("up", "go", "up", 1, 1)]
        + [("down", "go", "down", 1, -1)],
    ],
    ids=["periodic", "random walk", "both infinities"],
)
def test_solve_rejects_undefined_total(lines):
    with pytest.raises(ValueError, match=r"total from state 't?here' is undefined"):
        rm.solve(build_mdp(lines), NOMINAL, TOTAL)


def test_initial_value_rejects_both_infinities():
    mdp = build_mdp([(0, 0, 0, 1, 1), (1, 0, 1, 1, -1)], initial=[0.5, 0.5])
    plan = rm.solve(mdp, NOMINAL, TOTAL)
    assert "initial" not in repr(plan)
    with pytest.raises(ValueError, match="initial_value is undefined"):
        _ = plan.initial_value


def test_until_stops_total_and_frees_policy():
    lines = [(0, "a", 1, 1, 2), (0, "b", 1, 1, 3), (1, "a", 2, 1, 5), (1, "b", 0, 1, 5), (2, "a", 2, 1, 1)]
    mdp = build_mdp([*lines, (2, "b", 0, 1, 1)], initial=0)
    plan = rm.evaluate(mdp, NOMINAL, rm.TotalReward(until=1), {0: "a"})
    assert plan.values[:2].tolist() == pytest.approx([2, 0])
    assert plan.q_values[:2].tolist() == [pytest.approx([2, 3]), [0, 0]]
    assert plan.worst_case_model.to_frame().equals(mdp.to_frame())


@pytest.mark.parametrize("scale", [1e-12, 1e12])
@pytest.mark.parametrize("mdp", [rm.problems.gambler(10), build_leaky_mdp(0)], ids=["cycles", "no cycles"])
def test_tolerance_follows_units(mdp, scale):
    expected = rm.solve(mdp, rm.KL(0.05), TOTAL).values
    plan = rm.solve(transform_rewards(mdp, -scale, column="cost"), rm.KL(0.05), TOTAL)
    assert_allclose(plan.values / -scale, expected, atol=1e-6)
    assert plan.error_bound <= 1e-6 * scale


def test_solve_radii_crosses_infinite_totals():
    path = rm.solve_radii(build_walk(0.5), NOMINAL, TOTAL, [0, 0.5, 1, 1.5, 2])
    assert [plan.initial_value for plan in path] == pytest.approx([2, 4, np.inf, np.inf, np.inf])


def test_solve_raises_below_provable_tolerance():
    with pytest.raises(rm.ConvergenceError, match="tolerance"):
        rm.solve(build_walk(0.01), rm.KL(0.001), TOTAL, tolerance=1e-20)


def test_discounted_points_to_total_reward():
    with pytest.raises(ValueError, match=r"TotalReward\(\)"):
        rm.Discounted(1)


def test_until_rejects_unknown_state():
    with pytest.raises(ValueError, match="hmoe"):
        rm.solve(build_walk(0.5), NOMINAL, rm.TotalReward(until="hmoe"))


def build_room(size):
    """Each move may slip in any direction, and the walls are fatal but for a door. No policy can linger for ever."""
    steps = [(0, 1), (1, 0), (0, -1), (-1, 0)]
    lines = []
    for row, column, action, direction in np.ndindex(size, size, 4, 4):
        cell = row + steps[direction][0], column + steps[direction][1]
        is_door = cell == (size // 2, size)
        next_state = cell[0] * size + cell[1] if 0 <= min(cell) <= max(cell) < size else -1 - is_door
        lines.append((row * size + column, action, next_state, 0.85 if action == direction else 0.05, float(is_door)))
    return build_mdp(lines, terminal=[-1, -2])


@pytest.mark.parametrize("ball", [NOMINAL, rm.L1(0.05), rm.L1(0.2), rm.KL(0.1), rm.L1(0.1, support="all")], ids=repr)
@for_each_nature
def test_solve_bounds_model_in_which_agent_can_linger(ball, nature):
    """In the middle of the room, a policy can avoid every wall for about 17**15 steps."""
    mdp = build_room(31)
    plan = rm.solve(mdp, ball, TOTAL, nature=nature)
    assert plan.error_bound <= 1e-7
    assert_allclose(plan.values, rm.solve(mdp, ball, rm.FiniteHorizon(3000), nature=nature).values[0], atol=2e-7)


@pytest.mark.parametrize("ball", [NOMINAL, rm.L1(0.2), rm.L1(0.3), rm.KL(0.3), rm.ChiSquared(0.01)], ids=repr)
@pytest.mark.parametrize("size", [8, 28])
def test_bounds_on_lake_exceed_discounted_values(ball, size):
    mdp = rm.problems.frozen_lake(size, 0.8)
    plan = rm.solve(mdp, ball, TOTAL)
    discounted = rm.solve(mdp, ball, rm.Discounted(1 - 1e-7), tolerance=1e-6)
    assert (plan.values + plan.error_bound >= discounted.values - discounted.error_bound).all()
    assert_allclose(plan.values, discounted.values, atol=0.02)


def test_solve_names_state_that_takes_too_long_to_end():
    """Both ends are about 2**60 steps away, so rounding hides which is likelier."""
    lines = [(0, 0, 1, 0.5, 0), (0, 0, -1, 0.5, 0)]
    for state in [*range(1, 60), *range(-59, 0)]:
        lines += [(state, 0, state + np.sign(state), 0.5, float(state == 59)), (state, 0, 0, 0.5, 0)]
    with pytest.raises(rm.ConvergenceError, match=r"from state -?\d+ .* too many steps"):
        rm.solve(build_mdp(lines, terminal=[-60, 60]), NOMINAL, TOTAL)


def build_interval_row(outcomes):
    next_states, lower, upper, rewards = zip(*outcomes, strict=True)
    table = {
        "state": "start",
        "action": 0,
        "next_state": next_states,
        "lower": lower,
        "upper": upper,
        "reward": rewards,
    }
    return rm.MDP.from_table(table, initial="start", terminal=set(next_states) - {"start"})


def test_tiny_lower_bound_keeps_its_edge():
    mdp = build_interval_row([("start", 0.5, 1, 0), ("goal", 1e-20, 0.5, 1)])
    assert rm.solve(mdp, rm.Intervals(), TOTAL).initial_value == pytest.approx(1)


@pytest.mark.parametrize("upper", [1e-9, 1e-12, 1e-15])
def test_best_nature_waits_for_rare_outcome(upper):
    mdp = build_interval_row([("start", 0, 1, 0), ("fair", 0, 1, 0.5), ("good", 0, upper, 0.500001)])
    for tolerance in (None, 1e-8):
        plan = rm.solve(mdp, rm.Intervals(), TOTAL, nature="best", tolerance=tolerance)
        assert abs(plan.initial_value - 0.500001) <= plan.error_bound <= (tolerance or 1e-5)


@pytest.mark.parametrize("guess", [10.0**exponent for exponent in range(10, 16)])
def test_huge_guess_leaves_final_values_exact(guess):
    """A dense solve pivots the final state's column on the last row."""
    rows = {0: {0: 0.7, 2: 0.3}, 1: {1: 0.7, 2: 0.3}, 2: {2: 1}, 3: {0: 0.4, 2: 0.6}, 4: {1: 0.4, 2: 0.6}}
    lines = [(state, 0, *outcome, -1) for state, row in rows.items() for outcome in row.items()]
    mdp = build_mdp([*lines, (5, 0, 0, 0.35, 1), (5, 0, 1, 0.35, 1), (5, 0, 3, 0.3, 1)])
    plan = rm.solve(mdp, NOMINAL, rm.TotalReward(until=2), initial_values=guess)
    assert abs(plan.values - np.divide([-100, -100, 0, -70, -70, -61], 30)).max() <= plan.error_bound <= 1e-6


def test_error_bound_covers_rounding_of_losing_action():
    """In floating point 1e16 + 0.9 is 1e16, so the bet seems to be worth 0 rather than 0.45."""
    lines = [("s", "safe", "end", 1, 0.25), ("s", "bet", "t", 0.5, 1e16), ("s", "bet", "end", 0.5, -1e16)]
    with pytest.raises(rm.ConvergenceError):
        rm.solve(build_mdp([*lines, ("t", "go", "end", 1, 0.9)], terminal="end"), NOMINAL, TOTAL, tolerance=0.01)


def test_unused_penalty_leaves_bound_tight():
    lines = [("s", "safe", "end", 1, 0.25), ("s", "jump", "end", 1, -1e16)]
    plan = rm.solve(build_mdp(lines, terminal="end", initial="s"), NOMINAL, TOTAL)
    assert abs(plan.initial_value - 0.25) <= plan.error_bound <= 1e-7


def test_worst_case_model_drops_edge_that_is_left_by_rounding():
    """The radius removes the crossing, whose probability is 0.3 + 6e-17."""
    lines = [("west", "cross", "west", 0.7, 0), ("west", "cross", "east", 1 - 0.7, 0)]
    for room, chance in (("west", 0.5), ("east", 0.9)):
        lines += [(room, "leave", "won", chance, 1), (room, "leave", "lost", 1 - chance, 0)]
    plan = rm.solve(build_mdp(lines, terminal=["won", "lost"], initial="west"), rm.L1(0.6), TOTAL)
    assert plan.initial_value == pytest.approx(0.2)
    assert rm.solve(plan.worst_case_model, NOMINAL, TOTAL).initial_value == pytest.approx(0.2)
