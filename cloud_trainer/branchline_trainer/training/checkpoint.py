"""What lets an interrupted run go on: one file beside the bundle that it is to write."""

import hashlib
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from branchline.errors import InvalidInput
from branchline.files import replacing
from branchline.tensors import Array
from branchline_trainer.training.group import Group

FORMAT = 1


def fingerprint(*parts: Array | object) -> str:
    """Of arrays, and of values whose `repr` says all about them."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(repr((part.dtype, part.shape)).encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()


@dataclass(frozen=True)
class Checkpoint:
    """Only the leader touches the file, so machines need no folder in common."""

    path: Path

    @classmethod
    def beside(cls, output: Path) -> "Checkpoint":
        return cls(output.with_name(f"{output.name}.checkpoint"))

    def save(self, run: str, state: dict[str, Any]) -> None:
        with replacing(self.path) as file:
            torch.save({"format": FORMAT, "run": run, "state": state}, file)

    def load(self, run: str, group: Group) -> dict[str, Any] | None:
        """Another run's file is refused, since starting afresh would overwrite its work."""
        data = group.from_leader(
            lambda: self.path.read_bytes() if self.path.exists() else b"", bytes
        )
        if not data:
            return None
        afresh = "delete it to start afresh"
        try:
            saved = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
        except Exception as error:  # damage shows as errors of many kinds
            raise InvalidInput(f"{self.path} is damaged, or no checkpoint; {afresh}") from error
        if not isinstance(saved, dict) or saved.get("format") != FORMAT:
            raise InvalidInput(f"{self.path} is no checkpoint of this Branchline; {afresh}")
        if saved["run"] != run:
            raise InvalidInput(
                f"{self.path} holds an unfinished run with other data or options; repeat that "
                f"run's command to finish it, or {afresh}"
            )
        return dict(saved["state"])

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
