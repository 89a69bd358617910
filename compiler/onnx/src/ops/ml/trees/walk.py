"""Follows many ways through a forest side by side, a level at a time, so that no branch depends on the data.

A way is one sample in one tree. A forest is the tuple of these tables and numbers:

| Name | Holds |
|---|---|
| `nodes` | The *content* and the *route* of each node: as the halves of one word if they fit, and else as two words. |
| `roots` | The position of each tree's root. The table of nodes also starts with a copy of each root. |
| `heights`, `tallest` | The most splits on the way to a leaf, in each tree and in any. |
| `starts` | The first tree of each group, which is the trees of one target. There is one group if leaves have rows. |
| `weights` | The rows of leaves that have a weight for each target. Its width is 1 if leaves hold their own weight. |

The content of a split is the bits of its threshold. That of a leaf is those of its weight, or the number of its row.
The route of a leaf is 0. That of a split has, from its lowest bit up: whether the feature is negated, the feature in
`bits` bits, and the distance to the branch for a test that fails. The other branch follows that one.

Weights are folded in the order of the trees: into a sum, or else into the least that is no NaN.
"""

from typing import Any

import numpy as np
from lanevm import prange

# So many samples go through one tree together, while it is in the cache.
BLOCK = 256

# The ways that have reached a leaf are dropped after every so many levels. That costs about as much as one level.
LEVELS = 4

# Lists of ways are padded to whole vectors. What the padding holds is of no use, but leads to no error.
VECTOR = 16

# Lists have room for at least this many ways, so that the loop optimiser gives the lanes to the loops over them.
LEAST_ROOM = 112

# Fewer trees than this do not repay the wait for a vector's gathers.
FEW_TREES = 6


def _node(nodes: Any, at: Any) -> Any:
    at = min(at.astype(np.uint32), np.uint32(len(nodes) - 1))
    if nodes.shape[1] == 2:
        return nodes[at, 0], nodes[at, 1]
    return nodes[at, 0].astype(np.int32), (nodes[at, 0] >> 32).astype(np.int32)


def _root(nodes: Any, tree: int) -> Any:
    word = nodes[tree, 0]
    return (word, nodes[tree, 1]) if nodes.shape[1] == 2 else (word.astype(np.int32), (word >> 32).astype(np.int32))


def _real(bits: Any) -> Any:
    return bits.view(np.float32 if bits.dtype == np.int32 else np.float64)


def _distance(content: Any, route: Any, values: Any, first: Any, bits: int) -> Any:
    """How far the next node is, for the sample whose features are the `values` from `first` on."""
    value = values[(first + ((route >> 1) & ((1 << bits) - 1))).astype(np.uint32)].astype(_real(content).dtype)
    value = _real(value.view(route.dtype) ^ (route << (8 * route.dtype.itemsize - 1)))
    return (route >> (bits + 1)) + ((value <= _real(content)) & (route != 0))


def _padded(count: int) -> int:
    return (count + VECTOR - 1) & -VECTOR


def _lists(nodes: Any, room: int) -> Any:
    """For each way that goes on, its number and its node's position, content and route. Then the content of each way's leaf."""
    lists = np.empty((5, max(room, LEAST_ROOM)), np.int32 if nodes.shape[1] == 1 else np.int64)
    return lists[0, :room], lists[1, :room], lists[2, :room], lists[3, :room], lists[4, :room]


