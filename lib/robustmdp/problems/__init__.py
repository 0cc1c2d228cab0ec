"""Ready-made models: the papers' benchmark problems and hard instances, one to a file."""

from .corridor import corridor
from .frozen_lake import frozen_lake, lake_map
from .gambler import gambler
from .random_dense import random_dense
from .random_sparse import random_sparse
from .river_swim import river_swim
from .support_shift import support_shift
from .three_state import three_state
from .two_state import two_state

__all__ = [
    "corridor",
    "frozen_lake",
    "gambler",
    "lake_map",
    "random_dense",
    "random_sparse",
    "river_swim",
    "support_shift",
    "three_state",
    "two_state",
]
