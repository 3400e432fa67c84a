"""The calls that cluster a table on a node. docs/clustering.md describes the options."""

import io
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from branchline.sizes import MB
from branchline_client._inference import encode
from branchline_client._session import Call, Pause, Response, Session, Unreachable

JOB_FROM_BYTES = 4 * MB
RESTART_S = 60  # how long a job's node may be out of reach

Job = Mapping[str, Any]


def cluster(session: Session, /, data: Any, **options: Any) -> Call[Any]:
    """Cluster rows, an array, a data frame, or a file's path or bytes.

    With `eps` this is exact DBSCAN. Returns the node's answer, with `labels` and `clusters`; or
    text, with `output="csv"` or `"report"`. A large table goes in as a job, which is waited for.
    """
    body = _encode(data)
    if len(body) < JOB_FROM_BYTES:
        _, response = yield from session._to_node(f"/v1/cluster?{_query(options)}", body)
        return _answer(response)
    job = yield from submit_cluster(session, body, **options)
    answer = yield from cluster_result(session, job)
    yield from cancel_cluster(session, job)
    return answer


def submit_cluster(session: Session, /, data: Any, **options: Any) -> Call[dict[str, Any]]:
    """Start clustering as a job, which the calls below take. It is plain JSON, and can be saved."""
    path = f"/v1/cluster/jobs?{_query(options)}"
    node, response = yield from session._to_node(path, _encode(data))
    return {**response.json(), "node": node}


def cluster_job(session: Session, job: Job, wait: float = 0) -> Call[dict[str, Any]]:
    """The job as it stands, after up to `wait` seconds of waiting for its end."""
    response = yield from session._send("GET", f"{job['url']}?wait={wait}", base=job["node"])
    return {**response.json(), "node": job["node"]}


def cluster_result(session: Session, job: Job) -> Call[Any]:
    """Wait for a job's result, across a restart of its node. A failed job raises its error."""
    heard = time.monotonic()
    while True:
        try:
            job = yield from cluster_job(session, job, min(4, (session.timeout or 8) / 2))
            if job["finished"] is not None:
                return _answer(
                    (yield from session._send("GET", f"{job['url']}/result", base=job["node"]))
                )
            heard = time.monotonic()
        except Unreachable:
            if time.monotonic() - heard > RESTART_S:
                raise
            yield Pause(0.25)


def cancel_cluster(session: Session, job: Job) -> Call[None]:
    """Cancel a job, or delete one that has ended, with its result."""
    yield from session._send("DELETE", job["url"], base=job["node"])


def _answer(response: Response) -> Any:
    is_json = response.headers.get("content-type") == "application/json"
    return response.json() if is_json else response.body.decode()


def _query(options: Mapping[str, Any]) -> str:
    return urlencode({key: value for key, value in options.items() if value is not None}, True)


def _encode(data: Any) -> bytes:
    """Data frames go by columns where they can, which is far quicker than as records."""
    file = io.BytesIO()
    if hasattr(data, "write_parquet"):
        data.write_parquet(file, compression="uncompressed")
    elif hasattr(data, "to_records"):
        if (records := data.to_records(index=False)).dtype.hasobject:
            return str(data.to_csv(index=False)).encode()
        return encode(records)
    else:
        return encode(data)
    return file.getvalue()
