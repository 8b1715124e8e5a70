"""Ids that depend on what a rollout is, never on where it lies or how it was paid."""

from __future__ import annotations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.readers.plan import text_digest
from rolloutdiff.schema import COMPONENT_PREFIX, META_PREFIX, WHOLE

EMPTY_DIGEST = int.from_bytes(text_digest(b""), "little")


def thin(rows: pl.DataFrame) -> pl.DataFrame:
    """The same rows with 64-bit digests in place of their texts."""
    texts = ("prompt", "completion", "pieces", WHOLE)
    kept = [series for series in rows if series.name not in texts]
    return pl.DataFrame([*kept, _digests(rows["prompt"]), _digests(rows["completion"])])


def _digests(texts: pl.Series) -> pl.Series:
    encoded = texts.cast(pl.Binary).to_list()
    packed = b"".join(map(text_digest, encoded))
    return pl.Series(f"{texts.name}_digest", np.frombuffer(packed, "<u8"))


def mix(*columns: pl.Series) -> NDArray[np.uint64]:
    """One 64-bit hash a row of integer columns, by the SplitMix64 finaliser."""
    state = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        state = (state ^ column.to_numpy().astype(np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return state


def _hexadecimal(values: NDArray[np.uint64], prefix: str = "") -> pl.Series:
    digits = np.frombuffer(values.astype(">u8").tobytes().hex().encode(), "S16")
    return prefix + pl.Series(digits, dtype=pl.Binary).cast(pl.String)


def add_ids(table: pl.DataFrame, ordered: bool) -> pl.DataFrame:
    """Add the public ids. `group` numbers the groups; `ordered` says that row order has meaning."""
    contents = pl.Series(mix(table["prompt_digest"], table["completion_digest"]) >> np.uint64(24))
    groups = (
        table.with_columns(contents=contents)
        .group_by("group", maintain_order=True)
        .agg(
            pl.col("step").first(),
            pl.col("prompt_digest", "problem_id", "group_key").min(),
            pl.col("contents").sum(),
        )
    )
    if not ordered:
        groups = groups.sort("problem_id", "contents", "group_key", maintain_order=True)
    ordinal = groups.select(pl.int_range(pl.len()).over("step", "prompt_digest")).to_series()
    has_prompt = pl.col("prompt_digest") != EMPTY_DIGEST
    by_text = _hexadecimal(groups["prompt_digest"].to_numpy(), "p_")
    groups = groups.select(
        "group",
        group_id=_hexadecimal(mix(groups["step"], groups["prompt_digest"], ordinal), "g_"),
        prompt_id=pl.coalesce("problem_id", pl.when(has_prompt).then(by_text)),
    ).with_columns(pl.col("prompt_id").fill_null(pl.col("group_id")))
    table = table.join(groups, on="group", how="left", maintain_order="left")
    identity = mix(table["step"], table["prompt_digest"], table["completion_digest"])
    ordinals = _ordinals(table, pl.Series("identity", identity), ordered)
    return table.with_columns(
        rollout_id=_hexadecimal(mix(pl.Series(identity), ordinals), "r_"),
        prompt_hash=_hexadecimal(table["prompt_digest"].to_numpy()),
    )


def _ordinals(table: pl.DataFrame, identity: pl.Series, ordered: bool) -> pl.Series:
    """Number rows with the same step and texts. Their other values settle who comes first."""
    others = [name for name in table.columns if name.startswith((META_PREFIX, COMPONENT_PREFIX))]
    keys = [] if ordered else ["group_id", *sorted(others), "reward", "advantage", "truncated"]
    twins = table.select(identity, *keys).with_row_index("row").filter(identity.is_duplicated())
    twins = twins.sort(*keys, "row").select("row", ordinal=pl.int_range(pl.len()).over("identity"))
    return pl.zeros(table.height, pl.Int64, eager=True).scatter(twins["row"], twins["ordinal"])
