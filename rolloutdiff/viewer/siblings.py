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
    joined,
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


def side_by_side(left: Transcript, right: Transcript) -> tuple[Paragraph, list[Block]]:
    """A sentence on where they part, and a row for each level, so that the two scroll as one.

    The first difference is marked, and so is that of each call.
    """
    blocks: list[Block] = []
    firsts: dict[str, str] = {}
    for at, level in enumerate(align(left, right)):
        if level.is_shared:
            turns = [_passage(left, part, []) for part in level.left]
            calls = list(dict.fromkeys(part.name for part in level.left if part.kind == "call"))
            with_calls = f", with calls of {listing(calls, 4)}" if calls else ""
            blocks.append(
                Fold(Styled(f"{count(len(turns), 'shared turn')}{with_calls}"), [Quote(turns)])
            )
            continue
        is_call = any(part.kind == "call" for part in level.left + level.right)
        marks = first_difference(level, left, right) if is_call or not firsts else [[], []]
        if not firsts or is_call:
            firsts.setdefault(
                "first different call" if firsts else "first difference", f"level-{at}"
            )
        sides = [
            [_passage(whole, part, own) for part in parts]
            for whole, parts, own in zip(
                (left, right), (level.left, level.right), marks, strict=True
            )
        ]
        filled = sides[0] or sides[1]
        filled[0] = replace(filled[0], anchor=f"level-{at}")
        blocks.append(Columns([Quote(side) for side in sides]))
    if not firsts:
        return Paragraph("The two are the same, turn for turn."), blocks
    ways = [Styled(name, link=f"#{anchor}") for name, anchor in firsts.items()]
    sentence: list[str | Styled] = ["Go to the ", *joined(ways, ", or to the "), ". "]
    return Paragraph(
        [*sentence, Styled("Marked", "mark"), ": the word at which they part."]
    ), blocks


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
