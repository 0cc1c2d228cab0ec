"""The minimum of `height + multiplier * distance` over a range of points on a line, in polylogarithmic time.

A minimiser is a vertex of the range's lower convex hull. A segment tree holds the hull of each aligned block of
2**level points. A range is the union of at most two blocks on each level, and each hull is searched by bisection.
"""

from typing import NamedTuple

import numpy as np

from .._jit import inline, unsigned
from .._types import Floats, Indices


class HullTree(NamedTuple):
    """The hull of a block is `vertices[level, block << level :][: sizes[level, block]]`. Coordinates are sorted."""

    coordinates: Floats
    heights: Floats
    vertices: Indices
    sizes: Indices

    @classmethod
    def allocate(cls, coordinates: Floats, heights: Floats) -> HullTree:
        shape = max(len(coordinates).bit_length(), 1), len(coordinates)
        vertices = np.empty(shape, np.uint32)
        vertices[0] = np.arange(len(coordinates))
        return cls(coordinates, heights, vertices, np.ones(shape, np.int64))


@inline
def _append_vertex(tree: HullTree, hull: Indices, size: int, point: int) -> int:
    """Take one step of Andrew's monotone chain, and return the hull's new size."""
    x = tree.coordinates
    y = tree.heights
    if size > 0 and x[point] == x[hull[size - 1]]:
        if y[point] >= y[hull[size - 1]]:
            return size
        size -= 1
    while size > 1:
        left = hull[size - 2]
        middle = hull[size - 1]
        if (y[middle] - y[left]) * (x[point] - x[middle]) < (y[point] - y[middle]) * (x[middle] - x[left]):
            break
        size -= 1
    hull[size] = point
    return size + 1


@inline
def build_hulls(tree: HullTree) -> None:
    """Update every hull after `tree.heights` has changed."""
    for level in range(1, len(tree.vertices)):
        for block in range(len(tree.coordinates) >> level):
            hull = tree.vertices[level, block << level :]
            size = 0
            for child in range(2 * block, 2 * block + 2):
                first = child << (level - 1)
                for i in range(first, first + tree.sizes[level - 1, child]):
                    size = _append_vertex(tree, hull, size, tree.vertices[level - 1, i])
            tree.sizes[level, block] = size


@inline
def _search_block(tree: HullTree, level: int, block: int, slope: float, origin: float) -> tuple[float, int]:
    """Return the least `height + slope * (coordinate - origin)` in a block, and its point."""
    x = tree.coordinates
    y = tree.heights
    hull = tree.vertices[unsigned(level)]
    low = block << level
    high = low + tree.sizes[unsigned(level), unsigned(block)] - 1
    while low < high:
        middle = (low + high) >> 1
        left = hull[unsigned(middle)]
        right = hull[unsigned(middle + 1)]
        if y[right] - y[left] + slope * (x[right] - x[left]) < 0:
            low = middle + 1
        else:
            high = middle
    point = hull[unsigned(low)]
    return y[point] + slope * (x[point] - origin), point


@inline
def search_range(tree: HullTree, start: int, end: int, slope: float, origin: float) -> int:
    """Return the point from `start` up to `end` with the least `height + slope * (coordinate - origin)`."""
    min_cost = np.inf
    best_point = unsigned(start)
    level = 0
    while start < end:
        if start & 1:
            cost, point = _search_block(tree, level, start, slope, origin)
            if cost < min_cost:
                min_cost = cost
                best_point = point
        if end & 1:
            cost, point = _search_block(tree, level, end - 1, slope, origin)
            if cost < min_cost:
                min_cost = cost
                best_point = point
        start = (start + 1) >> 1
        end >>= 1
        level += 1
    return best_point
