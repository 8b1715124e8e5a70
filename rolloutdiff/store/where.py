"""`--where`: an SQL condition on the `rollouts` view, in our names or the dump's own."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

import duckdb
import polars as pl

from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.store import views
from rolloutdiff.store.columns import own_names
from rolloutdiff.store.folder import Folder
from rolloutdiff.store.manifest import Manifest
from rolloutdiff.store.quoting import quote_name, quote_text

EXAMPLE = "\"reward > 0 and prompt like '%sort%'\""
_IDS = ("problem_id", "group_key")
_READS_FEATURES = re.compile("features|series", re.IGNORECASE)
#: Quoted text, or else a no-break space, as a condition has if it was pasted from a page.
_SPACE = re.compile(r"""('[^']*'|"[^"]*")|\xa0""")
_UNKNOWN_COLUMN = re.compile(r'Referenced (?:column|table) "(.*?)" not found')


def condition_values(
    folder: Folder,
    manifest: Manifest,
    where: str,
    late_features: Callable[[], pl.DataFrame],
    source: str,
) -> pl.DataFrame:
    """Each `rollout_id`, and whether the condition `holds`, if that is known.

    `source` is what messages call the condition.
    """
    late = late_features() if _READS_FEATURES.search(where) else None  # they may need a fit
    with views.connect(folder, manifest, late) as connection:
        names = own_names(connection.sql("from rollouts").columns, manifest.aliases)
        try:
            condition = duckdb.SQLExpression(_SPACE.sub(lambda found: found[1] or " ", where))
            select_list = _select_list(names, _numeric_ids(connection))
            named = connection.sql(f"select {select_list} from rollouts")
            holds = condition.cast(duckdb.sqltype("boolean")).alias("holds")
            named.set_alias("rollouts").select("rollout_id", holds).create("matching")
        except duckdb.Error as error:
            raise _explain(error, where, names, source) from error
        return pl.DataFrame(views.ArrowStream(connection.sql("from matching")))


def _numeric_ids(connection: duckdb.DuckDBPyConnection) -> set[str]:
    """We keep ids as text, but `task_id < 10` must work if the dump wrote numbers."""
    checks = (f"bool_and(regexp_full_match({name}, '0|-?[1-9][0-9]{{0,17}}'))" for name in _IDS)
    (numeric,) = connection.sql(f"select {', '.join(checks)} from store.selected").fetchall()
    return {name for name, is_numeric in zip(_IDS, numeric, strict=True) if is_numeric}


def _select_list(names: Mapping[str, str], numeric: set[str]) -> str:
    """Every name as a column. Dotted ones are structs too, so `info.env` needs no quotes."""
    columns: dict[str, str] = {}
    for name, column in names.items():
        if name and name.lower() not in columns:  # SQL ignores case
            columns[name.lower()] = quote_name(column) + "::bigint" * (column in numeric)
    for name, value in _nest(
        {name: value for name, value in columns.items() if "." in name}
    ).items():
        columns.setdefault(name, value)
    return ", ".join(f"{value} as {quote_name(name)}" for name, value in columns.items())


def _nest(paths: Mapping[str, str]) -> dict[str, str]:
    """Dotted path -> SQL, as first part -> SQL."""
    fields = {path: value for path, value in paths.items() if path and "." not in path}
    branches: dict[str, dict[str, str]] = {}
    for path, value in paths.items():
        head, _, rest = path.partition(".")
        if head and rest and head not in fields:
            branches.setdefault(head, {})[rest] = value
    for head, branch in branches.items():
        if inner := _nest(branch):
            pairs = (f"{quote_text(name)}: {value}" for name, value in inner.items())
            fields[head] = "{" + ", ".join(pairs) + "}"
    return fields


def _explain(error: duckdb.Error, where: str, names: Mapping[str, str], source: str) -> UsageError:
    if unknown := _UNKNOWN_COLUMN.search(str(error)):
        name = unknown[1]
        if re.search(rf"(=|<>|\(|,|like)\s*\"?{re.escape(name)}", where, re.IGNORECASE):
            return UsageError(
                f"{source}: the dump has no column {name!r}. If it is a value, put it in single "
                f"quotes: '{name}'. If it is a column: {suggest(name, names)}"
            )
        return UsageError(f"{source}: the dump has no column {name!r}. {suggest(name, names)}")
    cause = str(error).partition("\n")[0].rstrip(".")
    return UsageError(
        f"{source} {where!r} cannot be used. {cause}. Give one condition, as in {source} {EXAMPLE}."
    )
