"""The Python client of a Branchline cluster. docs/api.md has examples."""

from branchline.errors import BranchlineError
from branchline_client._clients import AsyncClient, Client

__all__ = ["AsyncClient", "BranchlineError", "Client"]
