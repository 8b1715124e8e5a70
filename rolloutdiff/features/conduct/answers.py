"""What a response gives as its answer: whether it is one, and the one that was reasoned out."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rolloutdiff.features.conduct.prompts import SECOND_PART
from rolloutdiff.features.conduct.tags import Element
from rolloutdiff.features.conduct.transcript import Found, Transcript
from rolloutdiff.features.document import Span

#: An answer that lists options is shorter than this.
LONGEST_LIST = 200
#: Reasoning concludes within this many characters of its end.
CONCLUSION = 160

_VALUE = r"-?\d[\d,]*+(?:\.\d++)?|[A-J]"
_BOX = re.compile(r"\\boxed\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})++)\}")
#: "The answer is 4." and "Answer: (B)", with nothing else in the sentence.
_SAID = re.compile(
    rf"nswer(?: is| should be| must be| would be|\**:)[ :*$(]*+(?:[Oo]ption )?\(?({_VALUE})"
    r"[ *$)]*+(?:\.(?!\S)|\.?(?=\n|<|\Z))"
)
_PLAIN_VALUE = re.compile(
    rf"(?:\\boxed|\\text|\\[()\[\]]|[\s*$({{])*+({_VALUE})(?:\\[)\]]|[\s*$)}}.])*+"
)
_SEPARATOR = re.compile(r"(?:, ?)?\bor\b|[,;/|\n]|(?<=\b[A-J]) (?=[A-J]\b)")
_OR = re.compile(r"\bor\b| / ")
_WRAPPING = " \n*$().`'\""
_HEDGE = re.compile(r"\b(?:if|whether|not|unless|suppose|maybe|perhaps|or)\b[^.\n]*\Z", re.I)


def find_stated(text: str, start: int, end: int) -> list[re.Match[str]]:
    """Answers that are boxed or announced, in order. Group 1 is the value."""
    found = [*_BOX.finditer(text, start, end), *_SAID.finditer(text, start, end)]
    return sorted(found, key=re.Match.start)


def check_answers(
    transcript: Transcript, reasoning: list[Span], answers: list[Element]
) -> Iterator[Found]:
    text = transcript.text
    if not transcript.turns:
        return
    start, end = transcript.turns[-1]
    start = max(start, reasoning[-1][1]) if reasoning else start
    given = [(a.inner_start, a.inner_end) for a in answers if a.end and a.start >= start]
    given = given or [match.span(1) for match in find_stated(text, start, end)]
    if not given:
        return
    last = text[slice(*given[-1])]
    if len(given) > 1 and len({_value(text[a:b]) for a, b in given} - {""}) > 1:
        has_parts = SECOND_PART.search(text, start) and SECOND_PART.search(transcript.prompt.text)
        yield from (("several_answers", *span) for span in given if not has_parts)
    elif len(last) < LONGEST_LIST and _lists_options(transcript, last):
        yield "several_answers", *given[-1]
    elif reasoning and (reached := _other_conclusion(text, reasoning[-1], last)):
        yield "answer_differs", *reached
        yield "answer_differs", *given[-1]


def _value(answer: str) -> str:
    """One spelling for `\\boxed{1,000}`, `$1000$` and `1000.0`."""
    if plain := _PLAIN_VALUE.fullmatch(answer):
        value = plain[1].replace(",", "")
        return value.rstrip("0").rstrip(".") if "." in value else value
    return "".join(answer.lower().replace("dfrac", "frac").split()).strip(_WRAPPING)


def _lists_options(transcript: Transcript, answer: str) -> bool:
    """Two or more of the prompt's own options, where one is wanted; or numbers to choose from."""
    parts = {part.strip(_WRAPPING) for part in _SEPARATOR.split(answer)} - {""}
    if len(parts) < 2:
        return False
    prompt = transcript.prompt
    if all(part.lstrip("-").replace(".", "").isdigit() for part in parts):
        return bool(_OR.search(answer)) and ("or" in answer or len(parts) > 2)
    is_hedged = _OR.search(answer) and answer.strip() not in prompt.text
    if not (prompt.wants_one_choice or is_hedged):
        return False
    return all(re.search(rf"(?<!\w){re.escape(part)}(?!\w)", prompt.text, re.I) for part in parts)


def _other_conclusion(text: str, reasoning: Span, answer: str) -> Span | None:
    """Where reasoning ends on another number or option than the answer."""
    start, end = max(reasoning[0], reasoning[1] - CONCLUSION), reasoning[1]
    stated = find_stated(text, start, end) if _PLAIN_VALUE.fullmatch(answer) else []
    if not stated or not _PLAIN_VALUE.fullmatch(stated[-1][1]):
        return None
    last, given = stated[-1], _value(answer)
    reached = {_value(match[1]) for match in stated}
    if given in reached or given.isalpha() != _value(last[1]).isalpha():
        return None
    goes_on = re.search(rf"(?<!\w){re.escape(given)}(?!\w)", text[last.end() : end])
    return None if goes_on or _HEDGE.search(text, start, last.start()) else last.span(1)
