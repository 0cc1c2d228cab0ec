"""Bounds under a ball that leaves the support, where a move that the true model does not list has its own reward."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import robustmdp as rm
from tests.offline.fixtures import CRITERIA, assert_covers

BALL = rm.L1(0.4, support="all")
ONE_STEP = rm.FiniteHorizon(1)


def certify_with_declaration(mdp, criterion, declaration, reward_range, sample_size=10**12):
    data = rm.sample(mdp, sample_size, seed=0)
    table = mdp.outcomes.to_frame(mdp.layout, mdp.sign, "probability")
    if declaration == "open":
        data = rm.Observations.from_table(data.to_frame())
    possible = {"table": table, "table without rewards": table.drop(columns=mdp.sign.column), "model": mdp}
    return rm.certify(data, BALL, criterion, reward_range=reward_range, possible=possible.get(declaration))


DECLARATIONS = ["open", "closed", "table", "table without rewards", "model"]


@pytest.mark.parametrize("declaration", DECLARATIONS)
def test_certify_does_not_pay_goal_reward_for_diverted_move(declaration):
    """From "near", a fifth of the mass is diverted, and earns the model's lowest reward instead of the goal's."""
    table = {"state": ["far", "near"], "action": "go", "next_state": ["near", "goal"], "reward": [0, 1]}
    mdp = rm.MDP.from_table(table | {"probability": 1}, terminal="goal")
    certificate = certify_with_declaration(mdp, ONE_STEP, declaration, (0, 1))
    assert_covers(certificate, mdp)
    near = certificate.data.states.index("near")
    assert_allclose(certificate.lower[0, near], 0.8, atol=1e-6)
    assert_allclose(certificate.upper[0, near], 0.8 if declaration == "model" else 1, atol=1e-6)


@pytest.mark.parametrize("declaration", DECLARATIONS)
def test_certify_allows_zero_reward_off_support_when_every_move_terminates(declaration):
    """The diverted move pays 0, which is outside the range of the rewards that the model lists."""
    table = {"state": ["start"], "action": "go", "next_state": "goal", "probability": 1, "reward": 5}
    mdp = rm.MDP.from_table(table, terminal="goal")
    certificate = certify_with_declaration(mdp, ONE_STEP, declaration, (5, 5))
    assert_covers(certificate, mdp)
    assert_allclose(certificate.lower[0, 0], 4, atol=1e-6)


@pytest.mark.parametrize(("arrival_rewards", "expected"), [(False, 3.0), (True, 2.6)])
def test_possible_model_keeps_its_off_support_reward_cap(arrival_rewards, expected):
    table = {"state": [0, 1], "action": 0, "next_state": [0, 1], "probability": 1, "reward": [3, 1]}
    mdp = rm.MDP.from_table(table, arrival_rewards=arrival_rewards)
    certificate = certify_with_declaration(mdp, ONE_STEP, "model", None)
    assert_allclose([certificate.lower[0, 0], certificate.upper[0, 0]], expected, atol=1e-6)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    criterion=st.sampled_from([rm.FiniteHorizon(3), CRITERIA[1]]),
    declaration=st.sampled_from(DECLARATIONS),
    payoff_column=st.sampled_from(["reward", "cost"]),
    termination_rate=st.sampled_from([0, 0.3, 1]),
    min_payoff=st.sampled_from([-3, -1, 1]),
    sample_size=st.sampled_from([30, 10**12]),
)
def test_certify_covers_sparse_models_off_support(
    seed, criterion, declaration, payoff_column, termination_rate, min_payoff, sample_size
):
    """Each row has one or two outcomes of positive probability, one of probability 0, and unlisted states."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(np.ndindex(5, 2, 3), columns=["state", "action", "outcome"])
    first_probability = rng.choice([0.3, 1], 10)
    table["probability"] = np.c_[first_probability, 1 - first_probability, np.zeros(10)].ravel()
    table["next_state"] = rng.integers(5, size=30)
    table[payoff_column] = min_payoff + rng.integers(3, size=30)
    table["terminated"] = rng.random(30) < termination_rate
    mdp = rm.MDP.from_table(table.drop(columns="outcome"))
    certificate = certify_with_declaration(mdp, criterion, declaration, (min_payoff, min_payoff + 2), sample_size)
    assert_covers(certificate, mdp)
    if declaration == "model" and sample_size == 10**12:
        assert_allclose(certificate.lower, certificate.upper, atol=1e-3)
