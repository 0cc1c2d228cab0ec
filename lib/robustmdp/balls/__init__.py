"""The sets of distributions from which an adversary picks, and their exact worst cases."""

from .base import Ball, WorstCase
from .binding import BoundBall, Support
from .chi_squared import ChiSquared
from .contamination import Contamination
from .cressie_read import CressieRead
from .cvar import CVaR
from .f_divergence import FDivergence
from .intervals import Intervals
from .kl import KL
from .l1 import L1
from .l_infinity import LInfinity
from .wasserstein import Wasserstein

__all__ = [
    "KL",
    "L1",
    "Ball",
    "BoundBall",
    "CVaR",
    "ChiSquared",
    "Contamination",
    "CressieRead",
    "FDivergence",
    "Intervals",
    "LInfinity",
    "Support",
    "Wasserstein",
    "WorstCase",
]
