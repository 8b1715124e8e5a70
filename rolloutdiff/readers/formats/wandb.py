"""The table of completions that TRL and ms-swift send to Weights & Biases."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import ClassVar

import polars as pl

from rolloutdiff.readers.fields import DERIVED
from rolloutdiff.readers.files import DumpFile, uncompressed_name
from rolloutdiff.readers.formats.base import Columns, has_keys
from rolloutdiff.readers.formats.trl import Trl
from rolloutdiff.readers.paths import Place
from rolloutdiff.readers.plan import Log, Plan, Record
from rolloutdiff.words import count

TABLE_SUFFIX = re.compile(r"(_[0-9]+_[0-9a-f]+)?\.table\.json$")
_ROW_LIMITS = (10_000, 200_000)
_TOTAL = DERIVED + "total"


class Wandb(Trl):
    name = "wandb"
    columns: ClassVar[Columns] = {
        **Trl.columns,
        "advantage": ["advantage", "advantages"],
        "reward": [_TOTAL],
    }
    overwrites_steps = False

    def recognises(self, source: DumpFile, record: Record) -> bool:
        named = TABLE_SUFFIX.search(uncompressed_name(source.name))
        return bool(named) and has_keys(record, "step", "prompt", "completion")

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        """Old TRL logged a total and nothing else. Later, `reward` is one function's name."""
        rollout = {key: value for key, value in record.items() if key not in ("image", "images")}
        if "reward" in rollout and "advantage" not in rollout and columns["reward"] == [_TOTAL]:
            rollout[_TOTAL] = rollout.pop("reward")
        return (rollout,)

    def locate(self, name: str) -> Place:
        """The number in the name counts W&B's log calls, not training steps."""
        return Place(TABLE_SUFFIX.sub("_*", uncompressed_name(name)))

    def sidecars(self, chosen: Sequence[DumpFile], listed: Sequence[DumpFile]) -> list[DumpFile]:
        return [source for source in listed if source.name.endswith("trainer_state.json")][-1:]

    def amend(self, table: pl.DataFrame, plan: Plan, notes: list[str]) -> pl.DataFrame:
        files = table.group_by("source_file").agg(pl.len(), prompts=pl.n_unique("prompt_digest"))
        if full := files.filter(pl.col("len").is_in(_ROW_LIMITS)).height:
            notes.append(f"{count(full, 'table')} reached W&B's row limit, and may have been cut.")
        if (files["len"] == files["prompts"]).all() and (table["advantage"] != 0).any():
            notes.append(
                "The tables keep one row a prompt (log_unique_prompts), so siblings are missing."
            )
        return super().amend(table, plan, notes)
