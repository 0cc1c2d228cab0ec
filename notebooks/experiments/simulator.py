"""The experiments of the chapter on learning from a simulator. They take about a minute of one core.

A *curve* is a quantity `x` to vary and a trial at each value of it. A *trial* maps a seed to one error for each method.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import robustmdp as rm
from experiments import _rvi_q_learning
from experiments._tuning import tune
from robustmdp.problems import random_dense, two_state
from support import compute_mean_band, fit_slope, save_result

EXPERIMENT = "simulator"
# The number of seeds: by default, on the large random models, and where the error is that of a policy.
SEEDS = 200
LARGE_SEEDS = 100
POLICY_SEEDS = 1000
# The reference values must be far more accurate than the smallest error that is measured.
EXACT_TOLERANCE = 1e-11

BALLS = {"KL": rm.KL, "χ²": rm.ChiSquared}
SWITCH_PROBABILITIES = (0.25, 0.05, 0.01)
DRAWS = 10 ** np.arange(2, 11)
# The rate is fitted separately below and above this number of draws.
RATE_SPLIT_DRAWS = 10**6

TABLE_DRAWS = (10, 32, 100, 316, 1000, 3162, 10_000, 31_622, 100_000)
TABLE_SWITCH_PROBABILITY = 0.9
TABLE_2_BALL = rm.KL(0.1)
TABLE_3_BALL = rm.KL(0.4)
PUBLISHED = {
    "table 2": {
        "reduction": (0.121, 0.0595, 0.0535, 0.0274, 0.0139, 0.00665, 0.00349, 0.00321, 0.00117),
        "anchored": (0.167, 0.0652, 0.0626, 0.029, 0.0116, 0.00751, 0.00327, 0.00237, 0.00123),
        "Q-learning": (0.184, 0.0736, 0.0747, 0.062, 0.0552, 0.0446, 0.036, 0.0308, 0.0261),
    },
    "table 3": {
        "reduction": (0.104, 0.0654, 0.0307, 0.0246, 0.00828, 0.00482, 0.00466, 0.00312, 0.00112),
        "anchored": (0.0655, 0.0372, 0.0269, 0.00479, 0.00373, 0.00115, 0.00133, 0.000942, 0.000561),
    },
}
Q_LEARNING_GRID = {"delay": (0.5, 1, 2, 4), "stop": (0.45, 0.55, 0.65, 0.75)}
TUNING_DRAWS = 1000
TUNING_SEED = 1

GAPS = (0.1, 0.01, 0.001)
POLICY_DRAWS = np.round(10 ** np.arange(1, 7.1, 0.5)).astype(int)

FIXED_DRAWS = 10**10
FIXED_RARE_PROBABILITY = 1e-3
# Two minorization times.
FAST_TIME = 3
SLOW_TIME = 256
MINORIZATION_TIMES = 2.0 ** np.arange(2, 9)
REWARD_WEIGHTS = 2.0 ** np.arange(-6, 1)
HORIZONS = 4.0 ** np.arange(2, 7)
RARE_PROBABILITIES = 10.0 ** np.arange(-12, -2)
# The rarest outcome must still be drawn often enough for the theorems to apply.
RARE_STATE_DRAWS = 10**15
# A second slope is fitted to the probabilities below this.
RARE_FIT_THRESHOLD = 2e-10
# Larger than the theorems allow.
WIDE_BALL = rm.KL(0.1)


class Curve(NamedTuple):
    study: str
    case: str
    x: Sequence[float]
    build_trial: Callable[[float], Callable[[int], dict[str, float]]]
    seed_count: int = SEEDS


def build_action_gap_mdp(gap):
    """`two_state(0.25)`, except that action 1 leaves the state that pays 0 with a probability greater by `gap`."""
    return rm.MDP.from_arrays([[[0.75, 0.25]] * 2, [[0.25, 0.75], [0.25 + gap, 0.75 - gap]]], [[1, 1], [0, 0]])


def build_rare_state_mdp(minorization_time, rare_probability, rewards=(1, 0, 0)):
    """Two common states and a rarely entered third, with t_min = `minorization_time` and p_∧ = `rare_probability`."""
    switch = (1 / minorization_time - rare_probability) / 2
    stay = 1 - switch - rare_probability
    leave = (1 - rare_probability) / 2
    rows = [[stay, switch, rare_probability], [switch, stay, rare_probability], [leave, leave, rare_probability]]
    return rm.MDP.from_arrays(np.array(rows)[:, None], np.array(rewards)[:, None])


def build_slow_mixing_mdp(weight):
    """The model at SLOW_TIME, with rewards that range over [0, 1] and differ by `weight` in the two common states."""
    return build_rare_state_mdp(SLOW_TIME, FIXED_RARE_PROBABILITY, (weight, 0, 1))


def build_absorbing_mdp():
    """State 0 pays 1 for ever. State 1 pays 0, and leads there with probability 1/2."""
    return rm.MDP.from_arrays([[[1, 0]], [[0.5, 0.5]]], [[1], [0]])


def build_largest_ball(ball_class, mdp):
    """Return the ball of the largest radius that the theorems allow."""
    return ball_class(rm.minorization(mdp).largest_radius(ball_class(0)))


def solve_gain(mdp, ball):
    return rm.solve(mdp, ball, rm.AverageReward(), tolerance=EXACT_TOLERANCE).gain


def build_gain_trial(mdp, draw_count, ball=None, include_plug_in=False):
    """Errors in the gain. The plug-in estimate is the empirical model's own gain, with no discount."""
    ball = ball or build_largest_ball(rm.KL, mdp)
    true_gain = solve_gain(mdp, ball)

    def run_trial(seed):
        data = rm.sample(mdp, draw_count, seed=seed)
        estimate = rm.anchor(data, ball)
        errors = {
            "reduction": abs(estimate.gain_by_state - true_gain).max(),
            "anchored": abs(estimate.gain - true_gain),
        }
        if include_plug_in:
            errors["plug-in"] = abs(solve_gain(data.estimate(), ball) - true_gain)
        return errors

    return run_trial


