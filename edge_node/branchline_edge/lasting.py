"""Telling a lasting change from noise."""

import time
from collections import deque
from collections.abc import Callable
from statistics import median

LASTING_S = 2.0
_SAMPLES = 7


class Lasting:
    """A figure that moves only once its samples have stayed well to one side of it."""

    def __init__(
        self, value: float, ratio: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.value = value
        self._ratio, self._clock = ratio, clock
        self._samples: deque[float] = deque(maxlen=_SAMPLES)
        self._side = 0
        self._since = 0.0
        self._apart: deque[float] = deque(maxlen=64)  # the samples since they moved to that side

    def add(self, sample: float) -> bool:
        """Return whether the value has changed."""
        self._samples.append(sample)
        if len(self._samples) < _SAMPLES or (sample == self.value and not self._side):
            return False
        middle = median(self._samples)
        side = int(middle > self.value * self._ratio) - int(middle * self._ratio < self.value)
        if side != self._side:
            self._side, self._since = side, self._clock()
            self._apart = deque([middle], maxlen=64)
        if not side:
            return False
        self._apart.append(sample)
        if self._clock() - self._since < LASTING_S:
            return False
        self.reset(median(self._apart))
        return True

    def reset(self, value: float) -> None:
        self.value, self._side = value, 0
        self._samples.clear()
