"""What a 90% reduction of the gap would take on the large problems: samples of each row, episodes and CPU time."""

import bisect
import itertools
import time

import numpy as np
import pandas as pd

import robustmdp as rm
from experiments._orvit import BALLS, COUNTS, FIRST_TUNING_SEED, PER_STEP, ROBUST_METHODS, Case, build_learner
from experiments._orvit_report import CONVERGED_FRACTION, PANELS, Report, count_reachable_rows
from support import save_result

SAMPLE_SIZES = (10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000, 300_000, 1_000_000, 3_000_000)
SAMPLE_SEEDS = range(10)
# The length of the shortest run on a large problem.
TIMED_EPISODES = 3000


def build_step_dependent_model(mdp, horizon):
    """Return `mdp` with a copy of every row for each step, so that `rm.sample` draws from the copies independently."""
    transitions = mdp.to_frame()
    return rm.MDP.from_table(pd.concat(transitions.assign(step=step) for step in range(horizon)), initial=mdp.initial)


def find_sample_size(mdp, ball, horizon, target_gap):
    """Bisect SAMPLE_SIZES for the samples of each row from which the planned policy's mean gap meets `target_gap`."""
    criterion = rm.FiniteHorizon(horizon)
    optimum = rm.solve(mdp, ball, criterion).initial_value

    def is_sufficient(size):
        plans = (rm.solve(rm.sample(mdp, size, seed=seed).estimate(), ball, criterion) for seed in SAMPLE_SEEDS)
        values = [rm.evaluate(mdp, ball, criterion, plan).initial_value for plan in plans]
        return optimum - np.mean(values) <= target_gap

    return SAMPLE_SIZES[bisect.bisect_left(SAMPLE_SIZES, True, key=is_sufficient)]


def measure_episode_time(mdp, ball, horizon, learner):
    """Return the CPU seconds of an unscored episode, after a short run that compiles the code."""
    options = {"horizon": horizon, "seed": FIRST_TUNING_SEED, "known_rewards": True, "score_every": TIMED_EPISODES}
    rm.learn(mdp, ball, learner, episodes=2, **options)
    start_time = time.process_time()
    rm.learn(mdp, ball, learner, episodes=TIMED_EPISODES, **options)
    return (time.process_time() - start_time) / TIMED_EPISODES


def estimate_samples(report, case):
    """Return the `samples` of each row that planning needs in `case`, and the fewest `episodes` that supply them."""
    mdp = report.experiment.models[case.problem]
    row_count = count_reachable_rows(mdp, case.horizon)[case.counts]
    if case.counts == PER_STEP:
        mdp = build_step_dependent_model(mdp, case.horizon)
    target_gap = CONVERGED_FRACTION * report.get_first_gap(*case, "RVI")
    sample_size = find_sample_size(mdp, BALLS[case.ball], case.horizon, target_gap)
    return {"samples": sample_size, "episodes": sample_size * row_count // case.horizon}


def save_requirements(experiment):
    """Store the result of `estimate_samples`, and each robust learner's seconds per episode, for every large case."""
    report = Report(experiment)
    records = []
    for (ball, horizon), counts in itertools.product(PANELS, COUNTS):
        case = Case("large", ball, horizon, counts)
        record = case._asdict() | estimate_samples(report, case)
        for method in ROBUST_METHODS:
            learner = build_learner(method, counts, report.summaries.width[*case, method, 0])
            record[method] = measure_episode_time(experiment.models["large"], BALLS[ball], horizon, learner)
        records.append(record)
    save_result(experiment.name, "requirements", pd.DataFrame(records))
