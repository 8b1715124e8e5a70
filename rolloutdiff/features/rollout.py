"""Read one rollout: its turns, then the reasoning, prose, code and tool calls in the policy's."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from rolloutdiff.features.blocks import Opening, find_blocks, read_opening
from rolloutdiff.features.code import read_code
from rolloutdiff.features.document import REASONING, TEXT, Document, Source
from rolloutdiff.features.inline_calls import find_calls
from rolloutdiff.features.tools import ToolCall, read_tool_call
from rolloutdiff.features.turns import split_turns

#: Records of `schema.PIECE`.
Pieces = Sequence[Mapping[str, Any]]

_THINK = re.compile(r"<(/?)(think|thinking|reasoning|thought|scratchpad)>")
_PLAIN = Opening()


def read_rollout(
    prompt: str | None, completion: str | None, pieces: Pieces | None, keep_spans: bool = False
) -> Document:
    whole = Source(completion or "", 0)
    document = Document(whole.text, keep_spans)
    opening = read_opening(prompt or "")
    document.aliases.update(opening.aliases)
    if pieces:
        _read_pieces(document, whole, pieces, opening)
    else:
        _read_inline(document, whole, opening)
    if not document.segments:
        document.segments.append(("prose", not pieces, 0, 0 if pieces else len(whole.text)))
    return document


def _read_pieces(document: Document, whole: Source, pieces: Pieces, opening: Opening) -> None:
    turns = set()
    calls: list[ToolCall] = []
    for piece in pieces:
        kind, source = piece["kind"], whole.cut(piece["start"], piece["end"])
        is_argument = kind == "tool_call" and piece["key"] is not None and calls
        if calls and not is_argument:
            read_tool_call(document, calls.pop())
        if not piece["by_policy"]:
            kind = "prose" if kind == "text" else kind
            document.segments.append((kind, False, source.at, source.end))
            continue
        turns.add(piece["turn"])
        document.length += len(source.text)
        if kind == "tool_call":
            document.segments.append((kind, True, source.at, source.end))
            if not is_argument:
                calls.append(ToolCall(piece["name"] or "", source.at, source.end))
            if piece["key"] is not None:
                calls[-1].arguments.append((piece["key"], source))
        elif kind == "reasoning":
            _add_segment(document, kind, REASONING, source)
        else:
            _read_turn(document, source, opening)
        opening = _PLAIN
    if calls:
        read_tool_call(document, calls.pop())
    document.turns = len(turns)


def _read_inline(document: Document, whole: Source, opening: Opening) -> None:
    """A completion that the dump does not divide, which may still hold a whole conversation."""
    for kind, start, end in split_turns(whole.text, opening.has_role_words):
        if kind == "assistant":
            document.turns += 1
            document.length += end - start
            _read_turn(document, whole.cut(start, end), opening)
        else:
            document.segments.append((kind, False, start, end))
        opening = _PLAIN


def _read_turn(document: Document, source: Source, opening: Opening) -> None:
    """Text that the policy wrote, with any tool calls that are written into it."""
    done = 0
    for start, end, calls in find_calls(document, source):
        _read_text(document, source.cut(done, start), opening)
        document.segments.append(("tool_call", True, source.at + start, source.at + end))
        for call in calls:
            read_tool_call(document, call)
        done, opening = end, _PLAIN
    _read_text(document, source.cut(done, len(source.text)) if done else source, opening)


def _read_text(document: Document, source: Source, opening: Opening) -> None:
    """Text that the policy wrote outside tool calls."""
    done = 0
    for start, end in _find_reasoning(source.text, opening.in_reasoning):
        _read_answer(document, source.cut(done, start), opening)
        _add_segment(document, "reasoning", REASONING, source.cut(start, end))
        done, opening = end, _PLAIN
    _read_answer(document, source.cut(done, len(source.text)) if done else source, opening)


def _find_reasoning(text: str, inside: bool) -> list[tuple[int, int]]:
    """Stretches of reasoning, with their tags. A template may have opened the first one."""
    found: list[tuple[int, int]] = []
    start, name = (0 if inside else None), None
    sure = inside
    for tag in _THINK.finditer(text) if "<" in text else ():
        before = text[tag.start() - 1 : tag.start()]
        if before and before in "`'\"" and text.startswith(before, tag.end()):
            continue  # quoted
        if not tag[1]:
            if start is None:
                start, name = tag.start(), tag[2]
                lead = text[max(0, start - 20) : start].rstrip(" \t")
                sure = not lead or lead[-1] in "\n>"
        elif start is not None and name in (None, tag[2]):
            found.append((start, tag.end()))
            start = None
        elif start is None and not found:
            found.append((0, tag.end()))
    if start is not None and sure:
        found.append((start, len(text)))
    return found


def _read_answer(document: Document, source: Source, opening: Opening) -> None:
    done = 0
    for block in find_blocks(source.text, opening):
        if block.start > done:
            _add_segment(document, "prose", TEXT, source.cut(done, block.start))
        document.segments.append(("code", True, source.at + block.start, source.at + block.end))
        if block.label is not None:
            start = source.at + block.start
            document.add(f"fence:{block.label or 'plain'}", start, source.at + block.code_start)
        read_code(document, source.cut(block.code_start, block.code_end), block.language)
        done = block.end
    if done < len(source.text):
        _add_segment(document, "prose", TEXT, source.cut(done, len(source.text)))


def _add_segment(document: Document, kind: str, ngram_kind: int, source: Source) -> None:
    if source.text and not source.text.isspace():
        document.segments.append((kind, True, source.at, source.end))
        document.add_ngrams(ngram_kind, source)
