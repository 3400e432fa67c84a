"""The bundle as one file: a zip of `manifest.json` and the files that it names."""

import zipfile
import zlib
from functools import partial
from pathlib import Path

from branchline.bundle.blobs import BlobStore
from branchline.bundle.graphs import read_graph
from branchline.bundle.manifest import MAX_MANIFEST_BYTES, Manifest, parse_manifest, version_of
from branchline.errors import InvalidInput, TooLarge
from branchline.files import replacing
from branchline.sizes import GB, MB, format_size

MAX_BUNDLE_BYTES = 16 * GB
_MANIFEST = "manifest.json"


def write_bundle(path: Path, manifest: Manifest, blobs: BlobStore) -> str:
    """Write the bundle, whole or not at all, and return its version."""
    data = manifest.model_dump_json().encode()
    with replacing(path) as file, zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        archive.writestr(_MANIFEST, data)
        for blob in manifest.blobs():
            archive.write(blobs.path(blob.sha256), blob.sha256)
    return version_of(data)


def unpack_bundle(path: Path, blobs: BlobStore) -> tuple[str, Manifest]:
    """Verify a bundle and add its files to `blobs`; return its version and manifest.

    Files are named by the manifest's hashes, never by the archive's own paths.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(_entry(archive, _MANIFEST).file_size, MAX_MANIFEST_BYTES, "manifest")
            data = archive.read(_MANIFEST)
            manifest = parse_manifest(data)
            _check_size(sum(blob.size for blob in manifest.blobs()), MAX_BUNDLE_BYTES, "content")
            for blob in manifest.blobs():
                if _entry(archive, blob.sha256).file_size != blob.size:
                    raise InvalidInput(f"file {blob.sha256[:12]} of the bundle has the wrong size")
                with archive.open(blob.sha256) as member:
                    blobs.receive(blob.sha256, iter(partial(member.read, MB), b""))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError) as error:
        raise InvalidInput(
            f"this is not a bundle, or it is damaged ({error}); "
            "`branchline split` and `branchline train` make bundles"
        ) from error
    for branch in manifest.branches:
        for part in (branch, branch.exit):
            if part and part.graph:
                read_graph(part.graph, part.weights, blobs)
    return blobs.put(data).sha256, manifest


def _entry(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    try:
        entry = archive.getinfo(name)
    except KeyError:
        raise InvalidInput(f"the bundle lacks its file {name}; make it again") from None
    if entry.header_offset < 0 or entry.compress_type not in (
        zipfile.ZIP_STORED,
        zipfile.ZIP_DEFLATED,
    ):
        raise zipfile.BadZipFile(f"{name} cannot be read")
    return entry


def _check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise TooLarge(
            f"the bundle's {what} is {format_size(size)}; the limit is {format_size(limit)}"
        )
