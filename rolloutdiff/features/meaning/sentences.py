"""Where the sentences of the policy's prose and reasoning are."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rolloutdiff.features.contract import Reading

_TAG = r"/?[A-Za-z_|][\w|]{0,30}>"
_SENTENCE = re.compile(
    rf"""
    <{_TAG}                                        # a tag is in no sentence
    | (
        (?=\*{{0,2}}[\w"“‘'(\[$\\《「])             # nor are bullets and other marks before one
        (?: [^\n.!?。！？।؟<]++
          | [.!?]++ (?! ["”’')\]*]*+ (?: \s++ (?![a-z]) | $ | <{_TAG} ) )     # 3.5, "e.g. this"
          | < (?!{_TAG})
        ){{1,200}}+
        [.!?。！？।؟]*+ ["”’')\]」*]*+
    )
    """,
    re.VERBOSE,
)
_WORD = re.compile(r"[^\W\d_]{2}")


def find_sentences(reading: Reading) -> Iterator[tuple[int, int, bool]]:
    """The start and end of each in the completion, and whether it is reasoning.

    A line ends a sentence too. One without a word, such as the number of a list item, is left out.
    """
    text = reading.completion
    for kind, by_policy, first, last in reading.document.segments:
        if by_policy and kind in ("prose", "reasoning"):
            for start, end in split_sentences(text, first, last):
                yield start, end, kind == "reasoning"


def split_sentences(text: str, first: int, last: int) -> Iterator[tuple[int, int]]:
    """The start and end of each sentence in `text[first:last]`."""
    for found in _SENTENCE.finditer(text, first, last):
        start, end = found.span(1)
        if start >= 0 and _WORD.search(text, start, end):
            while text[end - 1].isspace():
                end -= 1
            yield start, end
