"""Keeps glibc from holding memory that is free, which a container's limit would count."""

import ctypes

_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Each thread would get a heap that keeps its own peak, and those add up."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def return_freed_memory() -> None:
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
