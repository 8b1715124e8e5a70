"""The DuckDB views over a store. What they are built from is in the schema `store`."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import compress
from typing import Any

import duckdb
import polars as pl

from rolloutdiff.features.constructs import Constructs
from rolloutdiff.readers.limits import META_CHARACTERS
from rolloutdiff.schema import META_PREFIX, WHOLE
from rolloutdiff.store import scans
from rolloutdiff.store.columns import cut_by_earlier_release
from rolloutdiff.store.folder import File, Folder, RemoteFolder, log
from rolloutdiff.store.manifest import ADDRESS, Manifest
from rolloutdiff.store.quoting import quote_name, quote_text

#: Starts the text of an error that one of our views raises on purpose.
OURS = "rolloutdiff: "
SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
LEADING = (
    "rollout_id step group_id prompt_id prompt completion reward advantage source_file source_row"
)

_FEATURES = pl.Schema(
    {
        "shard": pl.String(),
        "feature": pl.String(),
        "rollouts": pl.UInt32(),
        "shard_rows": pl.List(pl.UInt32),
    }
)

#: The columns of `prompts`, whose rows are worked out in `commands/prompts.py`.
PROMPTS = pl.Schema(
    {
        **dict.fromkeys(("prompt_id", "dump_id", "question", "environment"), pl.String()),
        **dict.fromkeys(("rollouts", "groups", "first_step", "last_step"), pl.Int64()),
        **dict.fromkeys(("reward", "reward_early", "reward_late", "tied", "solved"), pl.Float64()),
        **dict.fromkeys(("never_solved", "always_solved"), pl.Boolean()),
        "solved_by": pl.String(),
        **dict.fromkeys(("behaviours", "behaviour_ids"), pl.List(pl.String)),
        "behaviour_shares": pl.List(pl.Float64),
        "source_file": pl.String(),
        "source_row": pl.Int64(),
        "prompt": pl.String(),
    }
)

SEGMENTS = """
select rollout_id, segment.kind, segment.by_policy, segment.start, segment.end
from (select shard, shard_row, unnest(segments) as segment from store.measures)
join store.selected using (shard, shard_row)
"""

FEATURES = """
select rollout_id, step, feature from store.holding join store.selected using (shard, shard_row)
"""

# `feature` is a key of every grouping and window, so any filter on it reaches the files. Each step
# that has it, and one mark before the first step, then emits the zeros that follow it. Shares
# are summed as integers, which gives the same last digit whatever order threads take them in.
SERIES = """
with sizes as materialized (
    select step, group_id, count(*)::int as size, (row_number() over ())::int as number
    from store.selected group by step, group_id
), steps as materialized (
    select step, count(*) as groups, sum(size)::bigint as rollouts,
        (row_number() over (order by step))::int as place
    from sizes group by step
), members as (
    select shard, shard_row, place, number, size
    from store.selected join sizes using (step, group_id) join steps using (step)
), shares as (
    select feature, place, count(*) as carriers, count(*) / size as share
    from store.holding join members using (shard, shard_row) group by feature, place, number, size
), sums as (
    select feature, place, sum(round(share * 2 ^ 52)::bigint) / 2 ^ 52 as total,
        sum(round(share * share * 2 ^ 52)::bigint) / 2 ^ 52 as squares,
        sum(carriers)::bigint as carriers
    from shares group by feature, place
    union all
    select distinct feature, 0, 0, 0, 0 from store.features
), spans as (
    select *, lead(place) over (partition by feature order by place) as next from sums
), filled as (
    select feature, total, squares, carriers, place as origin,
        unnest(range(place, coalesce(next, (select count(*) + 1 from steps)))) as place
    from spans
), points as (
    select feature, step, groups, rollouts,
        if(place = origin, total, 0) / groups as prevalence,
        if(place = origin, squares, 0) as squares,
        if(place = origin, carriers, 0) as carriers,
        (prevalence * rollouts + 0.5) / (rollouts + 1) as smoothed
    from filled join steps using (place)
)
"""
# Of a tracked behaviour, only the rollouts of which it is known count.
TRACKED_SERIES = """
with shares as (
    select feature, step, count(*) as size, count_if(holds) as carriers, carriers / size as share
    from store.tracked join store.selected using (rollout_id) group by feature, step, group_id
), points as (
    select feature, step, count(*) as groups, sum(size)::bigint as rollouts,
        sum(round(share * 2 ^ 52)::bigint) / 2 ^ 52 / groups as prevalence,
        sum(round(share * share * 2 ^ 52)::bigint) / 2 ^ 52 as squares,
        sum(carriers)::bigint as carriers,
        (prevalence * rollouts + 0.5) / (rollouts + 1) as smoothed
    from shares group by feature, step
)
"""
WITH_ERRORS = """
select feature, step, prevalence,
    sqrt(greatest(
        (squares - groups * prevalence * prevalence) / nullif(groups - 1, 0),
        smoothed * (1 - smoothed) * groups / rollouts
    ) / groups) as se,
    groups, rollouts, carriers
