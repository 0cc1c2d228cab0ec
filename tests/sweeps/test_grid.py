"""Sweeps against direct calls of `learn`: with any workers, and after kills, damage and changes of code."""

import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import robustmdp as rm
from robustmdp.sweeps import jobs, resume

PROBLEMS = {"007": (rm.problems.gambler(6), rm.KL(0.1), 4), 1: (rm.problems.gambler(4), rm.KL(0.2), 3)}
LEARNERS = {"1e3": rm.RVI(1e-3), "NA": rm.ORBIT(0.1)}


def run_sweep(problems=PROBLEMS, learners=LEARNERS, **options):
    return rm.sweep(problems, learners, **{"episodes": 30, "seeds": 3, "progress": False} | options)


def run_directly(learners=LEARNERS):
    tables = []
    for problem_label, (mdp, ball, horizon) in PROBLEMS.items():
        for name, learner in learners.items():
            for seed in range(3):
                table = rm.learn(mdp, ball, learner, horizon=horizon, episodes=30, seed=seed).to_frame()
                tables.append(pd.DataFrame({"problem": str(problem_label), "learner": name, "seed": seed, **table}))
    return pd.concat(tables, ignore_index=True)


def assert_matches_direct_runs(table, learners=LEARNERS):
    assert_frame_equal(table.drop(columns="file", errors="ignore"), run_directly(learners), check_exact=True)


@pytest.fixture
def executed_seeds(monkeypatch):
    """The seeds of the runs that sweeps have executed in this process."""
    seeds = []

    def record_and_learn(*args, **kwargs):
        seeds.append(kwargs["seed"])
        return rm.learn(*args, **kwargs)

    monkeypatch.setattr(jobs, "learn", record_and_learn)
    return seeds


def set_build_hash(monkeypatch, build_hash):
    for module in (jobs, resume):
        monkeypatch.setattr(module, "compute_build_hash", lambda: build_hash)


def define_notebook_learner():
    scope = {"__name__": "__main__", "np": np}
    source = """
class Random:
    def start(self, task, rng):
        self.available = task.available
        self.rng = rng
        return self
    def policy(self):
        return np.argmax(self.available * (1 + self.rng.random(self.available.shape)), axis=2)
    def observe(self, episode):
        pass
"""
    exec(source, scope)
    return scope["Random"]()


def test_sweep_matches_direct_runs_and_keeps_text_labels():
    assert_matches_direct_runs(run_sweep())


def test_sweep_reports_only_checkpoints():
    expected = run_directly().query("episode in [1, 7, 30]").reset_index(drop=True)
    assert_frame_equal(run_sweep(checkpoints=np.array([1, 7, 30.0])), expected)


def test_sweep_progress_bar_counts_runs(capsys):
    run_sweep(progress=True)
    assert "12/12" in capsys.readouterr().err


def test_sweep_in_processes_matches_direct_runs(tmp_path):
    learners = LEARNERS | {"custom": define_notebook_learner()}
    assert_matches_direct_runs(run_sweep(learners=learners, n_jobs=2, folder=tmp_path), learners)


