import pytest

from robustmdp.problems import random_sparse


@pytest.mark.parametrize("transition_rewards", [False, True])
@pytest.mark.parametrize("outcomes", [2, 5])
def test_random_sparse_rows_have_distinct_next_states(outcomes, transition_rewards):
    mdp = random_sparse(5, 3, outcomes, seed=0, steps=4, transition_rewards=transition_rewards)
    distinct_counts = mdp.to_frame().groupby(["step", "state", "action"]).nunique()
    assert distinct_counts.next_state.tolist() == [outcomes] * 60
    assert distinct_counts.reward.tolist() == [outcomes if transition_rewards else 1] * 60


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"states": 2, "actions": 1, "outcomes": 3, "seed": 0}, "outcomes=3 and states=2"),
        ({"states": 10**9, "actions": 9, "outcomes": 3, "seed": 0}, "GB"),
    ],
)
def test_random_sparse_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        random_sparse(**arguments)