from points
"""


@dataclass(frozen=True)
class ArrowStream:
    """Passes a table between polars and DuckDB without importing pyarrow, which is slow."""

    source: Any

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.source.__arrow_c_stream__(requested_schema)


@dataclass
class _Deferred:
    """A table that is asked for anew by each query."""

    make: Callable[[], pl.DataFrame]

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.make().__arrow_c_stream__(requested_schema)


def connect(
    folder: Folder,
    manifest: Manifest,
    late_features: pl.DataFrame | None,
    selected: pl.DataFrame | None = None,
) -> duckdb.DuckDBPyConnection:
    """`rollouts`, `segments`, `features` and `series`, over `selected` or over every rollout."""
    private = tempfile.mkdtemp(prefix="rolloutdiff-")
    connection = duckdb.connect(
        config=SETTINGS | {"temp_directory": os.path.join(private, "spill")}
    )
    weakref.finalize(connection, shutil.rmtree, private, ignore_errors=True)
    if isinstance(folder, RemoteFolder):
        connection.register_filesystem(folder.filesystem)
    with suppress(duckdb.InvalidInputException):  # in a notebook without widgets, it is off anyway
        connection.execute("set enable_progress_bar = false")
    connection.execute("create schema store")
    shards = manifest.shards
    if selected is None:
        connection.execute(f"create view store.selected as {_files(folder, [manifest.index])}")
    else:
        _create_table(connection, "store.selected", selected)
    late = _FEATURES.to_frame() if late_features is None else late_features
    _create_table(connection, "store.late_features", late)
    features = [file for shard in shards for file in shard.feature_files]
    constructs = Constructs(manifest.settings).key
    definitions = {
        "store.text": _files(folder, (shard.text for shard in shards)),
        "store.features": "from store.late_features"
        + (f" union all {_files(folder, features)}" if features else ""),
        "store.measures": _files(folder, (shard.outputs[constructs].columns for shard in shards)),
        "store.holding": "select shard, feature, unnest(shard_rows) as shard_row "
        "from store.features",
        "segments": SEGMENTS,
        "features": FEATURES,
        "series": SERIES + WITH_ERRORS,
    }
    for name, query in definitions.items():
        connection.execute(f"create view {name} as {query}")
    connection.execute(f"create view rollouts as {_rollouts(connection, manifest)}")
    return connection


def add_results(
    connection: duckdb.DuckDBPyConnection,
    folder: Folder,
    manifest: Manifest,
    metrics: pl.DataFrame | None,
) -> None:
    """The last scan's tables and the metrics. Where there are none, reading them is an error."""
    record = scans.read_record(folder)
    for name in scans.TABLES:
        if record is None:
            problem = "there has been no scan of this dump yet"
        elif not record.describes(manifest):
            problem = "the dump or its options have changed since"
        elif content := scans.read_file(folder, record.tables[name]):
            _create_view(connection, name, pl.read_parquet(content))
            continue
        else:
            problem = "its file is damaged"
        message = (
            f"`{name}` holds the last scan's results, and {problem}. Run: rolloutdiff scan DUMP"
        )
        _create_failing_view(connection, name, message)
    if (known := scans.read_known(folder, manifest)).height:
        _create_table(connection, "store.tracked", known)
        connection.execute(
            f"create or replace view series as from ({SERIES}{WITH_ERRORS}) "
            f"where feature not like 'track:%' union all from ({TRACKED_SERIES}{WITH_ERRORS})"
        )
    if metrics is None:
        message = "No trainer metrics were found with this dump. Name them with --metrics FILE."
        _create_failing_view(connection, "metrics", message)
    else:
        _create_view(connection, "metrics", metrics)


