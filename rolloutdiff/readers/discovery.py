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
from rolloutdiff.readers.mapping import guess_columns, guess_layout, user_columns
from rolloutdiff.readers.plan import READER_VERSION, Part, Plan, Spec, digest
from rolloutdiff.readers.reading import has_row_a_turn
from rolloutdiff.readers.runs import choose_run
from rolloutdiff.readers.survey import Family, Wanted, examine, survey
from rolloutdiff.readers.unread import unread_parts
from rolloutdiff.readers.wording import some
from rolloutdiff.words import count, public_name

FRAME_NAME = "DataFrame"
_FRAME_ROWS = 8192


def discover(dump: str | os.PathLike[str] | pl.DataFrame, options: ReadOptions) -> Plan:
    """Plan the reading of a file, a folder, a glob, a URL, or a DataFrame.

    Lists the files and reads the first rows of a few. Raises `DumpError` if there are no rollouts.
    """
    if options.format is not None and options.format.lower() not in FORMATS:
        raise UsageError(f"Unknown format {options.format!r}. {suggest(options.format, FORMATS)}")
    wanted = Wanted(FORMATS.get((options.format or "").lower()), user_columns(options.map))
    if isinstance(dump, str | os.PathLike):
        return _plan_files(os.fspath(dump), wanted, options)
    return _plan_frame(dump, wanted, options)


def _plan_files(dump: str, wanted: Wanted, options: ReadOptions) -> Plan:
    listing = list_files(dump)
    notes: list[str] = []
    surveyed = survey(listing, wanted)
    kind, families = _choose_format(dump, listing, surveyed, wanted.format, notes)
    others = _without(surveyed, families)
    gathered = kind.gather([s for each in families for s in each.files], listing.files, notes)
    families = [replace(each, files=[s for s in each.files if s in gathered]) for each in families]
    places, runs = choose_run(dump, listing.kind, kind, families, options, notes)
    family = next(family for family in families if not places.keys().isdisjoint(family.files))
    named = next((source for source, place in places.items() if place.step is not None), None)
    example = f"{named.name} is step {places[named].step}" if named else None
    spec = _make_spec(kind, family, wanted, _command(dump, options), example, notes)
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
    parts += unread_parts(others, places)
    sidecars = kind.sidecars(list(places), listing.files)
    marks = [(source.name, source.size, source.stamp) for source in sidecars]
    return Plan(replace(spec, sidecars_key=digest(marks)), parts, sidecars, runs)


def _without(families: list[Family], chosen: list[Family]) -> list[Family]:
    taken = set(chosen)
    return [family for family in families if family not in taken]


def _command(dump: str | None, options: ReadOptions) -> list[str]:
    """The words of a scan that reads the dump as it was asked for."""
    flags = {"--format": options.format, "--split": options.split}
    typed = [*filter(all, flags.items()), *(("--map", f"{f}={c}") for f, c in options.map.items())]
    start = ["rolloutdiff", "scan", public_name(dump)] if dump else []
    return [*start, *(str(word) for pair in typed for word in pair)]


def _choose_format(
    dump: str, listing: Listing, families: list[Family], forced: Format | None, notes: list[str]
) -> tuple[Format, list[Family]]:
    """A trainer's own dump is preferred to other tables with text, such as its data set."""
    found = [family for family in families if family.format]
    if not found:
        found = _only_guess(dump, listing, families)
    for family in families:
        if not family.records and family.problem and "no rows" not in family.problem:
            notes.append(f"Could not read {family.files[0].name}: {family.problem}.")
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
    if others := [file.name for f in _without(found, chosen) for file in f.files]:
        notes.append(
            f"Left out {count(len(others), 'file')} not in {kind.name} format: {some(others, 3)}."
        )
    return kind, chosen


def _only_guess(dump: str, listing: Listing, families: list[Family]) -> list[Family]:
    """The tables that are most like rollouts, for when no name marks any as such."""
    guesses = [(f, f.guess) for f in families if f.guess]
    if guesses:
        _, best = max(guesses, key=lambda pair: (pair[1].rank, sum(s.size for s in pair[0].files)))
        alike = [family for family, guess in guesses if guess.text_names == best.text_names]
        for family in alike:
            family.format = FORMATS["generic"]
        return alike
    if problems := [f"{f.files[0].name}: {f.problem}" for f in families if f.problem]:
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
    kind: Format,
    family: Family,
    wanted: Wanted,
    command: list[str],
    named_step: str | None,
    notes: list[str],
) -> Spec:
    """A trainer's own mapping with the user's on top, or a guess for a home-made log."""
    if kind.name == "generic":
        guess = family.guess or guess_layout(family.records, wanted.columns)
        columns = guess_columns(guess, command, named_step, notes)
    else:
        columns = {field: list(names) for field, names in kind.columns.items()}
        if "completion" in wanted.columns:
            columns.pop("messages", None)
        columns |= {field: [column] for field, column in wanted.columns.items()}
    return Spec(kind.name, columns, sorted(wanted.columns), notes)


def _plan_frame(frame: pl.DataFrame, wanted: Wanted, options: ReadOptions) -> Plan:
    if frame.is_empty():
        raise DumpError("The DataFrame has no rows. Pass one with a row for each rollout.")
    frame = frame.drop(name for name, kind in frame.schema.items() if kind == pl.Object)
    source = DumpFile("", FRAME_NAME, int(frame.estimated_size()))
    family = Family([source])
    examine(family, Part(source, source.size, frame=frame), wanted)
    kind = wanted.format or family.format or FORMATS["generic"]
    spec = _make_spec(kind, family, wanted, _command(None, options), None, [])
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
