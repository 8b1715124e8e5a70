"""Errors that the user can mend. Each message names the cause and what to try."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches


class RolloutdiffError(Exception):
    """Wrong usage or unusable input. The command line prints the message and exits with 2."""


class UsageError(RolloutdiffError):
    """An option, a setting or a query is wrong."""


class DumpError(RolloutdiffError):
    """A dump, or a file that goes with it, cannot be used."""


class StoreError(RolloutdiffError):
    """A store cannot be opened or written."""


def suggest(name: str, choices: Iterable[str]) -> str:
    """The sentence that follows an unknown name: the nearest valid one, or all of them."""
    known = sorted(choices)
    nearest = get_close_matches(name, known, n=1)
    if nearest:
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(known)}." if known else "There are none to choose from."
