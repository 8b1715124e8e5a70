"""A transcript as passages: labelled, marked, folded and, if need be, cut."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import msgspec

from rolloutdiff.excerpts import Span
from rolloutdiff.report.blocks import Passage, Styled, joined
from rolloutdiff.words import count, one_line

if TYPE_CHECKING:
    from rolloutdiff.analysis.transcript import Part, Transcript

#: A result or an agent's reasoning is folded from this many characters, and reasoning before a
#: single answer, which is most of what there is to read, from the second figure.
FOLD_FROM, FOLD_LONE_REASONING_FROM = 200, 1500


def passages(
    transcript: Transcript,
    marks: Sequence[Span] = (),
    window: Span | None = None,
    anchor: str | None = None,
) -> list[Passage]:
    """Its parts, or what a window holds of them. An ellipsis shows a cut. No mark is folded.

    With an `anchor`, each gets one of its own, to which `outline` leads.
    """
    text, found = transcript.completion, []
    low, high = window or (0, len(text))
    for position, part in enumerate(transcript.parts):
        start, end = _trimmed(text, max(part.start, low), min(part.end, high))
        if start >= end and not (low <= part.start and part.end <= high):
            continue
        head, tail = (
            "…" * bool(lost.strip()) for lost in (text[part.start : start], text[end : part.end])
        )
        words, own = head + text[start:end] + tail, _inside(marks, start, end, len(head))
        folded = end - start > _fold_from(part, transcript) and not own
        found.append(
            Passage(
                _laid_out(words) if folded and part.kind == "result" else words,
                transcript.author(part),
                part.kind,
                part.by_policy,
                part.failed,
                own,
                _inside(transcript.code, start, end, len(head)),
                folded,
                anchor and f"{anchor}-{position}",
            )
        )
    return found or [Passage("")]


def up_to(
    transcript: Transcript, marks: Sequence[Span], room: int, anchor: str | None = None
) -> list[Passage]:
    """All of a rollout, or its first `room` characters and a count of the rest."""
    left = len(transcript.completion) - room
    rest = gap(f"And {count(left, 'more character')}, which rolloutdiff show DUMP ID --all prints.")
    return passages(transcript, marks, (0, room), anchor) + [rest] * (left > 0)


def prompt(text: str, speaker: str = "prompt", folded: bool = False) -> Passage:
    return Passage(text.strip(), speaker, "prompt", by_policy=False, folded=folded)


def gap(text: str = "…") -> Passage:
    return Passage(text, kind="gap", by_policy=False)


def outline(transcript: Transcript, most: int = 60, anchor: str | None = None) -> list[Styled]:
    """`read ▸ test ✗ ×2 ▸ answer`. Past `most` moves, only the last is named."""
    moves = [
        Styled(one_line(str(each), 120), link=anchor and f"#{anchor}-{each.part}")
        for each in transcript.outline()
    ]
    return joined(moves if len(moves) <= most else [*moves[:most], "…", moves[-1]], " ▸ ")


def _inside(spans: Iterable[Span], start: int, end: int, shift: int) -> list[Span]:
    clipped = ((max(first, start), min(last, end)) for first, last in spans)
    return [(a - start + shift, b - start + shift) for a, b in clipped if a < b]


def _laid_out(text: str) -> str:
    """JSON gets a line for each member. Only white space changes."""
    try:
        return msgspec.json.format(text, indent=2) if text.startswith(("{", "[")) else text
    except (ValueError, RecursionError):
        return text


def _trimmed(text: str, start: int, end: int) -> Span:
    """Without blank lines at its ends. The first line keeps its indentation."""
    inside = text[start:end]
    return start + len(inside) - len(inside.lstrip("\r\n")), start + len(inside.rstrip())


def _fold_from(part: Part, transcript: Transcript) -> float:
    if part.kind == "reasoning" and not transcript.is_agent:
        return FOLD_LONE_REASONING_FROM
    return FOLD_FROM if part.kind in ("reasoning", "result", "system") else float("inf")
