"""Nominal models, the data observed from them, and the policies played in them."""

from .episode_index import EpisodeIndex
from .labels import Labels
from .mdp import MDP
from .observations import Observations
from .outcomes import Outcomes
from .sampling import sample
from .sign import Sign
from .simulation import Episodes, simulate
from .state_action_index import StateActionIndex

__all__ = [
    "MDP",
    "EpisodeIndex",
    "Episodes",
    "Labels",
    "StateActionIndex",
    "Observations",
    "Outcomes",
    "Sign",
    "sample",
    "simulate",
]
