"""Tell two touching blobs from one, by all their points and not just those at the border.

Seen along the line through their centres, two blobs are further apart for their spread than the
halves of one can be, and the count of points dips between them. Bent shapes look like that too, so
the test holds only for regions that are filled at the centre and that meet on the line.
"""

import math
from typing import NamedTuple

import numpy as np

from branchline.cluster.kernels import Array, inline, kernel, run_spans, spans
from branchline.cluster.regions.basins import Members

FEWEST = 15  # points in a region; fewer have no shape
MOST = 2000  # in larger regions the border has points enough to speak for itself

_HALVES = 3.5  # an even bar's halves are sqrt(12) spreads apart, a Gaussian's only 2.6
_FILLED = 3  # points within one spacing of the centre, where about seven are due
_STRAIGHT = 0.12  # how far off the line the regions may meet, in distances between the centres
_BINS = 16  # between the centres
_BLUR = 4  # bins
_SHALLOW = 0.75  # a dip to this share of the lower peak is none
_CHANCE = 0.6


class _Scratch(NamedTuple):
    listed: Array  # (2, MOST): each region's points
    vectors: Array  # (4, columns): the centres, the line between them, and the middle's offset
    counts: Array  # of points along the line, from -1 to 2


def evidence(members: Members, owner: Array, spacing: Array, a: Array, b: Array) -> Array:
    """For regions a[i] and b[i], zero or more. `owner` gives each basin's region."""
    basins = np.argsort(owner, kind="stable")
    ends = np.r_[0, np.cumsum(np.bincount(owner))]
    pairs, found = np.column_stack([a, b]).astype(np.int64), np.zeros(len(a))

    def judge(start: int, stop: int) -> None:
        vectors = np.empty((4, members.points.shape[1]))
        scratch = _Scratch(np.empty((2, MOST), np.int32), vectors, np.empty(3 * _BINS + 1))
        _judge(members, basins, ends, spacing, pairs[start:stop], scratch, found[start:stop])

    run_spans(judge, spans(len(pairs), 512))
    return found


@kernel
def _judge(
    members: Members,
    basins: Array,
    ends: Array,
    spacing: Array,
    pairs: Array,
    scratch: _Scratch,
    found: Array,
) -> None:
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        sizes = (
            _gather(members, basins[ends[a] : ends[a + 1]], scratch.listed[0], scratch.vectors[0]),
            _gather(members, basins[ends[b] : ends[b + 1]], scratch.listed[1], scratch.vectors[1]),
        )
        spread = _project(members.points, sizes, (spacing[a], spacing[b]), scratch)
        if spread > 0:
            typical = min(2 / (1 / sizes[0] + 1 / sizes[1]), 200.0)
            apart = (1 / spread - _HALVES) * math.sqrt(typical / 100)
            found[pair] = max(apart + _dip(scratch.counts) - _CHANCE, 0.0)


@inline
def _gather(members: Members, basins: Array, listed: Array, centre: Array) -> int:
    """List a region's points and find their centre; return how many there are."""
    size = np.int64(0)
    for basin in basins:
        for point in members.order[members.ends[basin] : members.ends[basin + 1]]:
            listed[size] = point
            size += 1
    for column in range(len(centre)):
        total = 0.0
        for point in listed[:size]:
            total += members.points[point, column]
        centre[column] = total / size
    return size  # type: ignore[return-value]


@inline
def _project(
    points: Array, sizes: tuple[int, int], spacing: tuple[float, float], scratch: _Scratch
) -> float:
    """Count the points along the line, on which the centres are at 0 and 1.

    Return the regions' mean spread along it, or 0 if they are not two blobs in shape.
    """
    centres, line, offset = scratch.vectors, scratch.vectors[2], scratch.vectors[3]
    length = 1e-300  # squared, like `across`
    for column in range(len(line)):
        line[column], offset[column] = centres[1, column] - centres[0, column], 0.0
        length += line[column] ** 2
    for at in range(len(scratch.counts)):
        scratch.counts[at] = 0.0

    spread, across, in_middle = 0.0, 0.0, 0.0
    for side in range(2):
        along_squares, squares, filled = 0.0, 0.0, 0
        for point in scratch.listed[side, : sizes[side]]:
            along, square = 0.0, 0.0
            for column in range(len(line)):
                step = points[point, column] - centres[side, column]
                along += step * line[column]
                square += step * step
            along /= length
            along_squares += along * along
            squares += square
            filled += square < spacing[side] ** 2
            if abs(along + side - 0.5) < 0.2:
                in_middle += 1
                for column in range(len(line)):
                    offset[column] += points[point, column] - centres[side, column]
                    offset[column] -= along * line[column]
            if -1 < along + side < 2:
                scratch.counts[int((along + side + 1) * _BINS + 0.5)] += 1
        if filled < _FILLED:
            return 0.0
        spread += math.sqrt(along_squares / sizes[side]) / 2
        across += (squares / length - along_squares) / sizes[side] / 2

    in_middle, bend = max(in_middle, 1.0), 0.0
    for column in range(len(line)):
        bend += (offset[column] / in_middle) ** 2 / length
    return spread if bend - across / in_middle < _STRAIGHT**2 else 0.0


@inline
def _dip(counts: Array) -> float:
    """The deepest dip between the centres. Square roots give all counts the same chance error."""
    first = _BINS - 2
    for at in range(_BINS + 5):  # in place: no later sum reaches back to `at`
        total = 0.0
        for step in range(1 - _BLUR, _BLUR):
            total += counts[first + at + step] * (1 - abs(step) / _BLUR)
        counts[at] = total
    deepest = -math.inf
    for at in range(5, _BINS):
        left, right = 0.0, 0.0
        for other in range(at):
            left = max(left, counts[other])
        for other in range(at + 1, _BINS + 5):
            right = max(right, counts[other])
        peak = _SHALLOW * min(left, right)
        deepest = max(deepest, math.sqrt(peak + 0.4) - math.sqrt(counts[at] + 0.4))
    return deepest
