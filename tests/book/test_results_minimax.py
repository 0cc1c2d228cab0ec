"""The stored results of the minimax chapter come from today's code."""

import pytest

import robustmdp as rm
from experiments import minimax
from support import load_result


@pytest.mark.parametrize("name", minimax.LEARNERS)
@pytest.mark.parametrize("parameter", minimax.SWEEPS)
def test_minimax_first_run_matches_stored_regret(name, parameter):
    table = load_result("minimax", "regret")
    stored = table[(table.learner == name) & (table.parameter == parameter)].iloc[0]
    setting = minimax.BASE | {parameter: minimax.SWEEPS[parameter][0]}
    mdp, ball, horizon = minimax.build_problem(setting, stored.lead)
    learner = minimax.LEARNERS[name](scale=stored.scale)
    run = rm.learn(mdp, ball, learner, horizon=horizon, episodes=setting["K"], seed=int(stored.seed))
    assert run.regret[-1] == pytest.approx(stored.regret, rel=1e-5)


def test_minimax_stored_runs_use_tuned_scale():
    best = load_result("minimax", "tuning").sort_values("regret").groupby("learner").scale.first()
    runs = load_result("minimax", "regret")
    assert (runs.scale == runs.learner.map(best)).all()
