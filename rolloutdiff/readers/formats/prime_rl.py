"""prime-rl, which writes verifiers' records: in a folder a step, or as one annotated stream."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from rolloutdiff.readers.containers import FILE_ERRORS, read_records
from rolloutdiff.readers.files import Source, find_files
from rolloutdiff.readers.formats.base import Columns, has_keys
from rolloutdiff.readers.formats.verifiers import STEP, Verifiers, is_trace
from rolloutdiff.readers.paths import Place
from rolloutdiff.readers.plan import Log, Numbered, Part, Plan, Record
from rolloutdiff.readers.values import as_dict, dig, number_or_none
from rolloutdiff.schema import META_PREFIX
from rolloutdiff.words import count

_STEP_FILE = re.compile(
    r"(?:^|/)(?:step_(?P<step>[0-9]+)/)?"
    r"(?:(?P<split>train|eval)(?:_rollouts[^/]*|/(?:all|effective)/traces))\.jsonl(?:\.\w+)?$"
)
_STREAM = re.compile(r"(?:^|/)stream(?:/[0-9]+)?\.jsonl(?:\.\w+)?$")
_LAYOUT_FOLDERS = re.compile(r"(?:^|/)(?:rollouts|monitors/file/traces)$")
_TRACE_ID = META_PREFIX + "trace_id"


class PrimeRl(Verifiers):
    name = "prime-rl"

    def recognises(self, source: Source, record: Record) -> bool:
        if is_trace(record):
            named = _STEP_FILE.search(source.path) or _STREAM.search(source.path)
            return bool(named) or "/traces/live/" in source.path
        is_result = has_keys(record, "example_id", "prompt", "completion", "reward")
        return is_result and bool(_STEP_FILE.search(source.path)) and "step" not in record

    def rollouts(self, part: Part, columns: Columns, log: Log) -> Iterator[Numbered]:
        for row, record in super().rollouts(part, columns, log):
            if part.step is not None:
                record[STEP] = part.step
            yield row, record

    def locate(self, name: str) -> Place:
        """A chunk's number is no step."""
        match = _STEP_FILE.search(name) or _STREAM.search(name)
        if match is None:
            return Place("", split="eval" if name.startswith("eval") else None)
        found = match.groupdict()
        step = int(found["step"]) if found.get("step") else None
        return Place(_LAYOUT_FOLDERS.sub("", name[: match.start()]), step, found.get("split"))

    def choose(self, places: dict[Source, Place], notes: list[str]) -> dict[Source, Place]:
        """`effective` is a subset of `all`, and `live` holds unfinished copies."""
        places = {s: place for s, place in places.items() if "/live/" not in f"/{s.name}"} or places
        whole = {
            s: p for s, p in places.items() if not s.path.rpartition("/")[0].endswith("/effective")
        }
        if not whole:
            notes.append(
                "Only `effective` rollouts were found. They lack errors and groups with equal "
                "rewards, so a behaviour that a whole group shares is undercounted."
            )
        elif len(whole) < len(places):
            notes.append("Read `all` rollouts; `effective` is a subset of them.")
        return whole or places

    def sidecars(self, chosen: Sequence[Source], listed: Sequence[Source]) -> list[Source]:
        stream = _STREAM.search(chosen[0].path)
        if stream is None:
            return []
        return find_files(chosen[0].path[: stream.start()], "annotations/*.index.jsonl")

    def amend(self, table: pl.DataFrame, plan: Plan, notes: list[str]) -> pl.DataFrame:
        if _TRACE_ID not in table.columns:
            return table
        trace = pl.col(_TRACE_ID).cast(pl.String)
        once = table.filter(
            trace.is_null()
            | pl.struct(trace, "prompt_digest", "completion_digest").is_first_distinct()
        )
        if once.height < table.height:
            notes.append(
                f"Left out {count(table.height - once.height, 'row')} that repeat a trace."
            )
        facts = _annotations(plan.sidecars)
        if not facts:
            return once
        ids = once.select(trace).to_series().to_list()

        def column(*keys: str) -> pl.Series:
            return pl.Series(
                [number_or_none(dig(facts.get(id_), *keys)) for id_ in ids], dtype=pl.Float64
            )

        # A group's errored members are never shipped, and stay with their siblings.
        shipped = pl.lit(column("ship", "step")).cast(pl.Int64, strict=False)
        group = pl.col("group_key")
        return (
            once.with_columns(shipped=shipped)
            .with_columns(
                step=pl.coalesce(
                    "shipped",
                    pl.when(group.is_not_null()).then(pl.max("shipped").over(group, "step")),
                    "step",
                ),
                advantage=pl.coalesce(column("advantage"), "advantage"),
                meta_effective=column("effective").cast(pl.Boolean),
            )
            .drop("shipped")
        )


def _annotations(sources: Sequence[Source]) -> dict[str, dict[str, Any]]:
    """Trace id -> the facts that were learned after it arrived. The newest of each wins."""
    facts: dict[str, dict[str, Any]] = {}
    for source in sources:
        try:
            for _, record in read_records(Part(source, source.size), Log(source.name)):
                info = as_dict(record.get("info"))
                known = {k: v for k, v in info.items() if k in ("ship", "advantage", "effective")}
                facts.setdefault(str(record.get("trace_id")), {}).update(known)
        except FILE_ERRORS:
            continue  # rollouts then keep the step at which they arrived
    return facts
