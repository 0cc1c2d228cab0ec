"""Time this tree's library against another checkout's, with this tree's benchmarks."""

import json
import os
import subprocess
import sys

import pandas as pd

from support.results import ROOT


def measure_in_subprocess(name, checkout):
    """Return the measurements of the table `name`, with `robustmdp` imported from `checkout`."""
    python_path = os.pathsep.join(map(str, [checkout.resolve() / "lib", ROOT / "notebooks"]))
    command = [sys.executable, "-m", "tests.benchmarks.tables", name]
    output = subprocess.check_output(command, cwd=ROOT, env=os.environ | {"PYTHONPATH": python_path})
    return pd.DataFrame.from_dict(json.loads(output), orient="index")


def compute_ratios(current_rounds, baseline_rounds):
    """Divide each cell's least current measurement by its least baseline one. It is NaN if the baseline has none."""
    current, baseline = (
        pd.concat(rounds).groupby(level=0, sort=False).min() for rounds in (current_rounds, baseline_rounds)
    )
    return current / baseline.reindex_like(current)


def compare_table(name, baseline_checkout, round_count):
    """Return the ratios of this tree to the baseline, which alternate so that changes in load affect both.

    A column for QuantEcon or SciPy times the same code twice, so its distance from 1 shows the noise.
    """
    current_rounds = []
    baseline_rounds = []
    for _ in range(round_count):
        baseline_rounds.append(measure_in_subprocess(name, baseline_checkout))
        current_rounds.append(measure_in_subprocess(name, ROOT))
    return compute_ratios(current_rounds, baseline_rounds).round(2).reset_index(names="current / baseline")
