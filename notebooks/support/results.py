"""Stored results: small tables that a long experiment writes and a chapter reads."""

from pathlib import Path

import pandas as pd

ROOT = Path(__file__).resolve().parents[2]
RESULTS_DIRECTORY = ROOT / "book" / "results"


def save_result(experiment, table, frame):
    """Write `frame`, without its index and to six significant digits, to book/results/EXPERIMENT/TABLE.csv."""
    (RESULTS_DIRECTORY / experiment).mkdir(parents=True, exist_ok=True)
    frame.to_csv(RESULTS_DIRECTORY / experiment / f"{table}.csv", index=False, float_format="%.6g")


def load_result(experiment, table):
    """Read a table that `make reproduce CHAPTER=experiment` wrote."""
    return pd.read_csv(RESULTS_DIRECTORY / experiment / f"{table}.csv")


def get_run_directory(experiment):
    """Create and return the untracked directory in which an experiment keeps its raw runs, so that it can resume."""
    directory = ROOT / ".cache" / "runs" / experiment
    directory.mkdir(parents=True, exist_ok=True)
    return directory
