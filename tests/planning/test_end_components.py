"""The undiscounted criteria on small models full of cycles, against the enumeration of both sides' strategies."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import robustmdp as rm
from tests.reference.models import NATURES, sample_cyclic_mdp, sample_policy
from tests.reference.total_reward import evaluate_policy, solve_game

NOMINAL = rm.L1(0)
# With the probabilities in quarters, these often remove an outcome, or just fail to.
RADII = [0, 0.25, 0.5, 1, 2]
REWARDS = {"rewards": [0, 0, 0, 1], "costs": [0, 0, -1], "both": [0, 0, 0, 0, -1, 2**0.5], "cancelling": [0, 0, -1, 1]}
CASE_COUNT = 120


def sample_case(seed, rewards):
    """Return a model, a ball, the direction of nature and, sometimes, a random policy."""
    rng = np.random.default_rng([seed, 1])
    leaves_support = rng.random() < 0.15
    state_count = int(rng.integers(2, 4 if leaves_support else 5))
    is_small = state_count < 4 and not leaves_support
    mdp = sample_cyclic_mdp(seed, rewards, state_count, 2 + is_small)
    ball = rm.L1(rng.choice(RADII), support="all" if leaves_support else "nominal")
    policy = sample_policy(mdp, 1, seed)[0] if is_small and rng.random() < 0.25 else None
    return mdp, ball, str(rng.choice(NATURES)), policy


def check_plan(criterion, mdp, ball, nature, policy, **options):
    """Both sides' strategies must attain the right values. Those may not depend on any undefined total."""
    if policy is None:
        compute_expected = partial(solve_game, mdp, ball, nature, **options)
    else:
        compute_expected = partial(evaluate_policy, mdp, ball, policy, nature, **options)
    expected = compute_expected()
    try:
        if policy is None:
            plan = rm.solve(mdp, ball, criterion, nature=nature)
        else:
            plan = rm.evaluate(mdp, ball, criterion, policy, nature=nature)
    except ValueError as error:
        if "undefined" in str(error) and np.isnan(expected).any():
            return
        raise
    sign = criterion.get_sign(mdp)
    is_defined = ~np.isnan(expected)
    assert_allclose(sign * plan.values[is_defined], expected[is_defined], rtol=0, atol=plan.error_bound + 1e-12)
    if not is_defined.all():
        for undefined in (-np.inf, np.inf):
            assert_allclose(sign * plan.values, compute_expected(undefined=undefined), rtol=0, atol=1e-6)
    played_policy = np.eye(len(mdp.actions))[plan.policy] if policy is None else policy
    results = [
        evaluate_policy(mdp, ball, played_policy, nature, **options),
        evaluate_policy(plan.worst_case_model, NOMINAL, played_policy, nature, **options),
    ]
    if policy is None:
        results += [solve_game(plan.worst_case_model, NOMINAL, nature, **options), (sign * plan.q_values).max(axis=1)]
    for result in results:
        assert_allclose(result[is_defined], expected[is_defined], rtol=0, atol=1e-6)


@pytest.mark.parametrize("rewards", REWARDS.values(), ids=REWARDS)
def test_total_reward_matches_enumeration(rewards):
    for seed in range(CASE_COUNT):
        until = [1] if seed % 3 == 0 else []
        check_plan(rm.TotalReward(until), *sample_case(seed, rewards), final_states=until)


@pytest.mark.parametrize("minimize", [False, True])
def test_reachability_matches_enumeration(minimize):
    for seed in range(CASE_COUNT):
        mdp, *arguments = sample_case(seed, [0, 1])
        avoid = [0] if seed % 3 == 0 else []
        target = (-1 if minimize else 1) * np.eye(len(mdp.states))[1]
        criterion = rm.Reachability(1, avoid, minimize=minimize)
        check_plan(criterion, mdp, *arguments, final_states=[1, *avoid], target=target)
