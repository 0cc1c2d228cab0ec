"""Policy files, as the library writes them and as spreadsheets save them."""

import gzip
import io

import numpy as np
import pytest

import robustmdp as rm

STOCHASTIC_TEXT = "state,action,probability\nnew,run,0.25\nnew,rest,0.75\nworn,rest,1\nscrapped,,\n"


def assert_is_stochastic_example(policy):
    assert (policy.states, policy.actions) == (("new", "worn", "scrapped"), ("run", "rest"))
    assert policy.policy.tolist() == [[0.25, 0.75], [0, 1], [0, 0]]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (STOCHASTIC_TEXT.encode(), {}),
        (gzip.compress(STOCHASTIC_TEXT.encode()), {}),
        (STOCHASTIC_TEXT.encode("utf-16"), {"encoding": "utf-16"}),
        (STOCHASTIC_TEXT.replace("state", "condition").encode(), {"columns": {"condition": "state"}}),
        (b"Plan;;\r\nAction;State;Prob\r\nrun;new;0,25\r\n;;\r\nrest; new ;75%\r\nrest;worn;1\r\n;scrapped;\r\n", {}),
    ],
)
def test_read_policy_accepts_path_and_file_object(content, options, tmp_path):
    path = tmp_path / "policy.csv"
    path.write_bytes(content)
    assert_is_stochastic_example(rm.read_policy(path, **options))
    assert_is_stochastic_example(rm.read_policy(io.BytesIO(content), **options))


def test_read_policy_reads_compressed_export_of_cost_model(tmp_path):
    table = rm.problems.random_sparse(4, 3, 2, seed=0).to_frame().rename(columns={"reward": "cost"})
    plan = rm.solve(rm.MDP.from_table(table), rm.KL(0.1), rm.FiniteHorizon(5))
    plan.to_csv(tmp_path / "policy.csv.gz")
    policy = rm.read_policy(tmp_path / "policy.csv.gz")
    np.testing.assert_array_equal(np.array(policy.actions)[policy.policy], plan.policy)


def test_read_policy_reads_whole_floats_as_integer_labels():
    policy = rm.read_policy(io.StringIO("state,action\n0,2.0\n1,\n"))
    assert [policy.action(0), policy.action(1)] == [2, None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state,choice\nnew,run\n", "no header that names the columns state, action"),
        ("state,action\n", "no data rows"),
        ("state,action\nnew,run\n,rest\n", "line 3.*state is missing"),
        ("state,action,probability\nnew,run,often\n", "line 2.*'often' is not a finite number"),
        ("step,state,action\n-1,new,run\n", "line 2.*step"),
        ("state,action,weight\nnew,run,0.5\nnew,rest,0.5\n", "state 'new' more than once.*'probability'"),
        ("time,state,action\n0,new,run\n1,new,rest\n", "state 'new' more than once.*'step'"),
    ],
)
def test_read_policy_rejects_invalid_file(text, message):
    with pytest.raises(ValueError, match=message):
        rm.read_policy(io.StringIO(text))