def build_policy_trial(mdp, draw_count, ball=None):
    """The robust gain that the learned policy loses."""
    ball = ball or build_largest_ball(rm.KL, mdp)
    gains_by_policy = {}

    def evaluate_gain(result):
        key = result.policy.tobytes()
        if key not in gains_by_policy:
            gains_by_policy[key] = rm.evaluate(mdp, ball, rm.AverageReward(), result, tolerance=EXACT_TOLERANCE).gain
        return gains_by_policy[key]

    optimal_gain = evaluate_gain(rm.solve(mdp, ball, rm.AverageReward(), tolerance=EXACT_TOLERANCE))

    def run_trial(seed):
        estimate = rm.anchor(rm.sample(mdp, draw_count, seed=seed), ball)
        return {"policy": optimal_gain - evaluate_gain(estimate)}

    return run_trial


def build_value_trial(mdp, horizon, ball=None):
    """The largest error in the discounted values, where `horizon` is 1/(1 - γ)."""
    ball = ball or build_largest_ball(rm.KL, mdp)
    criterion = rm.Discounted(1 - 1 / horizon)

    def solve_values(model):
        return rm.solve(model, ball, criterion, tolerance=EXACT_TOLERANCE * horizon).values

    true_values = solve_values(mdp)

    def run_trial(seed):
        empirical_model = rm.sample(mdp, FIXED_DRAWS, seed=seed).estimate()
        return {"value": abs(solve_values(empirical_model) - true_values).max()}

    return run_trial


def build_random_model_trial(negatives, draw_count):
    """Errors in the gain and in the policy, on a different random model for each seed."""

    def run_trial(seed):
        mdp = random_dense(seed=LARGE_SEEDS + seed, negatives=negatives)
        gain_errors = build_gain_trial(mdp, draw_count, TABLE_3_BALL)(seed)
        return gain_errors | build_policy_trial(mdp, draw_count, TABLE_3_BALL)(seed)

    return run_trial


def build_shrinking_gap_trial(draw_count):
    return build_policy_trial(build_action_gap_mdp(0.5 / draw_count**0.5), draw_count)


def build_minorization_time_trial(minorization_time):
    mdp = build_rare_state_mdp(minorization_time, FIXED_RARE_PROBABILITY)
    return build_gain_trial(mdp, FIXED_DRAWS, include_plug_in=True)


def build_span_trial(weight):
    return build_gain_trial(build_slow_mixing_mdp(weight), FIXED_DRAWS)


def build_rare_state_trial(rare_probability, ball=None):
    return build_gain_trial(build_rare_state_mdp(FAST_TIME, rare_probability, (1, 1, 0)), RARE_STATE_DRAWS, ball)


def build_rate_curve(ball_name, switch_probability):
    mdp = two_state(switch_probability)

    def build_trial(draw_count):
        return build_gain_trial(mdp, draw_count, build_largest_ball(BALLS[ball_name], mdp))

    return Curve("rate", f"{ball_name} {switch_probability}", DRAWS, build_trial)


