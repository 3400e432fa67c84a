"""A model's routes from this node: which one a batch takes, and how each has done."""

from collections import deque
from collections.abc import Iterable
from itertools import zip_longest
from statistics import fmean

from branchline.errors import Unavailable
from branchline.wire import control_pb2 as wire


class Route:
    def __init__(self, route: wire.Route) -> None:
        self.hops = route.hops[:]
        self.nodes = [hop.node for hop in self.hops]
        self.lossy = any(hop.encoding == "q8" for hop in self.hops)
        self.share, self.in_flight = route.share, route.in_flight
        self.under_way = 0
        self.rows = 0
        self.times: deque[list[float]] = deque(maxlen=200)  # in all, then each hop reached

    def timing(self) -> wire.RouteTiming:
        total_ms, *compute_ms = (
            fmean(ms for ms in column if ms is not None) for column in zip_longest(*self.times)
        )
        return wire.RouteTiming(
            hops=self.hops, rows=self.rows, total_ms=total_ms, compute_ms=compute_ms
        )


class Routes:
    def __init__(self) -> None:
        self.all: list[Route] = []

    def update(self, routes: Iterable[wire.Route]) -> None:
        """A route that stays keeps its figures."""
        before, self.all = self.all, []
        for given in routes:
            route = next((r for r in before if r.hops == given.hops[:]), None) or Route(given)
            route.share, route.in_flight = given.share, given.in_flight
            self.all.append(route)

    def choose(self) -> Route:
        """The route with the least under way for its share, so a wrong share corrects itself."""
        if len(self.all) == 1:
            return self.all[0]
        if not self.all:
            raise Unavailable("it has no route from this node yet")
        return min(
            self.all, key=lambda r: (r.under_way >= r.in_flight, (r.under_way + 1) / r.share)
        )
