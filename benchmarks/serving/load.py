"""Load from wrk, on keep-alive connections."""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit


class Void(Exception):
    """The server failed or answered wrongly, so its figure does not count."""


class Figures(NamedTuple):
    per_s: float
    median_ms: float
    p99_ms: float


def run_wrk(
    urls: str | Sequence[str],
    bodies: Sequence[bytes],
    headers: Mapping[str, str],
    connections: int,
    seconds: int,
) -> Figures:
    """POST the bodies in turn. Raises Void on any socket error, or any status but 200.

    Several URLs are replicas that differ in their port alone, and share the connections equally.
    """
    urls = [urls] if isinstance(urls, str) else urls[:connections]
    command = ["wrk", f"-t{len(urls)}", f"-c{connections}", f"-d{seconds}s", "--timeout=30s"]
    command += [f"--header={name}: {value}" for name, value in headers.items()]
    command += [f"--script={Path(__file__).with_name('load.lua')}", urls[0], "--"]
    ports = {f"WRK_PORT_{i}": str(urlsplit(url).port or 80) for i, url in enumerate(urls, 1)}
    with tempfile.TemporaryDirectory() as folder:
        for number, body in enumerate(bodies):
            (path := Path(folder, str(number))).write_bytes(body)
            command.append(str(path))
        done = subprocess.run(command, env=os.environ | ports, capture_output=True, text=True)
    if done.returncode:
        raise Void(f"wrk failed: {done.stderr.strip()}")
    seen = json.loads(done.stdout.splitlines()[-1])
    if seen["not_200"] or seen["socket_errors"] or not seen["requests"]:
        raise Void(
            "{requests} answers, {not_200} not 200; {socket_errors} socket errors".format(**seen)
        )
    return Figures(
        1e6 * seen["requests"] / seen["duration_us"], seen["median_us"] / 1e3, seen["p99_us"] / 1e3
    )
