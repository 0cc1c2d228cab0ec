"""Workers run the code of the process that called `sweep`, whatever they imported earlier."""

import importlib
import subprocess
import sys

import joblib
import pytest
from joblib.externals.loky import get_reusable_executor
from pandas.testing import assert_frame_equal

import robustmdp as rm
from robustmdp.sweeps import code_manifest

LEARNER_SOURCE = """
import threading
import numpy as np
import robustmdp as rm

SETTINGS = {"offset": 0}
CACHE = {}

class FixedLearner:
    def start(self, task, rng):
        from custom_helper import get_action
        self.actions = np.full(task.shape[:2], get_action() + SETTINGS["offset"])
        return self
    def policy(self):
        return self.actions
    def observe(self, episode):
        pass

class CachingLearner(FixedLearner):
    lock = threading.Lock()
    def observe(self, episode):
        with self.lock:
            CACHE[len(CACHE)] = None

class ScaledKL(rm.KL):
    def budget(self):
        return 1 * super().budget()
"""
HELPER_SOURCE = "def get_action(): return 0"

EDITS = {
    "method": ("custom_learner", "return self.actions", "return 1 - self.actions"),
    "global": ("custom_learner", '"offset": 0', '"offset": 1'),
    "helper": ("custom_helper", "return 0", "return 1"),
    "ball": ("custom_learner", "1 * super()", "9 * super()"),
}


@pytest.fixture
def custom(tmp_path, monkeypatch):
    """A user's module, which new workers can import and old ones have not."""
    (tmp_path / "custom_learner.py").write_text(LEARNER_SOURCE)
    (tmp_path / "custom_helper.py").write_text(HELPER_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    # Python would take bytecode that is less than a second old to be current.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    importlib.import_module("custom_helper")
    yield importlib.import_module("custom_learner")
    del sys.modules["custom_learner"], sys.modules["custom_helper"]
    get_reusable_executor().shutdown()


def edit_module(module_name, old, new, *, reload):
    module = sys.modules[module_name]
    with open(module.__file__, "r+") as file:
        source = file.read()
        file.seek(0)
        file.write(source.replace(old, new))
    if reload:
        importlib.reload(module)


def run_sweep(custom, learner_name="FixedLearner", **options):
    problems = {"river": (rm.problems.river_swim(3), custom.ScaledKL(0.01), 8)}
    learners = {"fixed": getattr(custom, learner_name)()}
    table = rm.sweep(problems, learners, episodes=1, seeds=4, progress=False, **options)
    return table.drop(columns="file", errors="ignore")


@pytest.mark.filterwarnings("error:the remaining runs")
@pytest.mark.parametrize(
    ("edit", "is_stored"), [("method", True), ("global", False), ("helper", False), ("ball", True)]
)
def test_sweep_workers_run_reloaded_module(edit, is_stored, custom, tmp_path):
    options = {"folder": tmp_path / "runs"} if is_stored else {}
    before = run_sweep(custom, n_jobs=2, **options)
    edit_module(*EDITS[edit], reload=True)
    expected = run_sweep(custom)
    assert not expected.equals(before)
    assert_frame_equal(run_sweep(custom, n_jobs=2, **options), expected)
    assert_frame_equal(run_sweep(custom, **options), expected)


def test_sweep_ignores_edit_that_was_not_reloaded(custom, tmp_path):
    expected = run_sweep(custom)
    edit_module(*EDITS["helper"], reload=False)
    with pytest.warns(UserWarning, match="module 'custom_helper' differs"):
        assert_frame_equal(run_sweep(custom, n_jobs=2, folder=tmp_path / "runs"), expected)


def test_sweep_uses_global_that_was_set_at_run_time(custom):
    custom.SETTINGS["offset"] = 1
    with pytest.warns(UserWarning, match="module 'custom_learner' differs.*SETTINGS"):
        assert_frame_equal(run_sweep(custom, n_jobs=2), run_sweep(custom))


@pytest.mark.filterwarnings("error:the remaining runs")
def test_sweep_workers_accept_locks_and_their_own_changes_to_globals(custom):
    expected = run_sweep(custom)
    for _ in range(2):
        assert_frame_equal(run_sweep(custom, "CachingLearner", n_jobs=2), expected)
    assert not custom.CACHE


def test_sweep_on_dask_rejects_worker_with_other_code(custom, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    directory = tmp_path / "runs"
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(**options) as cluster, cluster.get_client() as client:

        def run_on_cluster(**options):
            with joblib.parallel_config(backend="dask"):
                return run_sweep(custom, **options)

        assert_frame_equal(run_on_cluster(), run_sweep(custom))
        edit_module(*EDITS["method"], reload=True)
        with pytest.raises(ValueError, match="module 'custom_learner' differs"):
            run_on_cluster(folder=directory)
        assert not list(directory.iterdir())

        client.run(lambda: importlib.reload(sys.modules["custom_learner"]) and None)
        assert_frame_equal(run_on_cluster(folder=directory), run_sweep(custom))
        monkeypatch.setattr(code_manifest, "SOURCE_HASH", "another release")
        with pytest.raises(ValueError, match="worker's robustmdp"):
            run_on_cluster()


BALL_SOURCE = """
import robustmdp as rm
from robustmdp.balls.batch import BUDGET, VALUE, solves

@solves
def solve_contamination(parameters, p, z, q, rows, count, slack):
    for lane in range(count):
        kept, value = max(1 - rows[BUDGET, lane], 0.0), 0.0
        for i in range(len(p)):
            q[i, lane] = kept * p[i, lane]
            value += q[i, lane] * z[i, lane]
        q[z[:, lane].argmin(), lane] += 1 - kept
        rows[VALUE, lane] = value

class Contamination(rm.Ball):
    solver = property(lambda self: solve_contamination())
"""
BALL_SWEEP_SOURCE = """
import sys, warnings
warnings.filterwarnings("error", "the remaining runs")
ball = Contamination(0.1)
def run_sweep(**options):
    problems = {"gambler": (rm.problems.gambler(4), ball, 3)}
    return rm.sweep(problems, {"default": rm.BudgetedOptimism()}, episodes=5, seeds=2, progress=False, **options)
first = run_sweep(folder=sys.argv[1], n_jobs=int(sys.argv[2]))
assert first.drop(columns="file").equals(run_sweep())
assert first.equals(run_sweep(folder=sys.argv[1]))
"""


@pytest.mark.parametrize("definition", [BALL_SOURCE, "import robustmdp as rm; from custom_ball import Contamination"])
def test_compiled_ball_has_one_key_across_processes_and_uses(definition, tmp_path):
    (tmp_path / "custom_ball.py").write_text(BALL_SOURCE)
    for n_jobs in ("2", "1"):
        command = [sys.executable, "-c", definition + BALL_SWEEP_SOURCE, "runs", n_jobs]
        subprocess.run(command, cwd=tmp_path, check=True)
    paths = list((tmp_path / "runs").iterdir())
    assert len(paths) == 2
    # The best stakes reach the goal by winning two bets of three, and the adversary turns a tenth of wins into losses.
    p_win = 0.9 * 0.6
    assert rm.read_run(paths[0]).header["optimum"] == pytest.approx(p_win**3 + 3 * p_win**2 * (1 - p_win))
