"""Interval models, and their backups by linear programming on the lines of a table, which are never merged."""

import numpy as np
import pandas as pd
from scipy.optimize import linprog

COLUMNS = ["state", "action", "next_state", "probability", "lower", "upper", "reward", "terminated"]


def solve_linear_program(lower, upper, v):
    """Return the least `q @ v` over the distributions between the bounds."""
    program = linprog(v, A_eq=np.ones((1, len(v))), b_eq=[1], bounds=np.transpose([lower, upper]))
    assert program.success
    return program.fun


def sample_bounds(rng, p):
    """Return bounds around `p`, of which some are 0, 1 or equal to `p`."""
    below, above = rng.choice([0, 0.02, 0.3, 2], (2, len(p))) * rng.random((2, len(p)))
    return np.maximum(p - below, 0), np.minimum(p + above, 1)


def sample_interval_table(seed, state_count=6, termination_probability=0.1):
    """Uneven rows with repeated lines, tied rewards, and outcomes of probability 0 with any upper bound."""
    rng = np.random.default_rng(seed)
    lines = []
    for state in range(state_count):
        for action in range(rng.integers(1, 4)):
            p = np.append(rng.dirichlet(np.ones(rng.integers(1, 6))), np.zeros(rng.integers(3)))
            for numbers in zip(p, *sample_bounds(rng, p), strict=True):
                terminated = rng.random() < termination_probability
                lines.append((state, action, rng.integers(state_count), *numbers, rng.integers(-1, 2), terminated))
    return pd.DataFrame(lines, columns=COLUMNS)


def apply_linear_programs(table, values, discount=1.0, nature="worst"):
    """Return one backup of `values`, for a table whose states are numbered from 0."""
    direction = 1 if nature == "worst" else -1
    backup = np.full(len(values), -np.inf)
    for (state, _), lines in table.groupby(["state", "action"]):
        z = lines.reward + discount * np.where(lines.terminated, 0, values[lines.next_state])
        backup[state] = max(backup[state], direction * solve_linear_program(lines.lower, lines.upper, direction * z))
    return backup
