"""Properties of `solve` and `evaluate` that hold on every model."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import robustmdp as rm
from tests.reference.bellman import run_backward_induction
from tests.reference.models import BALLS, NATURES, sample_policy, sample_ragged_mdp, transform_rewards

ROUNDING_ERROR = 1e-10

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
seeds = st.integers(0, 2**32 - 1)
state_counts = st.integers(1, 8)
models = st.builds(sample_ragged_mdp, seeds, state_counts, st.sampled_from([0, 0.2, 1]))
continuing_models = st.builds(sample_ragged_mdp, seeds, state_counts)
radii = st.just(0.0) | st.floats(1e-4, 3)
balls = st.builds(lambda ball, radius: ball.with_radius(radius), st.sampled_from(BALLS), radii)
natures = st.sampled_from(NATURES)
finite_horizons = st.builds(rm.FiniteHorizon, st.integers(1, 8), st.sampled_from([0, 0.5, 1]))
discounted_criteria = st.builds(rm.Discounted, st.floats(0, 0.999))
criteria = finite_horizons | discounted_criteria


def assert_ordered(lower_plan, upper_plan):
    tolerance = lower_plan.error_bound + upper_plan.error_bound + ROUNDING_ERROR
    assert (lower_plan.values <= upper_plan.values + tolerance).all()


@seeded
@given(models, balls, finite_horizons, natures)
def test_solve_matches_reference_induction(mdp, ball, criterion, nature):
    expected = run_backward_induction(mdp, ball, criterion.horizon, criterion.discount, nature)
    assert_allclose(rm.solve(mdp, ball, criterion, nature=nature).values, expected, atol=ROUNDING_ERROR)


@seeded
@given(models, balls, criteria, natures, seeds)
def test_solve_dominates_every_policy(mdp, ball, criterion, nature, seed):
    (policy,) = sample_policy(mdp, horizon=1, seed=seed)
    evaluated = rm.evaluate(mdp, ball, criterion, policy, nature=nature)
    assert_ordered(evaluated, rm.solve(mdp, ball, criterion, nature=nature))


@seeded
@given(models, balls, criteria, natures)
def test_solve_policy_attains_its_values(mdp, ball, criterion, nature):
    plan = rm.solve(mdp, ball, criterion, nature=nature)
    evaluated = rm.evaluate(mdp, ball, criterion, plan, nature=nature)
    tolerance = 3 * plan.error_bound + evaluated.error_bound + ROUNDING_ERROR
    assert_allclose(evaluated.values, plan.values, rtol=0, atol=tolerance)


@seeded
@given(models, balls, criteria)
def test_solve_values_spread_as_radius_grows(mdp, ball, criterion):
    larger_ball = ball.with_radius(2 * ball.radius + 0.01)
    cases = [(larger_ball, "worst"), (ball, "worst"), (rm.KL(0), "worst"), (ball, "best"), (larger_ball, "best")]
    plans = [rm.solve(mdp, case_ball, criterion, nature=nature) for case_ball, nature in cases]
    for lower_plan, upper_plan in zip(plans, plans[1:], strict=False):
        assert_ordered(lower_plan, upper_plan)


@seeded
@given(models, balls, criteria, natures, st.sampled_from([1e-9, 1, 1e9]))
def test_solve_on_costs_mirrors_rewards_in_any_units(mdp, ball, criterion, nature, scale):
    plan = rm.solve(mdp, ball, criterion, nature=nature)
    cost_plan = rm.solve(transform_rewards(mdp, -scale, column="cost"), ball, criterion, nature=nature)
    tolerance = plan.error_bound + cost_plan.error_bound / scale + ROUNDING_ERROR
    assert_allclose(cost_plan.values / -scale, plan.values, rtol=0, atol=tolerance)


@seeded
@given(continuing_models, balls, discounted_criteria, natures, st.integers(-100, 100))
def test_solve_adds_reward_shift_to_every_step(mdp, ball, criterion, nature, shift):
    plan = rm.solve(mdp, ball, criterion, nature=nature)
    shifted = rm.solve(transform_rewards(mdp, 1, shift), ball, criterion, nature=nature)
    tolerance = plan.error_bound + shifted.error_bound + ROUNDING_ERROR
    assert_allclose(shifted.values, plan.values + shift / (1 - criterion.discount), rtol=0, atol=tolerance)


@seeded
@given(models, balls, criteria, seeds)
def test_solve_is_independent_of_state_order(mdp, ball, criterion, seed):
    table = mdp.to_frame()
    new_labels = np.random.default_rng(seed).permutation(len(mdp.states))
    table = table.assign(state=new_labels[table.state], next_state=new_labels[table.next_state])
    plan = rm.solve(mdp, ball, criterion)
    permuted = rm.solve(rm.MDP.from_table(table), ball, criterion)
    tolerance = plan.error_bound + permuted.error_bound + ROUNDING_ERROR
    assert_allclose(permuted.values[..., new_labels], plan.values, rtol=0, atol=tolerance)
