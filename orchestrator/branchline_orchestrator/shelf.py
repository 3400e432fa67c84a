"""The orchestrator's copies of bundles, unpacked in its state folder."""

import asyncio
import contextlib
import errno
import secrets
from collections.abc import AsyncIterable, Collection, Iterator
from pathlib import Path

from branchline.bundle.archive import unpack_bundle
from branchline.bundle.blobs import BlobStore
from branchline.errors import InvalidInput, NotFound, Unavailable
from branchline_orchestrator.planner import Profile


class Shelf:
    def __init__(self, folder: Path) -> None:
        self.blobs = BlobStore(folder)
        self._profiles: dict[str, Profile] = {}
        self._uploads = 0
        self._kept: Collection[str] | None = None

    @contextlib.contextmanager
    def uploading(self) -> Iterator[None]:
        """Files that arrive in this block are safe from `keep_only` until it ends."""
        self._uploads += 1
        try:
            yield
        finally:
            self._uploads -= 1
            self._kept = None

    async def add(self, chunks: AsyncIterable[bytes]) -> str:
        """Verify and unpack a bundle, and return its version."""
        upload = self.blobs.folder / f".{secrets.token_hex(8)}.upload"
        try:
            with upload.open("wb") as file:
                async for chunk in chunks:
                    file.write(chunk)
            version, _ = await asyncio.to_thread(unpack_bundle, upload, self.blobs)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise Unavailable(
                "the orchestrator's disk is full; free some and deploy again"
            ) from error
        finally:
            upload.unlink(missing_ok=True)
        return version

    def profile(self, version: str) -> Profile:
        if version not in self._profiles:
            try:
                self._profiles[version] = Profile.of(self.blobs.manifest(version))
            except FileNotFoundError:
                raise NotFound(
                    f"version {version[:12]} is not in the state folder; deploy its bundle again"
                ) from None
        return self._profiles[version]

    def keep_only(self, versions: Collection[str]) -> None:
        if self._uploads or versions == self._kept:
            return
        present = [version for version in versions if self.blobs.path(version).exists()]
        try:
            files = {blob.sha256 for v in present for blob in self.blobs.manifest(v).blobs()}
        except InvalidInput:  # a damaged manifest, until it is deployed again or removed
            return
        self.blobs.keep_only({*present, *files})
        self._profiles = {v: p for v, p in self._profiles.items() if v in versions}
        self._kept = versions
