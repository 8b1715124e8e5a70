"""From a path or a DataFrame to a plan: which files, in which format, cut into which parts."""

from __future__ import annotations

import hashlib
import io
import os
from dataclasses import replace

import polars as pl

from rolloutdiff.config import ReadOptions
from rolloutdiff.errors import DumpError, UsageError, suggest
from rolloutdiff.readers import containers
from rolloutdiff.readers.files import DumpFile, Listing, list_files
from rolloutdiff.readers.formats import FORMATS
from rolloutdiff.readers.formats.base import Format
from rolloutdiff.readers.hints import prose_columns
from rolloutdiff.readers.mapping import (
    NamedStep,
    format_columns,
    guess_columns,
    user_columns,
)
from rolloutdiff.readers.plan import READER_VERSION, Log, Part, Plan, Spec, digest
from rolloutdiff.readers.reading import has_row_a_turn
from rolloutdiff.readers.runs import choose_run
from rolloutdiff.readers.survey import Family, examine, first_records, survey
from rolloutdiff.readers.wording import some
from rolloutdiff.words import count

FRAME_NAME = "DataFrame"
_FRAME_ROWS = 8192


def discover(dump: str | os.PathLike[str] | pl.DataFrame, options: ReadOptions) -> Plan:
    """Plan the reading of a file, a folder, a glob, a URL, or a DataFrame.

    Lists the files and reads the first rows of a few. Raises `DumpError` if there are no rollouts.
    """
    if options.format is not None and options.format.lower() not in FORMATS:
        raise UsageError(f"Unknown format {options.format!r}. {suggest(options.format, FORMATS)}")
    forced = FORMATS[options.format.lower()] if options.format else None
    if isinstance(dump, str | os.PathLike):
        return _plan_files(os.fspath(dump), forced, options)
    return _plan_frame(dump, forced, options)


def _plan_files(dump: str, forced: Format | None, options: ReadOptions) -> Plan:
    listing = list_files(dump)
    notes: list[str] = []
    families = survey(listing, forced, _text_column(options))
    kind, families = _choose_format(dump, listing, families, forced, notes)
    gathered = kind.gather([s for each in families for s in each.files], listing.files, notes)
    families = [replace(each, files=[s for s in each.files if s in gathered]) for each in families]
    places, runs = choose_run(dump, listing.kind, kind, families, options, notes)
    family = next(family for family in families if not places.keys().isdisjoint(family.files))
    assert family.sample is not None
    named = next(
        ((s.name, place.step) for s, place in places.items() if place.step is not None), None
    )
    spec = _make_spec(kind, family, options, notes, named)
    parts = []
    can_cut, peeked = kind.can_cut(family.records[0]), False
    reading = digest(READER_VERSION, spec.format, spec.columns)
    for source, place in places.items():
        files = (source, *gathered[source])
        stamps = " ".join(f"{file.size} {file.stamp}" for file in files)
        size = sum(file.size for file in files)
        whole = Part(source, size, stamps, place.step, place.split, companions=files[1:])
        pieces = containers.cut(whole) if can_cut else [whole]
        if len(pieces) > 1 and not peeked:
            can_cut, peeked = not has_row_a_turn(spec, whole), True
        for part in pieces if can_cut else [whole]:
            key = digest(reading, part.name, part.key, part.index, part.step, part.split)
            parts.append(replace(part, key=key))
    sidecars = kind.sidecars(list(places), listing.files)
    marks = [(source.name, source.size, source.stamp) for source in sidecars]
    return Plan(replace(spec, sidecars_key=digest(marks)), parts, sidecars, runs)


def _text_column(options: ReadOptions) -> str | None:
    return next(
        (options.map[f] for f in ("samples", "completion", "messages") if f in options.map), None
    )


