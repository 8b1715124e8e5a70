"""The simulated run that `rolloutdiff demo` scans."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress

from rolloutdiff.simulate import simulate, write_verl
from rolloutdiff.store.location import cache_folder
from rolloutdiff.version import __version__

#: The column of a simulated run that no exploit can sway.
TRUTH = "correct"


def write_demo(folder: str | None, scenario: str, seed: int) -> tuple[str, str]:
    """Where the run is, and what was planted in it. A run in the cache is written only once."""
    simulation = simulate(scenario, seed=seed)
    planted = "; ".join(behaviour.description.rstrip(".") for behaviour in simulation.planted)
    answer = f"Planted in it: {planted or 'nothing'}."
    if folder is not None:
        return str(write_verl(simulation, folder)), answer
    cached = cache_folder() / "demo" / f"{scenario}-{seed}-{__version__}"
    if not cached.exists():
        draft = cached.with_name(f".{cached.name}.{os.getpid()}")
        try:
            write_verl(simulation, draft)
            with suppress(OSError):  # another process was first
                draft.rename(cached)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return str(cached), answer
