"""The total reward of a small game under L1, by trying every policy against every vertex of every row's set."""

import itertools

import numpy as np

from .bellman import compute_off_support_reward_cap, read_rows

ZERO_GAIN = 1e-9


def compute_chain_totals(P, rewards, pays):
    """Return each state's total in a Markov chain, which may be infinite, or NaN if it is undefined.

    `P` has no column for termination. `pays` marks the states in which some move has a reward other than 0.
    """
    state_count = len(P)
    reaches = np.linalg.matrix_power(np.eye(state_count) + (P > 0), state_count) > 0
    can_terminate = reaches @ (P.sum(axis=1) < 1 - 1e-12)
    is_recurrent = (reaches <= reaches.T).all(axis=1) & ~can_terminate
    totals = np.zeros(state_count)
    for state in np.flatnonzero(is_recurrent):
        members = reaches[state]
        if pays[members].any():
            system = np.vstack([P[np.ix_(members, members)].T - np.eye(members.sum()), np.ones(members.sum())])
            gain = np.linalg.lstsq(system, np.eye(len(system))[-1])[0] @ rewards[members]
            with np.errstate(invalid="ignore"):
                totals[reaches[:, state]] += np.nan if abs(gain) < ZERO_GAIN else gain * np.inf
    is_unknown = ~is_recurrent & (totals == 0)
    system = np.eye(is_unknown.sum()) - P[np.ix_(is_unknown, is_unknown)]
    totals[is_unknown] = np.linalg.solve(system, rewards[is_unknown])
    return totals


def list_vertices(p, radius):
    """Return the vertices of an L1 ball: one outcome takes mass from the others in some order."""
    vertices = set()
    for receiver, *donors in itertools.permutations(range(len(p))):
        q = np.array(p, dtype=float)
        remaining_mass = radius / 2
        for donor in donors:
            mass = min(q[donor], remaining_mass)
            q[donor] -= mass
            q[receiver] += mass
            remaining_mass -= mass
        vertices.add(tuple(q))
    return sorted(vertices)


def list_row_choices(mdp, ball, row, target):
    """Return nature's choices in a row, each as (probabilities of the next states, mean reward, whether it pays)."""
    state_count = len(mdp.states)
    if ball.leaves_support and ball.radius > 0:
        reward = min(compute_off_support_reward_cap(mdp), *(outcome.reward for outcome in row))
        listed_states = {outcome.next_state for outcome in row}
        row = [*row, *((state, 0, reward, False) for state in range(state_count) if state not in listed_states)]
    else:
        row = [outcome for outcome in row if outcome.probability > 0]
    next_states, p, rewards, terminated = map(np.array, zip(*row, strict=True))
    if target is not None:
        rewards = target[next_states]
    return [
        (np.bincount(next_states, q * ~terminated, state_count), q @ rewards, (q * rewards).any())
        for q in map(np.array, list_vertices(p, ball.radius))
    ]


def enumerate_totals(mdp, ball, policy, final_states=(), target=None):
    """Return the totals `[strategy, s]` of the probabilities `policy[s, a]`, under each strategy of nature.

    If `target` is given, the reward of a move is `target[next_state]`.
    """
    state_count = len(mdp.states)
    rows = {
        (state, action): list_row_choices(mdp, ball, row, target)
        for (_, state, action), row in read_rows(mdp).items()
        if policy[state, action] > 0 and state not in final_states
    }
    totals = []
    for choices in itertools.product(*rows.values()):
        P = np.zeros((state_count, state_count))
        rewards = np.zeros(state_count)
        pays = np.zeros(state_count, dtype=bool)
        for (state, action), (q, reward, row_pays) in zip(rows, choices, strict=True):
            P[state] += policy[state, action] * q
            rewards[state] += policy[state, action] * reward
            pays[state] |= row_pays
        totals.append(compute_chain_totals(P, rewards, pays) + (0 if target is None else target))
    return np.array(totals)


def evaluate_policy(mdp, ball, policy, nature, undefined=np.nan, **options):
    """Return the least or greatest of those totals. An undefined total counts as `undefined`."""
    totals = enumerate_totals(mdp, ball, policy, **options)
    totals[np.isnan(totals)] = undefined
    return totals.min(axis=0) if nature == "worst" else totals.max(axis=0)


def solve_game(mdp, ball, nature, **options):
    """Return the best of those among the deterministic policies."""
    actions = [[a for _, s, a in read_rows(mdp) if s == state] or [0] for state in range(len(mdp.states))]
    identity = np.eye(len(mdp.actions))
    policies = (identity[list(choice)] for choice in itertools.product(*actions))
    return np.max([evaluate_policy(mdp, ball, policy, nature, **options) for policy in policies], axis=0)
