"""The calls that run a model."""

import base64
import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from branchline.errors import InvalidInput
from branchline.names import check_name
from branchline_client._session import Call, Session

if TYPE_CHECKING:
    from branchline.tensors import Tensors

_JSON_LENGTH = "Inference-Header-Content-Length"


def predict(
    session: Session,
    model: str,
    data: Any,
    *,
    exact: bool = False,
    deadline_ms: float | None = None,
    allow_degraded: bool = False,
) -> Call[dict[str, Any]]:
    """Predictions for `data`: rows as a list, an array or a data frame, or a file's path or bytes.

    Returns the node's answer: `predictions`, one for each row, with `version` and `route`.
    `exact` rules out early exits and lossy hops. With `allow_degraded`, an unsure exit answers when
    the deadline is near or the rest of the route is out of reach.
    """
    path = f"/v1/models/{check_name(model, 'model')}/predict"
    if exact or allow_degraded or deadline_ms is not None:
        path += f"?exact={exact}&allow_degraded={allow_degraded}"
        path += "" if deadline_ms is None else f"&deadline_ms={deadline_ms:f}"
    _, response = yield from session._to_node(path, encode(data), model=model)
    answer: dict[str, Any] = response.json()
    return answer


def infer(
    session: Session, model: str, inputs: Mapping[str, Any], outputs: Sequence[str] = ()
) -> Call["Tensors"]:
    """The model's own output tensors, exactly, for arrays given by their ONNX names."""
    import numpy as np

    from branchline.tensors import DATATYPES, from_raw, to_raw

    described, raws = [], []
    for name, values in inputs.items():
        array = np.asarray(values)
        array = array.astype(object) if array.dtype.kind == "U" else array
        if array.dtype not in DATATYPES:
            raise InvalidInput(f"input {name!r} has the type {array.dtype}, which no model takes")
        raws.append(to_raw(array))
        entry = {"name": name, "datatype": DATATYPES[array.dtype], "shape": array.shape}
        described.append({**entry, "parameters": {"binary_data_size": len(raws[-1])}})
    head = orjson.dumps(
        {
            "inputs": described,
            "outputs": [{"name": name} for name in outputs],
            "parameters": {"binary_data_output": True},
        }
    )
    path = f"/v2/models/{check_name(model, 'model')}/infer"
    headers = {_JSON_LENGTH: str(len(head))}
    _, response = yield from session._to_node(path, b"".join([head, *raws]), headers, model)

    body, start = memoryview(bytearray(response.body)), int(response.headers[_JSON_LENGTH])
    results = {}
    for entry in orjson.loads(body[:start])["outputs"]:
        raw = body[start : (start := start + entry["parameters"]["binary_data_size"])]
        results[entry["name"]] = from_raw(entry["name"], entry["datatype"], entry["shape"], raw)
    return results


def encode(data: Any) -> bytes:
    """A request's body. Nodes tell the format from the content."""
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    if isinstance(data, str | os.PathLike):
        return Path(data).read_bytes()
    if hasattr(data, "columns"):  # a pandas or polars frame
        data = data.to_dicts() if hasattr(data, "to_dicts") else data.to_dict("records")
    elif hasattr(data, "__array__"):
        import numpy as np

        if (data := np.asarray(data)).dtype != object:
            np.save(file := io.BytesIO(), data)
            return file.getvalue()
    if not isinstance(data, list | tuple) and not hasattr(data, "tolist"):
        raise InvalidInput(f"give a list of rows, an array or a file, not a {type(data).__name__}")
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
    try:
        return orjson.dumps({"instances": data}, default=_plain, option=options)
    except TypeError as error:
        raise InvalidInput(f"the rows cannot be sent: {error}") from error


def _plain(value: Any) -> Any:
    """What orjson does not know: strided arrays, pandas' dates and gaps, and pictures."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, bytes | os.PathLike):
        return {"b64": base64.b64encode(encode(value)).decode()}
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "isoformat"):
        return value.isoformat()
    raise TypeError
