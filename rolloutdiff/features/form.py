"""Measures of form: what a rollout's text looks like, whatever it says."""

from __future__ import annotations

import unicodedata

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.features.tokenizer import CharacterTable, Positions, Tokens, mix

MEASURES = {
    "capital_share": "Share of capitals among the policy's letters.",
    "digit_share": "Share of digits among the policy's visible characters.",
    "symbol_share": "Share of punctuation and symbols among the policy's visible characters.",
    "non_ascii_share": "Share of the policy's visible characters that are not ASCII.",
    "markup": "Markdown headers, list items, bold spans and table rows, outside code.",
    "top_word_count": "How often the policy's commonest word occurs.",
    "prompt_overlap": "Share of the policy's word pairs that are also in the prompt.",
}

#: A header, an item of a list, a row of a table, or a bold span.
_MARKUP = r"(?m)^[ \t]*(?:(?:#{1,6}|[-*+•]|[0-9]{1,3}[.)])[ \t]|\|.+\|)|\*\*[^\s*][^*\n]*\*\*"
#: Classes of character. `_CLASSES` is added outside ASCII.
_BLANK, _SYMBOL, _DIGIT, _LETTER, _CAPITAL, _CLASSES = range(1, 7)
#: A first look, in a table of so many bits, rules out most pairs that are not in a prompt.
_FILTER_BITS = 20

#: The row of each word, in order, and its number in the vocabulary.
WordList = tuple[NDArray[np.int32], NDArray[np.int32]]


def _class_of(character: str) -> int:
    category = unicodedata.category(character)
    if category[0] in "ZC" or "\ufe00" <= character <= "\ufe0f":
        return _BLANK
    other = _DIGIT if category == "Nd" else _SYMBOL
    own = _LETTER + character.isupper() if category[0] in "LM" else other
    return own + _CLASSES * (not character.isascii())


_classify = CharacterTable(_class_of)
_is_in_word = np.arange(2 * _CLASSES) % _CLASSES >= _DIGIT


def is_word(tokens: Tokens) -> NDArray[np.bool_]:
    """Which tokens begin with a letter or a digit."""
    return _is_in_word.take(_classify(tokens.points.take(tokens.starts)))


def count_characters(tokens: Tokens, segments: Positions, rows: int) -> Positions:
    """The characters of each class in each row. `segments` has a row, a start and an end each."""
    classes, counts = _classify(tokens.points), np.zeros((rows, 2 * _CLASSES), np.int64)
    for row, start, end in segments.tolist():
        counts[row] += np.bincount(classes[start:end], minlength=2 * _CLASSES)
    return counts


def measure(
    characters: Positions, prose: pl.Series, words: WordList, prompts: WordList, asked: Positions
) -> pl.DataFrame:
    """The columns of `MEASURES`. `asked` has each rollout's row among the `prompts`."""
    count, total = len(characters), characters[:, :_CLASSES] + characters[:, _CLASSES:]
    visible, letters = total[:, _SYMBOL:].sum(axis=1), total[:, _LETTER:].sum(axis=1)
    with np.errstate(invalid="ignore"):
        columns = {
            "capital_share": total[:, _CAPITAL] / letters,
            "digit_share": total[:, _DIGIT] / visible,
            "symbol_share": total[:, _SYMBOL] / visible,
            "non_ascii_share": characters[:, _CLASSES:].sum(axis=1) / visible,
            "markup": prose.str.count_matches(_MARKUP).cast(pl.Int64),
            "top_word_count": _top_counts(words, count),
            "prompt_overlap": _overlap(words, prompts, asked),
        }
    return pl.DataFrame(columns, nan_to_null=True)


def _top_counts(words: WordList, count: int) -> Positions:
    rows, numbers = words
    size = int(numbers.max(initial=0)) + 1
    keys = rows.astype(np.min_scalar_type(count * size)) * size + numbers.view(np.uint32)
    keys.sort()
    lasts = np.flatnonzero(np.append(keys[1:] != keys[:-1], True)[: len(keys)])
    top = np.zeros(count, np.int64)
    np.maximum.at(top, rows[lasts], np.diff(lasts, prepend=-1))
    return top


def _overlap(words: WordList, prompts: WordList, asked: Positions) -> NDArray[np.float64]:
    rows, keys = _pairs(words, asked)
    _, given = _pairs(prompts, np.arange(asked.max() + 1))
    shift = np.uint64(64 - _FILTER_BITS)
    is_given = np.zeros(1 << _FILTER_BITS, np.bool_)
    is_given[given >> shift] = True
    likely = np.flatnonzero(is_given.take((keys >> shift).view(np.int64)))
    copied = likely[pl.Series(keys[likely]).is_in(pl.Series(given).implode()).to_numpy()]
    pairs = np.diff(np.searchsorted(rows, np.arange(len(asked) + 1, dtype=rows.dtype)))
    shares = np.bincount(rows[copied], minlength=len(asked)) / pairs
    return np.where(np.isin(asked, prompts[0]), shares, np.nan)


def _pairs(words: WordList, prompts: Positions) -> tuple[NDArray[np.int32], NDArray[np.uint64]]:
    """The row of each two words in a row, and a hash of them and of that row's prompt."""
    rows, numbers = words
    keys = prompts.take(rows[1:])
    for word in (numbers[:-1], numbers[1:]):
        keys <<= 25
        keys ^= word
    is_pair = rows[1:] == rows[:-1]
    return rows[1:][is_pair], mix(keys[is_pair].view(np.uint64))
