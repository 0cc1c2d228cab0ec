"""Summaries over seeds, each with a 95% confidence interval."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

# The upper quantile of a two-sided 95% interval.
UPPER_QUANTILE = 0.975


class Band(NamedTuple):
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Slope(NamedTuple):
    """The power law y = constant * x**slope, with an interval [low, high] for the slope."""

    slope: float
    low: float
    high: float
    constant: float


def compute_mean_band(samples):
    """The mean of `samples[seed, ...]` over seeds, with Student's interval for it."""
    samples = np.asarray(samples, dtype=float)
    seed_count = len(samples)
    if seed_count < 2:
        raise ValueError(f"samples must have at least 2 seeds on axis 0, but has shape {samples.shape}")
    mean = samples.mean(axis=0)
    margin = stdtrit(seed_count - 1, UPPER_QUANTILE) * samples.std(axis=0, ddof=1) / np.sqrt(seed_count)
    return Band(mean, mean - margin, mean + margin)


def fit_slope(x, y):
    """Fit a line to log y against log x.

    Given `y[seed, x]`, it fits the mean over seeds and takes the interval from a jackknife over seeds, which stays
    valid when the points of one run are dependent, as on a regret curve. Given `y[x]`, the interval is that of least
    squares, which assumes independent points.
    """
    log_x = _take_log("x", np.asarray(x, dtype=float))
    y = np.asarray(y, dtype=float)
    if y.ndim == 1:
        (slope, intercept), covariance = np.polyfit(log_x, _take_log("y", y), 1, cov=True)
        margin = stdtrit(len(log_x) - 2, UPPER_QUANTILE) * np.sqrt(covariance[0, 0])
    else:
        seed_count = len(y)
        slope, intercept = np.polyfit(log_x, _take_log("the mean of y", compute_mean_band(y).mean), 1)
        leave_one_out_means = (y.sum(axis=0) - y) / (seed_count - 1)
        jackknife_slopes = np.polyfit(log_x, _take_log("each leave-one-out mean of y", leave_one_out_means).T, 1)[0]
        margin = stdtrit(seed_count - 1, UPPER_QUANTILE) * np.sqrt((seed_count - 1) * jackknife_slopes.var())
    return Slope(float(slope), float(slope - margin), float(slope + margin), float(np.exp(intercept)))


def _take_log(name, values):
    if not np.all(values > 0):
        raise ValueError(f"{name} must be positive for a log-log fit, but its minimum is {values.min()}")
    return np.log(values)
