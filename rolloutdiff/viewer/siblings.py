"""Two rollouts turn by turn: what they share, and where they part."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import takewhile, zip_longest
from operator import eq

from rolloutdiff.analysis.transcript import Part, Transcript
from rolloutdiff.excerpts import Span
from rolloutdiff.report.blocks import (
    Block,
    Columns,
    Fold,
    Paragraph,
    Passage,
    Quote,
    Styled,
)
from rolloutdiff.report.pages.passages import passages
from rolloutdiff.words import count, listing

_WORD_END = re.compile(r"\w*\Z")
_NEXT_WORD = re.compile(r"\s*(?:\w+|\S)?")
#: A mark begins at most so many characters before the one that differs.
_LONGEST_WORD = 40


@dataclass(frozen=True)
class Level:
    """Turns that stand side by side: a stretch that both share, or one turn of each at most."""

    left: list[Part]
    right: list[Part]
    is_shared: bool

    @property
    def calls(self) -> list[str]:
        return list(dict.fromkeys(p.name for p in self.left + self.right if p.kind == "call"))


def side_by_side(left: Transcript, right: Transcript) -> tuple[Paragraph, list[Block]]:
    """A sentence on where they part, and a row for each level, so that the two scroll as one.

    The first difference is marked, and so is that of each call.
    """
    levels = align(left, right)
    differing = [at for at, level in enumerate(levels) if not level.is_shared]
    calls = [at for at in differing if levels[at].calls]
    marked = {*differing[:1], *calls}
    blocks = [
        _shared(level, left) if level.is_shared else _apart(level, left, right, at, at in marked)
        for at, level in enumerate(levels)
    ]
    if not differing:
        return Paragraph("The two are the same, turn for turn."), blocks
    words: list[str | Styled] = [Styled("Marked", "mark"), ": the word at which they part. Go to "]
    words.append(Styled("the first difference", link=f"#level-{differing[0]}"))
    if calls and calls[0] != differing[0]:
        words += [", or ", Styled("the first different call", link=f"#level-{calls[0]}")]
    return Paragraph([*words, "."]), blocks


def _shared(level: Level, left: Transcript) -> Block:
    calls = f", with calls of {listing(level.calls, 4)}" if level.calls else ""
    turns = [_passage(left, part, []) for part in level.left]
    return Fold(Styled(count(len(turns), "shared turn") + calls), [Quote(turns)])


def _apart(level: Level, left: Transcript, right: Transcript, at: int, is_marked: bool) -> Block:
    marks = first_difference(level, left, right) if is_marked else [[], []]
    ours = [_passage(left, part, marks[0]) for part in level.left]
    theirs = [_passage(right, part, marks[1]) for part in level.right]
    filled = ours or theirs
    filled[0] = replace(filled[0], anchor=f"level-{at}")
    return Columns([Quote(ours), Quote(theirs)])


def _passage(transcript: Transcript, part: Part, marks: list[Span]) -> Passage:
    """Its neighbours are left out, or each row would cost as much as the whole rollout."""
    (found,) = passages(replace(transcript, parts=[part]), marks)
    return replace(found, speaker=transcript.author(part))


def align(left: Transcript, right: Transcript) -> list[Level]:
    """Shared turns are matched first, and those between them by their kind and their tool."""
    texts = [[(p.kind, each.text(p).strip()) for p in each.parts] for each in (left, right)]
    opening = _same_start(*texts)  # or a longer match further on could break it up
    levels = [Level(left.parts[:opening], right.parts[:opening], True)] if opening else []
    ours, theirs = left.parts[opening:], right.parts[opening:]
    matcher = SequenceMatcher(None, texts[0][opening:], texts[1][opening:])
    for how, a, b, c, d in matcher.get_opcodes():
        shared = [Level(ours[a:b], theirs[c:d], True)]
        levels += shared if how == "equal" else _by_kind(ours[a:b], theirs[c:d])
    return levels


def _same_start(one: Sequence[object], other: Sequence[object]) -> int:
    return sum(takewhile(bool, map(eq, one, other)))


def _by_kind(left: list[Part], right: list[Part]) -> list[Level]:
    kinds = [[(part.kind, part.name) for part in parts] for parts in (left, right)]
    return [
        Level([ours] if ours else [], [theirs] if theirs else [], False)
        for _, a, b, c, d in SequenceMatcher(None, kinds[0], kinds[1]).get_opcodes()
        for ours, theirs in zip_longest(left[a:b], right[c:d])
    ]


def first_difference(level: Level, left: Transcript, right: Transcript) -> list[list[Span]]:
    """For each side, the word at which its turn departs from the other's, unless it ends there."""
    sides = (left, level.left), (right, level.right)
    texts = [each.text(parts[0]) if parts else "" for each, parts in sides]
    same = _same_start(*(text.lstrip() for text in texts))
    marks = []
    for text, (_, parts) in zip(texts, sides, strict=True):
        at = len(text) - len(text.lstrip()) + same
        start = at
        if any(each.lstrip()[same : same + 1].isalnum() for each in texts):
            start = next(_WORD_END.finditer(text, max(at - _LONGEST_WORD, 0), at)).start()
        end = next(_NEXT_WORD.finditer(text, start)).end()
        marks.append([(parts[0].start + start, parts[0].start + end)] if start < end else [])
    return marks
