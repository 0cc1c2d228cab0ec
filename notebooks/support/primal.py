"""The adversary's problem handed to cvxpy as it is defined, to check the duals against.

A conic solver is accurate only on a well-scaled problem. So the values are mapped to [0, 1], and each ball is written
without large coefficients such as p**(1 - k). On `sample_test_rows` the error is within TOLERANCE of the span.
"""

import math
import warnings

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import robustmdp as rm

TOLERANCE = 1e-6
# Smaller errors are reported as this, which rounds up to 1e-8, because they vary by processor.
MIN_REPORTED_ERROR = 5e-9
MIN_PLOTTED_ERROR = 1e-13
ROW_KINDS = ("generic", "tied values", "zero probabilities", "rare minimum", "large offset")
# Aim for 1e-9 and settle for 1e-7, which cvxpy calls inaccurate. Short steps keep the solver off the cones' edges.
CLARABEL_SETTINGS = {"max_step_fraction": 0.8} | {
    f"{stage}_{measure}": tolerance
    for stage, tolerance in [("tol", 1e-9), ("reduced_tol", 1e-7)]
    for measure in ("gap_abs", "gap_rel", "feas")
}


def solve_primal(p, v, divergence, radius, support="nominal"):
    """The least q @ v over the distributions q with divergence(q, p) <= radius, where q is a cvxpy variable."""
    p = np.asarray(p, dtype=float)
    v = np.asarray(v, dtype=float)
    if support == "nominal":
        v = v[p > 0]
        p = p[p > 0]
    if np.ptp(v) == 0:
        return float(v[0])
    q = cp.Variable(len(p), nonneg=True)
    problem = cp.Problem(cp.Minimize(q @ ((v - v.min()) / np.ptp(v))), [cp.sum(q) == 1, divergence(q, p) <= radius])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        problem.solve(cp.CLARABEL, **CLARABEL_SETTINGS)
    if problem.status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
        raise cp.SolverError(f"cvxpy ended with status {problem.status} for p={p}, v={v}, radius={radius}")
    return float(v.min() + np.ptp(v) * problem.value)


def compute_worst_value(ball, p, v):
    """The worst-case value in one of the library's four named balls, from its definition."""
    radius = float(ball.radius)
    match ball:
        case rm.L1():
            return solve_primal(p, v, lambda q, p: cp.norm1(q - p), radius, ball.support)
        case rm.ChiSquared():
            return solve_primal(p, v, lambda q, p: cp.norm2((q - p) / np.sqrt(p)), np.sqrt(radius))
        case rm.KL():
            return solve_primal(p, v, lambda q, p: cp.sum(cp.rel_entr(q, p)), radius)
        case rm.CressieRead(k=k):
            # The ball bounds the k-norm, under p, of the likelihood ratio q / p.
            bound = (1 + k * (k - 1) * radius) ** (1 / k)
            return solve_primal(p, v, lambda q, p: cp.pnorm(q / p ** (1 - 1 / k), k, approx=False), bound)
    raise ValueError(f"ball={ball!r} has no primal here; pass its divergence to solve_primal")


def sample_test_rows(count, seed):
    """Triples (radius, p, v), with radii from 0.001 to 10, and 2 to 12 outcomes whose values are not negative.

    The rows cycle through ROW_KINDS.
    """
    rng = np.random.default_rng(seed)
    rows = []
    for index in range(count):
        outcome_count = rng.integers(2, 13)
        p = rng.dirichlet(np.ones(outcome_count))
        v = rng.uniform(0, 5, outcome_count)
        match ROW_KINDS[index % len(ROW_KINDS)]:
            case "tied values":
                v = rng.permutation(outcome_count) % 3 * 1.0
            case "zero probabilities":
                p[rng.permutation(outcome_count)[: outcome_count // 2]] = 0
            case "rare minimum":
                p[v.argmin()] = 1e-4
            case "large offset":
                v = 1e6 + 100 * v
        rows.append((10 ** rng.uniform(-3, 1), p / p.sum(), v))
    return rows


def compute_relative_errors(values, expected, rows):
    """How far each row's value is from the one expected, as a fraction of the span of the row's values."""
    return abs(np.subtract(values, expected)) / [np.ptp(v) for _, _, v in rows]


def format_error_bound(error):
    """The power of ten just above an error, and at least 1e-8, as text."""
    return f"1e{math.ceil(math.log10(max(error, MIN_REPORTED_ERROR)))}"


def plot_errors(rows, errors_by_name, colours):
    """A figure of each row's error against its radius."""
    radii = [radius for radius, _, _ in rows]
    figure, axes = plt.subplots(figsize=(7, 3))
    for (name, error), colour, marker in zip(errors_by_name.items(), colours, "o^sx", strict=False):
        axes.loglog(radii, np.maximum(error, MIN_PLOTTED_ERROR), marker, ms=3.5, color=colour, label=name)
    axes.axhline(TOLERANCE, color="black", linestyle=":", linewidth=1, label="allowed for cvxpy")
    axes.set(xlabel="radius $\\sigma$", ylabel="|dual − primal| / span of $v$")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure
