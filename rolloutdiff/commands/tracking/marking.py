"""Which rollouts have each tracked behaviour, and where."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from rolloutdiff.commands.calls import Budget, Caller
from rolloutdiff.commands.options import Options
from rolloutdiff.commands.tracking.asking import ask_model, sample_size
from rolloutdiff.commands.tracking.rollouts import Rollouts
from rolloutdiff.config import Selection
from rolloutdiff.errors import UsageError
from rolloutdiff.features.document import Span
from rolloutdiff.features.registry import ADDED_KINDS, OWNERS
from rolloutdiff.features.tracked import patterns
from rolloutdiff.features.tracked.definitions import Definition
from rolloutdiff.features.tracked.functions import Predicate
from rolloutdiff.features.tracked.marks import Marks
from rolloutdiff.features.tracked.passages import passages
from rolloutdiff.features.tracked.process import UserProcess
from rolloutdiff.store import Store
from rolloutdiff.words import count, listing

#: For each rollout in turn: 1, 0 or NaN, and its spans.
Answers = Iterator[tuple[float, Sequence[Span]]]
_AT_ONCE = 512
_LITERAL = re.compile(r"'((?:[^']|'')*)'")


def mark_rollouts(options: Options, sides: Sequence[tuple[Store, Selection]]) -> list[Marks]:
    """One `Marks` for each of `options.track`. Its rows are those of the sides, one after another,
    as in the `Run` that `store.load` makes of them.
    """
    rollouts = [Rollouts(*side) for side in sides if options.track]
    budget = Budget(options.config.summarize.max_calls)
    return mark_each(options.track, lambda each: mark(each, rollouts, options, budget))


def mark_each(definitions: Sequence[Definition], how: Callable[[Definition], Marks]) -> list[Marks]:
    """Paid calls come last, so that a fault in another definition wastes none."""
    found = {each.name: how(each) for each in sorted(definitions, key=lambda d: d.method == "ask")}
    return [found[each.name] for each in definitions]


def mark(
    definition: Definition,
    sides: Sequence[Rollouts],
    options: Options,
    budget: Budget | None = None,
) -> Marks:
    """Raises a UsageError that names the behaviour."""
    try:
        if definition.method == "ask":
            settings = options.config.summarize
            calls = sample_size(definition, options.track, settings.max_calls)
            caller = Caller(settings, budget or Budget())
            return ask_model([definition], sides, caller, calls, options.config.screen.seed)[0]
        return _mark_all(definition, sides, options)
    except UsageError as error:
        raise definition.error(str(error)) from error


def _mark_all(definition: Definition, sides: Sequence[Rollouts], options: Options) -> Marks:
    values: list[float] = []
    spans = {}
    for value, found in _METHODS[definition.method](definition, sides, options):
        if value == 1 and (shown := [(start, end) for start, end in found if end > start]):
            spans[len(values)] = shown
        values.append(value)
    notes = []
    if unknown := int(np.isnan(values).sum()):
        notes.append(f"It is unknown for {count(unknown, 'rollout')}, which are left out.")
        if definition.method == "sql":
            notes.append("The condition is null there. To count them as no: coalesce(..., false).")
    if definition.method == "regex" and "\N{NO-BREAK SPACE}" in definition.text:
        notes.append("Its pattern holds a no-break space, which does not match a plain one.")
    # Where there is nothing to look in, finding nothing is no evidence.
    blind = bool(definition.within) and not any(side.has(definition.within) for side in sides)
    if blind:
        values = [np.nan] * len(values)
        notes = [f"No rollout has a segment of the kind {listing(definition.within)}."]
    return Marks(definition, np.array(values, float), spans, _literals(definition, OWNERS), notes)


def _literals(definition: Definition, kinds: Collection[str]) -> list[str]:
    """The features of some kinds that a condition names. It is shown by their spans."""
    literals = _LITERAL.findall(definition.text) if definition.method == "sql" else []
    prefixes = tuple(f"{kind}:" for kind in kinds)
    return [text.replace("''", "'") for text in literals if text.startswith(prefixes)]


def _passages(definition: Definition, rollout: dict[str, Any]) -> list[Span]:
    return passages(rollout["completion"], rollout["segments"], definition.within)


def _by_regex(definition: Definition, sides: Sequence[Rollouts], options: Options) -> Answers:
    pattern = patterns.TimedPattern(definition.text)
    for rollout in (rollout for side in sides for rollout in side.read()):
        try:
            found = pattern.find(rollout["completion"], _passages(definition, rollout))
        except UsageError as error:
            raise UsageError(f"on the rollout {rollout['rollout_id']}, {error}") from error
        yield float(bool(found)), found


def _by_sql(definition: Definition, sides: Sequence[Rollouts], options: Options) -> Answers:
    if added := _literals(definition, {kind.name for kind in ADDED_KINDS}):
        raise UsageError(
            f"{added[0]} belongs to one scan, and would be missing from the next. "
            "For a definition that lasts: rolloutdiff show DUMP RANK --as-track"
        )
    for side in sides:
        ids, found = side.table.select("rollout_id"), side.store.holds(definition.text, "sql")
        holds = ids.join(found, on="rollout_id", how="left", maintain_order="left")["holds"]
        yield from ((value, ()) for value in holds.cast(pl.Float64).fill_null(np.nan))


def _by_python(definition: Definition, sides: Sequence[Rollouts], options: Options) -> Answers:
    def with_text(rollout: dict[str, Any]) -> dict[str, Any]:
        parts = (rollout["completion"][slice(*span)] for span in _passages(definition, rollout))
        return rollout | {"text": "\n".join(parts)}

    source = definition.function or definition.text
    with UserProcess(source, definition.folder, options.time_limit) as process:
        for side in sides:
            columns = ["prompt", *side.values.names]
            predicate = Predicate(process.parameters, [*columns, "completion", "segments", "text"])
            rollouts = map(with_text, side.read(columns=columns))
            while batch := list(islice(rollouts, _AT_ONCE)):
                doings = [f"on the rollout {each['rollout_id']}, its function" for each in batch]
                yield from process.map(predicate, batch, doings)


def _by_likeness(definition: Definition, sides: Sequence[Rollouts], options: Options) -> Answers:
    from rolloutdiff.features.tracked.likeness import find_alike

    similarity, model = definition.tuning.similarity, options.config.features.embedding_model
    rollouts = (rollout for side in sides for rollout in side.read())
    while batch := list(islice(rollouts, _AT_ONCE)):
        for found in find_alike(batch, definition.within, definition.texts, similarity, model):
            yield float(bool(found)), found


_METHODS: dict[str, Callable[[Definition, Sequence[Rollouts], Options], Answers]] = {
    "regex": _by_regex,
    "sql": _by_sql,
    "python": _by_python,
    "like": _by_likeness,
}
