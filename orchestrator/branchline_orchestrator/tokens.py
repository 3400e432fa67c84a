"""The cluster's tokens, kept as hashes, and the key that nodes show each other."""

import time
from pathlib import Path

from pydantic import BaseModel

from branchline.access import new_token, token_hash
from branchline.errors import InvalidInput
from branchline.files import write_file
from branchline_orchestrator.store import Store


class _Record(BaseModel):
    role: str
    created: float
    from_file: bool = False


class Tokens:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._records = {
            digest: _Record.model_validate_json(value)
            for digest, value in store.load("token").items()
        }
        self.roles = {digest: record.role for digest, record in self._records.items()}
        if (key := store.load("meta").get("peer_key")) is None:
            store.put("meta", "peer_key", key := new_token().encode())
        self.peer_key = key.decode()

    def create(self, role: str) -> str:
        self._add(token := new_token(), _Record(role=role, created=time.time()))
        return token

    def adopt_file(self, path: Path, role: str) -> None:
        """Honour the token in this file, writing a new one if there is none.

        The token that the file held before stops working, so deleting the file rotates it.
        """
        if not path.exists():
            write_file(path, f"{new_token()}\n".encode(), mode=0o600)
        token = path.read_text().strip()
        if len(token) < 32:
            raise InvalidInput(f"{path} holds no token of 32 characters; delete it for a new one")
        digest = self._add(token, _Record(role=role, created=time.time(), from_file=True))
        for other, record in list(self._records.items()):
            if record.from_file and record.role == role and other != digest:
                self._store.delete("token", other)
                del self._records[other], self.roles[other]

    def _add(self, token: str, record: _Record) -> str:
        digest = token_hash(token.encode())
        if digest not in self._records:
            self._store.put("token", digest, record.model_dump_json().encode())
            self._records[digest] = record
            self.roles = {**self.roles, digest: record.role}  # replaced: the event loop reads it
        return digest