def _descend(
    nodes: Any, lists: Any, count: int, height: int, tallest: int, levels: int, values: Any, stride: int, bits: int
) -> None:
    """Takes `count` ways down, `levels` at a time. The features of each start `stride` after those of the one before."""
    ways, at, contents, routes, ends = lists
    last, is_short = np.uint32(len(ways) - 1), tallest <= 2 * LEVELS or height <= 2 * LEVELS
    for _ in range(1 if tallest <= 2 * LEVELS else (tallest + levels - 1) // levels):
        padded = min(_padded(count), len(ways))
        for _ in range(min(height if is_short else levels, 2 * LEVELS)):
            # In two loops, each waits for only one gather.
            for i in prange(padded):
                at[i] += _distance(contents[i], routes[i], values, ways[i] * stride, bits)
            for i in prange(padded):
                contents[i], routes[i] = _node(nodes, at[i])
        if is_short:
            for i in prange(padded):
                ends[i] = contents[i]
            return
        left = np.uint32(0)
        for i in range(min(count, len(ways))):
            way, node, content, route, to = ways[i], at[i], contents[i], routes[i], min(left, last)
            ends[min(way.astype(np.uint32), last)] = content
            ways[to], at[to], contents[to], routes[to] = way, node, content, route
            left += np.uint32(route != 0)
        count = int(left)
        if count == 0:
            return


def _folded(total: Any, weight: Any, is_sum: bool) -> Any:
    return total + weight.astype(total.dtype) if is_sum else np.fmin(total, weight.astype(total.dtype))


def _weight(weights: Any, content: Any, column: int) -> Any:
    if weights.shape[1] == 1:
        return _real(content)
    return weights[min(content.astype(np.uint32), np.uint32(len(weights) - 1)), column]


def across_samples(
    x: Any,
    nodes: Any,
    roots: Any,
    heights: Any,
    tallest: int,
    starts: Any,
    weights: Any,
    bits: int,
    is_sum: bool,
    y: Any,
) -> None:
    width = weights.shape[1]
    for block in prange((len(x) + BLOCK - 1) // BLOCK):
        first = block * BLOCK
        count = min(len(x) - first, BLOCK)
        padded = min(_padded(count), BLOCK)
        values, totals = x[first : first + count].reshape(-1), np.empty((BLOCK, width), x.dtype)
        ways, at, contents, routes, ends = lists = _lists(nodes, BLOCK)
        for group in range(len(starts) - 1):
            totals[:] = -0.0 if is_sum else np.nan
            for tree in range(max(int(starts[group]), 0), min(int(starts[group + 1]), len(roots))):
                for i in prange(padded):
                    ways[i], at[i] = min(np.int32(i), np.int32(count - 1)), roots[tree]
                    contents[i], routes[i] = _root(nodes, tree)
                _descend(nodes, lists, count, int(heights[tree]), tallest, LEVELS, values, x.shape[1], bits)
                for i in prange(padded if width == 1 else count):
                    for column in prange(width):
                        totals[i, column] = _folded(totals[i, column], _weight(weights, ends[i], column), is_sum)
            for i in prange(count):
                for column in prange(width):
                    y[first + i, group * width + column] = totals[i, column]


def across_trees(
    x: Any, nodes: Any, roots: Any, _: Any, tallest: int, starts: Any, weights: Any, bits: int, is_sum: bool, y: Any
) -> None:
    count, width = len(roots), weights.shape[1]
    for sample in prange(len(x)):
        ways, at, contents, routes, ends = lists = _lists(nodes, _padded(count))
        if count < FEW_TREES:
            for tree in range(count):
                (content, route), place = _root(nodes, tree), roots[tree].astype(ends.dtype)
                for _level in range(tallest):
                    if route == 0:
                        break
                    place += _distance(content, route, x[sample], 0, bits)
                    content, route = _node(nodes, place)
                ends[tree] = content
        else:
            for tree in prange(count):
                ways[tree], at[tree] = tree, roots[tree]
                contents[tree], routes[tree] = _root(nodes, tree)
            # The taller the trees, the fewer ways end at each level.
            levels = min(max(tallest // 8, LEVELS), 2 * LEVELS)
            _descend(nodes, lists, count, tallest, tallest, levels, x[sample], 0, bits)
        for group in range(len(starts) - 1):
            for column in prange(width):
                total = x.dtype.type(-0.0 if is_sum else np.nan)
                for tree in range(max(int(starts[group]), 0), min(int(starts[group + 1]), count)):
                    total = _folded(total, _weight(weights, ends[tree], column), is_sum)
                y[sample, group * width + column] = total
