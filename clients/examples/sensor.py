"""A data source: posts each line of numbers in a file, all at once, and prints the classes.

python clients/examples/sensor.py MODEL readings.csv
"""

import asyncio
import sys

import numpy as np

from branchline_client import AsyncClient


async def main(model: str, path: str) -> None:
    readings = np.loadtxt(path, delimiter=",", ndmin=2)
    async with AsyncClient() as client:
        answers = await asyncio.gather(*(client.predict(model, [row]) for row in readings))
    for answer in answers:
        (prediction,) = answer["predictions"]
        print(prediction["label"], f"{prediction['confidence']:.0%}", "via", *answer["route"])


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
