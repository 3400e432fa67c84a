"""python -m benchmarks.edge --data DIR [--charts DIR] [SCENARIO]..."""

import argparse
from pathlib import Path

from benchmarks.edge import charts, scenarios

SCENARIOS = ["latency", "throughput", "link_drop", "node_slows", "packed_hops"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, required=True)
parser.add_argument("--charts", type=Path, help="write each scenario's chart into this folder")
parser.add_argument("scenarios", nargs="*", default=SCENARIOS, help=", ".join(SCENARIOS))
args = parser.parse_args()

photos = scenarios.Photos(args.data)
for name in args.scenarios:
    result = getattr(scenarios, name)(photos)
    if args.charts and result:
        charts.draw(name, result, args.charts)
