"""Unigrams and bigrams of many documents at once, as integers until they are named."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.features.contract import divide, split_series
from rolloutdiff.features.document import ENDS, NGRAM_KINDS, OPENS, Document
from rolloutdiff.features.form import WordList, is_word
from rolloutdiff.features.tokenizer import (
    CHUNK_CHARACTERS,
    Hashes,
    Positions,
    Tokens,
    expand,
    mix,
    split_tokens,
)

#: An n-gram and its document are packed into 64 bits, which bounds the documents in one go.
ROW_BITS = 14
_KIND_BITS = 3
_KEYS_AT_ONCE = 1 << 18
#: So many high bits of a token's hash say where it is remembered.
_SLOT_BITS = 16


class Vocabulary:
    """Numbers lower-cased tokens from 1, in the order they are met."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {"": 0}
        #: The last token that was met in each slot. Most tokens are found here.
        self._hashes = np.zeros(1 << _SLOT_BITS, np.uint64)
        self._numbers = np.zeros(1 << _SLOT_BITS, np.int64)

    def number(self, text: str, tokens: Tokens, *chosen: Positions) -> Positions:
        """A number for each token. Only those that are chosen are sure to have their own."""
        hashes = tokens.hashes
        slots = (hashes >> np.uint64(64 - _SLOT_BITS)).view(np.int64)
        found, is_chosen = self._numbers.take(slots), np.zeros(len(hashes), np.bool_)
        for places in chosen:
            is_chosen[places] = True
        missed = np.flatnonzero((self._hashes.take(slots) != hashes) & is_chosen)
        distinct, examples, inverse = np.unique(hashes[missed], True, True)
        examples, numbers = missed[examples], self.numbers
        starts, ends = tokens.starts[examples], tokens.ends[examples]
        added = [
            numbers.setdefault(text[start:end].lower(), len(numbers))
            for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
        ]
        found[missed] = np.array(added, np.int64)[inverse]
        self._hashes[slots[examples]], self._numbers[slots[examples]] = distinct, added
        return found


@dataclass(frozen=True)
class Occurrences:
    """Every token that gives a unigram. With the next one it gives a bigram where `paired`."""

    rows: Positions
    kinds: Positions
    numbers: Positions
    paired: NDArray[np.bool_]
    #: Which of `tokens` each one is.
    chosen: Positions
    tokens: Tokens
    #: The policy's token 4-grams, sorted, each with its document in its top `ROW_BITS`.
    grams: Hashes
    #: The row, start and end of each of the policy's segments, in characters.
    written: Positions
    words: WordList


def find_occurrences(
    documents: Sequence[Document], vocabulary: Vocabulary, edges: Sequence[int] = (OPENS, ENDS)
) -> Occurrences:
    text = "\n".join([text for document in documents for text in document.texts])
    regions, written = _gather_bounds(documents)
    tokens = split_tokens(text, np.concatenate([regions[:, 2:].ravel(), written[:, 2:].ravel()]))
    characters = written[:, [0, 2, 3]]
    regions[:, 2:] = np.searchsorted(tokens.starts, regions[:, 2:])
    written[:, 2:] = np.searchsorted(tokens.starts, written[:, 2:])
    written = written[written[:, 3] > written[:, 2]]
    starts_line = np.zeros(len(tokens.starts) + 1, np.bool_)
    starts_line[np.searchsorted(tokens.starts, tokens.line_ends)] = True

    outer = np.concatenate(_edges(written, starts_line))
    rows, kinds, firsts, lasts = np.concatenate([regions, outer[np.isin(outer[:, 1], edges)]]).T
    counts = lasts - firsts
    chosen = expand(firsts, counts)
    paired = ~starts_line.take(chosen + 1)
    paired[np.cumsum(counts)[counts > 0] - 1] = False
    own = expand(written[:, 2], written[:, 3] - written[:, 2])
    owners = np.repeat(written[:, 0].astype(np.int32), written[:, 3] - written[:, 2])
    numbers = vocabulary.number(text, tokens, own, chosen)
    in_words = is_word(tokens).take(own)
    return Occurrences(
        np.repeat(rows, counts),
        np.repeat(kinds, counts),
        numbers.take(chosen),
        paired,
        chosen,
        tokens,
        _four_grams(tokens.hashes.take(own), owners),
        characters,
        (owners[in_words], numbers.take(own)[in_words].astype(np.int32)),
    )


def find_words(texts: Sequence[str], vocabulary: Vocabulary) -> WordList:
    """Of plain texts, such as prompts."""
    rows, numbers = [np.empty(0, np.int32)], [np.empty(0, np.int32)]
    for first, last in divide(list(map(len, texts)), CHUNK_CHARACTERS, len(texts)):
        text = "\n".join(texts[first:last])
        tokens = split_tokens(text)
        words = np.flatnonzero(is_word(tokens))
        ends = np.cumsum([len(each) + 1 for each in texts[first:last]])
        counts = np.diff(np.searchsorted(tokens.starts[words], ends), prepend=0)
        rows.append(np.repeat(np.arange(first, last, dtype=np.int32), counts))
        numbers.append(vocabulary.number(text, tokens, words)[words].astype(np.int32))
    return np.concatenate(rows), np.concatenate(numbers)


