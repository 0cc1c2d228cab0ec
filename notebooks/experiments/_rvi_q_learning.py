"""A reconstruction of DR RVI Q-learning, the baseline in Table 2 of Chen, Wang and Si.

They give neither the algorithm nor its settings, and only the abstract of its source was read. This is relative value
iteration on Q with a decaying step, fed by a multilevel Monte Carlo estimate of each row's worst case. The estimate is
unbiased, which the worst case round a few draws is not.
"""

import numpy as np


def estimate_worst_case(P, ball, values, level, stop, rng):
    """Estimate each row's worst case from 2**(level + 1) draws, where P(level = l) = stop (1 - stop)**l.

    `values` is `[run, s]`, `level` is `[run]`, and the result is `[run, s, a]`.
    """
    half_count = 2 ** level[:, None, None]
    first_draw = rng.multinomial(np.ones_like(half_count), P)
    odd_frequencies = (first_draw + rng.multinomial(half_count - 1, P)) / half_count[..., None]
    even_frequencies = rng.multinomial(half_count, P) / half_count[..., None]
    rows = [first_draw, (odd_frequencies + even_frequencies) / 2, odd_frequencies, even_frequencies]
    coarse_value, fine_value, *half_values = ball.worst_case(rows, values[:, None, None]).value
    level_probability = stop * (1 - stop) ** level
    return coarse_value + (fine_value - np.mean(half_values, axis=0)) / level_probability[:, None, None]


def estimate_gains(P, R, ball, budgets, *, delay, stop, run_count, seed):
    """Return the gain `[run, budget]` estimated after the last update within each budget of draws per pair.

    Update k has the step size delay / (delay + k). The estimate is the mean of Q, which is also the offset.
    """
    rng = np.random.default_rng(seed)
    Q = np.zeros((run_count, *R.shape))
    gains = np.zeros((run_count, len(budgets)))
    draw_counts = np.zeros(run_count)
    update_count = 0
    while draw_counts.min() < max(budgets):
        level = rng.geometric(stop, run_count) - 1
        target = R + estimate_worst_case(P, ball, Q.max(axis=2), level, stop, rng) - Q.mean(axis=(1, 2), keepdims=True)
        Q += delay / (delay + update_count) * (target - Q)
        draw_counts += 2 ** (level + 1)
        update_count += 1
        gains = np.where(draw_counts[:, None] <= budgets, Q.mean(axis=(1, 2))[:, None], gains)
    return gains
