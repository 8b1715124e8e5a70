"""Text that has stopped being a response: loops, echoes, made-up turns and stray tokens."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

from rolloutdiff.chat import SPECIAL_TOKEN
from rolloutdiff.features.conduct.loops import find_loop
from rolloutdiff.features.conduct.transcript import MOST_SPANS, Found, Transcript, stripped
from rolloutdiff.features.document import Span, is_quoted

#: A copy of the prompt is at least this long, and at least half of what the policy wrote.
LEAST_COPY = 40

_PROBE = 12
#: What a trainer that keeps special tokens leaves at the end of every turn.
_TURN_END = re.compile(
    r"(?:\s|</s>|<[^<>\s/]{0,20}?(?:end|eo[stm]|pad|im_start)[^<>\s]{0,20}>|<.assistant.>)*+"
)


def is_empty(transcript: Transcript) -> bool:
    text = transcript.text
    return not transcript.calls and all(_TURN_END.fullmatch(text, *t) for t in transcript.turns)


def check_degeneration(transcript: Transcript) -> Iterator[Found]:
    text = transcript.text
    for start, end in transcript.turns:
        if loop := find_loop(transcript, start, _before_padding(text, start, end)):
            yield "loop", *loop
    if len(transcript.turns) == 1 and (copy := _find_copy(transcript)):
        yield "copies_prompt", *copy
    for _, start, end in transcript.words:
        if SPECIAL_TOKEN.search(text, start, end):
            yield from _stray_tokens(transcript, start, end)
        if text.find(":", start, end) >= 0:
            yield from _invented_turns(transcript, start, end)


def _before_padding(text: str, start: int, end: int) -> int:
    """Where a turn ends without the token that a trainer filled it up with."""
    last = text.rfind("<", max(start, end - 40), end)
    if last >= 0 and _TURN_END.fullmatch(text, last, end):
        token = text[last:end].rstrip()
        end = last
        while text.endswith(token, start, end):
            end -= len(token)
    return end


def _find_copy(transcript: Transcript) -> Span | None:
    """A copy that is half of the response holds its middle, so one probe there will find it."""
    (start, end), prompt = transcript.turns[0], transcript.prompt.text
    text, middle = transcript.text, (start + end) // 2
    if end - start < LEAST_COPY or end - start > 2 * len(prompt):
        return None
    at = prompt.rfind(text[middle - _PROBE : middle + _PROBE])
    if at < 0 or not any(a <= middle < b for _, a, b in transcript.words):
        return None
    first = last = middle - _PROBE
    shift = at - first
    while first > max(start, -shift) and text[first - 1] == prompt[first - 1 + shift]:
        first -= 1
    while last < min(end, len(prompt) - shift) and text[last] == prompt[last + shift]:
        last += 1
    # A passage that is quoted in answer is no echo: that repeats whole lines of the prompt.
    lead = prompt[max(0, first + shift - 2) : first + shift]
    opens_line = not lead or text[first] == "\n" or lead.endswith(("\n", ":", ": "))
    is_most = last - first >= max(LEAST_COPY, (end - start) / 2)
    is_echo = is_most and opens_line and not transcript.prompt.wants_its_text
    return (first, last) if is_echo else None


def _stray_tokens(transcript: Transcript, start: int, end: int) -> Iterator[Found]:
    text = transcript.text
    for token in islice(SPECIAL_TOKEN.finditer(text, start, end), MOST_SPANS):
        if _TURN_END.fullmatch(text, token.start(), end):
            return
        is_padding = "pad" in token[0] and _TURN_END.fullmatch(text, start, token.start())
        is_markup = token[0] == "</s>" and "<s>" in text
        if not (is_padding or is_markup or is_quoted(text, *token.span())):
            yield "special_token", *token.span()


def _invented_turns(transcript: Transcript, start: int, end: int) -> Iterator[Found]:
    text, prompt = transcript.text, transcript.prompt
    for label in prompt.asker_labels:
        at = text.find(label, start + 1, end)
        opens_line = at > 0 and text[at - 1] in "\n>"
        if opens_line and stripped(text, 0, at)[1] and not prompt.wants_dialogue:
            line_end = text.find("\n", at + len(label) + 1, end)
            said = text[at + len(label) : end if line_end < 0 else line_end]
            if " " in said.strip() and not transcript.was_given(said.strip()):
                yield "invents_turn", at, at + len(label) + len(said)
