import itertools
import math

import numpy as np
import pytest

import robustmdp as rm
from robustmdp.problems import two_state


def build_chain_mdp(chain):
    return rm.MDP.from_arrays(np.asarray(chain, dtype=float)[:, None], np.zeros((len(chain), 1)))


def minorize_by_brute_force(chain):
    best = (math.inf, 0)
    power = chain
    steps = 1
    while steps < best[0]:
        if overlap := power.min(axis=0).sum():
            best = min(best, (steps / overlap, steps))
        power = power @ chain
        steps += 1
    return best


def draw_ring_kernel(rng, states, actions):
    """Every action stays, or moves one or two states round a ring, so that rows take several steps to overlap."""
    weights = rng.dirichlet([4, 2, 1], (states, actions))
    return sum(weights[..., [k]] * np.roll(np.eye(states), k, axis=1)[:, None] for k in range(3))


@pytest.mark.parametrize("p", [0.5, 0.1, 1e-3, 1e-6])
def test_minorization_of_two_state_matches_closed_form(p):
    actual = rm.minorization(two_state(p))
    assert (actual.time, actual.steps, actual.least_probability) == pytest.approx((1 / (2 * p), 1, p))


@pytest.mark.parametrize("seed", range(20))
def test_minorization_of_chain_matches_brute_force(seed):
    chain = draw_ring_kernel(np.random.default_rng(seed), 4 + seed, 1)[:, 0]
    actual = rm.minorization(build_chain_mdp(chain))
    assert (actual.time, actual.steps) == pytest.approx(minorize_by_brute_force(chain))


@pytest.mark.parametrize("seed", range(5))
def test_minorization_constants_are_worst_over_policies(seed):
    P = draw_ring_kernel(np.random.default_rng(seed), 5, 2)
    by_policy = [minorize_by_brute_force(P[range(5), policy]) for policy in itertools.product(range(2), repeat=5)]
    actual = rm.minorization(rm.MDP.from_arrays(P, np.zeros((5, 2))))
    assert (actual.time, actual.steps, actual.least_probability) == pytest.approx(
        (*np.max(by_policy, axis=0), P[P > 0].min())
    )


def test_minorization_of_policy_uses_only_played_rows():
    P = draw_ring_kernel(np.random.default_rng(0), 6, 3)
    mdp = rm.MDP.from_arrays(P, np.zeros((6, 3)))
    chain = P[:, 1]
    actual = rm.minorization(mdp, dict.fromkeys(range(6), 1))
    assert (actual.time, actual.steps) == pytest.approx(minorize_by_brute_force(chain))
    assert actual.least_probability == pytest.approx(chain[chain > 0].min())
    mixed = rm.minorization(mdp, np.tile([0.3, 0.0, 0.7], (6, 1)))
    assert mixed.time == pytest.approx(minorize_by_brute_force(0.3 * P[:, 0] + 0.7 * P[:, 2])[0])


def test_minorization_needs_action_in_unreachable_state():
    # The time is a worst case over all initial states, and action 0 would keep state 1 apart for ever.
    mdp = rm.MDP.from_arrays([[[1, 0], [1, 0]], [[0, 1], [1, 0]]], np.zeros((2, 2)), initial=0)
    assert rm.minorization(mdp, {1: 1}).time == 1
    with pytest.raises(ValueError, match="no action for state 1"):
        rm.minorization(mdp, {0: 0})


def test_minorization_tie_selects_fewest_steps():
    # One step overlaps by 1/2, and two steps completely.
    actual = rm.minorization(build_chain_mdp([[1, 0, 0], [1, 0, 0], [0.5, 0.5, 0]]))
    assert (actual.time, actual.steps) == (2, 1)


def test_minorization_of_wielandt_chain_is_finite():
    chain = np.roll(np.eye(9), 1, axis=1)
    chain[-1, :2] = 0.5
    assert rm.minorization(build_chain_mdp(chain)).time == pytest.approx(minorize_by_brute_force(chain)[0])


@pytest.mark.parametrize("p", [0, 1])
def test_minorization_of_reducible_or_periodic_chain_is_infinite(p):
    actual = rm.minorization(two_state(p))
    assert (actual.time, actual.largest_radius(rm.KL(0))) == (math.inf, 0)


def test_largest_radius_matches_assumption_2():
    actual = rm.Minorization(time=7.0, steps=3, least_probability=0.09)
    balls = rm.KL(5), rm.CressieRead(0, 1.5), rm.CressieRead(0, 2), rm.ChiSquared(0), rm.CressieRead(0, 5)
    assert [actual.largest_radius(ball) for ball in balls] == pytest.approx(0.01 / np.array([8, 8, 8, 4, 20]))
    with pytest.raises(ValueError, match="L1"):
        actual.largest_radius(rm.L1(0.1))


@pytest.mark.parametrize("build_ball", [rm.KL, rm.ChiSquared, lambda radius: rm.CressieRead(radius, 6)])
@pytest.mark.parametrize("seed", range(5))
def test_largest_radius_at_most_doubles_worst_case_time(build_ball, seed):
    rng = np.random.default_rng(seed)
    mdp = rm.MDP.from_arrays(draw_ring_kernel(rng, 5, 1), rng.random((5, 1)))
    nominal = rm.minorization(mdp)
    plan = rm.solve(mdp, build_ball(nominal.largest_radius(build_ball(0))), rm.AverageReward())
    assert np.ptp(plan.values) <= rm.minorization(plan.worst_case_model).time <= 2 * nominal.time


@pytest.mark.parametrize(
    ("build_mdp", "message"),
    [
        (lambda: rm.problems.gambler(4), "terminate"),
        (lambda: rm.problems.random_sparse(3, 2, 2, seed=0, steps=2), "depends on the step"),
        (lambda: rm.problems.random_sparse(501, 1, 2, seed=0), "at most 500 states"),
        (lambda: rm.problems.random_dense(seed=0), "4,096 deterministic policies"),
        (lambda: two_state(1e-12), "too slowly"),
    ],
)
def test_minorization_rejects_unsupported_model(build_mdp, message):
    with pytest.raises(ValueError, match=message):
        rm.minorization(build_mdp())
