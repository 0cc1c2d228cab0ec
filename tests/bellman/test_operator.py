"""The `BellmanOperator` interface, and a criterion that is written against it."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import robustmdp as rm
from robustmdp.bellman import BellmanOperator, PairBellmanOperator
from robustmdp.planning.criterion import Criterion, Solution
from tests.reference.bellman import apply_operator, compute_q_values
from tests.reference.models import build_mdp, for_each_ball, for_each_nature, sample_ragged_mdp

HORIZON = 30
MODELS = {
    "ragged": sample_ragged_mdp(2),
    "terminating": sample_ragged_mdp(1, termination_probability=0.1),
    "step-dependent": rm.problems.random_sparse(5, 3, 3, seed=0, steps=HORIZON),
    "tied actions": rm.problems.gambler(8),
    "state without actions": build_mdp(
        [("on", "walk", "on", 0.6, -1), ("on", "walk", "end", 0.4, -1), ("on", "ride", "end", 1, -3)], terminal="end"
    ),
}

for_each_model = pytest.mark.parametrize("mdp", MODELS.values(), ids=MODELS)


class StepwiseOperator(PairBellmanOperator):
    apply_steps = BellmanOperator.apply_steps


@dataclass(frozen=True)
class TotalReward(Criterion):
    """The undiscounted total of a model that terminates under every policy, by value iteration."""

    iteration_count: int = 100

    def get_discount(self):
        return 1.0

    def solve(self, operator, options):
        values = np.zeros(len(operator.mdp.states) + 1)
        for _ in range(self.iteration_count):
            if options.policy is None:
                values = operator.apply(values, 1.0).values
            else:
                values = operator.apply_policy(values, options.policy.get_rows(0), 1.0).values
        policy = operator.actions if options.policy is None else options.policy.table[0]
        return Solution(values[:-1], policy, "value iteration", self.iteration_count)


def run_apply_steps(operator, given_policy=None):
    state_count = len(operator.mdp.states)
    values = np.zeros((HORIZON + 1, state_count + 1))
    policy = np.full((HORIZON + 1, state_count), -1, dtype=np.int32)
    if given_policy is not None:
        policy[:HORIZON] = given_policy
    step = HORIZON
    while step > 0:
        step = operator.apply_steps(values, policy, step, 0.95, given_policy is not None)
    return values, policy[:HORIZON]


@for_each_ball
@for_each_nature
@for_each_model
def test_apply_is_independent_of_earlier_calls(mdp, nature, ball):
    # The operator keeps bounds between calls, so the arguments move by small and large amounts, in both directions.
    rng = np.random.default_rng(0)
    operator = PairBellmanOperator(mdp, ball, nature)
    values = np.zeros(len(mdp.states))
    for step in rng.integers(HORIZON, size=25).tolist():
        discount = float(rng.choice([0, 0.5, 1], p=[0.1, 0.1, 0.8]))
        backup = operator.apply(np.append(values, 0), discount, step)
        expected = apply_operator(mdp, ball, values, discount, step, nature)
        assert_allclose(backup.values, [*expected, 0], atol=1e-10)
        (states,) = np.nonzero(operator.actions >= 0)
        q_values = compute_q_values(mdp, ball, values, discount, step, nature)
        assert_allclose(q_values[states, operator.actions[states]], expected[states], atol=1e-10)
        values = values + 10 ** rng.uniform(-3, 1) * (rng.normal() + rng.normal(size=len(values)))


@for_each_ball
@for_each_nature
@for_each_model
def test_compiled_apply_steps_matches_default(mdp, nature, ball):
    expected_values, expected_policy = run_apply_steps(StepwiseOperator(mdp, ball, nature))
    values, policy = run_apply_steps(PairBellmanOperator(mdp, ball, nature))
    assert_allclose(values, expected_values, atol=1e-11)
    assert_array_equal(policy, expected_policy)

    reversed_policy = policy[::-1]
    expected_values, _ = run_apply_steps(StepwiseOperator(mdp, ball, nature), reversed_policy)
    values, _ = run_apply_steps(PairBellmanOperator(mdp, ball, nature), reversed_policy)
    assert_allclose(values, expected_values, atol=1e-11)


def test_set_actions_selects_among_tied_actions():
    operator = PairBellmanOperator(rm.problems.two_state(0.3), rm.KL(0.1))
    for incumbents in ([1, 0], [0, 1]):
        operator.set_actions(np.array(incumbents))
        operator.apply(np.array([1.0, 0.0, 0.0]), 0.9)
        assert operator.actions.tolist() == incumbents


@pytest.mark.parametrize(("nature", "walk_cost", "action"), [("worst", 1 / 0.3, "ride"), ("best", 1 / 0.5, "walk")])
def test_custom_criterion_works_through_solve_and_evaluate(nature, walk_cost, action):
    lines = [("on", "walk", "on", 0.6, 1), ("on", "walk", "end", 0.4, 1), ("on", "ride", "end", 1, 3)]
    mdp = build_mdp(lines, "cost", initial="on", terminal="end")
    plan = rm.solve(mdp, rm.L1(0.2), TotalReward(), nature=nature)
    assert plan.initial_value == pytest.approx(min(walk_cost, 3))
    assert plan.action("on") == action
    assert plan.q_values[0].min() == pytest.approx(plan.initial_value)
    assert plan.method == "value iteration"
    evaluated = rm.evaluate(mdp, rm.L1(0.2), TotalReward(), {"on": "walk"}, nature=nature)
    assert evaluated.initial_value == pytest.approx(walk_cost)


def test_apply_steps_ignores_bounds_of_earlier_apply():
    mdp = rm.MDP.from_arrays([[[1, 0], [0, 1]], [[1, 0], [0, 1]]], [[0, 0], [0, 1]])
    operator = PairBellmanOperator(mdp, rm.KL(0))
    values = np.array([[0.0, 0, 0], [0, 1, 0], [0, 0, 0]])
    policy = np.array([[-1, -1], [0, 1], [-1, -1]], dtype=np.int32)
    operator.apply(np.array([-50.0, -100, 0]), 1.0)
    operator.apply_steps(values, policy, 1, 1.0, False)
    assert values[0].tolist() == [1, 2, 0]