def _gather_bounds(documents: Sequence[Document]) -> tuple[Positions, Positions]:
    """N-gram regions (row, kind, start, end); policy segments (row, is_reasoning, start, end)."""
    sizes = np.array([document.size for document in documents])
    offsets = np.cumsum(sizes) - sizes
    flat: list[int] = []
    written: list[int] = []
    for row, document in enumerate(documents):
        flat += document.regions
        for kind, by_policy, start, end in document.segments:
            if by_policy:
                written += (row, kind == "reasoning", start, end)
    rows = np.repeat(np.arange(len(documents)), [len(d.regions) // 3 for d in documents])
    regions = np.column_stack([rows, np.array(flat, np.int64).reshape(-1, 3)])
    regions[:, 2:] += offsets[rows, None]
    segments = np.array(written, np.int64).reshape(-1, 4)
    segments[:, 2:] += offsets[segments[:, 0], None]
    return regions, segments


def _edges(written: Positions, starts_line: NDArray[np.bool_]) -> list[Positions]:
    """Regions, in tokens, of the first two and the last two tokens that each policy wrote.

    An answer that follows reasoning has an opening too.
    """
    answers = written[written[:, 1] == 0]
    openers = [part[np.diff(part[:, 0], prepend=-1) != 0] for part in (written, answers)]
    rows, _, firsts, lasts = np.concatenate([openers[0][openers[0][:, 1] == 1], openers[1]]).T
    two = (lasts - firsts > 1) & ~starts_line[firsts + 1]
    opens = np.column_stack([rows, np.full_like(rows, OPENS), firsts, firsts + 1 + two])
    rows, _, firsts, lasts = written[np.diff(written[:, 0], append=-1) != 0].T
    two = (lasts - firsts > 1) & ~starts_line[lasts - 1]
    return [opens, np.column_stack([rows, np.full_like(rows, ENDS), lasts - 1 - two, lasts])]


def stands_alone(kinds: Positions, paired: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which occurrences give a unigram: all but the inner token of an opening or an ending."""
    alone: NDArray[np.bool_] = ~((kinds == ENDS) & paired)
    alone[1:] &= ~((kinds[1:] == OPENS) & paired[:-1])
    return alone


def _four_grams(hashes: Hashes, owners: NDArray[np.int32]) -> Hashes:
    rows = owners.astype(np.uint64)
    pairs = mix(hashes[:-1] * np.uint64(3) + hashes[1:])
    grams = (pairs[:-2] * np.uint64(5) + pairs[2:]) >> np.uint64(ROW_BITS)
    keys: Hashes = (grams | rows[3:] << np.uint64(64 - ROW_BITS))[rows[3:] == rows[:-3]]
    keys.sort()
    return keys


def repetition(grams: Hashes, documents: int) -> NDArray[np.float64]:
    """For each document, the share of its `Occurrences.grams` that repeat an earlier one."""
    firsts = np.searchsorted(grams, np.arange(documents, dtype=np.uint64) << 64 - ROW_BITS)
    differs = _differs(grams)
    totals = np.diff(firsts, append=len(grams))
    distinct = [np.count_nonzero(own) for own in np.split(differs, firsts[1:])]
    shares: NDArray[np.float64] = (totals - distinct) / np.maximum(totals, 1)
    return shares


def _differs(values: NDArray[np.integer]) -> NDArray[np.bool_]:
    differs = np.ones(len(values), np.bool_)
    differs[1:] = values[1:] != values[:-1]
    return differs


class NgramIndex:
    """Collects the n-grams of up to 2**ROW_BITS documents, a chunk at a time."""

    def __init__(self, rows: int) -> None:
        self.vocabulary = Vocabulary()
        self._row_bits = (rows - 1).bit_length()
        self._token_bits = (63 - _KIND_BITS - self._row_bits) // 2
        self._keys: list[Positions] = []

    def add(self, found: Occurrences, first_row: int) -> None:
        heads = (found.kinds << self._token_bits | found.numbers) << self._token_bits
        unigrams = heads << self._row_bits | found.rows + first_row
        bigrams = unigrams[:-1] | found.numbers[1:] << self._row_bits
        alone = stands_alone(found.kinds, found.paired)
        keys = np.concatenate([unigrams[alone], bigrams[found.paired[:-1]]])
        keys.sort()
        self._keys.append(keys[_differs(keys)])

    def finish(self) -> pl.DataFrame:
        """DataFrame[feature, rows]."""
        keys = np.concatenate(self._keys)
        self._keys.clear()
        keys.sort()
        keys = keys[_differs(keys)]  # a long document is added in several windows
        words = pl.Series(list(self.vocabulary.numbers), dtype=pl.String)
        spaced = (" " + words).scatter(0, "")
        # Naming takes several times the memory of the keys, so it goes a block at a time.
        grams = keys[_KEYS_AT_ONCE::_KEYS_AT_ONCE] >> self._row_bits
        blocks = np.split(keys, np.searchsorted(keys, grams << self._row_bits))
        return pl.concat(self._name(block, words, spaced) for block in blocks)

    def _name(self, keys: Positions, words: pl.Series, spaced: pl.Series) -> pl.DataFrame:
        rows = pl.Series((keys & (1 << self._row_bits) - 1).astype(np.uint32))
        grams = keys >> self._row_bits
        firsts = np.flatnonzero(_differs(grams))
        grams, mask = grams[firsts], (1 << self._token_bits) - 1
        names = (
            (pl.Series(NGRAM_KINDS) + ":").gather(grams >> 2 * self._token_bits)
            + words.gather(grams >> self._token_bits & mask)
            + spaced.gather(grams & mask)
        )
        counts = np.diff(firsts, append=len(rows))
        return pl.DataFrame({"feature": names, "rows": split_series(rows, counts)})