TABLE_2_MDP = two_state(TABLE_SWITCH_PROBABILITY)
CURVES = [
    *(build_rate_curve(name, probability) for name in BALLS for probability in SWITCH_PROBABILITIES),
    Curve("table 2", "two states", TABLE_DRAWS, partial(build_gain_trial, TABLE_2_MDP, ball=TABLE_2_BALL)),
    *(
        Curve("table 3", negatives, TABLE_DRAWS, partial(build_random_model_trial, negatives), LARGE_SEEDS)
        for negatives in ("reflect", "clip")
    ),
    *(
        Curve(
            "policy", f"gap {gap}", POLICY_DRAWS, partial(build_policy_trial, build_action_gap_mdp(gap)), POLICY_SEEDS
        )
        for gap in GAPS
    ),
    Curve("policy", "shrinking gap", DRAWS[:6], build_shrinking_gap_trial, POLICY_SEEDS),
    Curve("time", "within", MINORIZATION_TIMES, build_minorization_time_trial),
    Curve("span", "within", REWARD_WEIGHTS, build_span_trial),
    Curve("least probability", "within", RARE_PROBABILITIES, build_rare_state_trial),
    Curve("least probability", "beyond", RARE_PROBABILITIES, partial(build_rare_state_trial, ball=WIDE_BALL)),
    Curve("horizon", "within", HORIZONS, partial(build_value_trial, two_state(0.25))),
    Curve("horizon", "beyond", HORIZONS, partial(build_value_trial, build_absorbing_mdp(), ball=rm.ChiSquared(1))),
]


def measure_errors(curve, seeds):
    """Return, for each method, its errors `[seed, x]`."""
    trials = [curve.build_trial(x) for x in curve.x]
    errors = [[run_trial(seed) for run_trial in trials] for seed in seeds]
    methods = errors[0][0]
    return {method: np.array([[point[method] for point in run] for run in errors]) for method in methods}


def measure_q_learning_errors(budgets, *, delay, stop, seed):
    """Return the errors `[run, budget]` of Q-learning on the instance of Table 2."""
    p = TABLE_SWITCH_PROBABILITY
    P = np.array([[[1 - p, p]] * 2, [[p, 1 - p]] * 2])
    R = np.array([[1.0, 1.0], [0.0, 0.0]])
    gains = _rvi_q_learning.estimate_gains(
        P, R, TABLE_2_BALL, np.array(budgets), delay=delay, stop=stop, run_count=SEEDS, seed=seed
    )
    return abs(gains - solve_gain(TABLE_2_MDP, TABLE_2_BALL))


def summarise_errors(labels, x, errors):
    """Return a record for each point of a curve. `first` is the first seed's error, which the tests replay."""
    lowest, highest = np.quantile(errors, [0.025, 0.975], axis=0)
    band = compute_mean_band(errors)._asdict()
    return pd.DataFrame({**labels, "x": x, **band, "lowest": lowest, "highest": highest, "first": errors[0]})


def fit_slopes(labels, x, errors):
    """Return a record for each range of `x` over which a slope is fitted."""
    masks = {"all": x > 0}
    if labels["study"] == "rate":
        masks = {"early": x <= RATE_SPLIT_DRAWS, "late": x >= RATE_SPLIT_DRAWS}
    elif labels["study"] == "least probability":
        masks["rare"] = x < RARE_FIT_THRESHOLD
    records = []
    for part, mask in masks.items():
        # A policy can be optimal on all seeds, or on all but one, and then the jackknife takes the logarithm of 0.
        if (errors[:, mask] > 0).sum(axis=0).min() > 1:
            records.append(labels | {"part": part} | fit_slope(x[mask], errors[:, mask])._asdict())
    return records


def main():
    tuning = tune("Q-learning", partial(measure_q_learning_errors, [TUNING_DRAWS], seed=TUNING_SEED), Q_LEARNING_GRID)
    labels = {"study": "table 2", "case": "two states", "method": "Q-learning"}
    results = [(labels, np.array(TABLE_DRAWS), measure_q_learning_errors(TABLE_DRAWS, **tuning.best_point, seed=0))]
    for curve in CURVES:
        for method, errors in measure_errors(curve, range(curve.seed_count)).items():
            labels = {"study": curve.study, "case": curve.case, "method": method}
            results.append((labels, np.array(curve.x), errors))
    save_result(EXPERIMENT, "tuning", tuning.losses.rename(columns={"loss": "error"}))
    save_result(EXPERIMENT, "errors", pd.concat(summarise_errors(*result) for result in results))
    save_result(EXPERIMENT, "slopes", pd.DataFrame(record for result in results for record in fit_slopes(*result)))
