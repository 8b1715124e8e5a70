"""The sentences of a text. One pattern serves Polars, for many texts, and Python, for positions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import polars as pl

#: A tag is in no sentence, and ends one as a line does.
_TAG = r"</?[A-Za-z_|][\w|]{0,30}>"
_STOPS, _CLOSERS = ".!?。！？।؟", r""""”’')\]*"""
_SENTENCE = (
    r"""\*{0,2}[\p{L}\p{N}_"“‘'(\[$\\《「]"""  # not the bullets and other marks before one
    rf"(?:[^\n{_STOPS}]+"
    rf"|[.!?][.!?{_CLOSERS}]*(?:[^\S\n]+[a-z]|[^\s{_STOPS}{_CLOSERS}]))*"  # 3.5, "e.g. this"
    rf"(?:[.!?][.!?{_CLOSERS}]*)?[{_STOPS}]*[{_CLOSERS}」]*"
)
#: A sentence without one, such as the number of a list item, is left out.
_WORD = r"[\p{L}\p{Nl}\p{No}]{2}"


def sentences_in(texts: Sequence[str]) -> pl.DataFrame:
    """The `text` of each sentence, in order, and the `place` of the text that it is in."""
    text = pl.col("text")
    found = pl.DataFrame({"text": texts}, {"text": pl.String}).with_row_index("place")
    found = found.with_columns(text.str.replace_all(_TAG, "\n").str.extract_all(_SENTENCE))
    found = found.explode("text").filter(text.str.contains(_WORD))
    return found.with_columns(text.str.strip_chars_end())


def split_sentences(text: str, first: int, last: int) -> Iterator[tuple[int, int]]:
    """The start and end of each sentence in `text[first:last]`."""
    import regex  # `re` has no \p{L}

    untagged = regex.sub(_TAG, lambda tag: "\n" * len(tag[0]), text[first:last])
    for found in regex.finditer(_SENTENCE, untagged):
        if regex.search(_WORD, found[0]):
            yield first + found.start(), first + found.start() + len(found[0].rstrip())
