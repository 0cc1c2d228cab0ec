"""Models and observations must not change after construction."""

import copy
import pickle
from functools import cached_property

import numpy as np
import pandas as pd
import pytest

import robustmdp as rm
from robustmdp.model import Labels, Outcomes, StateActionIndex

TABLE = {"state": [0, 0, 0], "action": 0, "next_state": [0, 1, 1], "reward": [1.0, 2, 3], "step": 0}
COPIERS = {
    "original": lambda value: value,
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle 4": lambda value: pickle.loads(pickle.dumps(value, protocol=4)),
    "pickle 5": lambda value: pickle.loads(pickle.dumps(value, protocol=5)),
}


def collect_arrays(value):
    """Return every array that can be reached from `value`, filling its cached properties first."""
    if isinstance(value, np.ndarray):
        return [value]
    if isinstance(value, tuple):
        return [array for item in value for array in collect_arrays(item)]
    if not isinstance(value, rm.MDP | rm.Observations | StateActionIndex):
        return []
    for name, member in vars(type(value)).items():
        if isinstance(member, cached_property):
            getattr(value, name)
    return collect_arrays(tuple(vars(value).values()))


@pytest.mark.parametrize("make_copy", COPIERS.values(), ids=COPIERS)
def test_arrays_are_read_only(make_copy):
    mdp = rm.MDP.from_table(TABLE | {"probability": [0.5, 0.499999, 0], "reward_noise": 1}, initial=0, terminal=1)
    data = rm.Observations.from_table(TABLE | {"episode": [0, 1, 2]})
    for problem in (mdp, data, rm.sample(mdp, 5), rm.MDP.from_arrays([[[1]]], [[0]]), mdp.layout):
        array_count = len(collect_arrays(problem))
        arrays = collect_arrays(make_copy(problem))
        assert len(arrays) == array_count >= 5
        assert not any(array.flags.writeable for array in arrays)


@pytest.mark.parametrize("kind", [rm.MDP, rm.Observations])
@pytest.mark.parametrize("pass_view", [False, True])
def test_constructor_neither_freezes_nor_shares_arguments(kind, pass_view):
    indptr = np.array([0, 1], dtype=np.uint32)
    arrays = [
        indptr,
        np.zeros(1, np.uint32),
        np.ones(1),
        np.ones(1),
        np.zeros(1, bool),
        np.zeros(1, np.int32),
        np.ones(1),
    ]
    # `broadcast_to` returns a read-only view, as pandas does.
    *columns, row_action, initial = [np.broadcast_to(array, array.shape) for array in arrays] if pass_view else arrays
    problem = kind(
        StateActionIndex(Labels([0]), Labels([0]), None, columns[0], row_action), Outcomes(*columns), initial
    )
    for array in arrays:
        assert array.flags.writeable
        assert not any(np.shares_memory(array, owned) for owned in collect_arrays(problem))


def test_model_is_independent_of_source_and_exported_frame():
    P = np.ones((1, 1, 1))
    R = np.ones((1, 1, 1))
    table = pd.DataFrame({"state": [0], "action": 0, "next_state": 0, "probability": 1.0, "reward": 1.0})
    models = [rm.MDP.from_arrays(P, R), rm.MDP.from_action_matrices(P, R), rm.MDP.from_table(table)]
    P[:] = R[:] = 0
    table.loc[0, ["probability", "reward"]] = 0.0
    for mdp in models:
        frame = mdp.to_frame()
        frame.loc[0, "reward"] = 0.0
        assert mdp.mean_reward.tolist() == [1]
