"""A transcript as the blocks that a page shows: labelled, marked, folded and, if need be, cut."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec

from rolloutdiff.analysis.results import Example, Response, Turn
from rolloutdiff.analysis.transcript import Part, Transcript
from rolloutdiff.excerpts import Span, abridge, joined
from rolloutdiff.features.conduct.errors import is_error
from rolloutdiff.report.escape import one_line
from rolloutdiff.report.wording.examples import key_turns, shared_turns, speaker
from rolloutdiff.words import count

#: A result or an agent's reasoning is folded from this many characters, and reasoning before a
#: single answer, which is most of what there is to read, from the second figure.
FOLD_FROM, FOLD_LONE_REASONING_FROM = 200, 1500
#: A mark on more characters than this is paler, so that what it marks can be read.
BROAD_MARK = 100
#: The turns of each response in a story's example, and the characters of each turn.
EXAMPLE_TURNS, EXAMPLE_CHARACTERS = 5, 520
SHARED_TURNS = 2
_GIST = 140

#: Text, and whether it is marked.
Runs = list[tuple[str, bool]]


@dataclass(frozen=True)
class Block:
    part: Part
    #: Its position in `Transcript.parts`.
    position: int
    #: Who wrote it; empty for the policy's lone answer.
    label: str
    #: Whether a stretch is code, and its runs.
    stretches: list[tuple[bool, Runs]]
    #: None unless it starts folded.
    gist: str | None
    size: str


def blocks(
    transcript: Transcript, spans: Sequence[Span] = (), window: Span | None = None
) -> list[Block]:
    """The parts, or what a window holds of them. An ellipsis marks a cut. No mark is folded."""
    text = transcript.completion
    low, high = window or (0, len(text))
    found = []
    for position, part in enumerate(transcript.parts):
        start, end = _trimmed(text, max(part.start, low), min(part.end, high))
        if start >= end and not (low <= part.start and part.end <= high):
            continue
        stretches = list(_stretches(transcript, start, end, spans))
        if stretches and text[part.start : start].strip():
            stretches[0][1].insert(0, ("…", False))
        if stretches and text[end : part.end].strip():
            stretches[-1][1].append(("…", False))
        is_marked = any(mark for _, runs in stretches for _, mark in runs)
        folded = end - start > _fold_from(part, transcript) and not is_marked
        gist = one_line(text[start : start + 2 * _GIST], _GIST) if folded else None
        if folded and part.kind == "result" and (laid_out := _as_json(text[start:end])):
            stretches = [(False, [(laid_out, False)])]
        size = count(part.end - part.start, "character")
        found.append(Block(part, position, transcript.author(part), stretches, gist, size))
    return found


def _as_json(text: str) -> str | None:
    """An object or an array with a line for each member. Only white space changes."""
    try:
        return msgspec.json.format(text, indent=2) if text.startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return None


def example_blocks(
    example: Example, response: Response, whole: Transcript | None
) -> list[Block | None]:
    """Its key turns, after those with which both responses open. None stands for a gap."""
    turns = key_turns(response.turns[shared_turns(example) :], EXAMPLE_TURNS)
    return [_turn_block(turn, len(response.turns) > 1, whole) if turn else None for turn in turns]


def shared_blocks(example: Example) -> list[Block | None]:
    """The last of the turns with which both responses open, such as a call and its error."""
    turns = key_turns(example.late.turns[: shared_turns(example)], SHARED_TURNS)
    return [_turn_block(turn, True, None) if turn else None for turn in turns]


def _turn_block(turn: Turn, labelled: bool, whole: Transcript | None) -> Block:
    """It is set as code if most of its whole rollout is."""
    text, marks = abridge(turn.text, turn.marks, EXAMPLE_CHARACTERS)
    start, end = _trimmed(text, 0, len(text))
    runs = list(marked_runs(text, start, end, marks))
    is_code = bool(
        turn.by_policy and whole and 2 * sum(b - a for a, b in whole.code) > len(whole.completion)
    )
    failed = turn.kind == "result" and is_error(turn.text)
    part = Part(turn.kind, turn.by_policy, start, end, failed=failed)
    gist = one_line(text, _GIST) if turn.kind == "result" and len(text) > FOLD_FROM else None
    return Block(part, 0, speaker(turn) if labelled else "", [(is_code, runs)], gist, "more")


def _stretches(
    transcript: Transcript, start: int, end: int, spans: Sequence[Span]
) -> Iterator[tuple[bool, Runs]]:
    text = transcript.completion
    for stretch, is_code in marked_runs(text, start, end, transcript.code):
        yield is_code, list(marked_runs(text, start, start + len(stretch), spans))
        start += len(stretch)


def marked_runs(
    text: str, start: int, end: int, spans: Sequence[Span]
) -> Iterator[tuple[str, bool]]:
    """`text[start:end]`, divided where spans begin and end. Spans may overlap."""
    inside = joined((max(a, start), min(b, end)) for a, b in spans)
    for first, last in [*inside, (end, end)]:
        if start < first:
            yield text[start:first], False
        if first < last:
            yield text[first:last], True
        start = last


def snippet(transcript: Transcript, spans: Sequence[Span], room: int) -> Runs:
    """A line or two for a list: around the first span, or else the policy's last words."""
    own = [part for part in transcript.parts if part.by_policy and transcript.text(part).strip()]
    if not own:
        return []
    first = min(spans, default=None)
    holding = [part for part in own if first and part.start <= first[0] < part.end]
    part = (holding or [part for part in own if part.kind == "text"] or own)[-1]
    start = part.start
    if holding and first and first[1] > start + 2 * room // 3:
        start = max(first[0] - room // 3, start)
        start = transcript.completion.find(" ", start, first[0]) + 1 or start
    end = min(start + room, part.end)
    if end < part.end:
        end = max(transcript.completion.rfind(" ", end - room // 8, end), 0) or end
    shown = blocks(transcript, spans, (start, end))
    stretches = [stretch for block in shown if block.part == part for stretch in block.stretches]
    return [run for _, runs in stretches for run in runs]


def _trimmed(text: str, start: int, end: int) -> Span:
    """Without blank lines at its ends. The first line keeps its indentation."""
    inside = text[start:end]
    return start + len(inside) - len(inside.lstrip("\r\n")), start + len(inside.rstrip())


def _fold_from(part: Part, transcript: Transcript) -> float:
    if part.kind == "reasoning" and not transcript.is_agent:
        return FOLD_LONE_REASONING_FROM
    return FOLD_FROM if part.kind in ("reasoning", "result", "system") else float("inf")
