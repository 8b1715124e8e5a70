"""Measures of form: what a rollout's text looks like, whatever it says."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.features.contract import Extract, Featurizer, Reading, divide
from rolloutdiff.features.document import Span
from rolloutdiff.features.tokenizer import (
    CHUNK_CHARACTERS,
    UNSPACED,
    CharacterTable,
    Hashes,
    code_points,
    hash_tokens,
)

#: A header, an item of a list, a row of a table, or a bold span.
_MARKUP = r"(?m)^[ \t]*(?:(?:#{1,6}|[-*+•]|[0-9]{1,3}[.)])[ \t]|\|.+\|)|\*\*[^\s*][^*\n]*\*\*"

#: Classes of character. Those from `_DIGIT` on make words, and one that is `_UNSPACED` is a word.
_BLANK, _SYMBOL, _DIGIT, _LETTER, _CAPITAL, _UNSPACED = range(1, 7)
_CLASSES = 7


class Form(Featurizer):
    """Characters are counted in NumPy, where that costs a fifth of what Polars' patterns do."""

    name = "form"
    version = 2
    kinds = ()
    measures: ClassVar = {
        "capital_share": "Share of capitals among the policy's letters.",
        "digit_share": "Share of digits among the policy's visible characters.",
        "symbol_share": "Share of punctuation and symbols among the policy's visible characters.",
        "non_ascii_share": "Share of the policy's visible characters that are not ASCII.",
        "markup": "Markdown headers, list items, bold spans and table rows, outside code.",
        "top_word_count": "How often the policy's commonest word occurs.",
        "prompt_overlap": "Share of the policy's word pairs that are also in the prompt.",
    }

    def extract(self, readings: Sequence[Reading]) -> Extract:
        written = [_written(each) for each in readings]
        prose = pl.Series([_written(each, ("prose", "reasoning")) for each in readings])
        prompts = pl.Series([each.prompt for each in readings])
        columns = _character_shares(written).hstack(_word_measures(written, prompts))
        markup = prose.str.count_matches(_MARKUP).cast(pl.Int64)
        return Extract(columns=columns.with_columns(markup=markup).select(*self.measures))

    def spans(self, reading: Reading, features: Sequence[str]) -> Mapping[str, list[Span]]:
        return {}


def _written(reading: Reading, kinds: Sequence[str] = ()) -> str:
    """The policy's segments, or those of some kinds, each on a line of its own."""
    return "\n".join(
        reading.completion[start:end]
        for kind, by_policy, start, end in reading.document.segments
        if by_policy and (kind in kinds or not kinds)
    )


def _class_of(character: str) -> int:
    """With `_CLASSES` added outside ASCII."""
    category = unicodedata.category(character)
    if category[0] in "ZC" or "\ufe00" <= character <= "\ufe0f":
        return _BLANK
    if category[0] in "LM":
        own = _UNSPACED if UNSPACED.match(character) else _LETTER + character.isupper()
    else:
        own = _DIGIT if category == "Nd" else _SYMBOL
    return own + _CLASSES * (not character.isascii())


_classify = CharacterTable(_class_of)
#: A word's characters in lower case; any other is a space.
_fold = CharacterTable(
    lambda c: ord(c.lower()[0] if _class_of(c) % _CLASSES >= _DIGIT else " "), np.uint32
)
_width = CharacterTable(lambda c: 1 + (_class_of(c) % _CLASSES == _UNSPACED))


def _chunks(texts: Sequence[str]) -> Iterator[tuple[NDArray[np.uint32], list[int], list[int]]]:
    """A few texts at a time, or a part of a long one: code points, rows and sizes."""
    parts = [
        (row, start, min(len(text) - start, CHUNK_CHARACTERS) + 1)
        for row, text in enumerate(texts)
        for start in range(0, len(text) or 1, CHUNK_CHARACTERS)
    ]
    for first, last in divide([size for _, _, size in parts], CHUNK_CHARACTERS, len(parts)):
        rows, starts, sizes = map(list, zip(*parts[first:last], strict=True))
        own = [texts[r][s : s + CHUNK_CHARACTERS] for r, s in zip(rows, starts, strict=True)]
        yield code_points("\n".join([*own, ""])), rows, sizes


def _character_shares(texts: Sequence[str]) -> pl.DataFrame:
    counts = np.zeros((len(texts), 2, _CLASSES), np.int64)
    for points, rows, sizes in _chunks(texts):
        cells = np.repeat(np.arange(len(rows)) * 2 * _CLASSES, sizes) + _classify(points)
        own = np.bincount(cells, minlength=len(rows) * 2 * _CLASSES)
        np.add.at(counts, rows, own.reshape(-1, 2, _CLASSES))
    total = counts.sum(axis=1)
    visible, letters = total[:, _SYMBOL:].sum(axis=1), total[:, _LETTER:].sum(axis=1)
    with np.errstate(invalid="ignore"):
        shares = {
            "capital_share": total[:, _CAPITAL] / letters,
            "digit_share": total[:, _DIGIT] / visible,
            "symbol_share": total[:, _SYMBOL] / visible,
            "non_ascii_share": counts[:, 1].sum(axis=1) / visible,
        }
    return pl.DataFrame(shares, nan_to_null=True)


def _words(texts: Sequence[str]) -> tuple[NDArray[np.int64], Hashes]:
    """The row and the hash of each word, in order."""
    owners, hashes = [], []
    for points, rows, sizes in _chunks(texts):
        folded = _fold(points)
        in_word = folded != ord(" ")
        joinable = in_word & (_width(points) == 1)
        joined = np.concatenate([[False], joinable[1:] & joinable[:-1], [False]])
        starts = np.flatnonzero(in_word & ~joined[:-1])
        ends = np.flatnonzero(in_word & ~joined[1:]) + 1
        owners.append(np.repeat(rows, np.diff(np.searchsorted(starts, np.cumsum([0, *sizes])))))
        hashes.append(hash_tokens(folded, starts, ends))
    return np.concatenate(owners), np.concatenate(hashes)


def _pairs(rows: NDArray[np.int64], words: Hashes, prompts: NDArray[np.uint32]) -> pl.DataFrame:
    """The `row` of each two words in a row, and a `key` for them and that row's prompt."""
    keys = words[:-1] * np.uint64(3) + words[1:] + prompts[rows[1:]]
    return pl.DataFrame({"row": rows[1:], "key": keys}).filter(rows[1:] == rows[:-1])


def _word_measures(texts: Sequence[str], prompts: pl.Series) -> pl.DataFrame:
    distinct = prompts.unique().sort()
    rows, words = _words(texts)
    given = _pairs(*_words(distinct.to_list()), np.arange(len(distinct), dtype=np.uint32))
    pairs = _pairs(rows, words, prompts.rank("dense").to_numpy() - 1)
    is_copied = pairs["key"].is_in(given["key"].implode()).to_numpy()
    owners = pairs["row"].to_numpy()
    with np.errstate(invalid="ignore"):
        overlap = np.bincount(owners, is_copied, len(texts)) / np.bincount(owners, None, len(texts))
    overlap[(prompts == "").to_numpy()] = np.nan

    keys = np.sort(rows.astype(np.uint64) << np.uint64(48) | words >> np.uint64(16))
    firsts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]])[: len(keys)])
    top = np.zeros(len(texts), np.int64)
    np.maximum.at(top, rows[firsts], np.diff(firsts, append=len(keys)))
    return pl.DataFrame({"top_word_count": top, "prompt_overlap": overlap}, nan_to_null=True)
