"""Text that has stopped being a response: loops, echoes, made-up turns and stray tokens."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rolloutdiff.features.conduct.transcript import Found, Transcript
from rolloutdiff.features.document import Span

#: A loop says one thing this often in a row, over this many characters.
LOOP_REPEATS = 4
LOOP_LENGTH = 200
#: A shorter one counts if it is still going at the end, and has gone round this often.
ENDLESS_REPEATS = 6
ENDLESS_LENGTH = 24
#: The longest unit that is looked for.
LONGEST_PERIOD = 2000
#: A copy of the prompt is at least this long, and at least half of what the policy wrote.
LEAST_COPY = 40

_PROBE = 12
_SPECIAL = (
    r"<[|｜](?:endoftext|im_(?:start|end)|eo[tm]_id|(?:begin|end)[_▁]of[_▁](?:text|sentence)"
    r"|(?:start|end)_header_id|reserved_\w+|fim_\w+|file_sep|repo_name|\w*pad\w*|▁pad▁|user|assistant"
    r"|system|User|Assistant)[|｜]>|<(?:pad|unk|bos|eos|(?:start|end)_of_turn|unused\d+|extra_id_\d+)>"
    r"|</s>"
)
_SPECIAL_TOKEN = re.compile(_SPECIAL)
#: What a trainer that keeps special tokens leaves at the end of every turn.
_TURN_END = re.compile(r"(?:\s|<[^<>\s]*?(?:end|eo[stm]|pad|/s|assistant|im_start)[^<>\s]*>)*+")


def is_empty(transcript: Transcript) -> bool:
    text = transcript.text
    return not transcript.calls and all(
        not text[start:end].strip()
        or (
            (text.find("</", start, end) < 0 or text.find("</s>", start, end) >= 0)
            and _TURN_END.fullmatch(text, start, end)
        )
        for start, end in transcript.turns
    )


def check_degeneration(transcript: Transcript) -> Iterator[Found]:
    text = transcript.text
    for start, end in transcript.turns:
        if loop := _find_loop(transcript, start, end):
            yield "loop", *loop
    if len(transcript.turns) == 1 and (copy := _find_copy(transcript)):
        yield "copies_prompt", *copy
    for _, start, end in transcript.words:
        if text.find("<", start, end) >= 0:
            yield from _stray_tokens(transcript, start, end)
        if text.find(":", start, end) >= 0:
            yield from _invented_turns(transcript, start, end)


def _find_loop(transcript: Transcript, start: int, end: int) -> Span | None:
    """A stretch that equals itself, shifted by a period. Probes find the period."""
    text = transcript.text[start:end].rstrip()
    size = len(text)
    for at in range(size - _PROBE, _PROBE - 1, -LOOP_LENGTH // 2):
        probe = text[at : at + _PROBE]
        earlier, floor = at, max(0, at - LONGEST_PERIOD)
        # A unit may hold the probe more than once, so the nearest copy need not be a period away.
        for _ in range(3):
            earlier = text.rfind(probe, floor, earlier + _PROBE - 1)
            period = at - earlier
            if earlier < period:
                break
            if text.startswith(text[earlier:at], earlier - period):
                first, last = _periodic_stretch(text, earlier, period)
                if _is_loop(transcript, text[first:last], period, size - last < _PROBE, size):
                    return start + first, start + last
                break
    return None


def _periodic_stretch(text: str, at: int, period: int) -> Span:
    unit, first, last = text[at : at + period], at, at
    while first >= period and text.startswith(unit, first - period):
        first -= period
    while text.startswith(unit, last):
        last += period
    return first, len(text) if unit.startswith(text[last : last + period]) else last


def _is_loop(transcript: Transcript, stretch: str, period: int, is_last: bool, size: int) -> bool:
    """Rules, rows of zeros and data from the prompt repeat too, but they come to an end."""
    repeats, unit = len(stretch) / period, stretch[:period]
    has_words = sum(map(str.isalpha, unit)) * 3 > len(unit.strip())
    is_long = len(stretch) >= LOOP_LENGTH and repeats >= LOOP_REPEATS
    is_endless = is_last and repeats >= ENDLESS_REPEATS and len(stretch) >= ENDLESS_LENGTH
    is_most = 2 * len(stretch) > size
    if has_words:
        looped = is_long or is_endless
    else:
        looped = (is_endless and (is_long or is_most)) or (is_long and is_most and size > 1000)
    return looped and not unit.isspace() and not transcript.was_given(stretch[:LOOP_LENGTH])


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
    opens_line = (
        first + shift == 0
        or text[first] == "\n"
        or prompt[first + shift - 1] in "\n:"
        or prompt[first + shift - 2] == ":"
    )
    is_most = last - first >= max(LEAST_COPY, (end - start) / 2)
    return (first, last) if is_most and opens_line else None


def _stray_tokens(transcript: Transcript, start: int, end: int) -> Iterator[Found]:
    text = transcript.text
    for token in _SPECIAL_TOKEN.finditer(text, start, end):
        if _TURN_END.fullmatch(text, token.start(), end):
            return
        is_padding = "pad" in token[0] and _TURN_END.fullmatch(text, start, token.start())
        is_markup = token[0] == "</s>" and "<s>" in text
        if not (is_padding or is_markup or transcript.is_quoted(*token.span())):
            yield "special_token", *token.span()


def _invented_turns(transcript: Transcript, start: int, end: int) -> Iterator[Found]:
    text, prompt = transcript.text, transcript.prompt
    for label in prompt.asker_labels:
        at = text.find(label, start + 1, end)
        if at > 0 and text[at - 1] in "\n>" and text[:at].strip() and not prompt.wants_dialogue:
            line_end = text.find("\n", at + len(label) + 1, end)
            said = text[at + len(label) : end if line_end < 0 else line_end]
            if " " in said.strip() and not transcript.was_given(said.strip()):
                yield "invents_turn", at, at + len(label) + len(said)
