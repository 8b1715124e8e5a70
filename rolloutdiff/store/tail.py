"""The end of a live dump, read without the rest of it.

An ingest works out ids, groups and rewards on the whole run, and writes its table anew. A `Tail`
does the first on the parts that hold the last few steps, and trusts the result only if those steps
come out as they did before. Its shards are left in the store, unlisted, for the next ingest.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import polars as pl

from rolloutdiff import readers
from rolloutdiff.config import ReadOptions
from rolloutdiff.readers.assembly.rewards import weighted_sum
from rolloutdiff.schema import COMPONENT_PREFIX, META_PREFIX
from rolloutdiff.store import packs
from rolloutdiff.store.folder import absolute
from rolloutdiff.store.inventory import Inventory
from rolloutdiff.store.manifest import ADDRESS, MARKER, ORDER, SOURCE, Shard, require_manifest
from rolloutdiff.store.packs import Pack
from rolloutdiff.store.stages import Stages
from rolloutdiff.store.store import Store
from rolloutdiff.store.workers import Workers

#: The steps that are worked out again with each new one, as context and as a check.
OVERLAP_STEPS = 5
#: An excerpt has this many of a run's first steps, and of its latest.
OPENING_STEPS, LATEST_STEPS = 32, 96
#: These may come out differently with no harm done.
_INCIDENTAL = pl.selectors.starts_with(META_PREFIX) | pl.selectors.by_name(*ADDRESS, *SOURCE)


class NotJustGrownError(Exception):
    """The dump did more than gain steps, or its end alone does not tell what they hold."""


class Excerpt(Store):
    """Some steps of a store, and any later ones that a `Tail` has read."""

    def __init__(self, whole: Store, table: pl.DataFrame, held: Sequence[Shard]) -> None:
        manifest = msgspec.structs.replace(whole.manifest, shards=list(held))
        super().__init__(whole.folder, manifest, whole.dump, whole.execution)
        self._index, self._whole_index = table.drop(SOURCE), table


class Tail:
    def __init__(self, store: Store, options: ReadOptions, step: int) -> None:
        """`store` was just brought up to date, and its steps up to `step` have been judged."""
        assert store.dump is not None and store.plan is not None
        self._store, self._options, self._dump = store, options, store.dump
        self._place = absolute(store.dump)
        #: Packs are open while they are worked out again with each new step, and then settled.
        self._open = packs.finished_packs(Inventory(store.folder), self._place, store.plan)
        self._settled_parts: set[str] = set()
        #: The rows of the open packs; and of the settled ones, those that an excerpt has.
        self._open_rows, self._settled_rows = store.table(), store.table().clear()
        self._shards = {shard.id: shard for shard in store.manifest.shards}
        self.settle(step)

    def settle(self, step: int) -> None:
        """Steps up to this one have been judged, so it is no mere growth if they change."""
        self.last_step = step
        steps = self._open_rows["step"].unique().sort()
        overlap = steps.filter(steps <= step).tail(OVERLAP_STEPS)
        recent = set(self._open_rows.filter(pl.col("step") >= overlap[0])["shard"].unique())
        done = [pack for pack in self._open if recent.isdisjoint(_shard_ids([pack]))]
        self._settled_parts.update(part.key for pack in done for part in pack.parts)
        self._open = [pack for pack in self._open if not recent.isdisjoint(_shard_ids([pack]))]
        is_done = pl.col("shard").is_in(_shard_ids(done))
        settled = pl.concat([self._settled_rows, self._open_rows.filter(is_done)])
        self._settled_rows, self._open_rows = _ends(settled), self._open_rows.filter(~is_done)
        used = {*self._settled_rows["shard"].unique(), *self._open_rows["shard"].unique()}
        self._shards = {name: self._shards[name] for name in used}

    def read(self) -> bool:
        """Says whether rows were added. After an error the tail is of no further use."""
        plan = readers.discover(self._dump, self._options)
        parts = [part for part in plan.parts if part.key not in self._settled_parts]
        if len(plan.parts) - len(parts) != len(self._settled_parts):
            raise NotJustGrownError("an earlier file changed")
        keys = {part.key for part in parts}
        if keys == {part.key for pack in self._open for part in pack.parts}:
            return False
        outgrown = [pack for pack in self._open if any(p.key not in keys for p in pack.parts)]
        self._open = [pack for pack in self._open if pack not in outgrown]
        folder, before = self._store.folder, self._open_rows
        with folder.locked(MARKER) as locked, Workers(self._store.execution) as workers:
            stages = Stages(folder, workers, self._store.manifest.settings)
            self._open_rows = self._rows(replace(plan, parts=parts), stages)
            if outgrown:
                self._delete(outgrown, locked)
        judged = pl.col("step") <= self.last_step
        now, then = (rows.filter(judged).drop(_INCIDENTAL) for rows in (self._open_rows, before))
        if not now.equals(then):
            raise NotJustGrownError("the last steps came out differently")
        return self._open_rows.height != before.height

    def excerpt(self) -> Excerpt:
        """The first and the latest of the steps that have been judged, and all later ones."""
        table = pl.concat([self._settled_rows, self._open_rows]).sort(ORDER)
        judged = pl.col("step") <= self.last_step
        table = pl.concat([_ends(table.filter(judged)), table.filter(~judged)], rechunk=True)
        return Excerpt(self._store, table, list(self._shards.values()))

    def _rows(self, plan: readers.Plan, stages: Stages) -> pl.DataFrame:
        """As an ingest of these parts alone would have them."""
        read = stages.read(self._place, plan, self._open)
        if any(skip.count for pack in read for part in pack.parts for skip in part.skips):
            raise NotJustGrownError("some of it could not be read")
        self._open += read
        thin = packs.thin_rows(self._store.folder, self._open, plan)
        table, _ = readers.assemble(*thin, plan, self._options)
        known = {shard.id: shard for pack in self._open for shard in pack.shards} | self._shards
        done = stages.featurize([known[name] for name in table["shard"].unique()])
        self._shards |= {shard.id: shard for shard in done}
        return self._in_run_terms(stages.index(table, done))

    def _in_run_terms(self, table: pl.DataFrame) -> pl.DataFrame:
        """With the columns of the whole run, whose reward a few steps may explain otherwise."""
        schema, info = self._settled_rows.schema, self._store.info
        by_own_name = {_own_name(name): name for name in schema}
        names = {name: by_own_name.get(_own_name(name)) for name in table.columns}
        names |= {name: name for name in table.columns if name in schema}
        if None in names.values() or len({*names.values()}) < len(names):
            raise NotJustGrownError("it has other columns")
        table = table.rename({name: new for name, new in names.items() if new})
        table = table.select(
            (pl.col(name) if name in table else pl.lit(None)).cast(kind, strict=False).alias(name)
            for name, kind in schema.items()
        )
        if info.reward_origin in ("fitted", "assumed"):
            weights = {COMPONENT_PREFIX + name: w or 0.0 for name, w in info.components.items()}
            table = table.with_columns(reward=weighted_sum(weights))
        return table

    def _delete(self, outgrown: Sequence[Pack], locked: bool) -> None:
        """A dump that is one growing file would otherwise leave a copy of its end at each step."""
        names = {name for pack in outgrown for name in pack.names}
        for name in _shard_ids(outgrown):
            if shard := self._shards.pop(name, None):
                names.update(shard.names)
        inventory = Inventory(self._store.folder)
        # The sweep spares the shards of any table that it is offered and that is still in use.
        names.update(name for name in inventory.entries if name.startswith("index/"))
        names -= {file.name for file in require_manifest(inventory.folder).files}
        inventory.sweep(inventory.entries.keys() - names, locked=locked)


def _shard_ids(some: Sequence[Pack]) -> list[str]:
    return [shard.id for pack in some for shard in pack.shards]


def _own_name(column: str) -> str:
    return column.removeprefix(META_PREFIX).removeprefix(COMPONENT_PREFIX)


def _ends(table: pl.DataFrame) -> pl.DataFrame:
    steps = table["step"].unique().sort()
    kept = pl.concat([steps.head(OPENING_STEPS), steps.tail(LATEST_STEPS)])
    return table.filter(pl.col("step").is_in(kept.implode()))
