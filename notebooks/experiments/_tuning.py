"""Grid search, shared by all experiments: run each point of a grid, select the best, and detect a too narrow grid.

A *grid* maps each parameter's name to its values. A *point* maps each parameter's name to one value.
"""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd

import robustmdp as rm
from support import get_run_directory


class TuningResult(NamedTuple):
    """The mean `loss` at each point, the point of least loss, and whether that point is at the grid's edge."""

    losses: pd.DataFrame
    best_point: dict[str, float]
    is_at_edge: bool


def expand_grid(grid):
    """Return every point of `grid`, with the last parameter varying fastest."""
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def run_sweep(experiment, problems, build_learner, points, *, episodes, seeds, checkpoints=None, **options):
    """Run `build_learner(**point)` for each of `points` on each of `problems`, on every core.

    Returns the table of `rm.sweep`, with one column for each parameter in place of its `learner` column. Runs are
    stored in the run directory of `experiment`, so an interrupted sweep resumes. `options` go to `rm.sweep`.
    """
    points_by_label = {", ".join(map(str, point.values())): point for point in points}
    runs = rm.sweep(
        problems,
        {label: build_learner(**point) for label, point in points_by_label.items()},
        episodes=episodes,
        seeds=seeds,
        checkpoints=checkpoints,
        folder=get_run_directory(experiment),
        n_jobs=-1,
        **options,
    )
    parameters = pd.DataFrame.from_dict(points_by_label, orient="index")
    return runs.join(parameters, on="learner").drop(columns="learner")


def select_best(runs, parameters, loss, by=()):
    """Select the point with the least mean `loss`, in each group of `runs`. Ties go to the smallest parameters.

    Parameters
    ----------
    runs : pandas.DataFrame
        One or more records for each point, such as one for each seed.
    parameters : sequence of str
        The columns that hold a point. Their values are numbers.
    loss : str
        The column to minimise.
    by : sequence of str, optional
        The columns that identify a search, such as the problem and the method. By default `runs` is one search.

    Returns
    -------
    pandas.DataFrame
        One record for each search, indexed by `by`, with the columns `parameters`, `loss` and `is_at_edge`. The last
        is true if a parameter has the least or greatest value tried in that search, so a wider grid might do better.
    """
    parameters = list(parameters)
    by = list(by)
    means = runs.groupby(by + parameters)[loss].mean().reset_index()
    searches = means.groupby(by or np.zeros(len(means)))
    is_least = means[parameters] == searches[parameters].transform("min")
    is_greatest = means[parameters] == searches[parameters].transform("max")
    best = means.assign(is_at_edge=(is_least | is_greatest).any(axis=1)).loc[searches[loss].idxmin()]
    return best.set_index(by) if by else best.reset_index(drop=True)


def report_edge_points(description, best):
    """Print the searches in `best`, a result of `select_best`, whose best point is at the edge of the grid."""
    at_edge = best[best.is_at_edge].drop(columns="is_at_edge")
    if not at_edge.empty:
        print(f"{description}: the best point is at the edge of the grid\n{at_edge.to_string()}")


def tune(description, compute_losses, grid):
    """Minimise the mean of `compute_losses(**point)` over `grid`, and report a best point at the grid's edge."""
    points = expand_grid(grid)
    losses = pd.DataFrame(point | {"loss": np.mean(compute_losses(**point))} for point in points)
    best = select_best(losses, grid, "loss")
    report_edge_points(description, best)
    (best_point,) = best[list(grid)].to_dict("records")
    return TuningResult(losses, best_point, bool(best.is_at_edge.item()))
