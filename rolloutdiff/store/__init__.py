"""The Parquet tables made from a dump: writing them incrementally, and reading them back."""

from __future__ import annotations

from rolloutdiff.store.ingestion import ingest
from rolloutdiff.store.loading import load
from rolloutdiff.store.location import is_store
from rolloutdiff.store.scans import last_options
from rolloutdiff.store.store import Store

__all__ = ["Store", "ingest", "is_store", "last_options", "load"]
