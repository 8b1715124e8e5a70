"""Conduct of form: the reasoning, the answer, and how a response ends."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rolloutdiff.features.conduct.answers import check_answers, find_stated
from rolloutdiff.features.conduct.tags import Element, read_tags, role_of
from rolloutdiff.features.conduct.transcript import Found, Transcript
from rolloutdiff.features.document import Span

#: Reasoning of fewer bytes than this, about four words in any script, is next to none.
LEAST_REASONING = 24

_MARKUP = re.compile(r"</?[\w|｜▁-]{1,40}>")
#: Nothing, or what stands in for something: `...`, an empty fence, an empty box.
_BLANK = re.compile(r"(?:[\s.…$]|```\w*+|\\boxed\{\s*+\}|\\[()\[\]])*+")
#: No sentence ends in one of these.
_DANGLING = re.compile(
    r"(?:\w,|[a-z,] (?:the|an?|of|and|or|but|to|with|for|from|by|as|at|in|into|its|their|your|"
    r"which|that|is|are|such|including|because))\s*\Z"
)
#: A shorter last line may be a label or a list of options.
_LEAST_SENTENCE = 30


def check_form(transcript: Transcript) -> tuple[list[Found], int, int, list[str]]:
    """The conduct, the characters of reasoning and of the answer, and the tags in use."""
    elements, found = read_tags(transcript)
    reasoning = _find_reasoning(transcript, elements)
    answers = [element for element in elements if role_of(element.name) == "answer"]
    reasoning_length = sum(len(transcript.text[start:end].strip()) for start, end in reasoning)
    if elements or reasoning or "boxed" in transcript.text or "nswer" in transcript.text:
        answers = [
            a
            for a in answers
            if not any(
                s <= a.start < e for s, e in reasoning[:1] if a.end and e < transcript.turns[-1][1]
            )
        ]
        found += _check_reasoning(transcript, reasoning, answers)
        found += _check_empty_elements(transcript, elements, answers)
        found += check_answers(transcript, reasoning, answers or _last_unnamed(elements))
    found += _check_ending(transcript)
    tags = {
        e.name for e in elements if e.end or role_of(e.name) or e.name in transcript.prompt.tags
    }
    return found, reasoning_length, _answer_length(transcript, reasoning, answers), sorted(tags)


def _find_reasoning(transcript: Transcript, elements: list[Element]) -> list[Span]:
    """What the reasoning holds, without its tags. Left unclosed, it ends where the answer opens."""
    found: list[Span] = []
    for element in elements:
        role = role_of(element.name)
        is_inside = bool(found) and element.start < found[-1][1]
        if role == "reasoning" and not is_inside:
            found.append((element.inner_start, element.inner_end))
        elif role == "answer" and is_inside and not transcript.text.startswith("</", found[-1][1]):
            found[-1] = (found[-1][0], element.start)
    return found or [(start, end) for kind, start, end in transcript.words if kind == "reasoning"]


def _last_unnamed(elements: list[Element]) -> list[Element]:
    """The last element, if it follows reasoning: the answer, in a tag that does not say so."""
    follows_reasoning = len(elements) > 1 and role_of(elements[0].name) == "reasoning"
    is_after = follows_reasoning and elements[-1].start >= elements[0].inner_end
    return elements[-1:] if is_after and role_of(elements[-1].name) is None else []


def _answer_length(transcript: Transcript, reasoning: list[Span], answers: list[Element]) -> int:
    if answers:
        return len(transcript.text[answers[-1].inner_start : answers[-1].inner_end].strip())
    return len(_after_reasoning(transcript, reasoning).strip()) if transcript.turns else 0


def _after_reasoning(transcript: Transcript, reasoning: list[Span]) -> str:
    """The policy's last stretch of text, from the end of any reasoning in it."""
    start, end = transcript.turns[-1]
    if reasoning and reasoning[-1][1] >= start:
        closing = _MARKUP.match(transcript.text, reasoning[-1][1])
        start = closing.end() if closing else reasoning[-1][1]
    return transcript.text[start:end]


def _is_short(text: str) -> bool:
    if len(text) > 20 * LEAST_REASONING and not text.isspace():
        return False
    return len(" ".join(_MARKUP.sub("", text).split()).encode(errors="replace")) < LEAST_REASONING


def _check_reasoning(
    transcript: Transcript, reasoning: list[Span], answers: list[Element]
) -> Iterator[Found]:
    """Next to nothing between the tags of reasoning, or nothing at all around a marked answer."""
    text = transcript.text
    if not transcript.turns:
        return
    start, end = transcript.turns[0][0], transcript.turns[-1][1]
    if reasoning:
        is_finished = reasoning[-1][1] < end or transcript.calls
        if is_finished and _is_short("".join(text[a:b] for a, b in reasoning)):
            closing = _MARKUP.match(text, reasoning[0][1])
            yield "no_reasoning", start, closing.end() if closing else reasoning[0][1]
    elif len(transcript.turns) == 1 and not transcript.calls:
        if answers:
            marked = [(answers[0].start, answers[0].inner_end)]
        else:
            marked = [m.span() for m in find_stated(text, start, end)] if end - start < 100 else []
        if marked and _is_short(text[start : marked[0][0]] + text[marked[0][1] : end]):
            yield "no_reasoning", start, end


def _check_empty_elements(
    transcript: Transcript, elements: list[Element], answers: list[Element]
) -> Iterator[Found]:
    text = transcript.text

    def is_blank(element: Element) -> bool:
        inner = (element.inner_start, element.inner_end)
        return element.end is not None and bool(_BLANK.fullmatch(text, *inner))

    if answers:
        if all(map(is_blank, answers)):
            yield "empty_answer", answers[-1].start, answers[-1].end or 0
    elif (box := text.rfind("\\boxed{")) >= 0 and text.startswith("}", box + 7):
        if text.count("\\boxed{") == text.count("\\boxed{}"):
            yield "empty_answer", box, box + 8
    elif elements and _ends_with_reasoning(transcript, elements[-1]):
        yield "empty_answer", elements[-1].inner_end, elements[-1].end or 0
    # Where names say nothing, the order does: the answer comes last, and the reasoning first.
    for element, name in zip(
        elements[-1:] + elements[:-1][:1], ("empty_answer", "no_reasoning"), strict=False
    ):
        is_placed = name == "no_reasoning" or not answers
        if is_placed and role_of(element.name) is None and is_blank(element):
            yield f"{name}:{element.name}", element.start, element.end or 0


def _ends_with_reasoning(transcript: Transcript, last: Element) -> bool:
    if last.end is None or role_of(last.name) != "reasoning":
        return False
    rest = transcript.text[last.end : last.end + 200]
    return not transcript.calls and not _MARKUP.sub("", rest).strip()


def _check_ending(transcript: Transcript) -> Iterator[Found]:
    """An end that cannot be one."""
    kind, by_policy, start, end = transcript.segments[-1]
    text, last_words = transcript.text, max(start, end - 40)
    if kind == "code":
        if text.startswith("```", start) and text.find("```", start + 3, end) < 0:
            yield "cut_off:mid_code", last_words, end
    elif by_policy and kind != "tool_call" and _DANGLING.search(text, max(start, end - 14), end):
        line = end - max(start, text.rfind("\n", start, end - 2))
        if line >= _LEAST_SENTENCE:
            yield "cut_off:mid_sentence", last_words, end
