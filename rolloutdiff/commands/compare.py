"""`compare`: open the sides, set each against the first and the one before it, keep the record."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

import numpy as np

from rolloutdiff import store
from rolloutdiff.analysis.compare.across import across_sides
from rolloutdiff.analysis.compare.comparison import Study, compare_sides
from rolloutdiff.analysis.compare.criteria import Bar, check_units, overall_verdict, read_criteria
from rolloutdiff.analysis.compare.metrics import side_levels
from rolloutdiff.analysis.compare.overlap import TrainingPrompts
from rolloutdiff.analysis.compare.results import CompareResult, Comparison, Side
from rolloutdiff.analysis.compare.scores import find_column, identifiers, numeric_columns
from rolloutdiff.analysis.compare.sides import SideTable
from rolloutdiff.analysis.results import SCHEMA_VERSION
from rolloutdiff.commands.dumps import Dump, Opened, Progress, as_dump, split_window
from rolloutdiff.commands.options import Options
from rolloutdiff.commands.request import Request
from rolloutdiff.commands.sides import cut_sides, inside, naming, open_sides
from rolloutdiff.commands.summarize import Summarizer
from rolloutdiff.commands.tracking.marking import mark_rollouts
from rolloutdiff.config import Config, Judging, ReadOptions, Score
from rolloutdiff.errors import DumpError, UsageError
from rolloutdiff.readers.lookalikes import USUAL_NAMES
from rolloutdiff.store.columns import own_names
from rolloutdiff.store.folder import log
from rolloutdiff.version import __version__
from rolloutdiff.words import shared_notes


def compare_dumps(request: Request) -> tuple[CompareResult, list[store.Store]]:
    """Compare dumps, windows of them (`run@80:100`), or the slices of one dump `by` a column.

    Also gives each side's store.
    """
    options, by, values = request.options, request.options.by, request.by_values
    _check_usage(request.dumps, by, values, options.judging)
    if any(side.metrics for side in request.each):
        log.warning("A comparison judges rollouts alone, so --metrics is not used.")
    criteria = read_criteria(options.criteria) if options.criteria else None
    opened = open_sides(list(zip(request.dumps, request.each, strict=True)), request.progress)
    notes = []
    if by is not None:
        opened, unplaced = cut_sides(next(iter(opened.values())), by, values)
        if unplaced:
            notes.append(f"Rollouts with no value of {by} are on no side: {unplaced:,}.")
    trained = None if options.train is None else _open_train(options, request.progress)
    result = compare_opened(opened, options, criteria, trained)
    return replace(result, notes=[*notes, *result.notes]), [side.store for side in opened.values()]


def compare_opened(
    opened: Mapping[str, Opened],
    options: Options,
    criteria: tuple[list[Bar], str] | None = None,
    trained: SideTable | None = None,
) -> CompareResult:
    """`criteria` are the bars and the hash of their file; `trained` is the training dump."""
    config, judging, selection = options.config, options.judging, options.selection
    if judging.truth and not judging.proxy:
        judging = replace(judging, proxy=Score("reward"))
    bars, criteria_hash = criteria or ([], None)
    sides = [_side_table(name, side) for name, side in opened.items()]
    study = _study(sides, bars, config, judging)
    plan = _plan([side.name for side in sides], bars)
    training = TrainingPrompts(trained) if trained else None

    stores = [each.side for each in opened.values()]
    marks = mark_rollouts(options, stores)
    summarizer = Summarizer(options) if options.summarize else None
    marks += summarizer.propose(stores) if summarizer else []
    bounds = np.cumsum([0, *(side.table.height for side in sides)])

    comparisons = []
    for (a, b), own in plan.items():
        run = store.load([stores[a], stores[b]], config.screen.min_groups)
        rows = np.r_[bounds[a] : bounds[a + 1], bounds[b] : bounds[b + 1]]
        comparisons.append(compare_sides(study, a, b, run, own, [m.take(rows) for m in marks]))
    comparisons, of_model = summarizer.finish(comparisons) if summarizer else (comparisons, [])
    whole = next(c for c in comparisons if (c.a, c.b) == (sides[0].name, sides[-1].name))
    result = CompareResult(
        verdict=whole.verdict,
        gain=whole.gain,
        schema_version=SCHEMA_VERSION,
        sides=[_describe(study, position, training) for position in range(len(sides))],
        comparisons=comparisons,
        criteria_verdict=overall_verdict([bar for pair in comparisons for bar in pair.criteria]),
        criteria_hash=criteria_hash,
        train_hash=trained.content_hash if trained else None,
        notes=[*_notes(study, comparisons), *of_model],
        settings={
            **{
                name: asdict(getattr(config, name))
                for name in ("screen", "events", "gap", "compare")
            },
            "judging": asdict(judging),
            "selection": asdict(selection),
        },
        version=__version__,
    )
    leading = [study.named[score.column].name for score in study.scores]
    across = across_sides(result.sides, comparisons, leading, config.compare.confidence)
    return replace(result, across=across)


def _check_usage(
    dumps: Sequence[Dump], by: str | None, values: Sequence[str], judging: Judging
) -> None:
    if by is not None and len(dumps) != 1:
        raise UsageError("--by cuts one dump into sides: compare DUMP --by COLUMN [VALUES ...]")
    if by is None and (values or len(dumps) < 2):
        raise UsageError(
            "A comparison needs two sides or more: two dumps, two windows (run@1:20 run@80:100), "
            "or one dump and --by COLUMN."
        )
    if judging.truth is None and (judging.proxy or judging.guards):
        raise UsageError(
            "--proxy and --guard help to judge whether a gain is real, which needs an independent "
            "score. Add --truth COLUMN."
        )


def _open_train(options: Options, progress: Progress | None) -> SideTable:
    """Read as it is, else with the first side's mapping, else as a file of prompts alone."""
    train, maps = as_dump(options.train), [{}, *filter(None, [options.reading.map])]
    maps += [{"prompt": name, "completion": name} for name in USUAL_NAMES["prompt"]]
    errors = []
    for mapping in maps:
        try:
            reading = ReadOptions(map=mapping)
            place = inside(options.execution, split_window(train)[0], reading)
            own = replace(Options.of({}), reading=reading, execution=place)
            return _side_table(*open_sides([(train, own)], progress).popitem())
        except (DumpError, UsageError) as error:
            errors.append(error)
    raise type(errors[0])(f"--train {errors[0]}")


