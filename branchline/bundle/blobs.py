"""A folder of files named by their hashes. A file that is there was verified on its way in."""

import hashlib
from collections.abc import Collection, Iterable
from pathlib import Path

from branchline.bundle.manifest import Blob, Manifest, parse_manifest
from branchline.errors import InvalidInput
from branchline.files import replacing

_DAMAGED = "file {} of the bundle does not match its hash; the bundle is damaged"


class BlobStore:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder

    def path(self, sha256: str) -> Path:
        return self.folder / sha256

    def put(self, data: bytes) -> Blob:
        blob = Blob(sha256=hashlib.sha256(data).hexdigest(), size=len(data))
        self.receive(blob.sha256, [data])
        return blob

    def receive(self, sha256: str, chunks: Iterable[bytes]) -> None:
        """Keep the chunks as one file if, and only if, they have this hash."""
        digest = hashlib.sha256()
        with replacing(self.path(sha256)) as file:
            for chunk in chunks:
                digest.update(chunk)
                file.write(chunk)
            if digest.hexdigest() != sha256:
                raise InvalidInput(_DAMAGED.format(sha256[:12]))

    def holds(self, sha256: str) -> bool:
        """Whether the file is there and still has its hash, since disks rot too."""
        try:
            with self.path(sha256).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest() == sha256
        except FileNotFoundError:
            return False

    def manifest(self, version: str) -> Manifest:
        return parse_manifest(self.path(version).read_bytes())

    def keep_only(self, hashes: Collection[str]) -> None:
        """Delete every other file. Nothing may be writing meanwhile."""
        for path in self.folder.iterdir():
            if path.name not in hashes:
                path.unlink(missing_ok=True)
