"""Tokens and roles. Only a token's hash is ever stored or passed on."""

import hashlib
import re
import secrets
from collections.abc import Collection, Mapping

from branchline.errors import Forbidden, InvalidInput, Unauthenticated

ROLES = ("admin", "node", "client")
# Who may make a call. None, in their place, means that it needs no token.
ADMINS = frozenset({"admin"})
NODES = frozenset({"admin", "node"})
CLIENTS = frozenset({"admin", "client"})


def new_token() -> str:
    return f"bl_{secrets.token_urlsafe(32)}"


def token_hash(token: bytes) -> str:
    """Tokens are 256 random bits, so a plain hash is as strong as a slow one."""
    return hashlib.sha256(token).hexdigest()


def bearer(token: str) -> str:
    """The value of an Authorization header."""
    if not re.fullmatch(r"[!-~]+", token.strip()):
        raise InvalidInput(
            "the token is empty or has spaces or other odd characters; copy it again"
        )
    return f"Bearer {token.strip()}"


def authorise(roles: Mapping[str, str], header: bytes | None, allowed: Collection[str]) -> None:
    """Check an Authorization header against `roles`, which maps token hashes to roles."""
    if not header or header[:7].lower() != b"bearer ":
        raise Unauthenticated("a token is needed: send `Authorization: Bearer TOKEN`")
    role = roles.get(token_hash(header[7:].strip()))
    if role is None:
        raise Unauthenticated(
            "the token is not this cluster's; `branchline token create` makes one"
        )
    if role not in allowed:
        raise Forbidden(f"a {role} token may not do this; it takes {' or '.join(sorted(allowed))}")
