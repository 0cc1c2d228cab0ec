"""Frozen Lake, one of the two benchmark problems of ORVIT."""

from collections.abc import Sequence

import numpy as np

from .._validation import check_memory, validate_integer, validate_probability
from ..model import MDP
from ..model.state_action_index import InitialLike
from ._absorbing import GoalPays, build_absorbing_mdp

_BYTES_PER_CELL = 1500.0
_FROZEN_PROBABILITY = 0.9

# The displacements of left, down, right and up, in Gymnasium's order.
_X_OFFSETS = np.array([-1, 0, 1, 0])
_Y_OFFSETS = np.array([0, 1, 0, -1])
_ACTION_COUNT = len(_X_OFFSETS)


def lake_map(size: int) -> list[str]:
    """Return a square map for `frozen_lake`.

    Parameters
    ----------
    size : int
        The length of a side, at least 2. Sizes 4 and 8 give Gymnasium's own maps. Any other gives its
        ``generate_random_map(size, 0.9, seed=0)``, in which about one cell in ten is a hole.

    Returns
    -------
    list of str
        The map from top to bottom, in the letters S (start), F (frozen), H (hole) and G (goal).

    Raises
    ------
    ValueError
        If `size` is out of range, or the lake would exceed the memory limit.

    Examples
    --------
    >>> import robustmdp as rm
    >>> rm.problems.lake_map(4)
    ['SFFF', 'FHFH', 'FFFH', 'HFFG']
    """
    from gymnasium.envs.toy_text.frozen_lake import MAPS, generate_random_map

    size = validate_integer("size", size, minimum=2)
    check_memory(_BYTES_PER_CELL * size**2, f"a lake with size={size}")
    return list(MAPS.get(f"{size}x{size}") or generate_random_map(size, _FROZEN_PROBABILITY, seed=0))


def frozen_lake(
    size: int | Sequence[str] = 4,
    success: float = 1 / 3,
    *,
    goal_pays: GoalPays = "once",
    initial: InitialLike = None,
) -> MDP:
    """Build Frozen Lake: cross a slippery grid from S to G without falling into a hole H.

    States are the cells in reading order. Actions 0 to 3 are left, down, right and up.

    Parameters
    ----------
    size : int or sequence of str, default 4
        A size for `lake_map`, or a map: strings of equal length in the letters S, F, H and G.
    success : float, default 1/3
        The probability that a move goes in the intended direction. Otherwise it goes to either side.
    goal_pays : {"once", "every step"}, default "once"
        As for `gambler`.
    initial : int, dict or array_like, optional
        The initial cell or its distribution, as for `MDP`. The default is uniform on the cells marked S.

    Returns
    -------
    MDP
        A model with one state for each cell.

    Raises
    ------
    ValueError
        If the map is malformed, a parameter is out of range, or the model would exceed the memory limit.

    Examples
    --------
    >>> import robustmdp as rm
    >>> mdp = rm.problems.frozen_lake(["SG", "HH"], success=0.8)
    >>> plan = rm.solve(mdp, rm.KL(0), rm.FiniteHorizon(1))
    >>> plan.action(0), round(plan.initial_value, 6)
    (2, 0.8)
    """
    grid = size if isinstance(size, Sequence) else lake_map(size)
    success = validate_probability("success", success)
    cells = np.array(list("".join(grid)))
    if len(set(map(len, grid))) != 1 or not {"S"} <= set(cells) <= set("SFHG"):
        raise ValueError(
            "size must be an integer or a map (equally long rows of the letters S, F, H and G, with at least one S), "
            f"not {size!r}"
        )
    height = len(grid)
    width = len(grid[0])
    cell, action = np.divmod(np.arange(_ACTION_COUNT * len(cells)), _ACTION_COUNT)
    direction = (action[:, None] + np.array([-1, 0, 1])) % _ACTION_COUNT
    next_y = np.clip(cell[:, None] // width + _Y_OFFSETS[direction], 0, height - 1)
    next_x = np.clip(cell[:, None] % width + _X_OFFSETS[direction], 0, width - 1)
    slip_probability = (1 - success) / 2
    is_start = cells == "S"
    return build_absorbing_mdp(
        cell,
        action,
        next_y * width + next_x,
        np.array([slip_probability, success, slip_probability]),
        is_goal=cells == "G",
        is_failure=cells == "H",
        goal_pays=goal_pays,
        initial=is_start / is_start.sum() if initial is None else initial,
    )
