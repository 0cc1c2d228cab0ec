"""Interval models beside the model checker Storm, and the total reward beside our own discounted solve."""

import math
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import robustmdp as rm
from robustmdp.problems import frozen_lake, gambler, random_sparse

from .formatting import format_duration
from .problems import BALLS, build_interval_mdp
from .timing import time_call, time_warm_call

DISCOUNT = 0.99
# Both solvers must be this near the true values, relative to the largest.
ACCURACY = 1e-6
FIRST_STORM_PRECISION = 1e-6
# Storm is stopped after this many updates of a transition.
MAX_STORM_UPDATES = 2 * 10**9
MAX_STORM_RUNS = 3
MAX_REPEATED_SECONDS = 1
GOAL = -1
TRAP = -2


def build_leaky_random_mdp(state_count, exit_probability):
    """Five actions lead to five random states each, or end in GOAL, which pays 1, or in TRAP."""
    table = random_sparse(state_count, 5, 5, seed=1).to_frame()
    pairs = table.drop_duplicates(["state", "action"])
    ends = [
        pairs.assign(next_state=GOAL, probability=exit_probability * pairs.reward, reward=1.0),
        pairs.assign(next_state=TRAP, probability=exit_probability * (1 - pairs.reward), reward=0.0),
    ]
    parts = [table.assign(probability=(1 - exit_probability) * table.probability, reward=0.0), *ends]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in table}
    return rm.MDP.from_table(columns, terminal=[GOAL, TRAP], initial=0)


