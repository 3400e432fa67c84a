"""More generated sets, of the kinds that published benchmark suites hold.

The rule may be tuned on `TUNING` with seeds under 40. `UNSEEN` is only ever scored.
"""

import numpy as np
from numpy.random import Generator

from benchmarks.dbscan_regions_sets import (
    Labelled,
    Points,
    arc,
    ball,
    label,
    pack,
    size_between,
    with_noise,
)


def _turned(rng: Generator, points: Points) -> Points:
    return points @ np.linalg.qr(rng.normal(size=(points.shape[1],) * 2))[0]


def _crowded(rng: Generator, count: int, apart: float) -> Points:
    """Centres that fill a square, so that most have several close neighbours."""
    centres, side = [np.zeros(2)], apart * count**0.5
    while len(centres) < count:
        spot, side = rng.uniform(0, side, 2), side * 1.0002
        if np.linalg.norm(centres - spot, axis=1).min() > apart:
            centres.append(spot)
    return np.array(centres)


def crowd(rng: Generator) -> Labelled:
    centres = _crowded(rng, size_between(rng, 15, 50), rng.uniform(3.8, 5.2))
    size = size_between(rng, 60, 200)
    return label([centre + rng.normal(size=(size, 2)) for centre in centres])


def ellipses(rng: Generator) -> Labelled:
    parts = []
    for centre in _crowded(rng, size_between(rng, 8, 18), rng.uniform(3.3, 5)):
        cloud = rng.standard_t(10, (rng.integers(250, 350), 2)) * [1, rng.uniform(0.4, 1)]
        parts.append(centre + _turned(rng, cloud))
    return label(parts)


def diamonds(rng: Generator) -> Labelled:
    """Uniform squares in a row, corner to corner."""
    size, step = size_between(rng, 100, 500), rng.uniform(1.9, 2.1)
    squares = rng.uniform(-0.5, 0.5, (rng.integers(2, 5), size, 2)) @ [[1, 1], [-1, 1]]
    return label([np.add(square, [step * at, 0]) for at, square in enumerate(squares)])


def balls(rng: Generator) -> Labelled:
    centres = pack(rng, np.full(rng.integers(3, 7), rng.uniform(0.95, 1.1)), 3)
    size = size_between(rng, 60, 200)
    return label([centre + ball(rng, size, 3) for centre in centres])


def big_and_small(rng: Generator) -> Labelled:
    centres = pack(rng, np.full(rng.integers(3, 6), rng.uniform(2.3, 3)), 2)
    sizes = [size_between(rng, 400, 900), *rng.integers(50, 150, len(centres) - 1)]
    return label([c + rng.normal(size=(n, 2)) for c, n in zip(centres, sizes, strict=True)])


def arc_and_blobs(rng: Generator) -> Labelled:
    size, spread = size_between(rng, 100, 400), rng.uniform(0.1, 0.15)
    blobs = [rng.normal([x, 0], spread, (size, 2)) for x in (-0.38, 0.38)]
    return label([arc(rng, size, 1, rng.uniform(0.5, 1), rng.uniform(0.02, 0.06)), *blobs])


def waves(rng: Generator) -> Labelled:
    size, width, parts = size_between(rng, 150, 600), rng.uniform(0.05, 0.2), []
    for row in range(rng.integers(2, 5)):
        x = rng.uniform(0, 10, size)
        parts.append(np.c_[x, np.sin(x) + 2 * row] + rng.normal(0, width, (size, 2)))
    return with_noise(rng, label(parts), rng.uniform(0, 0.2))


def small(rng: Generator) -> Labelled:
    """About 200 points in blobs, discs and bars."""
    count, parts = rng.integers(2, 6), []
    for centre in pack(rng, np.full(count, rng.uniform(2.3, 3.2)), 2):
        n = int(200 / count * rng.uniform(0.6, 1.4))
        shapes = rng.normal(size=(n, 2)), 2 * ball(rng, n), rng.uniform(-1, 1, (n, 2)) * [2.3, 0.6]
        parts.append(centre + _turned(rng, shapes[rng.integers(3)]))
    return label(parts)


