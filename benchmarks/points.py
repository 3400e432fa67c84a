"""Seeded point sets for the clustering benchmarks. Rows come in random order."""

import numpy as np


def walks(count: int, width: int, seed: int = 0) -> np.ndarray:
    """Twenty random-walk clusters of five densities, with 1% uniform noise."""
    rng = np.random.default_rng(seed)
    noise = count // 100
    side = 12 * np.sqrt(count)
    parts = [rng.uniform(0, side, (noise, width))]
    for index, rows in enumerate(np.array_split(np.arange(count - noise), 20)):
        step = 1 + index % 5
        path = np.cumsum(rng.normal(0, step, (len(rows), width)), axis=0)
        parts.append(rng.uniform(0, side, width) + path + rng.normal(0, 3 * step, path.shape))
    return rng.permutation(np.concatenate(parts))


def blobs(count: int, width: int, seed: int = 0) -> np.ndarray:
    """Twelve round Gaussian clusters of unequal size and spread."""
    rng = np.random.default_rng(seed)
    centres, spreads = rng.uniform(-20, 20, (12, width)), rng.uniform(0.7, 1.5, 12)
    owner = rng.choice(12, count, p=rng.dirichlet(np.full(12, 3.0)))
    return centres[owner] + rng.normal(size=(count, width)) * spreads[owner, None]


def uniform(count: int, width: int, seed: int = 0) -> np.ndarray:
    """No structure at all: the worst case for any index in many dimensions."""
    return np.random.default_rng(seed).random((count, width))


def embeddings(count: int, width: int, seed: int = 0) -> np.ndarray:
    """Unit vectors around 50 overlapping topics, whose variance falls off as a text model's."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(50, width))[rng.integers(50, size=count)]
    points = (points + rng.normal(size=(count, width))) / np.sqrt(np.arange(4, width + 4))
    points = points @ np.linalg.qr(rng.normal(size=(width, width))).Q
    return points / np.linalg.norm(points, axis=1, keepdims=True)


GENERATORS = {make.__name__: make for make in (walks, blobs, uniform, embeddings)}


def radius_for(points: np.ndarray, neighbours: int, seed: int = 0) -> float:
    """The eps at which the median point has this many neighbours, going by a sample."""
    rng = np.random.default_rng(seed)
    centred = points - points.mean(axis=0)
    lengths = np.einsum("ij,ij->i", centred, centred)
    rank = min(neighbours, len(points) - 1)
    squares = [
        np.partition(lengths - 2 * (centred @ centred[row]), rank)[rank] + lengths[row]
        for row in rng.choice(len(points), 15)
    ]
    # A little over, so that on whole-number data no pair lies exactly eps apart.
    return float(np.sqrt(np.median(squares))) * 1.0001
