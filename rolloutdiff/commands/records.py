"""A result in the forms that a store keeps: JSON, and flat tables.

A table's columns are the JSON keys, with a nested key joined by an underscore (`reward_verdict`)
and an interval split into `_low` and `_high`. A table without rows still has its columns.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from functools import cache
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Literal, Union, get_args, get_origin, get_type_hints

import msgspec
import polars as pl

from rolloutdiff.schema import Citation, Curve

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import EarlyWarning, Event, Standing

_TYPES: dict[Any, pl.DataType] = {
    str: pl.String(),
    int: pl.Int64(),
    float: pl.Float64(),
    bool: pl.Boolean(),
    list[str]: pl.List(pl.String),
}
_Path = tuple[str | int, ...]


def plain(value: Any) -> Any:
    """NumPy's scalars and arrays, which statistics leave behind."""
    if hasattr(value, "tolist"):
        return value.tolist()
    raise NotImplementedError(f"Cannot write a {type(value).__name__} as JSON.")


def to_json_line(result: object) -> str:
    """Field names are the keys, and unknown values are null, never NaN."""
    return msgspec.json.encode(result, enc_hook=plain).decode()


def to_json(result: object) -> str:
    return msgspec.json.format(to_json_line(result), indent=2) + "\n"


def event_frames(events: Sequence[Event], set_aside: Sequence[Event]) -> dict[str, pl.DataFrame]:
    from rolloutdiff.analysis.results import Event, Member  # late: `sql` needs only the JSON

    return {
        "events": behaviour_frame(Event, events),
        "set_aside": behaviour_frame(Event, set_aside),
        "event_features": _children(events, "features", Member).rename({"name": "feature"}),
        "citations": _children(events, "citations", Citation),
    }


def behaviour_frame(kind: type, items: Sequence[Event | EarlyWarning | Standing]) -> pl.DataFrame:
    leads = [item.features[0].name for item in items]
    payers = [[part.name for part in item.reward.components if part.pays] for item in items]
    return record_frame(kind, items).with_columns(
        lead_feature=pl.Series(leads, dtype=pl.String),
        paid_by=pl.Series(payers, dtype=pl.List(pl.String)),
    )


def _children(events: Sequence[Event], field: str, kind: type) -> pl.DataFrame:
    pairs = [(event.id, child) for event in events for child in getattr(event, field)]
    table = record_frame(kind, [child for _, child in pairs])
    return prefixed(table, event_id=[event_id for event_id, _ in pairs])


def prefixed(table: pl.DataFrame, **columns: list[str]) -> pl.DataFrame:
    first = [pl.Series(name, values, pl.String) for name, values in columns.items()]
    return pl.DataFrame([*first, *table.iter_columns()])


def record_frame(kind: type, records: Sequence[Any]) -> pl.DataFrame:
    return pl.DataFrame(
        [
            pl.Series(name, [_follow(record, path) for record in records], dtype, strict=False)
            for name, path, dtype in _columns(kind)
        ]
    )


def _follow(value: Any, path: _Path) -> Any:
    for key in path:
        if value is None:
            break
        value = value[key] if isinstance(key, int) else getattr(value, key)
    return value


@cache
def _columns(kind: type) -> list[tuple[str, _Path, pl.DataType]]:
    return [
        column
        for name, hint in get_type_hints(kind).items()
        for column in _field_columns(name, hint)
    ]


def _field_columns(name: str, hint: Any) -> Iterator[tuple[str, _Path, pl.DataType]]:
    """The columns that one field gives. Curves and lists of records give none."""
    if get_origin(hint) in (Union, UnionType):
        hint = next(option for option in get_args(hint) if option is not NoneType)
    if get_origin(hint) is Literal:
        hint = str
    if hint in _TYPES:
        yield name, (name,), _TYPES[hint]
    elif hint == tuple[float, float]:
        yield f"{name}_low", (name, 0), pl.Float64()
        yield f"{name}_high", (name, 1), pl.Float64()
    elif isinstance(hint, type) and dataclasses.is_dataclass(hint) and hint is not Curve:
        for inner, path, dtype in _columns(hint):
            yield f"{name}_{inner}", (name, *path), dtype
