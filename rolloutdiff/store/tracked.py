"""What the last scan knew of each tracked behaviour, so that unknown is never counted as absent."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.store import scans
from rolloutdiff.store.folder import Folder
from rolloutdiff.store.manifest import Manifest

SCHEMA = pl.Schema({"rollout_id": pl.String(), "feature": pl.String(), "holds": pl.Boolean()})


def to_table(ids: pl.Series, values: Mapping[str, NDArray[np.float64]]) -> pl.DataFrame:
    """A column for each feature, from its 1, 0 or NaN for each of the rollouts."""
    columns = (pl.Series(name, own, nan_to_null=True) == 1 for name, own in values.items())
    return pl.DataFrame([ids, *columns])


def read_known(folder: Folder, manifest: Manifest) -> pl.DataFrame:
    """A row of `SCHEMA` for each feature and each rollout of which it is known."""
    table = scans.read_table(folder, manifest, scans.TRACKED)
    if table is None:
        return SCHEMA.to_frame()
    return table.unpivot(
        index="rollout_id", variable_name="feature", value_name="holds"
    ).drop_nulls()
