"""`show --as-track`: an event as a definition that holds in another run."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from rolloutdiff.analysis.results import Event
from rolloutdiff.commands.dumps import Opened
from rolloutdiff.commands.options import Options
from rolloutdiff.commands.show import EventView, View
from rolloutdiff.commands.show_feature import FeatureView
from rolloutdiff.commands.tracking.marking import mark
from rolloutdiff.commands.tracking.rollouts import Rollouts
from rolloutdiff.config import Config
from rolloutdiff.errors import UsageError
from rolloutdiff.features.naming import kind
from rolloutdiff.features.tracked.definitions import read_definitions
from rolloutdiff.features.tracked.likeness import cosines, sentences_of
from rolloutdiff.stats.arrays import Bools, Floats
from rolloutdiff.store.quoting import quote_name, quote_text

_NAME_WORDS = 6
#: A concept's examples are chosen on this many rollouts, from this many of their sentences.
_SAMPLE = 1000
_CANDIDATES = 300
MAX_EXAMPLES = 12
#: An example is added only if it raises the agreement by this much.
MIN_GAIN = 0.005
_SIMILARITIES = (0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9)


@dataclass(frozen=True)
class AsTrack:
    name: str
    title: str
    #: The keys of its TOML table.
    keys: dict[str, Any]
    #: In this run: the rollouts that the definition finds, the event's own, and those in both.
    #: A measure has no carriers.
    found: int
    carriers: int | None
    both: int | None


def view_as_track(opened: Opened, view: View) -> AsTrack:
    if isinstance(view, EventView):
        return event_as_track(opened, view.event)
    if isinstance(view, FeatureView) and view.carriers is not None:
        return features_as_track(opened, [view.feature], view.title)
    raise UsageError("--as-track takes an event's rank or id, or a feature such as call:exit.")


def event_as_track(opened: Opened, event: Event) -> AsTrack:
    """An alarming event keeps its severity, so that the same change in another run trips a gate."""
    track = _defined_as(opened, event)
    if event.severity == "info":
        return track
    # A measure is tracked as the rollouts on its later side, so it always rises.
    when = {"when": "fall"} if event.kind == "feature" and event.peak < event.before else {}
    return replace(track, keys=track.keys | {"severity": event.severity} | when)


def _defined_as(opened: Opened, event: Event) -> AsTrack:
    if event.kind == "feature":
        defining = [member.name for member in event.features if member.role == "defining"]
        return features_as_track(opened, defining, event.title)
    # Halfway between the two levels tells the later rollouts from the earlier.
    side = ">" if event.peak > event.before else "<"
    column, middle = quote_name(event.features[0].name), (event.before + event.peak) / 2
    rollouts = Rollouts(*opened.side)
    return _tried(rollouts, event.title, {"sql": f"{column} {side} {middle:.4g}"}, None)


def features_as_track(opened: Opened, features: Sequence[str], title: str) -> AsTrack:
    """A definition that finds the rollouts with any of the features.

    Families and concepts are made anew for each run, so they are given by words and sentences.
    """
    if kind(features[0]) == "track":
        raise UsageError(f"{features[0]} is tracked already. Use its own definition.")
    store, rollouts = opened.store, Rollouts(*opened.side)
    ids = pl.concat(store.carriers(name)["rollout_id"] for name in features)
    carriers = rollouts.table["rollout_id"].is_in(ids.implode()).to_numpy()
    added = store.glossary().added
    parts = [part for name in features for part in (added[name].parts if name in added else [name])]
    lasting = [part for part in dict.fromkeys(parts) if kind(part) != "says"]
    options = []
    if lasting:
        listed = ", ".join(map(quote_text, lasting))
        sql = f"rollout_id in (select rollout_id from features where feature in ({listed}))"
        options.append({"sql": sql})
    if any(kind(part) == "says" for part in parts):
        options.append(_examples(rollouts, parts, carriers))
    tried = (_tried(rollouts, title, keys, carriers) for keys in options)
    return max(tried, key=lambda each: (each.both or 0) / (each.found + int(carriers.sum())))


def _tried(rollouts: Rollouts, title: str, keys: dict[str, Any], carriers: Bools | None) -> AsTrack:
    # The name says what a carrier does, whichever way it went in this run.
    words = re.findall(r"\w+", re.sub(r"^(no longer|less often) ", "", title).lower())
    name = "_".join(words[:_NAME_WORDS])[:60] or "behaviour"
    (definition,) = read_definitions([{name: keys}])
    options = replace(Options.of({}), config=Config(features=rollouts.store.manifest.settings))
    found = mark(definition, [rollouts], options).values == 1
    if carriers is None:
        return AsTrack(name, title, keys, int(found.sum()), None, None)
    counts = (int(mask.sum()) for mask in (found, carriers, found & carriers))
    return AsTrack(name, title, keys, *counts)


def _examples(rollouts: Rollouts, features: Sequence[str], carriers: Bools) -> dict[str, Any]:
    """The sentences of the carriers, and the similarity, that best find the same rollouts."""
    random, store = np.random.default_rng(0), rollouts.store
    halves = [np.flatnonzero(side) for side in (carriers, ~carriers)]
    chosen = [np.sort(random.permutation(rows)[: _SAMPLE // 2]) for rows in halves]
    glossary = store.glossary()
    candidates: dict[str, None] = {}
    shown = rollouts.table[random.permutation(chosen[0])[:_CANDIDATES]]
    for row in shown.hstack(store.texts(shown)).iter_rows(named=True):
        spans = [span for found in glossary.spans(row, features).values() for span in found]
        candidates |= {row["completion"][start:end]: None for start, end in spans[:1]}
    examples, model = list(candidates), store.manifest.settings.embedding_model
    rows = np.concatenate(chosen)
    texts = [
        [each["completion"][start:end] for start, end in sentences_of(each)]
        for each in rollouts.read(rows)
    ]
    nearest = np.zeros((len(rows), len(examples)))
    owners = np.repeat(np.arange(len(rows)), [len(own) for own in texts])
    np.maximum.at(nearest, owners, cosines([t for own in texts for t in own], examples, model))
    stands_for = [len(all_) / max(len(some), 1) for all_, some in zip(halves, chosen, strict=True)]
    weights = np.where(carriers[rows], *stands_for)
    fits = {level: _cover(nearest >= level, carriers[rows], weights) for level in _SIMILARITIES}
    similarity = max(fits, key=lambda level: fits[level][0])
    return {"like": [examples[at] for at in fits[similarity][1]], "similarity": similarity}


def _cover(finds: Bools, carriers: Bools, weights: Floats) -> tuple[float, list[int]]:
    """The columns of `finds` whose union best matches the carriers, greedily, and its F1 score."""
    covered, best = np.zeros(len(carriers), bool), 0.0
    chosen: list[int] = []
    while len(chosen) < MAX_EXAMPLES:
        unions = finds | covered[:, None]
        scores = 2 * (weights * carriers) @ unions / (weights @ unions + weights @ carriers)
        if chosen and scores.max() < best + MIN_GAIN:
            break
        chosen.append(int(scores.argmax()))
        covered, best = unions[:, chosen[-1]], float(scores.max())
    return best, chosen