def test_sweep_on_dask_matches_direct_runs(tmp_path, executed_seeds):
    distributed = pytest.importorskip("distributed")
    learners = LEARNERS | {"custom": define_notebook_learner()}
    options = {"n_workers": 2, "threads_per_worker": 2, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(**options) as cluster, cluster.get_client(), joblib.parallel_config(backend="dask"):
        table = run_sweep(learners=learners, folder=tmp_path)
    assert_frame_equal(run_sweep(learners=learners, folder=tmp_path), table)
    assert not executed_seeds
    assert_matches_direct_runs(table, learners)


def test_sweep_executes_only_missing_runs(tmp_path, executed_seeds):
    learners = LEARNERS | {"custom": define_notebook_learner()}
    run_sweep(learners=learners, seeds=2, folder=tmp_path)
    executed_seeds.clear()
    renamed = {name + "!": learner for name, learner in learners.items()}
    assert_matches_direct_runs(run_sweep(learners=renamed, folder=tmp_path), renamed)
    assert executed_seeds == [2] * 6


@pytest.mark.parametrize(
    "change",
    [
        {"episodes": 31},
        {"seeds": [1]},
        {"learners": {"a": rm.RVI(2e-3)}},
        {"problems": {"a": (rm.problems.gambler(4, 0.7), rm.KL(0.1), 3)}},
        {"problems": {"a": (rm.problems.gambler(4), rm.KL(0.2), 3)}},
        {"problems": {"a": (rm.problems.gambler(4), rm.KL(0.1), 4)}},
    ],
)
def test_sweep_reruns_changed_input(change, tmp_path, executed_seeds):
    first = {"problems": {"a": (rm.problems.gambler(4), rm.KL(0.1), 3)}, "learners": {"a": rm.RVI(1e-3)}, "seeds": 1}
    run_sweep(**first, folder=tmp_path)
    run_sweep(**first | change, folder=tmp_path)
    assert len(executed_seeds) == 2


def test_sweep_reruns_one_seed_for_equivalent_build(tmp_path, executed_seeds, monkeypatch):
    run_sweep(folder=tmp_path)
    executed_seeds.clear()
    set_build_hash(monkeypatch, "faster")
    for _ in range(2):
        assert_matches_direct_runs(run_sweep(folder=tmp_path))
        assert executed_seeds == [0] * 4


@pytest.mark.parametrize("equal_learners", [False, True])
def test_sweep_detects_build_that_changes_last_episode(equal_learners, tmp_path, monkeypatch):
    def learn_with_changed_return(*args, **kwargs):
        run = rm.learn(*args, **kwargs)
        return replace(run, returns=run.returns + 1e-6 * (np.arange(30) == 29))

    learners = {"a": rm.RVI(1e-3), "b": rm.RVI(1e-3 if equal_learners else 1e-2)}
    run_sweep(learners=learners, folder=tmp_path)
    set_build_hash(monkeypatch, "different")
    monkeypatch.setattr(jobs, "learn", learn_with_changed_return)
    table = run_sweep(learners=learners, folder=tmp_path).drop(columns="file")
    assert_frame_equal(table, run_sweep(learners=learners), check_exact=True)


@pytest.mark.parametrize("damage", ["empty", "truncated", "swapped"])
def test_sweep_reports_and_replaces_damaged_file(damage, tmp_path, executed_seeds):
    damaged_path, other_path = map(Path, run_sweep(folder=tmp_path).file.unique()[1:3])
    damaged_path.write_bytes(
        {"empty": b"", "truncated": damaged_path.read_bytes()[:-30], "swapped": other_path.read_bytes()}[damage]
    )
    executed_seeds.clear()
    with pytest.warns(UserWarning, match=damaged_path.name):
        assert_matches_direct_runs(run_sweep(folder=tmp_path))
    assert executed_seeds == [1] and rm.read_run(damaged_path).header["seed"] == 1


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_sweep_killed_while_writing_loses_only_that_run(tmp_path, executed_seeds):
    script = f"""
import os, runpy, signal
writes = []
def kill_on_sixth_write(file):
    if len(writes) == 5:
        os.kill(os.getpid(), signal.SIGKILL)
    writes.append(file)
os.fsync = kill_on_sixth_write
runpy.run_path({__file__!r})["run_sweep"](folder={str(tmp_path)!r})
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert_matches_direct_runs(run_sweep(folder=tmp_path))
    assert len(executed_seeds) == 12 - 5


def test_sweep_names_failing_run_and_keeps_finished_runs(tmp_path):
    with pytest.raises(ValueError, match="learner 'wrong' on problem '007' with seed 0"):
        run_sweep(learners=LEARNERS | {"wrong": rm.OPROVI(1)}, folder=tmp_path)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"problems": {}}, "problems"),
        ({"problems": {"a": rm.problems.gambler(4)}}, "problem 'a'"),
        ({"problems": {"a": (rm.problems.gambler(4), rm.KL(0.1), 0)}}, "horizon of problem 'a'"),
        ({"learners": [rm.RVI(1)]}, "learners"),
        ({"learners": {1: rm.RVI(1), "1": rm.RVI(2)}}, "distinct labels"),
        ({"learners": {"a": rm.RVI}}, "learner 'a'"),
        ({"seeds": [1, 1]}, "seeds"),
        ({"seeds": [None]}, "seeds"),
        ({"seeds": 0}, "seeds"),
        ({"checkpoints": 5}, "checkpoints"),
        ({"checkpoints": [0]}, "checkpoints"),
        ({"checkpoints": [31]}, "episode 31"),
        ({"episodes": 10**9}, "fewer checkpoints"),
    ],
)
def test_sweep_rejects_invalid_arguments_before_any_run(options, message, executed_seeds):
    with pytest.raises(ValueError, match=message):
        run_sweep(**options)
    assert not executed_seeds
