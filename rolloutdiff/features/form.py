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


class Tally:
    """Counts for a batch of rollouts, whose text is added a chunk at a time."""

    def __init__(self, prompts: WordList, asked: Positions) -> None:
        """`asked` has each rollout's row among the `prompts`."""
        self._asked, self._has_prompt = asked, np.isin(asked, prompts[0])
        self._given = np.sort(_pairs(prompts, np.arange(asked.max() + 1))[1])
        self._may_be_given = np.zeros(1 << _FILTER_BITS, np.bool_)
        self._may_be_given[_slots(self._given)] = True
        self._characters = np.zeros((len(asked), 2 * _CLASSES), np.int64)
        self._pairs, self._copied = np.zeros((2, len(asked)), np.int64)
        #: Each distinct word of each row in a chunk, as row and number, with how often it occurs.
        self._words: list[tuple[Positions, Positions]] = []

    def add(self, tokens: Tokens, segments: Positions, words: WordList, first: int) -> None:
        """`segments` has a row, a start and an end each. Rows count from `first`."""
        classes = _classify(tokens.points)
        for row, start, end in segments.tolist():
            self._characters[first + row] += np.bincount(classes[start:end], minlength=2 * _CLASSES)
        rows, numbers = words[0] + first, words[1]
        self._words.append(np.unique(rows.astype(np.int64) << 32 | numbers, return_counts=True))
        rows, keys = _pairs((rows, numbers), self._asked)
        likely = np.flatnonzero(self._may_be_given.take(_slots(keys)))
        found = self._given.take(np.searchsorted(self._given, keys[likely]), mode="clip")
        self._pairs += np.bincount(rows, minlength=len(self._asked))
        self._copied += np.bincount(rows[likely[found == keys[likely]]], minlength=len(self._asked))

    def measures(self, prose: pl.Series) -> pl.DataFrame:
        """The columns of `MEASURES`. `prose` is each rollout's text outside code."""
        foreign = self._characters[:, _CLASSES:]
        total = self._characters[:, :_CLASSES] + foreign
        visible, letters = total[:, _SYMBOL:].sum(axis=1), total[:, _LETTER:].sum(axis=1)
        with np.errstate(invalid="ignore"):
            columns = {
                "capital_share": total[:, _CAPITAL] / letters,
                "digit_share": total[:, _DIGIT] / visible,
                "symbol_share": total[:, _SYMBOL] / visible,
                "non_ascii_share": foreign.sum(axis=1) / visible,
                "markup": prose.str.count_matches(_MARKUP).cast(pl.Int64),
                "top_word_count": self._top_counts(),
                "prompt_overlap": np.where(self._has_prompt, self._copied / self._pairs, np.nan),
            }
        return pl.DataFrame(columns, nan_to_null=True)

    def _top_counts(self) -> Positions:
        keys, counts = map(np.concatenate, zip(*self._words, strict=True))
        if (keys[1:] <= keys[:-1]).any():  # a long text came in several chunks
            keys, places = np.unique(keys, return_inverse=True)
            counts = np.bincount(places, counts).astype(np.int64)
        top = np.zeros(len(self._asked), np.int64)
        np.maximum.at(top, keys >> 32, counts)
        return top


def _slots(keys: NDArray[np.uint64]) -> Positions:
    return (keys >> np.uint64(64 - _FILTER_BITS)).view(np.int64)


def _pairs(words: WordList, prompts: Positions) -> tuple[NDArray[np.int32], NDArray[np.uint64]]:
    """The row of each two words in a row, and a hash of them and of that row's prompt."""
    rows, numbers = words
    keys = prompts.take(rows[1:])
    for word in (numbers[:-1], numbers[1:]):
        keys <<= 25
        keys ^= word
    is_pair = rows[1:] == rows[:-1]
    return rows[1:][is_pair], mix(keys[is_pair].view(np.uint64))
