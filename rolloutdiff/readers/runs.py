"""Choosing the files of one run and one split, out of all that a folder holds."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from rolloutdiff.config import ReadOptions
from rolloutdiff.errors import DumpError
from rolloutdiff.readers.files import DumpFile, natural_order
from rolloutdiff.readers.formats.base import Format
from rolloutdiff.readers.numbering import BY_NAME, number_as_stated, number_files
from rolloutdiff.readers.paths import Place, locate_folder, split_name
from rolloutdiff.readers.plan import Log, Part
from rolloutdiff.readers.survey import Family, first_records
from rolloutdiff.readers.unread import without_twins
from rolloutdiff.readers.wording import some
from rolloutdiff.words import count

_SUGGESTED_SIDES = 4


def choose_run(
    dump: str,
    listed_as: str,
    kind: Format,
    families: list[Family],
    options: ReadOptions,
    notes: list[str],
) -> tuple[dict[DumpFile, Place], dict[str, str]]:
    """The files to read, in order, and `Plan.runs`."""
    files = without_twins([source for family in families for source in family.files])
    places = {source: kind.locate(source.name) for source in files}
    if has_tasks := len(places) > 1 and _has_a_file_a_rollout(kind, families):
        places = _places_of_tasks(places)
    elif len(families) > 1:
        for family in families:
            if _is_all_evaluation(kind, family):
                places |= {
                    s: replace(places[s], split=places[s].split or "eval")
                    for s in family.files
                    if s in places
                }
    places = _one_split(places, options.split, notes)
    if (rule := options.map.get("step", "")).startswith(BY_NAME):
        places = _numbered(places, partial(number_as_stated, rule=rule.removeprefix(BY_NAME)))
    elif kind.name == "generic" and not has_tasks:
        stepped = "step" in options.map or all(f.guess and f.guess.find("step") for f in families)
        places = _numbered(places, partial(number_files, rows_have_steps=stepped))
    places = kind.choose(
        dict(sorted(places.items(), key=lambda item: natural_order(item[0].name))), notes
    )
    by_split: dict[bool, dict[str, list[DumpFile]]] = {}
    for source, place in places.items():
        by_split.setdefault(place.split == "eval", {}).setdefault(place.run, []).append(source)
    runs = max(by_split.values(), key=len)
    if len(runs) == 1:
        return places, {}
    if listed_as == "glob":
        notes.append(
            f"The pattern matches {len(runs)} sets of files, read as one run: {some(runs)}."
        )
        return places, {}
    if kind.name == "generic" and len({run.rpartition("/")[0] for run in runs}) == 1:
        return places, {source.name: run for run, files in runs.items() for source in files}
    raise several_runs(dump, {run: [file.name for file in files] for run, files in runs.items()})


def _numbered(
    places: dict[DumpFile, Place], number: Callable[[dict[str, Place]], dict[str, Place]]
) -> dict[DumpFile, Place]:
    """Training and evaluation files are numbered apart."""
    found: dict[str, Place] = {}
    for held_out in {place.split == "eval" for place in places.values()}:
        found |= number({s.name: p for s, p in places.items() if (p.split == "eval") == held_out})
    return {source: found[source.name] for source in places}


def several_runs(dump: str, runs: dict[str, list[str]]) -> DumpError:
    """`runs` gives the names of each run's files."""
    targets = [_target(run, names, runs) for run, names in runs.items()]
    sides = shlex.join(os.path.join(dump, target) for target in targets[:_SUGGESTED_SIDES])
    return DumpError(
        f"{dump or 'The folder'} holds {len(runs)} runs: {some(targets, 8)}. Point at one of them, "
        f"or set them side by side: rolloutdiff runs {shlex.quote(dump or '.')}, or for snapshots, "
        f"rolloutdiff compare {sides}. If they are one run, "
        f"give a glob: {shlex.quote(os.path.join(dump, '*'))}, or say how their names give the "
        f"steps, as in --map 'step={BY_NAME}_s{{}}' or, in order, --map step={BY_NAME}sft,grpo"
    )


def _target(run: str, names: list[str], runs: dict[str, list[str]]) -> str:
    """The shortest path that picks this run alone."""
    others = [name for other, files in runs.items() if other != run for name in files]
    folders = os.path.commonpath(names).split(os.sep)
    for depth in range(1, len(folders) + 1):
        target = "/".join(folders[:depth])
        if target and not any(name.startswith(target + "/") for name in others):
            return target
    return run if run.endswith("*") else run + ".*"


def _is_all_evaluation(kind: Format, family: Family) -> bool:
    if not kind.is_evaluation(family.records, family.records):
        return False
    last = family.files[-1]
    log = Log(last.name)
    records = first_records(kind.records(Part(last, last.size), log), log)
    return kind.is_evaluation(family.records, records)


def _has_a_file_a_rollout(kind: Format, families: list[Family]) -> bool:
    """Whether a home-made log is files of one rollout each, named after their tasks."""
    return kind.name == "generic" and all(f.guess and len(f.guess.rollouts) == 1 for f in families)


def _places_of_tasks(places: dict[DumpFile, Place]) -> dict[DumpFile, Place]:
    """A task is a file, or a folder if each holds just one. Its name may still have a step."""
    folders = [source.name.rpartition("/")[0] for source in places]
    alone = len(set(folders)) == len(places)
    stepped = all(place.step is not None for place in places.values())
    above = (locate_folder(folder.rpartition("/")[0] if alone else folder) for folder in folders)
    return {
        source: replace(own, run=place.run) if stepped else place
        for (source, own), place in zip(places.items(), above, strict=True)
    }


def _one_split(
    places: dict[DumpFile, Place], split: str | None, notes: list[str]
) -> dict[DumpFile, Place]:
    """Leave out files of the other split, if any remain. Rows are sorted out by `assemble`."""
    wanted = split_name(split or "train")
    if wanted not in ("train", "eval"):
        return places
    kept = {s: place for s, place in places.items() if (place.split or "train") == wanted}
    if not kept:
        return {s: place for s, place in places.items() if place.split is None} or places
    if split is None and len(kept) < len(places):
        left = [source.name for source in places if source not in kept]
        notes.append(
            f"Left out {count(len(left), 'evaluation file')} ({some(left, 2)}); "
            "--split eval reads them."
        )
    return kept