def _choose_format(
    dump: str, listing: Listing, families: list[Family], forced: Format | None, notes: list[str]
) -> tuple[Format, list[Family]]:
    """A trainer's own dump is preferred to other tables with text, such as its data set."""
    found = [family for family in families if family.format]
    if not found:
        found = _only_guess(dump, listing, families)
    for family in families:
        if not family.records and family.problem and "no rows" not in family.problem:
            notes.append(f"Could not read {family.problem}.")
    names = list(dict.fromkeys(family.format.name for family in found if family.format))
    if forced:
        chosen = [family for family in found if family.format is forced] or found
    else:
        for lesser in ("generic", "skyrl-wandb", "wandb"):
            if len(names) > 1 and lesser in names:
                names.remove(lesser)
        chosen = [family for family in found if family.format and family.format.name in names]
        if len(names) > 1:
            examples = some(f"{f.files[0].name} ({f.format.name})" for f in chosen if f.format)
            raise DumpError(
                f"{dump} holds dumps in several formats: {examples}. "
                "Point at one of them, or choose with --format."
            )
    kind = forced or FORMATS[names[0]]
    if others := [file.name for f in found if all(f is not c for c in chosen) for file in f.files]:
        notes.append(
            f"Left out {count(len(others), 'file')} not in {kind.name} format: {some(others, 3)}."
        )
    return kind, chosen


def _only_guess(dump: str, listing: Listing, families: list[Family]) -> list[Family]:
    """The largest table with text, for when no format was recognised."""
    tables = [family for family in families if family.records]
    if tables:
        largest = max(
            tables, key=lambda f: (bool(prose_columns(f.records)), sum(s.size for s in f.files))
        )
        alike = [f for f in tables if f.records[0].keys() == largest.records[0].keys()]
        return [replace(family, format=FORMATS["generic"]) for family in alike]
    if problems := [family.problem for family in families if family.problem]:
        raise DumpError(
            f"Nothing in {dump} can be read. {'; '.join(problems[:3])}. "
            "Point at the rollouts that the trainer wrote, once it has written a step."
        )
    held = f"only {some(file.name for file in listing.files)}" if listing.files else "no files"
    raise DumpError(
        f"No rollouts in {dump}: it has {held}. A dump is JSONL, JSON, CSV, TSV, Parquet, .eval or "
        ".pt. TRL writes one with log_completions=True, and verl with trainer.rollout_data_dir."
    )


def _make_spec(
    kind: Format, family: Family, options: ReadOptions, notes: list[str], named_step: NamedStep
) -> Spec:
    assert family.sample is not None
    given = user_columns(options.map, family.records)
    if kind.name == "generic":
        log = Log(family.sample.name)
        rollouts = first_records(kind.rollouts(family.sample, given, log), log) or family.records
        columns = guess_columns(given, rollouts, named_step, notes)
    else:
        columns = format_columns(kind, given)
    return Spec(kind.name, columns, sorted(given), notes)


def _plan_frame(frame: pl.DataFrame, forced: Format | None, options: ReadOptions) -> Plan:
    if frame.is_empty():
        raise DumpError("The DataFrame has no rows. Pass one with a row for each rollout.")
    frame = frame.drop(name for name, kind in frame.schema.items() if kind == pl.Object)
    source = DumpFile("", FRAME_NAME, int(frame.estimated_size()))
    family = Family([source])
    examine(family, Part(source, source.size, frame=frame), forced, _text_column(options))
    kind = forced or family.format or FORMATS["generic"]
    spec = _make_spec(kind, family, options, [], None)
    whole = Part(source, source.size, frame=frame)
    large = frame.height > _FRAME_ROWS and kind.can_cut(family.records[0])
    rows = _FRAME_ROWS if large and not has_row_a_turn(spec, whole) else frame.height
    parts = []
    for start in range(0, frame.height, rows):
        piece = frame.slice(start, rows)
        buffer = io.BytesIO()
        piece.write_ipc_stream(buffer, compat_level=pl.CompatLevel.oldest())
        content = buffer.getbuffer()
        key = digest(
            READER_VERSION, spec.format, spec.columns, start, hashlib.sha256(content).hexdigest()
        )
        parts.append(Part(source, len(content), key, start=start, frame=piece))
    return Plan(spec, parts)
