"""The learners, one to a file."""

from .budgeted import BudgetedOptimism
from .oprovi import OPROVI
from .orbit import ORBIT
from .rvi import RVI
from .ucbvi import UCBVI

__all__ = ["OPROVI", "ORBIT", "RVI", "UCBVI", "BudgetedOptimism"]
