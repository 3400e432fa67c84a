"""What the planner takes and gives. These are also the placement API's JSON."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from branchline.bundle.manifest import MAX_BRANCHES, Bytes, ImageInput, Manifest, Milliseconds

MAX_NODES = 256
JPEG_BYTES_PER_PIXEL = 0.5  # of the model's input; photos of 256 pixels a side at quality 85

Rate = Annotated[float, Field(ge=1e-6, le=1e9)]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class BranchCost(_Frozen):
    time_ms: Milliseconds
    weight_bytes: Bytes
    work_bytes: Bytes = 0
    output_bytes: Bytes


class Profile(_Frozen):
    """What one request costs, timed on one thread of speed `gflops`."""

    branches: Annotated[list[BranchCost], Field(min_length=1, max_length=MAX_BRANCHES)]
    input_bytes: Bytes
    gflops: Rate
    input_encoding: Literal["raw", "picture"] = "raw"

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        image = manifest.input if isinstance(manifest.input, ImageInput) else None
        return cls(
            branches=[
                BranchCost.model_validate(b, from_attributes=True) for b in manifest.branches
            ],
            input_bytes=(
                round(image.height * image.width * JPEG_BYTES_PER_PIXEL)
                if image
                else manifest.input_bytes
            ),
            gflops=manifest.gflops,
            input_encoding="picture" if image else "raw",
        )


class Node(_Frozen):
    name: str
    gflops: Rate
    cores: Rate = 1
    memory_bytes: Bytes


class Link(_Frozen):
    """Only `source` can dial `target`, unless the link is `two_way`."""

    source: str
    target: str
    rtt_ms: Milliseconds
    mbit_per_s: Rate
    two_way: bool = True


class Cluster(_Frozen):
    nodes: Annotated[list[Node], Field(max_length=MAX_NODES)]
    links: list[Link] = []

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = {node.name for node in self.nodes}
        if len(names) < len(self.nodes):
            raise ValueError("two nodes have the same name")
        if unknown := {end for link in self.links for end in (link.source, link.target)} - names:
            raise ValueError(f"a link names {min(unknown)!r}, which is not among the nodes")
        return self


class Hop(_Frozen):
    node: str
    branches: tuple[int, int]  # the first and the last
    encoding: Literal["raw", "picture"]  # of what arrives
    transfer_ms: float  # predicted: getting there, and the answer's way back
    compute_ms: float


class Alternative(_Frozen):
    kind: str
    hops: list[Hop]
    predicted_ms: float
    lost_because: str


class Route(_Frozen):
    source: str  # the node where requests enter
    share: float = 1.0
    predicted_ms: float
    hops: list[Hop]
    alternatives: list[Alternative] = []


class Placement(_Frozen):
    routes: list[Route]
    memory_bytes: dict[str, int]  # what the model takes on each node that holds some of it
    optimal: bool  # whether the search proved that no placement has a lower mean latency

    def segments(self, node: str) -> list[tuple[int, int]]:
        """The node's branches, divided only where some route starts or ends."""
        runs = {hop.branches for route in self.routes for hop in route.hops if hop.node == node}
        cuts = sorted({cut for first, last in runs for cut in (first, last + 1)})
        return [
            (start, end - 1)
            for start, end in pairwise(cuts)
            if any(first <= start <= last for first, last in runs)
        ]

    def paths(self) -> dict[str, list[tuple[str, tuple[int, int]]]]:
        """The routes without their times."""
        return {r.source: [(hop.node, hop.branches) for hop in r.hops] for r in self.routes}
