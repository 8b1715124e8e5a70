"""From a metrics file's records to the long table."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import polars as pl

from rolloutdiff.errors import DumpError
from rolloutdiff.readers.lookalikes import is_lesser, looks_like, words
from rolloutdiff.readers.metrics import sources
from rolloutdiff.readers.paths import split_name
from rolloutdiff.readers.plan import Log, Record
from rolloutdiff.readers.values import clean_text, plain_name, to_number, to_step

SCHEMA = {"step": pl.Int64, "name": pl.String, "value": pl.Float64}
#: The trainer's own step comes first: W&B's counts every call of its logger.
_STEPS = (
    sources.STEP,
    "(train|trainer|training)/global_step",
    "global_steps?",
    "(train[/_]|training[/_])?steps?",
    "iter(ation)?|update",
    "_step",
)
_NAME_COLUMNS = ("name", "metric", "metric_name", "tag", "key")
#: Columns that say what kind of row it is, where evaluations share a file with training.
_KIND_COLUMNS = ("type", "kind", "event", "split", "phase", "mode", "stage", "record_type")
_NOT_FINITE = re.compile(r"(?:np\.\w+\(|tensor\()?([-+]?(?:nan|inf|infinity))\b.*", re.IGNORECASE)
_DOTTED = re.compile(r"[1-9]\d{0,2}\.(?!000)\d{3}")
ACCEPTED = (
    "Give a trainer_state.json, a verl log, TensorBoard events, or a JSONL or CSV file with a "
    "step column and a column for each metric."
)


def long_table(records: Iterable[Record], file: str, skips: Log) -> pl.DataFrame:
    rows = list(records)
    columns = _one_run(dict.fromkeys(name for row in rows for name in row), file)
    plain = {plain_name(name): column for column, name in columns.items()}
    steps = [next((c for p, c in plain.items() if re.fullmatch(s, p)), None) for s in _STEPS]
    alike = sorted(
        (c for p, c in plain.items() if looks_like("step", p)), key=partial(is_lesser, "step")
    )
    alike.sort(key=lambda column: -sum(row.get(column) not in (None, "") for row in rows))
    step_column = next(filter(None, [*steps[:-1], *alike, steps[-1]]), None)
    if step_column is None:
        if not rows:
            return pl.DataFrame(schema=SCHEMA)
        some = ", ".join(name[:40] for name in list(columns.values())[:6])
        raise DumpError(f"{file} has no step column (it has {some}). {ACCEPTED}")
    label = next((plain[name] for name in _NAME_COLUMNS if name in plain), None)
    kinds = [plain[name] for name in _KIND_COLUMNS if name in plain]
    if "value" in plain:
        # One value a row. A download from TensorBoard has its name only in the file's.
        own = re.split(r"-tag-|/", file.rsplit(".", 1)[0])[-1]
        rows = [
            {column: r.get(column) for column in (step_column, *kinds)}
            | {str(r.get(label or "", own)): r.get(plain["value"])}
            for r in rows
        ]
        columns = {name: name for row in rows for name in row}
    counters = {*steps, *alike}
    wanted = {c: clean_text(n) for c, n in columns.items() if c not in counters and n[:1] != "_"}
    inner = next((c for c in alike if is_lesser("step", c) and c != step_column), None)
    table = _melt(rows, step_column, wanted, skips)
    held_out = pl.Series([_is_evaluation(row, kinds) for row in rows], dtype=pl.Boolean)
    unmarked = ~pl.col("name").str.contains(r"^(eval|val|validation|test)[/_-]")
    prefix = pl.when(held_out.gather(table["row"]) & unmarked).then(pl.lit("eval/"))
    table = table.with_columns(name=prefix.otherwise(pl.lit("")) + pl.col("name"))
    if inner is None:
        return table.drop("row")
    updates = pl.Series("update", [str(row.get(inner)) for row in rows]).gather(table["row"])
    latest = table.with_columns(updates).unique(
        ["step", "name", "update"], keep="last", maintain_order=True
    )
    return latest.group_by("step", "name", maintain_order=True).agg(pl.mean("value"))


def _is_evaluation(row: Record, kinds: list[str]) -> bool:
    return any(split_name(word) == "eval" for kind in kinds for word in words(str(row.get(kind))))


def _one_run(columns: dict[str, None], file: str) -> dict[str, str]:
    """Column -> name. W&B heads a column `<run> - <name>`, and adds `__MIN` and `__MAX` twins."""
    kept = [column for column in columns if not column.endswith(("__MIN", "__MAX"))]
    runs = sorted({column.rpartition(" - ")[0] for column in kept} - {""})
    if len(runs) > 1:
        raise DumpError(
            f"{file} holds {len(runs)} runs ({', '.join(runs[:3])}). Export one run alone."
        )
    return {column: column.rpartition(" - ")[2].strip() for column in kept}


def _melt(rows: list[Record], step_column: str, wanted: dict[str, str], skips: Log) -> pl.DataFrame:
    """The long table, with the position of each value's record in `row`."""
    origins: list[int] = []
    steps: list[int] = []
    logged: list[str] = []
    values: list[float] = []
    texts: list[tuple[str, int, str]] = []
    for origin, step in enumerate(_steps([row.get(step_column) for row in rows], skips)):
        for column, cell in rows[origin].items():
            if step is None or column not in wanted:
                continue
            try:
                value = _number(cell)
            except ValueError:
                texts.append((wanted[column], step, str(cell)[:40]))
                continue
            if value is not None:
                origins.append(origin)
                steps.append(step)
                logged.append(wanted[column])
                values.append(value)
    numeric = set(logged)
    for name, step, text in texts:
        if name in numeric:
            skips.skip(0, f"{name} at step {step} is {text!r}, which is not a number")
    return pl.DataFrame(
        [steps, logged, values, origins], schema=SCHEMA | {"row": pl.Int64}, orient="col"
    )


def _steps(cells: list[Any], skips: Log) -> Iterator[int | None]:
    # `2.000` alone is two, but beside `1.500` it is two thousand.
    dotted = any(isinstance(cell, str) and _DOTTED.fullmatch(cell) for cell in cells)
    for cell in cells:
        try:
            yield to_step(cell.replace(".", "") if dotted and isinstance(cell, str) else cell)
        except ValueError:
            skips.skip(0, f"the step {str(cell)[:40]!r} is not a whole number")
            yield None


def _number(cell: Any) -> float | None:
    if isinstance(cell, float):
        return cell
    if isinstance(cell, str) and (found := _NOT_FINITE.fullmatch(cell.strip())):
        return float(found[1])
    return to_number(cell)
