"""Non-maximum suppression: takes the best box that is left, and keeps it unless it overlaps one that has been kept."""

from typing import Any

import numpy as np
from lanevm import prange

# The greatest number of a box.
LAST = 0x7FFFFFFF

# A loop that appends runs in vectors while it has this much room left.
VECTOR = 16

# A box is compared with so many of those that are kept, before it is asked whether one has covered it.
RIVALS = 64

# A thread takes so many lines at a time, since most have no score above the limit and take less time than that does.
LINES = 4


def _key(score: Any, box: int) -> Any:
    """An integer that is greater for a better score, and among equal scores for an earlier box. It is above 0."""
    bits = (score + np.float32(0)).view(np.int32)
    return np.int64(bits ^ ((bits >> 31) & LAST)) * (LAST + 1) + (1 << 62) + (LAST - box)


def _extent(boxes: Any, image: int, box: int, axis: int, is_centred: bool) -> Any:
    a, b = boxes[image, box, axis], boxes[image, box, axis + 2]
    return (a - b / 2, a + b / 2) if is_centred else (min(a, b), max(a, b))


def _suppress_line(
    boxes: Any, scores: Any, limits: Any, is_centred: bool, takes_all: bool, kept: Any, line: int
) -> None:
    classes, count, most = scores.shape[1], scores.shape[2], kept.shape[1] - 1
    overlap, least = limits[0], limits[1]
    line_scores, above = scores.reshape(len(kept), count)[line], np.int32(0)
    for box in prange(count):
        above += line_scores[box] > least or takes_all
    if above == 0:
        return
    total = max(int(above), 0)
    image, found, at = line // classes, np.empty(total + VECTOR, np.int32), 0
    for box in range(count):
        if line_scores[box] > least or takes_all:
            found[at] = box
            at += 1
    # A tournament: the keys are its leaves, and each other node has the greater of its two branches.
    tree, sides = np.empty(2 * total + 1, np.int64), np.empty((5, min(most, total)), np.float32)
    for at in prange(total):
        tree[total + at] = _key(line_scores[found[at]], at)
    for at in range(total - 1, 0, -1):
        tree[at] = max(tree[2 * at], tree[2 * at + 1])
    chosen = 0
    while chosen < sides.shape[1] and tree[1] > 0:
        at = LAST - (tree[1] & LAST)
        box, at, best = found[at], at + total, np.int64(0)
        while at > 0:
            tree[at] = best
            best, at = max(best, tree[at ^ 1]), at >> 1
        (top, bottom), (left, right) = (
            _extent(boxes, image, box, 0, is_centred),
            _extent(boxes, image, box, 1, is_centred),
        )
        area, is_covered = (bottom - top) * (right - left), False
        for start in range(0, chosen, RIVALS):
            for other in prange(start, min(start + RIVALS, chosen)):
                height = np.minimum(bottom, sides[1, other]) - np.maximum(top, sides[0, other])
                width = np.minimum(right, sides[3, other]) - np.maximum(left, sides[2, other])
                shared = height * width
                is_covered |= (height > 0) & (width > 0) & (shared / (area + sides[4, other] - shared) > overlap)
            if is_covered:
                break
        if not is_covered:
            sides[0, chosen], sides[1, chosen], sides[2, chosen], sides[3, chosen] = top, bottom, left, right
            sides[4, chosen] = area
            chosen += 1
            kept[line, chosen] = box
    kept[line, 0] = chosen


def suppress(boxes: Any, scores: Any, limits: Any, is_centred: bool, takes_all: bool, kept: Any) -> None:
    """For each image and class, a line of `kept` gets the number of boxes that are kept, and then those boxes."""
    lines = len(kept)
    for task in prange((lines + LINES - 1) // LINES):
        for line in range(task * LINES, min((task + 1) * LINES, lines)):
            _suppress_line(boxes, scores, limits, is_centred, takes_all, kept, line)


def list_kept(kept: Any, scores: Any, rows: Any) -> None:
    """The image, the class and the number of each box that is kept."""
    row = 0
    for image, own in np.ndindex(scores.shape[:2]):
        line, at = image * scores.shape[1] + own, 0
        while at < kept[line, 0]:
            at += 1
            rows[row, 0], rows[row, 1], rows[row, 2] = image, own, kept[line, at]
            row += 1
