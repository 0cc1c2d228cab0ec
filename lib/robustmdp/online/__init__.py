"""Online learning: the protocol, the learners, and exact scoring."""

from .known_rewards import KnownRewards
from .learn import learn
from .learners import OPROVI, ORBIT, RVI, UCBVI, BudgetedOptimism
from .protocol import Agent, Episode, Learner, Task
from .run import Run

__all__ = [
    "OPROVI",
    "ORBIT",
    "RVI",
    "UCBVI",
    "Agent",
    "BudgetedOptimism",
    "Episode",
    "KnownRewards",
    "Learner",
    "Run",
    "Task",
    "learn",
]
