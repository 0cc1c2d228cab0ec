"""The stored results of the chapter on the information deficit come from today's code."""

import pytest

from experiments import information_deficit as experiment
from support import load_result

pytestmark = pytest.mark.usefixtures("in_memory_sweeps")


def load_records(table, **conditions):
    frame = load_result("information_deficit", table)
    return frame[(frame[list(conditions)] == list(conditions.values())).all(axis=1)]


@pytest.mark.parametrize("name", experiment.LEARNERS)
@pytest.mark.parametrize("ball", experiment.CORRIDOR_BALLS)
def test_run_corridor_matches_stored_runs(name, ball):
    runs = load_records("corridor", learner=name, ball=ball, length=4).head(3)
    actual = experiment.run_corridor(name, ball, 4, runs.scale.iloc[0], runs.seed.tolist())
    assert actual.to_dict("records") == runs[actual.columns].to_dict("records")


@pytest.mark.parametrize("problem", experiment.PROBLEMS)
@pytest.mark.parametrize("ball", experiment.PAPER_BALLS)
def test_compute_problem_losses_matches_stored_run(problem, ball):
    run = load_records("problems", problem=problem, ball=ball).iloc[0]
    (loss,) = experiment.compute_problem_losses(problem, ball, run.scale, [run.seed])
    assert loss == pytest.approx(run.loss, rel=1e-5)


def test_compute_oprovi_regrets_matches_stored_curve():
    curve = load_records("oprovi", seed=0)
    regret = experiment.compute_oprovi_regrets(curve.scale.iloc[0], [0])[0]
    assert regret[curve.episode - 1] == pytest.approx(curve.regret.to_numpy(), rel=1e-5)
