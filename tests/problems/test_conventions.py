"""What every ready-made problem declares: its initial state, and whether its rewards are earned by arrival."""

import pytest

from robustmdp import problems


@pytest.mark.parametrize(
    ("mdp", "initial_state", "arrival_rewards"),
    [
        (problems.gambler(6), 3, True),
        (problems.frozen_lake(["FS", "HG"]), 1, True),
        (problems.river_swim(3, 1, 0), 0, False),
        (problems.two_state(0), 0, False),
        (problems.random_dense(3, 2, seed=0), 0, False),
        (problems.random_sparse(4, 2, 2, seed=0, transition_rewards=True), 0, False),
        (problems.three_state([0.1, 0.2], 1), "s1", False),
        (problems.corridor(2), "cell 0", False),
        (problems.support_shift(fail_state=True), "good", False),
    ],
)
def test_problem_declares_initial_state_and_arrival_rewards(mdp, initial_state, arrival_rewards):
    assert mdp.initial[mdp.states.index(initial_state)] == 1
    assert mdp.arrival_rewards is arrival_rewards
