import math

import numpy as np
import pytest

from robustmdp.problems import random_dense


def test_random_dense_is_seeded_and_has_published_size():
    mdp = random_dense(seed=1)
    assert (len(mdp.states), len(mdp.actions), len(mdp.outcomes.reward)) == (20, 30, 20 * 30 * 20)
    assert 0 <= mdp.reward_range[0] < mdp.reward_range[1] <= 1
    assert np.array_equal(mdp.outcomes.probability, random_dense(seed=1).outcomes.probability)
    assert not np.array_equal(mdp.outcomes.probability, random_dense(seed=2).outcomes.probability)


def test_random_dense_clip_drops_negative_draws_without_emptying_rows():
    positive = np.mean([(1 + math.erf(1 / (s * math.sqrt(2)))) / 2 for s in np.arange(0.05, 100, 0.1)])
    assert len(random_dense(seed=0, negatives="clip").outcomes.reward) / 12_000 == pytest.approx(positive, abs=0.02)
    assert random_dense(1, 50, seed=0, negatives="clip").outcomes.probability.tolist() == [1] * 50


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"seed": 0, "negatives": "drop"}, "negatives"), ({"seed": 0, "states": 10**5}, "states=100000")],
)
def test_random_dense_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        random_dense(**arguments)
