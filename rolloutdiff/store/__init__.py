"""The Parquet tables made from a dump: writing them incrementally, and reading them back."""

from __future__ import annotations

from collections.abc import Sequence

from rolloutdiff.config import Selection
from rolloutdiff.store.ingestion import ingest
from rolloutdiff.store.loading import load_run
from rolloutdiff.store.location import is_store
from rolloutdiff.store.run import Run
from rolloutdiff.store.scans import LastScan, last_options
from rolloutdiff.store.sql_errors import explain_sql_error
from rolloutdiff.store.store import Store

__all__ = ["LastScan", "Store", "explain_sql_error", "ingest", "is_store", "last_options", "load"]


def load(sides: Sequence[tuple[Store, Selection]], min_groups: int = 5) -> Run:
    """The selected rollouts of each side, pooled over one vocabulary.

    A feature is kept if it is seen in `min_groups` groups, counted over all sides. Featurizers
    with a second stage are fitted on the sides together.
    """
    return load_run(sides, min_groups)