def add_prompts(connection: duckdb.DuckDBPyConnection, make: Callable[[], pl.DataFrame]) -> None:
    """The view `prompts`. Its rows are made when a query first reads it, as most never do."""
    table = _Deferred(PROMPTS.to_frame)
    connection.from_arrow(table).create_view("prompts")
    table.make = cache(make)


def _files(folder: Folder, files: Iterable[File | None]) -> str:
    paths = [folder.path(file.name) for file in files if file]
    literal = [path.replace("[", "[[]").replace("*", "[*]").replace("?", "[?]") for path in paths]
    listed = ", ".join(map(quote_text, literal))
    return f"from read_parquet([{listed}], hive_partitioning = false)"


def _rollouts(connection: duckdb.DuckDBPyConnection, manifest: Manifest) -> str:
    """Cells that the index has cut are taken from beside the text."""
    selected = connection.sql("from store.selected")
    names = [name for name in (*LEADING.split(), *selected.columns) if name not in ADDRESS]
    values = {name: quote_name(name) for name in names}
    joined = manifest.joined.columns if manifest.joined else []
    is_cut = {
        name: f"length({quote_name(name)}) = {META_CHARACTERS}"
        for name, kind in zip(selected.columns, selected.types, strict=True)
        if name.startswith(META_PREFIX) and str(kind) == "VARCHAR" and name not in joined
    }
    checks = ", ".join(["count(*)", *(f"bool_or({test})" for test in is_cut.values())])
    ((_, *found),) = selected.aggregate(checks).fetchall()
    cut = list(compress(is_cut, found))
    if cut and WHOLE not in connection.sql("from store.text").columns:
        log.warning("%s", cut_by_earlier_release(cut))
        cut = []
    for name in cut:
        pointer = quote_text("/" + name.replace("~", "~0").replace("/", "~1"))
        whole = f"coalesce({WHOLE} ->> {pointer}, {values[name]})"
        values[name] = f"if({is_cut[name]}, {whole}, {values[name]}) as {values[name]}"
    listed = ", ".join(values.values())
    return f"select {listed} from store.text join store.selected using (shard, shard_row)"


def _create_table(connection: duckdb.DuckDBPyConnection, name: str, frame: pl.DataFrame) -> None:
    frame = frame.with_columns(pl.col(pl.Null).cast(pl.String))
    connection.from_arrow(ArrowStream(frame)).create(name)


def _create_view(connection: duckdb.DuckDBPyConnection, name: str, frame: pl.DataFrame) -> None:
    _create_table(connection, f"store.{name}", frame)
    connection.execute(f"create view {name} as from store.{name}")


def _create_failing_view(connection: duckdb.DuckDBPyConnection, name: str, message: str) -> None:
    """It fails as a query is bound, so the message wins over "no such column" and `limit 0`."""
    connection.execute(
        f"set variable {name}_source = 'select null as unavailable';"
        f"create view {name} as from query("
        f"coalesce(getvariable('{name}_source'), error({quote_text(OURS + message)})));"
        f"reset variable {name}_source"
    )