def build_random_walk(length, action_count=10, max_jump=5):
    """Each action jumps along a line by a random law of its own. GOAL lies past one end, and TRAP past the other."""
    jumps = np.arange(-max_jump, max_jump + 1)
    state, action, jump = np.meshgrid(np.arange(length), np.arange(action_count), jumps, indexing="ij")
    probability = np.random.default_rng(1).dirichlet(np.full(len(jumps), 20), (length, action_count))
    next_state = np.select([state + jump < 0, state + jump >= length], [TRAP, GOAL], state + jump)
    columns = {"state": state, "action": action, "next_state": next_state, "probability": probability}
    columns["reward"] = 1.0 * (next_state == GOAL)
    table = {name: column.ravel() for name, column in columns.items()}
    return rm.MDP.from_table(table, terminal=[GOAL, TRAP], initial=length // 2)


def build_slippery_grid(size):
    """A lake with no holes, in which each step costs 1."""
    table = frozen_lake(["S" + "F" * (size - 1), *["F" * size] * (size - 2), "F" * (size - 1) + "G"], 0.8).to_frame()
    table["cost"] = 1.0 * (table.state != size**2 - 1)
    return rm.MDP.from_table(table.drop(columns="reward"), initial=0)


# Each model, its goal, and whether the question is the cost of getting there.
STORM_MODELS = {
    "Random, ends in 50 steps": (partial(build_leaky_random_mdp, 25_000, 0.02), GOAL, False),
    "Random, ends in 1,000 steps": (partial(build_leaky_random_mdp, 4_000, 0.001), GOAL, False),
    "Random walk on 1,000 states": (partial(build_random_walk, 1_000), GOAL, False),
    "Lake 100 × 100": (partial(frozen_lake, 100, 0.8), 100**2 - 1, False),
    "Steps across a 100 × 100 grid": (partial(build_slippery_grid, 100), 100**2 - 1, True),
    "Steps across a 280 × 280 grid": (partial(build_slippery_grid, 280), 280**2 - 1, True),
}
TOTAL_REWARD_MODELS = {name: build_mdp for name, (build_mdp, _, _) in STORM_MODELS.items() if "280" not in name} | {
    "Lake 20 × 20": partial(frozen_lake, 20, 0.8),
    "Lake 8 × 8": partial(frozen_lake, 8),
    "Gambler 100": partial(gambler, 100),
}


def time_storm(mdp, goal, is_cost, expected):
    """Return Storm's time and relative error, at a precision that is tuned to just reach ACCURACY, if it can."""
    import stormpy

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "model.drn"
        outcomes = mdp.listed if is_cost else mdp.listed._replace(reward=np.zeros_like(mdp.listed.reward))
        options = {"bounds": mdp.bounds, "has_nominal": False, "state_sets": {"goal": [goal]}}
        rm.MDP(mdp.layout, outcomes, mdp.initial, mdp.sign, **options).to_drn(path)
        model = stormpy.build_model_from_drn[stormpy.Interval](str(path))
    environment = stormpy.environments.Environment()
    settings = environment.solver().min_max()
    settings.relative_termination_criterion = False
    settings.maximal_number_of_iterations = MAX_STORM_UPDATES // len(outcomes.reward)
    formula = stormpy.parse_property('Rmin=? [F "goal"]' if is_cost else 'Pmax=? [F "goal"]')
    options = {"uncertainty_resolution_mode": stormpy.UncertaintyResolutionMode.ROBUST, "environment": environment}
    results = []
    max_error = ACCURACY * expected.max()
    precision = FIRST_STORM_PRECISION * expected.max()
    previous_error = math.inf
    for _ in range(MAX_STORM_RUNS):
        settings.precision = stormpy.Rational(f"1/{round(1 / precision)}")
        seconds = time_call(lambda: results.append(stormpy.model_checking(model, formula, **options)))
        error = abs([results[-1].get_value(state) for state in range(len(expected))] - expected).max()
        if error <= max_error or error == previous_error:
            break
        previous_error = error
        precision *= max_error / error / 2
    return seconds, error / expected.max()


def measure_storm():
    measurements = {}
    for name, (build_mdp, goal, is_cost) in STORM_MODELS.items():
        mdp = build_interval_mdp(build_mdp())
        solve = partial(rm.solve, mdp, rm.Intervals(), rm.TotalReward(goal) if is_cost else rm.Reachability(goal))
        plan = solve()
        storm_seconds, storm_error = time_storm(mdp, goal, is_cost, plan.values)
        times = {"Storm": storm_seconds, "robustmdp": time_warm_call(solve, tolerance=ACCURACY * plan.values.max())}
        measurements[name, f"{len(mdp.outcomes.reward):,}"] = times | {"Storm's error": storm_error}
    return measurements


def format_storm(measurements):
    cells = {}
    for key, row in measurements.items():
        storm_error = row["Storm's error"]
        prefix = "over " if storm_error > ACCURACY else ""
        cells[key] = {
            "Storm": prefix + format_duration(row["Storm"]),
            "Storm's error": f"{storm_error:.0e}",
            "robustmdp": format_duration(row["robustmdp"]),
            "Times faster": f"{prefix}{row['Storm'] / row['robustmdp']:.1f}",
        }
    return cells


def time_total_reward(mdp, ball):
    """Return the time of a solve, or NaN if it proves no bound. A slow solve is timed only once."""
    solve = partial(rm.solve, mdp, ball, rm.TotalReward())
    try:
        seconds = time_call(solve)
    except rm.ConvergenceError:
        return math.nan
    return seconds if seconds > MAX_REPEATED_SECONDS else time_warm_call(solve)


def measure_total_reward():
    """Return the ratio of a solve's time under the total reward to that under DISCOUNT."""
    balls = {"Radius 0": BALLS["Radius 0"], "Intervals": rm.Intervals(), "L1": BALLS["L1"], "KL": BALLS["KL"]}
    for ball in balls.values():
        rm.solve(build_interval_mdp(frozen_lake(16, 0.8)), ball, rm.TotalReward(), tolerance=1)
    measurements = {}
    for name, build_mdp in TOTAL_REWARD_MODELS.items():
        mdp = build_interval_mdp(build_mdp())
        measurements[name] = {
            label: time_total_reward(mdp, ball) / time_warm_call(rm.solve, mdp, ball, rm.Discounted(DISCOUNT))
            for label, ball in balls.items()
        }
    return measurements


def format_ratios(measurements):
    return {
        name: {label: "no bound" if math.isnan(ratio) else f"{ratio:.1f}" for label, ratio in row.items()}
        for name, row in measurements.items()
    }
