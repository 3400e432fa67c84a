"""Seeded, labelled point sets of many kinds, on which the region rule is tuned and tested."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Points = NDArray[np.float64]
Labelled = tuple[Points, NDArray[np.int64]]


def label(parts: list[Points]) -> Labelled:
    return np.vstack(parts), np.repeat(np.arange(len(parts)), [len(part) for part in parts])


def with_noise(rng: Generator, clean: Labelled, share: float) -> Labelled:
    """Add a uniform background. What lands inside a cluster is dropped: nobody could tell it."""
    from scipy.spatial import KDTree

    points, labels = clean
    low, high = points.min(0), points.max(0)
    pad = 0.05 * (high - low)
    noise = rng.uniform(low - pad, high + pad, (int(share * len(points)), points.shape[1]))
    tree = KDTree(points)
    spacing = tree.query(points, 5)[0][:, -1]
    typical = np.array([np.median(spacing[labels == c]) for c in range(labels.max() + 1)])
    distance, nearest = tree.query(noise, 2)
    noise = noise[distance[:, 1] > 1.5 * typical[labels[nearest[:, 0]]]]
    return np.vstack([points, noise]), np.r_[labels, np.full(len(noise), -1)]


def pack(rng: Generator, radii: Points, dims: int) -> Points:
    """Pack balls of these radii, each touching an earlier one."""
    centres = [np.zeros(dims)]
    while len(centres) < len(radii):
        placed, step = len(centres), rng.normal(size=dims)
        other = rng.integers(placed)
        spot = centres[other] + step / np.linalg.norm(step) * (radii[other] + radii[placed]) * 1.01
        if (np.linalg.norm(centres - spot, axis=1) >= radii[:placed] + radii[placed]).all():
            centres.append(spot)
    return np.array(centres)


def ball(rng: Generator, n: int, dims: int = 2) -> Points:
    points = rng.normal(size=(n, dims))
    return points / np.linalg.norm(points, axis=1)[:, None] * rng.random((n, 1)) ** (1 / dims)


def size_between(rng: Generator, low: int, high: int) -> int:
    return int(np.exp(rng.uniform(np.log(low), np.log(high))))


def arc(rng: Generator, n: int, radius: float, turn: float, width: float) -> Points:
    angle = rng.uniform(0, 2 * np.pi * turn, n)
    return radius * np.c_[np.cos(angle), np.sin(angle)] + rng.normal(0, width, (n, 2))


def _gaussians(rng: Generator, count: int, size: int, apart: float, dims: int) -> Labelled:
    centres = pack(rng, np.full(count, apart / 2), dims)
    return label([centre + rng.normal(size=(size, dims)) for centre in centres])


def touching(rng: Generator) -> Labelled:
    return _gaussians(
        rng, size_between(rng, 2, 30), size_between(rng, 40, 300), rng.uniform(4.3, 6), 2
    )


def overlapping(rng: Generator) -> Labelled:
    return _gaussians(
        rng, size_between(rng, 2, 15), size_between(rng, 300, 1500), rng.uniform(3.4, 4.2), 2
    )


def wide(rng: Generator) -> Labelled:
    count, size = size_between(rng, 2, 10), size_between(rng, 50, 400)
    return _gaussians(rng, count, size, rng.uniform(5, 8), size_between(rng, 3, 40))


def correlated(rng: Generator) -> Labelled:
    """Like a real table: a few hidden factors behind many columns, and groups that touch."""
    factors, columns = rng.integers(2, 6), size_between(rng, 6, 30)
    count, size = size_between(rng, 2, 6), size_between(rng, 50, 400)
    hidden, labels = _gaussians(rng, count, size, rng.uniform(4, 5.5), factors)
    mixing = np.linalg.qr(rng.normal(size=(columns, factors)))[0].T
    return hidden @ mixing + rng.normal(0, 0.3, (len(hidden), columns)), labels


def tiny(rng: Generator) -> Labelled:
    return _gaussians(rng, size_between(rng, 2, 6), size_between(rng, 8, 30), rng.uniform(7, 12), 2)


def unequal(rng: Generator) -> Labelled:
    """Stretched Gaussians that differ in size and spread."""
    spreads = np.exp(rng.uniform(0, 2, size_between(rng, 3, 10)))
    parts = []
    for centre, spread in zip(pack(rng, 2.8 * spreads, 2), spreads, strict=True):
        turn = np.linalg.qr(rng.normal(size=(2, 2)))[0]
        cloud = rng.normal(size=(size_between(rng, 40, 600), 2)) * [1, rng.uniform(0.15, 1)]
        parts.append(centre + spread * cloud @ turn)
    return label(parts)


def heavy_tails(rng: Generator) -> Labelled:
    centres = pack(rng, np.full(size_between(rng, 2, 8), 5.0), 2)
    return label([c + rng.standard_t(5, (size_between(rng, 100, 600), 2)) for c in centres])


def discs(rng: Generator) -> Labelled:
    """Uniform discs or balls that all but touch."""
    radii, dims = rng.uniform(1, 2, size_between(rng, 2, 8)), int(rng.choice([2, 2, 3]))
    size, centres = size_between(rng, 60, 300), pack(rng, radii * 1.04, dims)
    balls = [r * ball(rng, int(size * r * r), dims) for r in radii]
    return label([centre + ball for centre, ball in zip(centres, balls, strict=True)])


def lattice(rng: Generator) -> Labelled:
    """Evenly filled discs that overlap a little, as in drawn or gridded data."""
    radii = rng.uniform(4, 9, size_between(rng, 2, 7))
    centres = pack(rng, radii * 0.97, 2)
    grid = np.mgrid[-70:70, -70:70].reshape(2, -1).T + 0.0
    grid += rng.normal(0, rng.choice([0, 0.15, 0.3]), grid.shape)
    depth = np.linalg.norm(grid[:, None] - centres, axis=2) / radii
    inside = depth.min(1) < 1
    return grid[inside], depth.argmin(1)[inside]


def rings(rng: Generator) -> Labelled:
    size, width = size_between(rng, 120, 1000), rng.uniform(0.02, 0.12)
    parts = [arc(rng, size, radius, 1, width) for radius in range(1, rng.integers(3, 5))]
    return label([*parts, rng.normal(0, 0.13, (size // 2, 2))])


def moons(rng: Generator) -> Labelled:
    size, width = size_between(rng, 90, 1000), rng.uniform(0.04, 0.1)
    lower = [1, 0.5] - arc(rng, size * rng.integers(1, 4), 1, 0.5, width)
    return label([arc(rng, size, 1, 0.5, width), lower])


def spirals(rng: Generator) -> Labelled:
    arms, even = rng.integers(2, 4), rng.random() < 0.5
    size = size_between(rng, 90, 200) if even else size_between(rng, 400, 1000)
    parts = []
    for arm in range(arms):
        t = np.linspace(1.5, 9, size) if even else rng.uniform(1.5, 9, size)
        angle = t + 2 * np.pi * arm / arms
        curve = t[:, None] * np.c_[np.cos(angle), np.sin(angle)]
        parts.append(curve + rng.normal(0, 0.03 if even else 0.15, (size, 2)))
    return label(parts)


def bars(rng: Generator) -> Labelled:
    """Parallel uniform bars of unlike widths and densities."""
    parts, top, length = [], 0.0, rng.uniform(15, 70)
    for _ in range(rng.integers(2, 6)):
        width, density = rng.uniform(2, 12), rng.uniform(1, 4)
        corners = [0, top], [length, top + width]
        parts.append(rng.uniform(*corners, (int(length * width * density), 2)))
        top += width + rng.uniform(1.8, 4)
    return label(parts)


def worms(rng: Generator) -> Labelled:
    """Thick, winding, uniform shapes with narrow lanes between them."""
    from scipy.spatial import KDTree

    cloud, parts = rng.uniform(0, 100, (size_between(rng, 8000, 25000), 2)), []
    for _ in range(rng.integers(4, 10)):
        heading = rng.uniform(0, 7) + np.cumsum(rng.normal(rng.normal(0, 0.04), 0.08, 70))
        spine = rng.uniform(25, 75, 2) + np.cumsum(np.c_[np.cos(heading), np.sin(heading)], 0)
        width = rng.uniform(2.5, 6)
        free = KDTree(cloud).query(spine, 10)[0][:, -1] < 2.6
        runs = np.split(spine, np.flatnonzero(np.diff(free)) + 1)[0 if free[0] else 1 :: 2]
        if runs and len(spine := max(runs, key=len)) > 10:
            distance = KDTree(spine).query(cloud)[0]
            parts.append(cloud[distance < width])
            cloud = cloud[distance > width + 3.5]
    return label(parts)


def noisy_worms(rng: Generator) -> Labelled:
    return with_noise(rng, worms(rng), rng.uniform(0.1, 0.35))


def noisy_blobs(rng: Generator) -> Labelled:
    count, size = size_between(rng, 2, 10), size_between(rng, 80, 800)
    clean = _gaussians(rng, count, size, rng.uniform(7, 14), int(rng.choice([2, 2, 3])))
    return with_noise(rng, clean, rng.uniform(0.1, 0.5))


def noisy_curves(rng: Generator) -> Labelled:
    return with_noise(rng, (rings, moons)[rng.integers(2)](rng), rng.uniform(0.1, 0.3))


def one_gaussian(rng: Generator) -> Labelled:
    dims = int(rng.choice([1, 2, 2, 3, 8, 30]))
    return label([rng.normal(size=(size_between(rng, 50, 8000), dims)) * rng.uniform(0.3, 1, dims)])


def one_box(rng: Generator) -> Labelled:
    dims = int(rng.choice([1, 2, 2, 3, 8]))
    return label([rng.random((size_between(rng, 50, 8000), dims)) * rng.uniform(0.1, 1, dims)])


KINDS: list[Callable[[Generator], Labelled]] = [
    touching, overlapping, wide, tiny, unequal, heavy_tails, discs, lattice, rings, moons, spirals,
    bars, worms, noisy_worms, noisy_blobs, noisy_curves, one_gaussian, one_box,
    correlated,
]  # fmt: skip
