"""The branches that this node has loaded, and where their work runs."""

import asyncio
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

from branchline.bundle.manifest import MAX_BRANCHES, ImageInput, Manifest
from branchline.errors import InvalidInput, Unavailable
from branchline.runtime import Segment
from branchline.tensors import DTYPES, Tensors

PICTURE = ""  # the name under which a picture file's bytes travel; no ONNX tensor can have it
# Work this short runs on the event loop, where a thread would cost more than it frees.
_QUICK_S = 0.001
_SLOW_S = 0.003


class _Stage:
    def __init__(self, segment: Segment, predictable: bool) -> None:
        self.segment = segment
        self.predictable = predictable  # its time follows from its input's size
        self.quick_bytes = -1  # inputs up to this size have been quick

    def run(self, tensors: Tensors, size: int) -> tuple[Tensors, float]:
        start = perf_counter()
        results = self.segment.run(tensors)
        elapsed = perf_counter() - start
        if elapsed < _QUICK_S and self.predictable:
            self.quick_bytes = max(self.quick_bytes, size)
        elif elapsed > _SLOW_S:
            self.quick_bytes = min(self.quick_bytes, size // 2)
        return results, elapsed


class Stages:
    def __init__(self, node: str, max_pixels: int) -> None:
        self.manifests: dict[str, Manifest] = {}  # by version
        self._node, self._max_pixels = node, max_pixels
        self._stages: dict[tuple[str, int, int], _Stage] = {}
        self._chains: dict[tuple[str, int, int], list[_Stage]] = {}
        # One of each: a run already uses every core, and one picture at a time bounds memory.
        self._runner = ThreadPoolExecutor(1, "run")
        self._decoder = ThreadPoolExecutor(1, "decode")

    def loaded(self) -> list[tuple[str, int, int]]:
        return sorted(self._stages)

    def add(self, version: str, first: int, last: int, segment: Segment) -> None:
        self._stages[version, first, last] = _Stage(segment, self.manifests[version].row_wise)
        self._chains.clear()

    def keep_only(
        self, segments: Collection[tuple[str, int, int]], versions: Collection[str]
    ) -> None:
        self._stages = {key: stage for key, stage in self._stages.items() if key in segments}
        self.manifests = {v: m for v, m in self.manifests.items() if v in versions}
        self._chains.clear()

    async def run(
        self, version: str, first: int, last: int, tensors: Tensors
    ) -> tuple[Tensors, float]:
        """Run these branches; return what crosses the next cut, and the milliseconds spent."""
        key = (version, first, last)
        if (chain := self._chains.get(key)) is None:
            if not (chain := self._chain(*key)):
                raise Unavailable(f"{self._node} has not loaded branches {first} to {last}")
            self._chains[key] = chain
        if PICTURE in tensors:
            tensors = await self.decode(self.manifests[version], tensors)
        total = 0.0
        for stage in chain:
            size = sum([array.nbytes for array in tensors.values()])
            if size <= stage.quick_bytes:
                tensors, elapsed = stage.run(tensors, size)
            else:
                loop = asyncio.get_running_loop()
                tensors, elapsed = await loop.run_in_executor(
                    self._runner, stage.run, tensors, size
                )
            total += elapsed
        return tensors, 1000 * total

    async def decode(self, manifest: Manifest, tensors: Tensors) -> Tensors:
        from branchline.images import read_image

        if not isinstance(manifest.input, ImageInput):
            raise InvalidInput("this model takes no pictures")
        row = await asyncio.get_running_loop().run_in_executor(
            self._decoder, read_image, tensors[PICTURE].tobytes(), manifest.input, self._max_pixels
        )
        spec = manifest.inputs[0]
        return {spec.name: row[None].astype(DTYPES[spec.datatype], copy=False)}

    def _chain(self, version: str, first: int, last: int) -> list[_Stage]:
        """Loaded segments that make up exactly these branches, the longest first."""
        for end in range(min(last, MAX_BRANCHES), first - 1, -1):
            if stage := self._stages.get((version, first, end)):
                if end == last:
                    return [stage]
                if rest := self._chain(version, end + 1, last):
                    return [stage, *rest]
        return []
