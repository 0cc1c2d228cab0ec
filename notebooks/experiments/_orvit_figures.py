"""The figures of the chapters on the Gambler's problem and Frozen Lake. Each function draws from a `Report`."""

import itertools

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.ticker import EngFormatter, MaxNLocator

from experiments._orvit import (
    BALLS,
    COUNTS,
    PER_STEP,
    PUBLISHED_METHODS,
    SHORT_HORIZON,
    UNIFORM_ROW_UCBVI,
    UNKNOWN_REWARD_RVI,
    Case,
)
from experiments._orvit_report import PANELS, compute_envelope
from support import COLOURS, compute_mean_band, plot_band
from support.figures import BAND_OPACITY, PURPLE, SKY

METHOD_COLOURS = COLOURS | {UNKNOWN_REWARD_RVI: SKY, UNIFORM_ROW_UCBVI: PURPLE}
# The panel letters of ORVIT's Figures 1 and 2.
REGRET_PANELS = {"χ²": "a", "KL": "c"}
ACCURACY_PANELS = {"χ²": "b", "KL": "d"}
TWO_PANEL_SIZE = (6.8, 3.7)
FOUR_PANEL_SIZE = (6.8, 6.0)
FIRST_CHECKPOINT = 100
# The axis of the widths is linear below this one, so that it can show a width of 0.
MIN_LOG_WIDTH = 1e-4


def plot_tuning(report, large_horizon):
    """Plot regret / K in tuning against the width, and mark the selected widths."""
    horizons = {"small": SHORT_HORIZON, "large": large_horizon}
    figure, panels = plt.subplots(2, 2, sharex=True, figsize=FOUR_PANEL_SIZE)
    for axes, (problem, ball) in zip(panels.flat, itertools.product(horizons, BALLS), strict=True):
        for curve in report.list_curves(problem, ball, horizons[problem]):
            mean_gaps = report.tuning.loc[curve] / report.experiment.cases[Case(*curve[:-1])].episodes
            best_width = report.widths[curve]
            style = _get_line_style(*curve[-2:])
            axes.plot(mean_gaps, **style)
            axes.plot(best_width, mean_gaps[best_width], "o", color=style["color"], markeredgecolor="white", zorder=3)
        axes.set_xscale("symlog", linthresh=MIN_LOG_WIDTH, linscale=0.5)
        axes.set(title=f"{problem} problem, {ball}", ylim=(0, 1.08 * axes.dataLim.y1))
    _add_labels(figure, panels, xlabel="width $c$", ylabel="regret / $K$")
    return figure


def plot_regret(report):
    """Plot the regret of the published methods on the small problem."""
    figure, panels = plt.subplots(2, 2, sharex=True, sharey="row", figsize=FOUR_PANEL_SIZE)
    for axes, (ball, horizon) in zip(panels.flat, PANELS, strict=True):
        for counts, method in itertools.product(COUNTS, PUBLISHED_METHODS):
            regret = report.get_regret("small", ball, horizon, counts, method)
            plot_band(axes, regret.columns, regret, **_get_line_style(counts, method))
        axes.set(title=f"({REGRET_PANELS[ball]}) {ball}, $H = {horizon}$")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    _add_labels(figure, panels, xlabel="episodes $K$", ylabel="robust regret")
    return figure


def plot_gaps(report):
    """Plot the gap of the policies played on the large problem, averaged between checkpoints."""
    figure, panels = plt.subplots(2, 2, sharex=True, figsize=FOUR_PANEL_SIZE)
    for axes, (ball, horizon) in zip(panels.flat, PANELS, strict=True):
        for curve in report.list_longest_curves(ball, horizon):
            gaps = report.compute_gaps(*curve).loc[:, FIRST_CHECKPOINT:]
            plot_band(axes, gaps.columns, gaps, **_get_line_style(*curve[-2:]))
        axes.set(title=f"{ball}, $H = {horizon}$", xscale="log", ylim=(0, 1.05 * axes.dataLim.y1))
        axes.ticklabel_format(axis="y", style="plain")
    _add_labels(figure, panels, xlabel="episode", ylabel="robust gap")
    return figure


def plot_accuracy(report):
    """Plot against ε the episodes from which regret / K stays within ε, on the large problem."""
    figure, panels = plt.subplots(2, 2, sharey=True, figsize=FOUR_PANEL_SIZE)
    for axes, (ball, horizon) in zip(panels.flat, PANELS, strict=True):
        for curve in report.list_longest_curves(ball, horizon):
            accuracy = report.compute_accuracy(*curve).loc[:, FIRST_CHECKPOINT:]
            band = pd.DataFrame(compute_mean_band(accuracy)._asdict(), index=accuracy.columns).apply(compute_envelope)
            style = _get_line_style(*curve[-2:])
            axes.plot(band["mean"], band.index, **style)
            axes.fill_betweenx(
                band.index, band.low.clip(0), band.high, color=style["color"], alpha=BAND_OPACITY, linewidth=0
            )
        axes.set(title=f"({ACCURACY_PANELS[ball]}) {ball}, $H = {horizon}$", yscale="log")
        axes.set_xlim(0, 1.05 * axes.dataLim.x1)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.ticklabel_format(axis="x", style="plain")
    _add_labels(figure, panels, xlabel="accuracy $\\varepsilon$", ylabel="episodes $K$ needed")
    return figure


def plot_shifted(report, exact_probabilities, trained_at, xlabel):
    """Plot the learned policies under shift, beside `exact_probabilities` of the "nominal" and each ball's optimum."""
    figure, panels = plt.subplots(1, 2, sharey=True, figsize=TWO_PANEL_SIZE)
    for axes, ball in zip(panels, BALLS, strict=True):
        for method in PUBLISHED_METHODS:
            probabilities = report.load_shifted(ball, PER_STEP, method)
            plot_band(axes, probabilities.columns, probabilities, **_get_line_style(PER_STEP, method))
        axes.plot(exact_probabilities[ball], "o", color="black", markersize=4, label="robust optimum")
        axes.plot(exact_probabilities["nominal"], "x", color="C1", markersize=5, label="nominal optimum")
        axes.axvline(trained_at, color="black", linewidth=0.8, linestyle=":")
        axes.set(title=f"trained for {ball}", ylim=(0, 1.03))
    _add_labels(figure, panels, xlabel=xlabel, ylabel="chance of reaching the goal")
    return figure


def _get_line_style(counts, method):
    """A method's colour, dashed for pooled counts. RVI is thick, to show from under the others."""
    return {
        "color": METHOD_COLOURS[method],
        "linestyle": "-" if counts == PER_STEP else "--",
        "linewidth": 2.6 if method == "RVI" else 1.5,
        "label": method if counts == PER_STEP else f"{method}, {counts}",
    }


def _add_labels(figure, panels, xlabel, ylabel):
    """Label the outer axes, and add one legend for all `panels`, with a column for each method."""
    for axes in panels.flat:
        spec = axes.get_subplotspec()
        axes.set(xlabel=xlabel if spec.is_last_row() else "", ylabel=ylabel if spec.is_first_col() else "")
    handles = {line.get_label(): line for axes in panels.flat for line in axes.get_legend_handles_labels()[0]}
    colours = list(dict.fromkeys(line.get_color() for line in handles.values()))
    lines = sorted(handles.values(), key=lambda line: colours.index(line.get_color()))
    figure.legend(handles=lines, loc="outside lower center", ncols=len(PUBLISHED_METHODS))
