"""The worst regret of three learners on ORVIT's three-state family, as each parameter moves away from a base case."""

from functools import partial

import numpy as np
import pandas as pd

import robustmdp as rm
from experiments._tuning import run_sweep, tune
from support import save_result

EXPERIMENT = "minimax"
BASE = {"K": 2000, "A": 4, "H": 9, "σ": 0.3, "p": 0.25}
SWEEPS = {
    "K": [500, 1000, 2000, 4000, 8000],
    "A": [2, 4, 8, 16, 32],
    "H": [3, 5, 9, 17, 33],
    "σ": [0.03, 0.1, 0.3, 1, 3, 10],
    "p": [1 / 32, 1 / 16, 1 / 4, 1],
}
# The best arm's lead in mean reward, in units of the lead that the lower bound's proof uses.
LEADS = [2, 4, 8]
SEEDS = range(40)
TUNING_SEEDS = range(1000, 1020)

LEARNERS = {"RVI": rm.RVI, "ORBIT": rm.ORBIT, "UCB-VI": rm.UCBVI}
# The scale at which each learner's bonus is about 1/√N in the base case. Its grid is this times SCALE_FACTORS.
UNIT_SCALES = {"RVI": 1 / 275, "ORBIT": 1, "UCB-VI": 1 / 215}
SCALE_FACTORS = 2 ** np.linspace(-1, 2, 7)


def build_problem(setting, lead):
    """Return the model, ball and horizon of the instance with one draw an episode, whose first arm is the best."""
    means = np.zeros(setting["A"])
    means[0] = lead * np.sqrt((setting["A"] - 1) / (4 * setting["K"] * setting["p"]))
    mdp = rm.problems.three_state(means, setting["p"], repeats=setting["H"] - 1)
    return mdp, rm.ChiSquared(setting["σ"]), 2


def run_worst_instance(learner_name, scale, setting, seeds):
    """Return each seed's regret, at the lead whose mean regret is largest."""
    runs = run_sweep(
        EXPERIMENT,
        {str(lead): build_problem(setting, lead) for lead in LEADS},
        LEARNERS[learner_name],
        [{"scale": scale}],
        episodes=setting["K"],
        seeds=seeds,
        checkpoints=[setting["K"]],
    ).rename(columns={"problem": "lead"})
    worst_lead = runs.groupby("lead").regret.mean().idxmax()
    return runs.loc[runs.lead == worst_lead, ["lead", "seed", "regret"]]


def compute_tuning_regrets(learner_name, scale):
    return run_worst_instance(learner_name, scale, BASE, TUNING_SEEDS).regret


def main():
    tuning_tables = []
    regret_tables = []
    for name in LEARNERS:
        scales = [float(f"{UNIT_SCALES[name] * factor:.2g}") for factor in SCALE_FACTORS]
        tuning = tune(f"{EXPERIMENT}, {name}", partial(compute_tuning_regrets, name), {"scale": scales})
        tuning_tables.append(tuning.losses.assign(learner=name).rename(columns={"loss": "regret"}))
        scale = tuning.best_point["scale"]
        base_runs = run_worst_instance(name, scale, BASE, SEEDS)
        for parameter, values in SWEEPS.items():
            for value in values:
                setting = BASE | {parameter: value}
                runs = base_runs if setting == BASE else run_worst_instance(name, scale, setting, SEEDS)
                regret_tables.append(runs.assign(learner=name, scale=scale, parameter=parameter, value=value))
    save_result(EXPERIMENT, "tuning", pd.concat(tuning_tables)[["learner", "scale", "regret"]])
    save_result(EXPERIMENT, "regret", pd.concat(regret_tables))
