"""Keeps the peak of memory down between the stages of a large run."""

import ctypes
import sys


def return_freed_memory() -> None:
    """glibc keeps freed temporaries, yet maps new pages for any array of 32 MB or more."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
