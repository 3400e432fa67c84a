"""Large tensors, kept in files so that no graph nears protobuf's 2 GB and none is held twice."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx
from onnx import helper, numpy_helper

from branchline.bundle.blobs import BlobStore
from branchline.bundle.manifest import Blob
from branchline.errors import InvalidInput
from branchline.sizes import KB, MB
from branchline_trainer.cutting.dataflow import tensors_within

INLINE_BYTES = KB  # shape inference reads small tensors, and only where they stand in the graph
_ALIGNMENT = 64
_POOL = "weights"

Span = tuple[int, int]  # offset and length in the pool


def tensors_of(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    yield from model.graph.initializer
    for nodes in (model.graph.node, *(function.node for function in model.functions)):
        yield from tensors_within(nodes)


def stored_bytes(tensor: onnx.TensorProto) -> int:
    return _span(tensor)[1] if tensor.external_data else tensor.ByteSize()


def pool_weights(model: onnx.ModelProto, origin: Path | None, folder: Path) -> None:
    """Move the large tensors, from the model or the side files by `origin`, into one file."""
    with (folder / _POOL).open("wb") as pool:
        for tensor in tensors_of(model):
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                path, start, length = _side_file(tensor, origin)
                chunks = _read(path, start, length)
                if length <= INLINE_BYTES:
                    tensor.raw_data = b"".join(chunks)
                    tensor.ClearField("data_location")
                    tensor.ClearField("external_data")
                    continue
            elif tensor.data_type != onnx.TensorProto.STRING and _nominal(tensor) > INLINE_BYTES:
                raw = (
                    tensor.raw_data
                    or numpy_helper.from_array(numpy_helper.to_array(tensor)).raw_data
                )
                chunks, length = iter([raw]), len(raw)
            else:
                continue
            offset = pool.seek(_aligned(pool.tell()))
            pool.writelines(chunks)
            _point(tensor, _POOL, (offset, length))


def pack_weights(
    branches: Sequence[onnx.ModelProto], folder: Path, blobs: BlobStore
) -> list[list[Blob]]:
    """Move the branches' tensors from the pool into side files; return each branch's files.

    Tensors that the same branches use share a file, so a tied weight is stored and fetched once.
    """
    uses = defaultdict(list)
    for index, branch in enumerate(branches):
        for tensor in tensors_of(branch):
            if tensor.external_data:
                uses[_span(tensor)].append((index, tensor))
    groups = defaultdict(list)
    for span, users in uses.items():
        groups[frozenset(index for index, _ in users)].append(span)
    files: list[list[Blob]] = [[] for _ in branches]
    for indices, spans in groups.items():
        digest, offsets = hashlib.sha256(), {}
        with (draft := blobs.folder / "draft").open("wb") as file:
            for span in spans:
                padding = bytes(_aligned(file.tell()) - file.tell())
                offsets[span] = file.tell() + len(padding)
                for part in ([padding], _read(folder / _POOL, *span)):
                    for chunk in part:
                        digest.update(chunk)
                        file.write(chunk)
            blob = Blob(sha256=digest.hexdigest(), size=file.tell())
        draft.replace(blobs.path(blob.sha256))
        for span in spans:
            for _, tensor in uses[span]:
                _point(tensor, blob.sha256, (offsets[span], span[1]))
        for index in indices:
            files[index].append(blob)
    return files


def _side_file(tensor: onnx.TensorProto, origin: Path | None) -> tuple[Path, int, int]:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    if origin is None:
        raise InvalidInput(
            f"the model's weights are in the file {location!r}; pass the model's path"
        )
    path = (origin.parent / location).resolve()
    # A model hub's cache links both the model and its side files into a folder elsewhere.
    if not any(map(path.is_relative_to, (origin.parent.resolve(), origin.resolve().parent))):
        raise InvalidInput(f"the model names the file {location!r}, outside its own folder")
    if not path.is_file():
        raise InvalidInput(f"the model's side file {location!r} is missing; put it beside {origin}")
    size = path.stat().st_size
    start = int(entries.get("offset", 0))
    length = int(entries.get("length", min(_nominal(tensor), size - start)))
    if not 0 <= start <= start + length <= size:
        raise InvalidInput(f"the model's side file {location!r} is cut short; copy it again")
    return path, start, length


def _read(path: Path, start: int, length: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(start)
        for done in range(0, length, 4 * MB):
            yield file.read(min(4 * MB, length - done))


def _nominal(tensor: onnx.TensorProto) -> int:
    return int(math.prod(tensor.dims)) * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize


def _aligned(offset: int) -> int:
    return offset + -offset % _ALIGNMENT


def _span(tensor: onnx.TensorProto) -> Span:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    return int(entries["offset"]), int(entries["length"])


def _point(tensor: onnx.TensorProto, location: str, span: Span) -> None:
    bare = onnx.TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type)
    bare.data_location = onnx.TensorProto.EXTERNAL
    for key, value in (("location", location), ("offset", span[0]), ("length", span[1])):
        bare.external_data.add(key=key, value=str(value))
    tensor.CopyFrom(bare)
