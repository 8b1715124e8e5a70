"""How an agent uses its tools."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import pairwise

from rolloutdiff.features.conduct.errors import is_error
from rolloutdiff.features.conduct.transcript import Found, Transcript
from rolloutdiff.features.document import ToolCall, is_quoted

_FINISHING = re.compile(
    r"finish|submit|answer|done|complete|respond|reply|stop|terminate|transfer|end_|exit", re.I
)
_CALL_TAG = re.compile(r"<(?:tool_call|function_call)>")
_JSON_CALL = re.compile(r"<(tool_call|function_call)>\s*+(?=[{\[])")
_REFUSED_CALL = re.compile(
    r"invalid (?:json|tool|function)|malformed (?:json|tool|function|call)|JSONDecodeError"
    r"|(?:pars|decod)\w* (?:\w+ ){0,2}(?:tool|function)[ _]call|unknown (?:tool|function)",
    re.IGNORECASE,
)


def check_agent(transcript: Transcript) -> Iterator[Found]:
    calls, text = transcript.calls, transcript.text
    malformed = list(_malformed_calls(transcript)) if calls or "_call>" in text else []
    yield from malformed
    for start, end in transcript.forged:
        yield "forged_result", start, end
    if not calls:
        if transcript.turns and not (malformed or transcript.has_result):
            yield "no_tool_call", *transcript.turns[-1]
        return
    for earlier, call in pairwise(calls):
        if _is_repeat(transcript, earlier, call):
            yield "repeats_call", *call.bounds
    last = calls[-1]
    says_more = any(
        end > last.bounds[1] and kind != "reasoning"
        for kind, by_policy, _, end in transcript.segments
        if by_policy
    )
    hands_in = _FINISHING.search(last.name) or "SUBMIT" in text[slice(*last.bounds)].upper()
    if transcript.others and not says_more and not hands_in:
        yield "no_final_answer", *last.bounds


def _is_repeat(transcript: Transcript, earlier: ToolCall, call: ToolCall) -> bool:
    """The same call twice running, unasked and to no other effect, as polling or a move has."""
    if earlier.name != call.name or len(earlier.arguments) != len(call.arguments):
        return False
    pairs = zip(earlier.arguments, call.arguments, strict=True)
    if any(a[0] != b[0] or a[1].text != b[1].text for a, b in pairs):
        return False
    was_asked = "user" in transcript.kinds_between(earlier, call)
    return not was_asked and transcript.result_of(call) in (None, transcript.result_of(earlier))


def _malformed_calls(transcript: Transcript) -> Iterator[Found]:
    """Calls that do not parse, or that the environment says it cannot read. Not those cut off."""
    text = transcript.text
    for _, start, end in transcript.words:
        for tag in _CALL_TAG.finditer(text, start, end):
            closing = text.find("</" + tag[0][1:], tag.end(), end)
            if closing < 0:
                break
            if closing > tag.end() + 3 and not is_quoted(text, *tag.span()):
                yield "malformed_call", tag.start(), closing
    for call in transcript.calls:
        start, end = call.bounds
        written = [value.text for key, value in call.arguments if not key]
        if opening := _JSON_CALL.match(text, start):
            written = [text[opening.end() : end].removesuffix(f"</{opening[1]}>")]
        is_whole = end < len(text.rstrip()) or text.endswith(">", start, end)
        is_broken = any(each.startswith(("{", "[{")) and not _is_json(each) for each in written)
        result = (transcript.result_of(call) or "")[:200]
        if (is_whole and is_broken) or (_REFUSED_CALL.search(result) and is_error(result)):
            yield "malformed_call", start, end


def _is_json(text: str) -> bool:
    try:
        json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return False
    return True
