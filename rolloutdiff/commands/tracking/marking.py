"""Which rollouts have each tracked behaviour, and where."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from rolloutdiff.commands.options import Options
from rolloutdiff.commands.tracking.asking import ask_model, share_budget
from rolloutdiff.commands.tracking.rollouts import Rollouts
from rolloutdiff.config import Selection
from rolloutdiff.errors import UsageError
from rolloutdiff.features.document import Span
from rolloutdiff.features.registry import OWNERS
from rolloutdiff.features.tracked import patterns
from rolloutdiff.features.tracked.definitions import Definition
from rolloutdiff.features.tracked.functions import Predicate, load_function
from rolloutdiff.features.tracked.marks import Marks
from rolloutdiff.features.tracked.passages import passages
from rolloutdiff.store import Store
from rolloutdiff.store.where import condition_values
from rolloutdiff.words import count, listing

#: For each rollout in turn: 1, 0 or NaN, and its spans.
Answers = Iterator[tuple[float, Sequence[Span]]]
_LITERAL = re.compile(r"'((?:[^']|'')*)'")


def mark_rollouts(options: Options, sides: Sequence[tuple[Store, Selection]]) -> list[Marks]:
    """One `Marks` for each of `options.track`. Its rows are those of the sides, one after another,
    as in the `Run` that `store.load` makes of them.

    Paid calls come last, so that a fault in another definition wastes none.
    """
    if not options.track:
        return []
    rollouts = [Rollouts(*side) for side in sides]
    calls = share_budget(options.track, options.config.summarize.max_calls)
    marked = {}
    for definition in sorted(options.track, key=lambda each: each.method == "ask"):
        try:
            marked[definition.name] = (
                ask_model(definition, rollouts, calls[definition.name], options.config)
                if definition.method == "ask"
                else _mark_all(definition, rollouts)
            )
        except UsageError as error:
            raise definition.error(str(error)) from error
    return [marked[definition.name] for definition in options.track]


def _mark_all(definition: Definition, sides: Sequence[Rollouts]) -> Marks:
    values, spans = [], {}
    for value, found in _METHODS[definition.method](definition, sides):
        if value == 1 and (shown := [(start, end) for start, end in found if end > start]):
            spans[len(values)] = shown
        values.append(value)
    notes = []
    if unknown := int(np.isnan(values).sum()):
        notes.append(f"It is unknown for {count(unknown, 'rollout')}, which are left out.")
        if definition.method == "sql":
            notes.append("The condition is null there. To count them as no: coalesce(..., false).")
    # Where there is nothing to look in, finding nothing is no evidence.
    blind = bool(definition.within) and not any(side.has(definition.within) for side in sides)
    if blind:
        values = [np.nan] * len(values)
        notes = [f"No rollout has a segment of the kind {listing(definition.within)}."]
    return Marks(definition, np.array(values, float), spans, _named_features(definition), notes)


def _named_features(definition: Definition) -> list[str]:
    """A condition that names features is shown by their spans."""
    literals = _LITERAL.findall(definition.text) if definition.method == "sql" else []
    return [text.replace("''", "'") for text in literals if text.partition(":")[0] in OWNERS]


def _passages(definition: Definition, rollout: dict[str, Any]) -> list[Span]:
    return passages(rollout["completion"], rollout["segments"], definition.within)


def _by_regex(definition: Definition, sides: Sequence[Rollouts]) -> Answers:
    pattern = patterns.compile_pattern(definition.text)
    for rollout in (rollout for side in sides for rollout in side.read()):
        try:
            found = patterns.find_matches(
                pattern, rollout["completion"], _passages(definition, rollout)
            )
        except (TimeoutError, MemoryError) as error:
            raise UsageError(
                f"its pattern took more than {patterns.TIME_LIMIT:g} seconds on the rollout "
                f"{rollout['rollout_id']}. Avoid a repeat inside a repeat, such as (a+)+."
            ) from error
        yield float(bool(found)), found


def _by_sql(definition: Definition, sides: Sequence[Rollouts]) -> Answers:
    for side in sides:
        found = condition_values(side.store.folder, side.store.manifest, definition.text, "sql")
        ids = side.table.select("rollout_id")
        holds = ids.join(found, on="rollout_id", how="left", maintain_order="left")["holds"]
        yield from ((value, ()) for value in holds.cast(pl.Float64).fill_null(np.nan))


def _by_python(definition: Definition, sides: Sequence[Rollouts]) -> Answers:
    function = definition.function or load_function(definition.text, definition.folder)
    for side in sides:
        columns = ["prompt", *side.names]
        predicate = Predicate(function, [*columns, "completion", "segments", "text"])
        for rollout in side.read(columns=columns):
            parts = (rollout["completion"][slice(*span)] for span in _passages(definition, rollout))
            yield predicate(rollout | {"text": "\n".join(parts)})


_METHODS: dict[str, Callable[[Definition, Sequence[Rollouts]], Answers]] = {
    "regex": _by_regex,
    "sql": _by_sql,
    "python": _by_python,
}
