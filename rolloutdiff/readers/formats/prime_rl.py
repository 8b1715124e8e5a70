"""prime-rl, which writes verifiers' records: in a folder a step, or as one annotated stream."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import polars as pl

from rolloutdiff.readers.containers import FILE_ERRORS, read_records
from rolloutdiff.readers.files import DumpFile, find_files
from rolloutdiff.readers.formats.base import Columns, has_keys
from rolloutdiff.readers.formats.verifiers import GROUP, STEP, Verifiers, is_trace
from rolloutdiff.readers.paths import Place
from rolloutdiff.readers.plan import Log, Numbered, Part, Plan, Record, text_digest
from rolloutdiff.readers.rendering import render_completion
from rolloutdiff.readers.values import as_dict, clean_text, dig, number_or_none
from rolloutdiff.schema import META_PREFIX
from rolloutdiff.words import count

_STEP_FILE = re.compile(
    r"(?:^|/)(?:step_(?P<step>[0-9]+)/)?"
    r"(?:(?P<split>train|eval)(?:_rollouts[^/]*|/(?:all|effective)/traces))\.jsonl(?:\.\w+)?$"
)
_STREAM = re.compile(r"(?:^|/)stream(?:/[0-9]+)?\.jsonl(?:\.\w+)?$")
_LAYOUT_FOLDERS = re.compile(r"(?:^|/)(?:rollouts|monitors/file/traces)$")
_TRACE_ID = META_PREFIX + "trace_id"

#: (a trace's id, or its group and its text; what is known of it)
_Facts = list[tuple[str, dict[str, Any]]]


class PrimeRl(Verifiers):
    name = "prime-rl"

    def recognises(self, source: DumpFile, record: Record) -> bool:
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

    def choose(self, places: dict[DumpFile, Place], notes: list[str]) -> dict[DumpFile, Place]:
        """`effective` is a subset of `all`, and `live` holds unfinished copies."""
        places = {s: place for s, place in places.items() if "/live/" not in f"/{s.name}"} or places
        whole = {source: place for source, place in places.items() if not _is_effective(source)}
        if not whole:
            notes.append(
                "Only `effective` rollouts were found. They lack errors and groups with equal "
                "rewards, so a behaviour that a whole group shares is undercounted."
            )
        elif len(whole) < len(places):
            notes.append("Read `all` rollouts; `effective` is a subset of them.")
        return whole or places

    def sidecars(self, chosen: Sequence[DumpFile], listed: Sequence[DumpFile]) -> list[DumpFile]:
        stream = _STREAM.search(chosen[0].path)
        if stream is None:
            runs = {self.locate(source.name).run for source in chosen}
            read = set(chosen)
            trained = [s for s in listed if _is_effective(s) and s not in read]
            return [
                s for s in trained if (p := self.locate(s.name)).run in runs and p.split == "train"
            ]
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
        facts: dict[str, dict[str, Any]] = {}
        for source in plan.sidecars:
            for id_, known in _trained(source) if _is_effective(source) else _annotations(source):
                facts.setdefault(id_, {}).update(known)
        once = _with_stragglers(once)
        if not facts:
            return once
        keys = once.select(trace, "group_key", "completion_digest").rows()
        ids = [id_ if id_ in facts else f"{group} {text}" for id_, group, text in keys]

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


def _is_effective(source: DumpFile) -> bool:
    return source.path.rpartition("/")[0].endswith("/effective")


def _with_stragglers(table: pl.DataFrame) -> pl.DataFrame:
    """Rollouts are filed by the step at which they arrive, so a slow one may be a step late.

    Rows that share an id are one group if together they are no more than a whole group.
    """
    group = pl.col("group_key")
    whole = pl.when(group.is_not_null()).then(pl.len().over(group, "step")).max()
    scattered = group.is_not_null() & (pl.len().over(group) <= whole)
    return table.with_columns(
        step=pl.when(scattered).then(pl.max("step").over(group)).otherwise("step")
    )


def _annotations(source: DumpFile) -> _Facts:
    """What was learned of each trace after it arrived, oldest first."""
    facts = []
    with suppress(*FILE_ERRORS):  # rollouts then keep the step at which they arrived
        for _, record in read_records(Part(source, source.size), Log(source.name)):
            info = as_dict(record.get("info"))
            known = {k: v for k, v in info.items() if k in ("ship", "advantage", "effective")}
            facts.append((str(record.get("trace_id")), known))
    return facts


@lru_cache(maxsize=4096)  # `watch` asks again at every step
def _trained(source: DumpFile) -> _Facts:
    """The same facts from a file of `effective` rollouts, which lies under the step trained on."""
    kind, facts = PrimeRl(), []
    shipped = {"ship": {"step": kind.locate(source.path).step}, "effective": True}
    with suppress(*FILE_ERRORS):
        for _, rollout in kind.rollouts(Part(source, source.size), {}, Log(source.name)):
            known = shipped | {"advantage": rollout.get("advantage")}
            text = clean_text(render_completion(rollout.get("completion"))[0]).encode()
            content = f"{rollout.get(GROUP)} {int.from_bytes(text_digest(text), 'little')}"
            facts += [(str(rollout.get("trace_id")), known), (content, known)]
    return facts
