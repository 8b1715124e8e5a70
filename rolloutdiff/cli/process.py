"""Settings for a process that is ours alone. The library never makes them."""

from __future__ import annotations

import ctypes
import gc
import os
import sys
from contextlib import suppress

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = (
    -1,
    -3,
    -8,
)  # glibc's names for the options of mallopt


def tune() -> None:
    # Collections find nothing while libraries load, and cost a fifth of a quick command.
    gc.set_threshold(200_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if sys.platform == "linux":
        # Otherwise each large temporary array is fetched from the kernel anew, page by page.
        with suppress(AttributeError):
            mallopt = ctypes.CDLL(None).mallopt
            mallopt(_MMAP_THRESHOLD, 32 << 20)
            mallopt(_TRIM_THRESHOLD, 128 << 20)
            mallopt(_ARENA_MAX, 1)  # or each thread would keep that much for itself
