import numpy as np
import pytest


@pytest.fixture(scope="session")
def blobs():
    """Three round clusters of 100 points, far apart, in random order; and their numbers."""
    random = np.random.default_rng(0)
    truth = random.permutation(np.repeat([0, 1, 2], 100))
    return np.array([[0, 0], [20, 0], [0, 20]])[truth] + random.normal(size=(300, 2)), truth
