"""A ball that reads data for each outcome from its model, against a linear program."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import robustmdp as rm
from robustmdp.balls.batch import FIRST_OUTCOME, SIZE, VALUE, solves
from tests.reference.bellman import read_rows
from tests.reference.models import for_each_nature, sample_ragged_mdp

MDP = sample_ragged_mdp(5, termination_probability=0.1)


def compute_lower_bound(probability, next_state):
    """Bounds that differ within a row, and that a solver cannot compute from `p` and `z`."""
    return probability / (2 + next_state)


@solves
def solve_lower_bounds(parameters, p, z, q, rows, count, slack):
    for lane in range(count):
        first_outcome = int(rows[FIRST_OUTCOME, lane])
        free_mass = 1.0
        rows[VALUE, lane] = 0.0
        for i in range(int(rows[SIZE, lane])):
            q[i, lane] = parameters[first_outcome + i]
            free_mass -= q[i, lane]
            rows[VALUE, lane] += q[i, lane] * z[i, lane]
        q[z[:, lane].argmin(), lane] += free_mass


class LowerBounds(rm.Ball):
    """The distributions that give each outcome at least its own lower bound."""

    @property
    def solver(self):
        return solve_lower_bounds()

    def bind(self, model):
        lower_bounds = compute_lower_bound(model.outcomes.probability, model.outcomes.next_state)
        return super().bind(model)._replace(solver=solve_lower_bounds(lower_bounds))


def apply_linear_programs(values, discount, nature):
    direction = 1 if nature == "worst" else -1
    backup = np.full(len(values), -np.inf)
    for (_, state, _), row in read_rows(MDP).items():
        next_state, p, reward, terminated = map(np.array, zip(*row, strict=True))
        z = reward + discount * np.where(terminated, 0, values[next_state])
        bounds = np.transpose([compute_lower_bound(p, next_state), p > 0])
        program = linprog(direction * z, A_eq=np.ones((1, len(z))), b_eq=[1], bounds=bounds)
        backup[state] = max(backup[state], direction * program.fun)
    return backup


@for_each_nature
def test_bound_ball_matches_linear_programs_over_finite_horizon(nature):
    values = rm.solve(MDP, LowerBounds(1), rm.FiniteHorizon(3), nature=nature).values
    for step in range(3):
        assert_allclose(values[step], apply_linear_programs(values[step + 1], 1, nature), atol=1e-9)


@for_each_nature
def test_bound_ball_reaches_discounted_fixed_point(nature):
    values = rm.solve(MDP, LowerBounds(1), rm.Discounted(0.9), nature=nature).values
    assert values == pytest.approx(apply_linear_programs(values, 0.9, nature), abs=1e-6)
