"""The constants of the theory: minorization time, occupancy and visitation ratio."""

from .minorization import Minorization, minorization
from .visitation import VisitationRatio, occupancy, visitation_ratio

__all__ = ["Minorization", "VisitationRatio", "minorization", "occupancy", "visitation_ratio"]
