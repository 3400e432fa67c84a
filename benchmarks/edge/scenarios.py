"""ResNet-50 on unequal nodes: latency over three uplinks, throughput, and a link that drops."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

from benchmarks import bundles, models
from benchmarks.edge.shaping import Shape
from benchmarks.edge.testbed import Testbed, describe, testbed
from branchline.errors import BranchlineError
from branchline_client import Client

DEVICE, NEIGHBOUR, SERVER = "node-1", "node-2", "node-3"
UPLINKS = ((1, 100), (6, 50), (20, 10))  # Mbit/s, and the round trip in ms
UNEQUAL_CORES = (0.15, 0.25, 0.4, 0.6)


class Photos:
    """The photos that were not samples, and the uncut model's classes for them."""

    def __init__(self, data: Path) -> None:
        self.files = [path.read_bytes() for path in models.photos(data)[1]]
        self.classes = list(map(bundles.Bare(models.resnet50).classify, self.files))
        self.plain = bundles.plain(models.resnet50, image="imagenet")
        self.fast = bundles.fast(models.resnet50, data)

    def is_right(self, client: Client, number: int) -> bool:
        answer = client.predict("m", self.files[number])
        return answer["predictions"][0]["index"] == self.classes[number]

    def mean_ms(self, client: Client, count: int, tolerance: float = 0) -> float:
        """One at a time, after a few to warm up."""
        numbers = range(0, len(self.files), len(self.files) // count)[:count]
        for number in numbers[:3]:
            self.is_right(client, number)
        start = time.perf_counter()
        right = fmean(self.is_right(client, number) for number in numbers)
        assert right >= 1 - tolerance, f"only {right:.1%} of the answers are the original's"
        return 1000 * (time.perf_counter() - start) / len(numbers)


def _start_site(bed: Testbed, uplink: Shape) -> None:
    bed.shapes = {(DEVICE, NEIGHBOUR): Shape(100, 2), (DEVICE, SERVER): uplink}
    bed.shapes[NEIGHBOUR, SERVER] = uplink
    for number, cores in enumerate((0.2, 0.5, 1), 1):
        if f"node-{number}" not in bed.cluster.processes:
            bed.start(number, cores)
    bed.cluster.wait_for_nodes()
    while any(len(node["links"]) < 2 for node in bed.admin.nodes()):
        time.sleep(0.2)


def latency(photos: Photos) -> list[dict[str, Any]]:
    cases, device_ms = [], 0.0
    with testbed() as bed:
        for mbit_per_s, rtt_ms in UPLINKS:
            _start_site(bed, uplink := Shape(mbit_per_s, rtt_ms))
            device = bed.entry(DEVICE)
            if not device_ms:  # the same on any uplink
                bed.admin.deploy(photos.plain, "m", pin=[DEVICE])
                device_ms = photos.mean_ms(device, 24)
            bed.admin.deploy(photos.plain, "m", pin=[SERVER])
            case = {"uplink": f"{mbit_per_s} Mbit/s, {rtt_ms} ms", "device only": device_ms}
            case["server only"] = photos.mean_ms(bed.entry(SERVER, over=uplink), 24)
            for name, bundle, count, tolerance in (
                ("placement alone", photos.plain, 48, 0),
                ("with tolerance", photos.fast, len(photos.files), bundles.TOLERANCE),
            ):
                bed.admin.deploy(bundle, "m")
                route = bed.route("m", DEVICE)
                case[name] = photos.mean_ms(device, count, tolerance)
                case[f"{name}, predicted"] = route["predicted_ms"]
                print(
                    f"{case['uplink']}, {name}: {describe(route)}; {case[name]:.1f} ms, predicted "
                    f"{route['predicted_ms']:.1f} ({route['predicted_ms'] / case[name] - 1:+.0%})"
                )
            print(f"  device only {device_ms:.1f} ms, server only {case['server only']:.1f} ms")
            cases.append(case)
            bed.admin.undeploy("m")
            bed.cluster.stop(SERVER)
    for name in ("placement alone", "with tolerance"):
        gains = [min(case["device only"], case["server only"]) / case[name] for case in cases]
        print(
            f"{name}: {geometric_mean(gains):.2f}x the better of the two; least {min(gains):.2f}x"
        )
    return cases


def _load(photos: Photos, clients: list[Client], seconds: float) -> list[tuple[float, float]]:
    """Each client posts photos one after another; returns when each began and ended."""
    stop = time.perf_counter() + seconds

    def post(offset: int) -> list[tuple[float, float]]:
        spans, numbers = [], cycle(range(offset, len(photos.files), 3))
        while (start := time.perf_counter()) < stop:
            if not photos.is_right(clients[offset], next(numbers)):
                raise BranchlineError("an answer differs from the uncut model's")
            spans.append((start, time.perf_counter()))
        return spans

    with ThreadPoolExecutor(len(clients)) as pool:
        return sorted(span for spans in pool.map(post, range(len(clients))) for span in spans)


def _per_s(photos: Photos, clients: list[Client], seconds: float) -> float:
    """Answers in a steady stretch, after a second and a half to fill the queues."""
    start = time.perf_counter() + 1.5
    ends = sorted(end for _, end in _load(photos, clients, seconds + 1.5))
    steady = [end for end in ends if start <= end <= start + seconds]
    return (len(steady) - 1) / (steady[-1] - steady[0])


def throughput(photos: Photos) -> dict[str, float]:
    found = {}
    with testbed() as bed:
        names = [bed.start(n, cores, shaped=False) for n, cores in enumerate(UNEQUAL_CORES, 1)]
        bed.cluster.wait_for_nodes()
        entries = [bed.entry(name) for name in names]
        for name, entry, cores in zip(names, entries, UNEQUAL_CORES, strict=True):
            bed.admin.deploy(photos.plain, "m", pin=[name])
            found[f"{cores} core alone"] = _per_s(photos, [entry] * 4, 3)
        alone = sum(found.values())
        bed.admin.deploy(photos.plain, "m", objective="throughput")
        for label, clients in (
            ("together, entering everywhere", entries * 6),
            ("together, entering at the largest", entries[-1:] * 24),
            ("together, entering at the smallest", entries[:1] * 24),
        ):
            found[label] = _per_s(photos, clients, 6)
    for label, per_s in found.items():
        print(f"{label}: {per_s:.1f} photos/s, {per_s / alone:.0%} of the sum")
    return found


def link_drop(photos: Photos, before_s: float = 4, after_s: float = 18) -> dict[str, Any]:
    """A failed request ends the benchmark with its error."""
    with testbed() as bed, ThreadPoolExecutor(1) as pool:
        _start_site(bed, uplink := Shape(20, 10))
        bed.admin.deploy(photos.plain, "m")
        first = describe(bed.route("m", DEVICE))
        load = pool.submit(_load, photos, [bed.entry(DEVICE)] * 2, before_s + after_s)
        time.sleep(before_s)
        assert describe(bed.route("m", DEVICE)) == first
        uplink.mbit_per_s /= 10
        dropped = time.perf_counter()
        while (second := describe(bed.route("m", DEVICE))) == first and not load.done():
            time.sleep(0.2)
        moved_s, spans = time.perf_counter() - dropped, load.result()
        last = describe(bed.route("m", DEVICE))
    points = [(start - dropped, 1000 * (end - start)) for start, end in spans]
    means = [
        fmean([ms for at, ms in points if low <= at < high] or [0])
        for low, high in ((-before_s + 1, 0), (0, moved_s), (moved_s, after_s))
    ]
    print(f"{first}, then after {moved_s:.1f} s {second}, and at the end {last}")
    print(
        "{} requests, none failed; means of {:.0f}, {:.0f} and {:.0f} ms".format(len(spans), *means)
    )
    return {"points": points, "moved_s": moved_s}


def node_slows(photos: Photos) -> None:
    """The neighbour, which serves the device over a slow uplink, loses its CPU and gets it back."""
    with testbed() as bed:
        _start_site(bed, Shape(6, 50))
        bed.admin.deploy(photos.plain, "m")
        device = bed.entry(DEVICE)
        photos.mean_ms(device, 24)
        for cores in (0.1, 0.5):
            first, start = describe(bed.route("m", DEVICE)), time.perf_counter()
            bed.limit(NEIGHBOUR, cores)
            while (second := describe(bed.route("m", DEVICE))) == first:
                assert time.perf_counter() - start < 60, "the route did not move"
                assert photos.is_right(device, 0)
            print(f"{cores} core: {first}, then after {time.perf_counter() - start:.1f} s {second}")


def packed_hops(photos: Photos) -> None:
    """Two nodes that must share the model over a slow link."""
    with testbed() as bed:
        bed.shapes = {(DEVICE, NEIGHBOUR): Shape(6, 10)}
        for number in (1, 2):
            bed.start(number, 0.8, "--memory", "80MB")
        bed.cluster.wait_for_nodes()
        for name, bundle, tolerance in (
            ("exact", photos.plain, 0),
            ("with tolerance", photos.fast, bundles.TOLERANCE),
        ):
            bed.admin.deploy(bundle, "m")
            route = bed.route("m", DEVICE)
            mean_ms = photos.mean_ms(
                bed.entry(DEVICE), len(photos.files) if tolerance else 24, tolerance
            )
            print(
                f"{name}: {describe(route)}; {mean_ms:.0f} ms, planned {route['predicted_ms']:.0f}"
            )
