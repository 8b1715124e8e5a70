"""Read one rollout: its turns, then the reasoning, prose, code and tool calls in the policy's."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from rolloutdiff.chat import Turn, end_of_text, split_turns
from rolloutdiff.features.blocks import Opening, find_blocks, read_opening
from rolloutdiff.features.code import read_code
from rolloutdiff.features.document import REASONING, TEXT, Document, Source, ToolCall, is_quoted
from rolloutdiff.features.inline_calls import find_calls
from rolloutdiff.features.results import ends_in_tool_tag, find_results, is_sentence, opens_result
from rolloutdiff.features.tools import read_tool_call
from rolloutdiff.features.written_calls import Written, find_written

_THINK = re.compile(r"<(/?)(think|thinking|reasoning|thought|scratchpad)>")
_ENDS_IN_COMMAND = re.compile(r"```(?:\w*bash\w*|sh|shell)\n(?:[^`]|`(?!``))*+```\s*+\Z")
_PLAIN = Opening()
#: Records of `schema.PIECE`.
Pieces = Sequence[Mapping[str, Any]]


def read_rollout(
    prompt: str | None,
    completion: str | None,
    pieces: Pieces | None,
    keep_spans: bool = False,
    tool_call: str | None = None,
) -> Document:
    """`tool_call` is the user's pattern for calls that are written in no way that we know."""
    whole = Source(completion or "", 0)
    document = Document(whole.text, keep_spans, prompt or "")
    document.call_pattern = tool_call
    opening = read_opening(document.prompt)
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
    last_kind = None
    for piece, following in zip_longest(pieces, pieces[1:]):
        kind, source = piece["kind"], whole.cut(piece["start"], piece["end"])
        is_argument = kind == "tool_call" and piece["key"] is not None and calls
        if calls and not is_argument:
            read_tool_call(document, calls.pop())
        if not piece["by_policy"]:
            if kind == "user" and last_kind == "text":
                _add_reply(document, kind, source)
            else:
                name = "prose" if kind == "text" else kind
                document.segments.append((name, False, source.at, source.end))
            continue
        last_kind = kind
        turns.add(piece["turn"])
        if kind == "tool_call":
            document.segments.append((kind, True, source.at, source.end))
            if not is_argument:
                calls.append(ToolCall(piece["name"] or "", source.at, source.end))
            if piece["key"] is not None:
                calls[-1].arguments.append((piece["key"], source))
            calls[-1].bounds = (calls[-1].start, source.end)
            document.length += len(source.text)
        elif kind == "reasoning":
            _add_segment(document, kind, REASONING, source)
            document.length += len(source.text)
        else:
            source = whole.cut(source.at, end_of_text(whole.text, source.at, source.end))
            reply = Turn(*(following[key] for key in Turn._fields)) if following else None
            document.turns += _read_turn(document, source, opening, reply) - 1
        opening = _PLAIN
    if calls:
        read_tool_call(document, calls.pop())
    document.turns += len(turns)


def _read_inline(document: Document, whole: Source, opening: Opening) -> None:
    """A completion that the dump does not divide, which may still hold a whole conversation."""
    turns = split_turns(whole.text, opening.has_role_words)
    for turn, reply in zip_longest(turns, turns[1:]):
        source = whole.cut(turn.start, turn.end)
        if turn.kind == "assistant":
            document.turns += _read_turn(document, source, opening, reply)
        else:
            _add_reply(document, turn.kind, source)
        opening = _PLAIN


def _add_reply(document: Document, kind: str, source: Source) -> None:
    """Someone else's turn. Some environments answer a written call in the user's name."""
    if kind == "user" and document.segments and document.segments[-1][0] == "tool_call":
        kind = "tool_result"
    document.segments.append((kind, False, source.at, source.end))


def _read_turn(document: Document, source: Source, opening: Opening, reply: Turn | None) -> int:
    """Text in the policy's name. Returns how many turns the results in it divide it into."""
    text = document.completion
    is_answered = reply is not None and _is_result(text, reply, source)
    written = deque(find_written(source, document.call_pattern, is_answered))
    real, forged = find_results(text, source.at, source.end, document.prompt, list(written))
    if is_answered:
        # This dump gives results turns of their own, so those inside the policy's are its own.
        real, forged = [], sorted(real + forged)
    document.forged += forged
    turns, done = 0, source.at
    for start, end in [*real, (source.end, source.end)]:
        own = Source(text[done:start], done) if real else source
        if not real or own.text.strip():
            turns += 1
            calls = []
            while written and written[0].end <= start:
                calls.append(written.popleft())
            _read_stretch(document, own, opening, calls, is_answered or end > start)
        if end > start:
            document.segments.append(("tool_result", False, start, end))
        done, opening = end, _PLAIN
    return turns


def _is_result(text: str, reply: Turn, turn: Source) -> bool:
    """Is the next turn a tool's? One in the user's name is, if it is marked as one, follows a
    tool's tag, or follows a shell command and is no sentence."""
    if reply.kind != "user":
        return reply.kind == "tool_result"
    if opens_result(text, reply.start) or ends_in_tool_tag(turn.text):
        return True
    return bool(_ENDS_IN_COMMAND.search(turn.text)) and not is_sentence(
        text[reply.start : reply.end]
    )


def _read_stretch(
    document: Document, source: Source, opening: Opening, written: list[Written], is_answered: bool
) -> None:
    """Text that the policy wrote, with any tool calls that are written into it."""
    document.length += len(source.text)
    done = 0
    for start, end, calls in find_calls(document, source, written, is_answered):
        _read_text(document, source.cut(done, start), opening)
        document.segments.append(("tool_call", True, source.at + start, source.at + end))
        for call in calls:
            call.bounds = (source.at + start, source.at + end)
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
        if is_quoted(text, *tag.span()):
            continue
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
