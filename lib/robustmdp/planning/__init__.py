"""Robust dynamic programming on a known model."""

from .average_reward import AverageReward
from .criterion import ConvergenceError, Criterion
from .discounted import Discounted
from .finite_horizon import FiniteHorizon
from .plan import Plan
from .radius_path import RadiusPath, solve_radii
from .reachability import Reachability
from .solve import evaluate, solve
from .total_reward import TotalReward

__all__ = [
    "AverageReward",
    "ConvergenceError",
    "Criterion",
    "Discounted",
    "FiniteHorizon",
    "Plan",
    "RadiusPath",
    "Reachability",
    "TotalReward",
    "evaluate",
    "solve",
    "solve_radii",
]