def _side_table(name: str, side: Opened) -> SideTable:
    with naming(name):
        table, kept = side.table(), side.store
    whole, by = kept.table().height, own_names(table.columns, kept.aliases).get(side.options.by)
    return SideTable(name, table, kept.info, kept.aliases, kept.texts, kept.content_hash, whole, by)


def _study(sides: list[SideTable], bars: list[Bar], config: Config, judging: Judging) -> Study:
    """Finds every column that was named, so that a wrong name fails before any long work."""
    columns = numeric_columns(sides)
    flags = [("--truth", judging.truth), ("--proxy", judging.proxy)]
    flags += [("--guard", guard) for guard in judging.guards]
    named = {}
    for flag, score in flags:
        if score:
            column = named[score.column] = find_column(score.column, sides, columns, flag)
            lacking = [
                s.name for s, v in zip(sides, column.values, strict=True) if np.isnan(v).all()
            ]
            if len(sides) - len(lacking) < 2:
                raise UsageError(
                    f"{flag}: {lacking[0]} has no values of {score.column!r}. Add them with "
                    "--join FILE --on KEYS, or name a column that the sides share."
                )
    for bar in bars:
        named[bar.metric] = find_column(bar.metric, sides, columns, bar.label)
        check_units(bar, named[bar.metric].is_rate)
    extra = {column.name: column for column in named.values()}
    return Study(sides, columns | extra, named, config, judging)


def _plan(names: Sequence[str], bars: Sequence[Bar]) -> dict[tuple[int, int], list[Bar]]:
    """The pairs to compare, each with its criteria. A criterion may ask for one more pair."""
    plan: dict[tuple[int, int], list[Bar]] = {
        (a, b): [] for b in range(1, len(names)) for a in (0, b - 1)
    }
    for bar in bars:
        a, b = bar.sides(names)
        if not bar.on_delta and (a, b) not in plan:
            a, b = 0, max(b, 1)
        plan.setdefault((a, b), []).append(bar)
    return plan


def _describe(study: Study, position: int, training: TrainingPrompts | None) -> Side:
    side = study.sides[position]
    info, steps = side.info, side.table["step"]
    return Side(
        name=side.name,
        format=info.format,
        rollouts=side.table.height,
        prompts=side.table["prompt_id"].n_unique(),
        first_step=steps[0] if info.has_steps else None,
        last_step=steps[-1] if info.has_steps else None,
        content_hash=side.content_hash,
        skipped_rows=info.skipped_rows,
        skipped_files=info.skipped_files,
        skips=info.skips,
        unread_share=info.unread_share,
        levels=side_levels(side, position, list(study.columns.values()), study.config),
        train_overlap=training.overlap(side) if training else None,
    )


def _notes(study: Study, comparisons: Sequence[Comparison]) -> list[str]:
    """What was assumed in reading each side, once if it holds for all."""
    notes = shared_notes([(side.name, side.info.notes) for side in study.sides], ", ".join)
    if ids := [name for name in identifiers(study.sides) if name not in study.columns]:
        notes.append(f"Left out of the metrics as identifiers: {', '.join(ids)}.")
    for pair in comparisons:
        if pair.identical or not pair.judged:
            notes.append(f"{pair.b} against {pair.a}: {pair.summary}")
    return notes
