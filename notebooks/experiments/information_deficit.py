"""Learners on the corridor, on ORVIT's own problems with and without an adversary, and under an L1 ball."""

from functools import partial

import numpy as np
import pandas as pd

import robustmdp as rm
from experiments._tuning import run_sweep, tune
from support import save_result

EXPERIMENT = "information_deficit"
SEEDS = range(20)
TUNING_SEEDS = range(1000, 1010)

# Either ball lets the adversary turn a fair coin into a certainty.
CORRIDOR_BALLS = {"χ²": rm.ChiSquared(1), "KL": rm.KL(np.log(2))}
LENGTHS = [2, 4, 6, 8, 10]
TUNING_LENGTH = 6
# A run lasts as long as training takes, on average, to reach the fork this often.
EXPECTED_FORK_VISITS = 16
LEARNERS = {"RVI": rm.RVI, "ORBIT": rm.ORBIT, "UCB-VI": rm.UCBVI}
CORRIDOR_SCALES = [1e-8, 1e-6, 1e-4, 1e-2, 1.0]

PROBLEMS = {
    "Gambler 20": (partial(rm.problems.gambler, 20), 40),
    "Lake 4×4, success 1/3": (partial(rm.problems.frozen_lake, 4, 1 / 3), 40),
    "Lake 4×4, success 0.8": (partial(rm.problems.frozen_lake, 4, 0.8), 40),
}
PAPER_BALLS = {"none": rm.ChiSquared(0), "χ²": rm.ChiSquared(0.05), "KL": rm.KL(0.1)}
PROBLEM_EPISODES = 3000
PROBLEM_SCALES = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3]
PROBLEM_TUNING_SEEDS = TUNING_SEEDS[:4]

SHIFT = 0.05
L1_BALL = rm.L1(2 * SHIFT, support="all")
L1_EPISODES = 20_000
L1_SCALES = [1e-6, 1e-5, 1e-4, 1e-3, 1e-2]
L1_CHECKPOINTS = np.unique(np.geomspace(1, L1_EPISODES, 40).round().astype(int))


def compute_gaps(problem, build_learner, scale, episodes, seeds):
    """Return the gaps `[seed, episode]` of `build_learner(scale=scale)` on one `(mdp, ball, horizon)`."""
    points = [{"scale": scale}]
    runs = run_sweep(EXPERIMENT, {"problem": problem}, build_learner, points, episodes=episodes, seeds=seeds)
    return runs.gap.to_numpy().reshape(len(seeds), episodes)


def run_corridor(learner_name, ball_name, length, scale, seeds):
    """Return each seed's statistics, averaged over the two corridors.

    `wrong` counts the episodes with the wrong action, `needed` is the last of them, and `unfinished` says whether that
    was the last episode of the run.
    """
    episodes = EXPECTED_FORK_VISITS * 2**length
    gaps = []
    for correct in ("left", "right"):
        problem = (rm.problems.corridor(length, correct=correct), CORRIDOR_BALLS[ball_name], 2 * length + 1)
        gaps.append(compute_gaps(problem, LEARNERS[learner_name], scale, episodes, seeds))
    is_wrong = np.array(gaps) > length / 2
    last_wrong_episode = (is_wrong * np.arange(1, episodes + 1)).max(axis=2)
    return pd.DataFrame(
        {
            "length": length,
            "seed": seeds,
            "wrong": is_wrong.sum(axis=2).mean(axis=0),
            "needed": last_wrong_episode.mean(axis=0),
            "unfinished": is_wrong[:, :, -1].mean(axis=0),
        }
    )


def compute_problem_losses(problem_name, ball_name, scale, seeds):
    """Return pooled ORBIT's mean gap on each seed, as a fraction of the optimal value."""
    build_mdp, horizon = PROBLEMS[problem_name]
    mdp = build_mdp()
    ball = PAPER_BALLS[ball_name]
    gaps = compute_gaps((mdp, ball, horizon), partial(rm.ORBIT, pooled=True), scale, PROBLEM_EPISODES, seeds)
    return gaps.mean(axis=1) / rm.solve(mdp, ball, rm.FiniteHorizon(horizon)).initial_value


def compute_oprovi_regrets(scale, seeds):
    """Return OPROVI's regret `[seed, episode]` on a Gambler's problem, which meets its assumption."""
    problem = (rm.problems.gambler(10), L1_BALL, 10)
    return compute_gaps(problem, partial(rm.OPROVI, pooled=True), scale, L1_EPISODES, seeds).cumsum(axis=1)


def build_corridor_table(learner_name, ball_name):
    run = partial(run_corridor, learner_name, ball_name)
    tuning = tune(
        f"corridor, {learner_name}, {ball_name}",
        lambda scale: run(TUNING_LENGTH, scale, TUNING_SEEDS).wrong,
        {"scale": CORRIDOR_SCALES},
    )
    scale = tuning.best_point["scale"]
    runs = pd.concat(run(length, scale, SEEDS) for length in LENGTHS)
    return runs.assign(learner=learner_name, ball=ball_name, scale=scale)


def build_problem_table(problem_name, ball_name):
    compute_losses = partial(compute_problem_losses, problem_name, ball_name)
    tuning = tune(
        f"{problem_name}, {ball_name}", partial(compute_losses, seeds=PROBLEM_TUNING_SEEDS), {"scale": PROBLEM_SCALES}
    )
    scale = tuning.best_point["scale"]
    losses = compute_losses(scale, SEEDS)
    return pd.DataFrame({"problem": problem_name, "ball": ball_name, "scale": scale, "seed": SEEDS, "loss": losses})


def build_oprovi_table():
    tuning = tune("OPROVI", lambda scale: compute_oprovi_regrets(scale, TUNING_SEEDS)[:, -1], {"scale": L1_SCALES})
    scale = tuning.best_point["scale"]
    return pd.concat(
        pd.DataFrame({"scale": scale, "seed": seed, "episode": L1_CHECKPOINTS, "regret": regret[L1_CHECKPOINTS - 1]})
        for seed, regret in zip(SEEDS, compute_oprovi_regrets(scale, SEEDS), strict=True)
    )


def main():
    corridor_tables = [build_corridor_table(learner, ball) for learner in LEARNERS for ball in CORRIDOR_BALLS]
    save_result(EXPERIMENT, "corridor", pd.concat(corridor_tables))
    problem_tables = [build_problem_table(problem, ball) for problem in PROBLEMS for ball in PAPER_BALLS]
    save_result(EXPERIMENT, "problems", pd.concat(problem_tables))
    save_result(EXPERIMENT, "oprovi", build_oprovi_table())
