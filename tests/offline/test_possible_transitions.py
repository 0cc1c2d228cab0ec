import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustmdp as rm
from tests.offline.fixtures import (
    CRITERIA,
    MACHINE_LOG,
    REWARD_RANGE,
    assert_covers,
    assert_nested,
    build_random_model,
    compute_width,
)

MACHINE_TRANSITIONS = pd.DataFrame(MACHINE_LOG).drop(columns="count")


@pytest.mark.parametrize("criterion", CRITERIA, ids=repr)
@pytest.mark.parametrize("payoff_column", ["reward", "cost"])
@pytest.mark.parametrize("off_support_payoff", [-5, 9])
@pytest.mark.parametrize("terminated", [False, True])
def test_possible_table_may_omit_off_support_transitions(criterion, payoff_column, off_support_payoff, terminated):
    ball = rm.L1(0.4, support="all")
    on_support = build_random_model(4, payoff_column).to_frame().assign(terminated=False)
    off_support = pd.DataFrame(np.ndindex(4, 2, 4), columns=["state", "action", "next_state"])
    off_support = off_support.assign(probability=0, terminated=terminated, **{payoff_column: off_support_payoff})
    mdp = rm.MDP.from_table(pd.concat([on_support, off_support]), initial=0)
    data = rm.sample(mdp, 10**10, seed=0)
    loose = rm.certify(data, ball, criterion, reward_range=(-5, 9))
    with_rewards = on_support.drop(columns=["probability", "terminated"])
    for table in (with_rewards, with_rewards.drop(columns=payoff_column)):
        certificate = rm.certify(data, ball, criterion, reward_range=(-5, 9), possible=table)
        assert_covers(certificate, mdp)
        assert_nested(certificate, loose)
    exact = rm.certify(data, ball, criterion, possible=mdp)
    assert_covers(exact, mdp)
    assert compute_width(exact) < 1e-2


def test_possible_reward_interval_does_not_lower_upper_bound():
    self_loop = {"state": 0, "action": 0, "next_state": 0}
    data = rm.Observations.from_table(self_loop | {"reward": [5], "count": 10**6}, initial=0)
    declaration = {"possible": self_loop | {"reward": [0, 10]}, "reward_range": (0, 10)}
    bounds = rm.certify(data, rm.L1(0.4, support="all"), rm.FiniteHorizon(1), **declaration).initial_bounds
    # The transition may always pay 5. Or it may rarely pay 0, and then the adversary puts a fifth of the mass there.
    assert_allclose(bounds, [4, 5], atol=1e-3)


def test_possible_stationary_model_applies_to_step_dependent_data():
    mdp = build_random_model(2)
    criterion = rm.FiniteHorizon(3)
    log = rm.simulate(mdp, np.full((4, 2), 0.5), horizon=3, episodes=20_000, seed=0).to_frame()
    data = rm.Observations.from_table(log.rename(columns={"time": "step"}), initial=0)
    loose = rm.certify(data, rm.KL(0.1), criterion, reward_range=REWARD_RANGE)
    tight = rm.certify(data, rm.KL(0.1), criterion, possible=mdp)
    assert_covers(loose, mdp)
    assert_covers(tight, mdp)
    assert compute_width(tight) < compute_width(loose)


def test_possible_table_may_add_states_and_omit_rewards():
    table = MACHINE_TRANSITIONS.drop(columns="cost")
    table.loc[4] = ["worn", "repair", "broken"]
    table.loc[5] = ["broken", "repair", "new"]
    data = rm.Observations.from_table(MACHINE_LOG, initial="new")
    certificate = rm.certify(data, rm.KL(0.1), rm.FiniteHorizon(1), reward_range=(0, 4), possible=table)
    assert certificate.data.pairs == (("new", "run"), ("worn", "repair"), ("broken", "repair"))
    assert (certificate.lower[0, 2], certificate.upper[0, 2]) == (0, 4)


def test_possible_model_is_aligned_by_label():
    data = rm.Observations.from_table(MACHINE_LOG)
    reversed_model = rm.MDP.from_table(MACHINE_TRANSITIONS[::-1].assign(probability=0.5))
    assert reversed_model.states == ("worn", "new")
    by_model = rm.certify(data, rm.KL(0.1), rm.Discounted(0.9), possible=reversed_model)
    by_table = rm.certify(data, rm.KL(0.1), rm.Discounted(0.9), possible=MACHINE_TRANSITIONS)
    pd.testing.assert_frame_equal(by_model.to_frame(), by_table.to_frame())


@pytest.mark.parametrize(
    "radius",
    [
        [0.3, 9, 9, 0.01],
        {("worn", "repair"): 0.01, ("new", "run"): 0.3},
        {("worn", "repair"): 0.01, ("worn", "run"): 9, ("new", "repair"): 9, ("new", "run"): 0.3},
    ],
    ids=["data pairs in order", "possible pairs by label", "data pairs by label"],
)
def test_possible_keeps_each_radius_with_its_pair(radius):
    data = rm.Observations.from_table(MACHINE_LOG | {"count": np.multiply(MACHINE_LOG["count"], 10**10)})
    certificate = rm.certify(data, rm.KL(radius), rm.Discounted(0.9), possible=MACHINE_TRANSITIONS[::-1])
    expected = rm.solve(data.estimate(drop_unseen=True), rm.KL([0.3, 0.01]), rm.Discounted(0.9)).values
    assert_allclose([certificate.lower, certificate.upper], [expected, expected], atol=1e-3)


def test_possible_rejects_pair_without_radius():
    table = pd.concat([MACHINE_TRANSITIONS, MACHINE_TRANSITIONS[2:3].assign(action="replace")])
    with pytest.raises(ValueError, match="no entry for the pair .'worn', 'replace'"):
        rm.certify(rm.Observations.from_table(MACHINE_LOG), rm.KL([0.1] * 4), rm.Discounted(0.9), possible=table)
