"""python -m benchmarks.edge --data DIR [--charts DIR] [latency] [throughput] [link_drop]"""

import argparse
from pathlib import Path

from benchmarks.edge import charts, scenarios

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, required=True)
parser.add_argument("--charts", type=Path, help="write each scenario's chart into this folder")
parser.add_argument("scenarios", nargs="*", default=["latency", "throughput", "link_drop"])
args = parser.parse_args()

photos = scenarios.Photos(args.data)
for name in args.scenarios:
    result = getattr(scenarios, name)(photos)
    if args.charts:
        charts.draw(name, result, args.charts)
