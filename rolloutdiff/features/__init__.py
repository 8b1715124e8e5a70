"""Rollouts -> features and measures. Pure: a rollout's features depend on that rollout alone."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

#: Raised whenever a rollout could get other features, measures or segments than before.
FEATURIZER_VERSION = 4

__all__ = ["FEATURIZER_VERSION", "Featurized", "featurize", "find_all_spans", "find_spans"]

if TYPE_CHECKING:
    from rolloutdiff.features.batch import Featurized, featurize
    from rolloutdiff.features.spans import find_all_spans, find_spans
else:

    def __getattr__(name: str) -> object:
        """Load the featurizers on first use: a command that only reads a store needs none."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = "spans" if name.startswith("find_") else "batch"
        return getattr(import_module(f"{__name__}.{module}"), name)