def classes(rng: Generator) -> Labelled:
    """Like a small real table: a few skewed classes that overlap, behind many columns."""
    factors, columns = rng.integers(3, 7), size_between(rng, 7, 30)
    parts = [
        centre + rng.normal(size=(size_between(rng, 50, 250), factors)) * rng.uniform(0.7, 1.1)
        for centre in pack(rng, np.full(rng.integers(2, 5), rng.uniform(1.8, 2.4)), factors)
    ]
    hidden, labels = label(parts)
    points = hidden @ np.linalg.qr(rng.normal(size=(columns, factors)))[0].T
    return np.exp(0.15 * (points + rng.normal(0, 0.25, points.shape))), labels


def one_shape(rng: Generator) -> Labelled:
    """A single bent or skewed cluster, which must not be cut. ARI says nothing of one class."""
    size = size_between(rng, 100, 3000)
    x, y = rng.normal(size=(2, size))
    shapes = (
        np.c_[x, 0.4 * y + 0.5 * x**2],
        np.exp(0.5 * np.c_[x, y]),
        arc(rng, size, 1, rng.uniform(0.5, 1), rng.uniform(0.05, 0.25)),
    )
    return label([shapes[rng.integers(3)]])


def crossed_pair(rng: Generator) -> Labelled:
    """A round Gaussian that overlaps a slanted one."""
    size = size_between(rng, 300, 2000)
    slanted = _turned(rng, rng.normal(size=(size, 2)) * [1.4, 0.6])
    return label([rng.normal(size=(size, 2)), np.add(slanted, [rng.uniform(3.5, 4.5), 0])])


def blob_grid(rng: Generator) -> Labelled:
    side, size = rng.integers(2, 8), size_between(rng, 50, 250)
    centres = np.mgrid[:side, :side].reshape(2, -1).T * rng.uniform(4, 5.5)
    return label([centre + rng.normal(size=(size, 2)) for centre in centres])


def ramps(rng: Generator) -> Labelled:
    """Two rectangles side by side, whose densities rise in opposite directions."""
    first, second = rng.random((2, size_between(rng, 250, 800), 2)) ** [1, 0.6] * [2, 3]
    return label([first, [4 + rng.uniform(0.25, 0.5), 3] - second])


def core_and_shell(rng: Generator) -> Labelled:
    size = size_between(rng, 100, 600)
    shell = rng.normal(size=(size, 3))
    shell *= rng.normal(1, 0.05, (size, 1)) / np.linalg.norm(shell, axis=1)[:, None]
    return label([rng.normal(0, rng.uniform(0.08, 0.2), (size, 3)), shell])


def frames(rng: Generator) -> Labelled:
    """Uniform square frames, one inside another."""
    cloud = rng.uniform(-1, 1, (size_between(rng, 1000, 6000), 2))
    band = (np.abs(cloud).max(axis=1) * rng.choice([3, 5])).astype(int)
    return cloud[band % 2 == 0], band[band % 2 == 0] // 2


def medley(rng: Generator) -> Labelled:
    """Blobs, discs, arcs and bars of unlike sizes, half the time over a thin background."""
    radii, parts = rng.uniform(1, 2.5, rng.integers(4, 9)), []
    for centre, radius in zip(pack(rng, radii * 1.1, 2), radii, strict=True):
        n = size_between(rng, 80, 500)
        bar = rng.uniform(-1, 1, (n, 2)) * [1, 0.2]
        shapes = rng.normal(0, 0.4, (n, 2)), ball(rng, n), arc(rng, n, 0.9, 0.6, 0.07), bar
        parts.append(centre + radius * _turned(rng, shapes[rng.integers(4)]))
    return with_noise(rng, label(parts), rng.choice([0, 0.15]))


TUNING = [
    crowd, ellipses, diamonds, balls, big_and_small, arc_and_blobs, waves, small, classes,
    blob_grid,
]  # fmt: skip
UNSEEN = [crossed_pair, ramps, core_and_shell, frames, medley]
