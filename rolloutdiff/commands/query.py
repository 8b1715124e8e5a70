"""SQL over a store, with the answer as a frame."""

from __future__ import annotations

import duckdb
import polars as pl

from rolloutdiff.commands.dumps import Opened
from rolloutdiff.errors import UsageError
from rolloutdiff.schema import SKIPPED
from rolloutdiff.store.folder import log
from rolloutdiff.store.quoting import quote_name
from rolloutdiff.store.views import OURS, ArrowStream, add_prompts

_VIEWS = """
select table_name as view, column_name as "column", lower(data_type) as type
from information_schema.columns where table_schema = 'main'
order by list_position(['rollouts', 'prompts', 'segments', 'features', 'series', 'events',
    'event_features', 'citations'], table_name),
    table_name, ordinal_position
"""
#: DuckDB's types that polars lacks or misreads, and that are therefore given as text.
_AS_TEXT = ("INTERVAL", "UUID", "BIT", "BIGNUM", "UNION", "VARIANT", "TIME ZONE", "BLOB")


def connect(opened: Opened, with_metrics: bool = True) -> duckdb.DuckDBPyConnection:
    """An in-memory DuckDB with every view."""

    def prompts() -> pl.DataFrame:
        from rolloutdiff.commands.prompts import prompts_view  # late: it loads the analysis

        return prompts_view(opened)

    metrics = opened.metrics() if with_metrics else None
    connection = opened.store.connect(opened.options.selection, metrics)
    add_prompts(connection, prompts)
    return connection


def run_query(opened: Opened, query: str) -> pl.DataFrame:
    """The rows of the last statement. It has no columns if that is not a query."""
    if not query.strip():
        raise UsageError("The query is empty. Give it as an argument, or on standard input.")
    for note in opened.store.info.notes:
        if note.startswith(SKIPPED):
            log.warning("%s", note)
    # Finding and reading the metrics can take longer than all the rest.
    return _answer(connect(opened, with_metrics="metrics" in query.lower()), query)


def list_views(opened: Opened) -> pl.DataFrame:
    """`view`, `column` and `type`. A view with nothing to show yet has one row of nulls."""
    connection = connect(opened)
    available = pl.col("column") != "unavailable"
    return _answer(connection, _VIEWS).with_columns(
        pl.when(available).then(pl.col("column", "type"))
    )


def _answer(connection: duckdb.DuckDBPyConnection, query: str) -> pl.DataFrame:
    try:
        relation = connection.sql(query)
        if relation is None:
            return pl.DataFrame()
        names = _distinct(relation.columns)
        columns = [
            f"#{position}{_cast(str(kind))} as {quote_name(name)}"
            for position, (name, kind) in enumerate(zip(names, relation.types, strict=True), 1)
        ]
        table = relation.project(", ".join(columns)).materialize()
        return pl.DataFrame(ArrowStream(table)).with_columns(pl.col(pl.Decimal).cast(pl.Float64))
    except (duckdb.Error, pl.exceptions.ComputeError) as error:
        raise explain_sql_error(error) from error
    finally:
        connection.close()


def explain_sql_error(error: Exception) -> UsageError:
    """What a view had to say, or else DuckDB's own message and where to look."""
    message = str(error).strip()
    _, marker, ours = message.partition(OURS)
    if marker:
        return UsageError(ours.partition("\n")[0])
    return UsageError(f"{message}\nTo list the views and their columns: rolloutdiff sql DUMP")


def _cast(kind: str) -> str:
    if kind in ("HUGEINT", "UHUGEINT"):  # what sum() gives for whole numbers
        return "::bigint"
    return "::varchar" if any(name in kind for name in _AS_TEXT) else ""


def _distinct(names: list[str]) -> list[str]:
    """A join can give two columns one name, which a frame cannot hold."""
    chosen: list[str] = []
    for name in names:
        while name in chosen:
            name += "_"
        chosen.append(name)
    return chosen
