"""A trainer's scalar metrics, as one long table: `step`, `name`, `value`, `quantity`."""

from rolloutdiff.readers.metrics.loading import read_metrics
from rolloutdiff.readers.metrics.locating import find_metrics, is_metrics_file

__all__ = ["find_metrics", "is_metrics_file", "read_metrics"]
