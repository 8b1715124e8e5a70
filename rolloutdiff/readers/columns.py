"""Typing the dump's other columns: first by their values, then once more over the whole run."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

import polars as pl

from rolloutdiff.readers.values import (
    BOOLEAN_WORDS,
    MISSING_WORDS,
    NOT_FINITE_TEXT,
    clean_text,
    number_or_none,
    plain_name,
    to_text,
)
from rolloutdiff.schema import META_PREFIX

#: Reference and extracted answers are text even when every one of them is a number.
ANSWER_NAMES = frozenset(
    {"gts", "gt", "answer", "answers", "solution", "target", "ground_truth", "reference", "gold"}
    | {"pred", "prediction", "gold_parsed", "answer_parsed", "extracted_answer", "gold_answer"}
    | {"expected", "expected_answer", "reference_answer", "final_answer", "predicted_answer"}
)
_NUMBER = r"^[-+−]?(\d+([.,]\d+)*[.,]?|[.,]\d+)(e[-+]?\d+)?%?$|^(np\.\w+|tensor)\(.*\)$"
_THOUSANDS = r"^-?([1-9]\d{0,2}(,\d{3})+|\d{1,3})$"


@lru_cache(maxsize=4096)
def is_answer(column: str) -> bool:
    return plain_name(column.removeprefix(META_PREFIX).rpartition(".")[2]) in ANSWER_NAMES


def text_series(name: str, texts: Sequence[str | None]) -> pl.Series:
    try:
        return pl.Series(name, texts, pl.String)
    except (UnicodeError, TypeError):
        return pl.Series(name, [text and clean_text(text) for text in texts], pl.String)


def build_series(name: str, values: list[Any]) -> pl.Series:
    """The narrowest of boolean, integer, float and text that holds every value."""
    name = clean_text(name)
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {bool}:
        return pl.Series(name, values, pl.Boolean)
    if kinds <= {bool, int, float, Decimal} and not is_answer(name):
        if not kinds <= {bool, int}:
            floats = [v if type(v) is float else number_or_none(v) for v in values]
            return pl.Series(name, floats, pl.Float64)
        if all(value is None or abs(value) < 2**63 for value in values):
            return pl.Series(name, [None if v is None else int(v) for v in values], pl.Int64)
    return text_series(name, values if kinds == {str} else [to_text(value) for value in values])


def without_not_finite(series: pl.Series) -> tuple[pl.Series, pl.Series | None]:
    """A column with nulls for NaN and infinity, and where they were if there were any.

    Text keeps such words until `coerce` knows whether the whole column is numbers.
    """
    if series.dtype == pl.String:
        marked = series.str.contains(f"^(?:{NOT_FINITE_TEXT})$")
        return series, marked if marked.any() else None
    if not series.dtype.is_float() or series.is_finite().all():
        return series, None
    marked = ~series.is_finite().fill_null(True)
    return series.set(marked, None), marked


def stack(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Frames whose columns come and go, or change type, as one. What is absent is null."""
    kinds: dict[str, set[pl.DataType]] = {}
    schemas = [frame.schema for frame in frames]
    for schema in schemas:
        for name, kind in schema.items():
            kinds.setdefault(name, set()).add(kind)
    as_text = {name for name, seen in kinds.items() if pl.String in seen and len(seen) > 1}
    aligned = [
        frame.with_columns(
            text_series(name, [to_text(value) for value in frame[name]]) for name in changed
        )
        if (changed := [name for name in as_text if schema.get(name, pl.String) != pl.String])
        else frame
        for frame, schema in zip(frames, schemas, strict=True)
    ]
    return pl.concat(aligned, how="diagonal_relaxed", rechunk=True)


def coerce(series: pl.Series) -> pl.Series:
    """Text that is all numbers or all booleans, give or take words for "missing", as such."""
    if series.dtype != pl.String:
        return series
    kept = series.set(series == "", None)
    if is_answer(series.name) or not _all_convertible(_words(kept.drop_nulls().head(50))):
        return kept
    spellings = kept.drop_nulls().unique()
    words = _words(spellings)
    known = words.filter(~words.is_in(list(MISSING_WORDS)))
    if not _all_convertible(known) or known.str.contains(r"^0\d+$|^\d{16,}$").any():
        return kept  # leading zeros and very long numbers mark ids
    if known.is_empty():
        failed = words.len() and words.str.contains(f"^(?:{NOT_FINITE_TEXT})$").all()
        return kept.clear(kept.len()).cast(pl.Float64) if failed else kept
    if known.str.contains(_THOUSANDS).all():
        words = words.str.replace_all(",", "")
    numbers = words.cast(pl.Float64, strict=False)
    hard = (numbers.is_null() | ~numbers.is_finite()).arg_true()
    numbers = numbers.scatter(hard, [number_or_none(word) for word in words.gather(hard)])
    if numbers.count() < known.len():
        return kept
    converted = kept.replace_strict(spellings, numbers, default=None, return_dtype=pl.Float64)
    if known.is_in(list(BOOLEAN_WORDS)).all():
        return converted.cast(pl.Boolean)
    whole = known.str.contains(r"^[-+]?\d+$") | known.str.contains(_THOUSANDS)
    return converted.cast(pl.Int64) if whole.all() and (numbers % 1 == 0).all() else converted


def _words(texts: pl.Series) -> pl.Series:
    words = texts.str.strip_chars().str.to_lowercase()
    return words.str.replace_all("(\\d)[\xa0\u202f](\\d{3})", "${1}${2}")


def _all_convertible(words: pl.Series) -> bool:
    return (words.str.contains(_NUMBER) | words.is_in([*MISSING_WORDS, *BOOLEAN_WORDS])).all()
