"""Exact, fast planning and learning in distributionally robust Markov decision processes."""

from . import problems
from .balls import (
    KL,
    L1,
    Ball,
    ChiSquared,
    Contamination,
    CressieRead,
    CVaR,
    FDivergence,
    Intervals,
    LInfinity,
    Wasserstein,
    WorstCase,
)
from .diagnostics import Minorization, VisitationRatio, minorization, occupancy, visitation_ratio
from .io.csv_reader import read_csv, read_log
from .io.drn_reader import read_drn
from .io.policy_reader import read_policy
from .io.prism_reader import read_prism
from .model import MDP, Episodes, Observations, sample, simulate
from .model.tabular_policy import TabularPolicy
from .offline import Certificate, GainEstimate, anchor, certify, reduce_to_discounted
from .online import OPROVI, ORBIT, RVI, UCBVI, Agent, BudgetedOptimism, Episode, KnownRewards, Learner, Run, Task, learn
from .planning import (
    AverageReward,
    ConvergenceError,
    Discounted,
    FiniteHorizon,
    Plan,
    RadiusPath,
    Reachability,
    TotalReward,
    evaluate,
    solve,
    solve_radii,
)
from .sweeps import StoredRun, read_run, sweep

__all__ = [
    "problems",
    "MDP",
    "Episodes",
    "Observations",
    "read_csv",
    "read_drn",
    "read_prism",
    "read_log",
    "read_policy",
    "TabularPolicy",
    "sample",
    "simulate",
    "AverageReward",
    "ConvergenceError",
    "Discounted",
    "FiniteHorizon",
    "Plan",
    "evaluate",
    "solve",
    "solve_radii",
    "RadiusPath",
    "Reachability",
    "TotalReward",
    "VisitationRatio",
    "occupancy",
    "visitation_ratio",
    "Minorization",
    "minorization",
    "GainEstimate",
    "Certificate",
    "certify",
    "anchor",
    "reduce_to_discounted",
    "learn",
    "Run",
    "sweep",
    "read_run",
    "StoredRun",
    "BudgetedOptimism",
    "RVI",
    "ORBIT",
    "OPROVI",
    "UCBVI",
    "Learner",
    "Agent",
    "Task",
    "KnownRewards",
    "Episode",
    "KL",
    "L1",
    "Ball",
    "ChiSquared",
    "CressieRead",
    "FDivergence",
    "Intervals",
    "LInfinity",
    "CVaR",
    "Contamination",
    "Wasserstein",
    "WorstCase",
]
