"""Robust backups by a plain loop over a model's table, with no pruning, warm start or cache.

Only the inner problem, `Ball.worst_case`, comes from the library. `tests/balls` checks it against exact arithmetic.
"""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np


class Outcome(NamedTuple):
    next_state: int
    probability: float
    reward: float
    terminated: bool


@cache
def read_rows(mdp):
    """Return `{(step, state, action): outcomes}`, by index. The step is None if the model is stationary."""
    state_indices = {state: index for index, state in enumerate(mdp.states)}
    rows = defaultdict(list)
    for line in mdp.to_frame().to_dict("records"):
        key = line.get("step"), state_indices[line["state"]], mdp.actions.index(line["action"])
        next_state = state_indices[line["next_state"]]
        rows[key].append(Outcome(next_state, line["probability"], line["reward"], line.get("terminated", False)))
    return dict(rows)


def has_arrival_rewards(mdp):
    """Unless the user declares otherwise, a reward may be for arriving at a state if the table does not disprove it."""
    if mdp.declared_arrival_rewards is not None:
        return mdp.declared_arrival_rewards
    rows = read_rows(mdp).values()
    if any(len({outcome.reward for outcome in row}) > 1 for row in rows):
        return True
    linked_states = {0}
    previous_count = 0
    while len(linked_states) > previous_count:
        previous_count = len(linked_states)
        for row in rows:
            next_states = {outcome.next_state for outcome in row}
            if next_states & linked_states:
                linked_states |= next_states
    return len(linked_states) < len(mdp.states)


@cache
def compute_off_support_reward_cap(mdp):
    """Return the most that a move to an unlisted state can pay."""
    if not has_arrival_rewards(mdp):
        return np.inf
    outcomes = [outcome for row in read_rows(mdp).values() for outcome in row]
    min_reward = min(outcome.reward for outcome in outcomes)
    return min(min_reward, 0) if all(outcome.terminated for outcome in outcomes) else min_reward


def compute_row_value(ball, row, values, reward_cap, nature="worst"):
    """Return the robust mean of a row. `values` is already discounted."""
    p = [outcome.probability for outcome in row]
    z = [outcome.reward + (0 if outcome.terminated else values[outcome.next_state]) for outcome in row]
    if ball.leaves_support:
        reward = min(reward_cap, *(outcome.reward for outcome in row))
        unlisted_values = np.delete(values, [outcome.next_state for outcome in row])
        p = np.append(p, np.zeros(len(unlisted_values)))
        z = np.append(z, reward + unlisted_values)
    if nature == "best":
        return -ball.worst_case(p, np.negative(z)).value
    return ball.worst_case(p, z).value


def compute_q_values(mdp, ball, values, discount=1.0, step=0, nature="worst"):
    """Return the robust value `[s, a]` of each pair followed by `values`, or -inf if it is not available."""
    q_values = np.full((len(mdp.states), len(mdp.actions)), -np.inf)
    reward_cap = compute_off_support_reward_cap(mdp)
    for index, ((row_step, state, action), row) in enumerate(read_rows(mdp).items()):
        if row_step in (None, step):
            row_ball = ball.with_radius(ball.radius[index]) if np.ndim(ball.radius) else ball
            q_values[state, action] = compute_row_value(row_ball, row, discount * values, reward_cap, nature)
    return q_values


def apply_operator(mdp, ball, values, discount=1.0, step=0, nature="worst", policy=None):
    """Return one backup of `values`: the maximum over actions, or the mean under the probabilities `policy[s, a]`."""
    q_values = compute_q_values(mdp, ball, values, discount, step, nature)
    is_available = q_values > -np.inf
    if policy is None:
        return np.where(is_available.any(axis=1), q_values.max(axis=1), 0)
    return (policy * np.where(is_available, q_values, 0)).sum(axis=1)


def run_backward_induction(mdp, ball, horizon, discount=1.0, nature="worst", policy=None, terminal=0):
    """Return the values `[h, s]` of the best policy, or of the probabilities `policy[h, s, a]`."""
    values = np.zeros((horizon + 1, len(mdp.states)))
    values[horizon] = terminal
    for step in reversed(range(horizon)):
        step_policy = None if policy is None else policy[step]
        values[step] = apply_operator(mdp, ball, values[step + 1], discount, step, nature, step_policy)
    return values


def compute_residual(plan):
    """Return Tv - v for a stationary plan, less any gain. It is 0 exactly if the plan's values are optimal."""
    backup = apply_operator(plan.mdp, plan.ball, plan.values, plan.criterion.get_discount(), nature=plan.nature)
    return backup - plan.values - (plan.gain or 0)
