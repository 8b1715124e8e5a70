"""The public functions. Their keyword arguments are the command line's flags.

A dump is a path, a glob, a URL, a store, or a DataFrame (polars, or anything that Arrow carries).
Wrong usage and unusable input raise `RolloutdiffError`.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, Unpack

import polars as pl

from rolloutdiff.commands import dumps
from rolloutdiff.commands.options import READING, Options, typed, typed_by_side
from rolloutdiff.commands.reproduce import command_words
from rolloutdiff.commands.saving import Inputs
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.report.interactive import (
    CompareReport,
    DoctorReport,
    RegradeReport,
    RunsReport,
    ScanReport,
)
from rolloutdiff.store.folder import log

if TYPE_CHECKING:
    import duckdb

    from rolloutdiff.store import Store


PathLike: TypeAlias = str | os.PathLike[str]
Dump: TypeAlias = PathLike | pl.DataFrame | pl.LazyFrame
#: A TOML file, `NAME=REGEX`, or by name a pattern, a function or the keys of a table.
Track: TypeAlias = PathLike | Mapping[str, Any]


class DumpOptions(TypedDict, total=False):
    """Reading, selecting and running. `None` means that an option is not given."""

    format: str | Sequence[str] | None
    map: Mapping[str, str] | Sequence[str] | None
    reward_weights: str | Sequence[float] | Sequence[str] | Mapping[str, float] | None
    group_size: int | Sequence[str] | None
    split: str | Sequence[str] | None
    join: Dump | Sequence[str] | None
    on: str | Sequence[str] | None
    metrics: Dump | None
    tool_call: str | None
    steps: str | tuple[int | None, int | None] | None
    where: str | None
    store: PathLike | None
    workers: int | None
    engine: Literal["local", "ray"] | None
    ray_address: str | None
    #: Called with (done, total) while a dump is read.
    progress: dumps.Progress | None


class DoctorOptions(DumpOptions, total=False):
    truth: str | None
    proxy: str | None
    guard: str | Sequence[str] | None
    env: str | None
    embedding_model: PathLike | None
    config: PathLike | None


class TrackedOptions(DoctorOptions, total=False):
    track: Track | Sequence[Track] | None
    time_limit: float | None
    summarize_url: str | None
    summarize_model: str | None


class SummarizedOptions(TrackedOptions, total=False):
    summarize: bool


class ScanOptions(SummarizedOptions, total=False):
    rule: Literal["default", "classic"] | None


class CompareOptions(SummarizedOptions, total=False):
    criteria: PathLike | None
    train: Dump | None


def scan(dump: Dump, **options: Unpack[ScanOptions]) -> ScanReport:
    """What the policy started or stopped doing, when, and whether the reward paid for it.

    >>> report = rolloutdiff.scan("runs/grpo", truth="correct")
    >>> report.events[0].title, report.frame("events"), report.plot(1)

    The scan is recorded in the dump's store, for `connect`, `sql` and `show`.
    """
    from rolloutdiff.commands.scan import scan_opened

    given, progress = _check(options, ScanOptions)
    opened = dumps.open_dump(dumps.as_dump(dump), Options.parse(given), progress)
    command = command_words("scan", [dump], [opened.options.given])
    report = ScanReport(scan_opened(opened).result, _names([dump]), opened, command)
    report.reads = Inputs([dump], [opened.options.given])
    return report


def compare(
    *sides: Dump,
    by: str | None = None,
    values: Sequence[object] = (),
    **options: Unpack[CompareOptions],
) -> CompareReport:
    """What changed between two or more sides, and whether a gain is real.

    >>> rolloutdiff.compare("base.jsonl", "runs/grpo@80:100", truth="correct")
    >>> rolloutdiff.compare("trials.jsonl", by="trial", values=[[0, 1], [2, 3]])

    A reading option is for one side if its value starts with that side's position, as in
    `map={"2:completion": "text"}`.
    """
    from rolloutdiff.commands.compare import compare_dumps

    given, progress = _check(options, CompareOptions)
    train = given.pop("train", None)
    shared = Options.parse({name: value for name, value in given.items() if name not in READING})
    each = [Options.of(side) for side in typed_by_side(given, len(sides))]
    if any(side.metrics for side in each):
        log.warning("A comparison judges rollouts alone, so --metrics is not used.")
    stores: list[Store] = []
    result = compare_dumps(
        [dumps.as_dump(side) for side in sides],
        shared,
        [side.reading for side in each],
        by=by,
        values=[_typed_value(value) for value in values],
        train=None if train is None else dumps.as_dump(train),
        progress=progress,
        on_open=stores.append,
    )
    cut = None if by is None else [by, *map(_typed_value, values)]
    command = command_words("compare", sides, [side.given for side in each], by=cut, train=train)
    report = CompareReport(result, _names(sides), stores, command)
    report.reads = Inputs([*sides, train], [side.given for side in each])
    return report


def runs(*runs: Dump, by: str | None = None, **options: Unpack[TrackedOptions]) -> RunsReport:
    """Behaviours by run, for seeds and ablations. A folder of runs works too.

    >>> report = rolloutdiff.runs("sweep", by="kl_coef")
    >>> report.behaviours[0].runs, report.frame(), report.plot(1)

    `by` names a setting of the config files beside the runs. Each run's scan is recorded.
    """
    from rolloutdiff.commands.runs import compare_runs

    given, progress = _check(options, TrackedOptions)
    each = [Options.of(side) for side in typed_by_side(given, len(runs))]
    found = compare_runs([dumps.as_dump(run) for run in runs], each, by, progress)
    command = command_words("runs", runs, [side.given for side in each], by=by)
    report = RunsReport(found, _names(runs), command)
    report.reads = Inputs([*runs, *found.dumps], [side.given for side in each])
    return report


def regrade(
    dump: Dump,
    *,
    grader: str | Callable[..., Any] | None = None,
    column: str | None = None,
    **options: Unpack[TrackedOptions],
) -> RegradeReport:
    """What a new reward would have paid for, on the rollouts of a run. The dump is untouched.

    >>> rolloutdiff.regrade("runs/grpo", grader=tone_judge).events[0].now
    >>> rolloutdiff.regrade("runs/grpo", reward_weights={"tests": 1, "judge": 0.2})

    `grader` is a TRL reward function, or `FILE.py:FUNCTION`. `reward_weights` are the new ones.
    """
    from rolloutdiff.commands.regrade import Repair, regrade_dump

    given, progress = _check(options, TrackedOptions)
    parsed, everything = Options.parse(given | {"reward_weights": None}), typed(given)
    repair = Repair.of(grader, column, everything.get("reward_weights"), parsed.time_limit)
    opened = dumps.open_dump(dumps.as_dump(dump), parsed, progress)
    command = command_words("regrade", [dump], [everything], grader=grader, column=column)
    result = regrade_dump(opened, repair, progress)
    report = RegradeReport(result, _names([dump]), [opened.store], command)
    report.reads = Inputs([dump], [everything], grader)
    return report


def doctor(dump: Dump, **options: Unpack[DoctorOptions]) -> DoctorReport:
    """The known failure signatures of a run. `dump` may be a trainer's metrics file alone.

    >>> rolloutdiff.doctor("runs/grpo").frame("findings")
    """
    from rolloutdiff.commands.doctor import diagnose_dump

    given, progress = _check(options, DoctorOptions)
    stores: list[Store] = []
    parsed = Options.parse(given)
    result = diagnose_dump(dumps.as_dump(dump), parsed, progress, stores.append)
    command = command_words("doctor", [dump], [parsed.given])
    report = DoctorReport(result, _names([dump]), stores, command)
    report.reads = Inputs([dump], [parsed.given])
    return report


def connect(
    dump: Dump, *, ignore_last_scan: bool = False, **options: Unpack[DumpOptions]
) -> duckdb.DuckDBPyConnection:
    """A DuckDB connection with the views `rollouts`, `features`, `series` and the others.

    >>> rolloutdiff.connect("runs/grpo").sql("select step, avg(reward) from rollouts group by 1")

    Like `rolloutdiff sql`, it reads the dump as its last scan did, and has all of its rollouts.
    """
    given, progress = _check(options, DumpOptions)
    reuse = not ignore_last_scan
    return dumps.reopen(dumps.as_dump(dump), given, reuse, progress, every_row=True).connect()


def _check(options: Mapping[str, Any], kind: Any) -> tuple[dict[str, Any], dumps.Progress | None]:
    for name in options.keys() - kind.__optional_keys__:
        raise UsageError(f"Unknown option {name!r}. {suggest(name, kind.__optional_keys__)}")
    given = dict(options)
    for name in ("join", "metrics"):
        table = given.get(name)
        if isinstance(table, pl.LazyFrame) or hasattr(table, "__arrow_c_stream__"):
            given[name] = dumps.as_file(table)
    return given, given.pop("progress", None)


def _names(sides: Sequence[object]) -> list[str]:
    return [os.fspath(side) for side in sides if isinstance(side, str | os.PathLike)]


def _typed_value(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple | range) else str(value)
