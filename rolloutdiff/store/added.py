"""The features that a scan added to its run, as a table to keep with the scan."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from rolloutdiff.features.glossary import Entry
from rolloutdiff.store.run import Run

#: A row for each carrier.
SCHEMA = pl.Schema(
    {
        "feature": pl.String(),
        "wording": pl.String(),
        "parts": pl.List(pl.String),
        "rollout_id": pl.String(),
        "spans": pl.List(pl.List(pl.Int64)),
    }
)


def to_table(run: Run) -> pl.DataFrame:
    parts = [SCHEMA.to_frame()]
    for name, entry in run.glossary.added.items():
        carriers = run.table["rollout_id"].gather(run.index.carriers(name)).to_frame()
        feature = {"feature": [name], "wording": [entry.wording], "parts": [list(entry.parts)]}
        spans = {
            "rollout_id": list(entry.spans),
            "spans": [list(map(list, own)) for own in entry.spans.values()],
        }
        about, own = (pl.DataFrame(each, {c: SCHEMA[c] for c in each}) for each in (feature, spans))
        rows = carriers.join(own, on="rollout_id", how="left", maintain_order="left")
        rows = rows.with_columns(pl.col("spans").fill_null([]))
        parts.append(rows.join(about, how="cross", maintain_order="left").select(SCHEMA.names()))
    return pl.concat(parts)


def restore(run: Run, table: pl.DataFrame) -> Run:
    """The run as it was when the table was made of it."""
    ids = run.table["rollout_id"]
    carriers = {
        str(name): ids.is_in(rows["rollout_id"].implode()).arg_true().to_numpy()
        for (name,), rows in table.group_by("feature")
    }
    glossary = run.glossary.with_entries(to_entries(table))
    return replace(run, index=run.index.with_carriers(carriers), glossary=glossary)


def to_entries(table: pl.DataFrame) -> dict[str, Entry]:
    entries = {}
    for rows in table.partition_by("feature"):
        name, wording, parts, _, _ = rows.row(0)
        own = rows.filter(pl.col("spans").list.len() > 0).select("rollout_id", "spans").iter_rows()
        spans = {carrier: [(start, end) for start, end in found] for carrier, found in own}
        entries[name] = Entry(wording, parts, spans)
    return entries
