"""Conduct of form: the reasoning, the answer, and how a response ends."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from rolloutdiff.features.conduct.answers import check_answers, find_stated
from rolloutdiff.features.conduct.tags import Element, read_tags, role_of
from rolloutdiff.features.conduct.transcript import Found, Transcript, stripped
from rolloutdiff.features.document import Span

#: Reasoning of fewer bytes than this, about four words in any script, is next to none.
LEAST_REASONING = 24

_MARKUP = re.compile(r"</?[\w|｜▁-]{1,40}>")
_TAG_OR_SCRAP = re.compile(rf"{_MARKUP.pattern}|</\S*")
#: Nothing, or what stands in for something: `...`, an empty fence, an empty box.
_BLANK = re.compile(r"(?:[\s.…$]|```\w*+|\\boxed\{\s*+\}|\\[()\[\]])*+")
#: No sentence ends in one of these.
_DANGLING = re.compile(
    r"(?:\w,|[a-z,] (?:the|an?|of|and|or|but|to|with|for|from|by|as|at|in|into|its|their|your|"
    r"which|that|is|are|such|including|because)) ?\Z"
)
#: A last line of so many words is a sentence, and no label, heading or short item.
SENTENCE_WORDS = 7
#: The characters of a span that stands for a response's opening or end.
_EXCERPT = 40


class Form(NamedTuple):
    found: list[Found]
    reasoning: list[Span]
    #: In characters.
    reasoning_length: int
    answer_length: int
    #: The tags that the rollout closes, or that its prompt or their own names show to be of form.
    tags: list[str]


def check_form(transcript: Transcript) -> Form:
    text = transcript.text
    elements, found = read_tags(transcript)
    reasoning, answers = _find_parts(transcript, elements)
    found += _check_reasoning(transcript, reasoning, answers)
    if elements or "boxed" in text or "nswer" in text:
        found += _check_empty_elements(transcript, elements, answers)
        found += check_answers(transcript, reasoning, answers or _last_unnamed(elements))
    found += _check_ending(transcript)
    tags = {
        e.name for e in elements if e.end or role_of(e.name) or e.name in transcript.prompt.tags
    }
    reasoning_length = sum(_stripped_length(text, *span) for span in reasoning)
    answer_length = _answer_length(transcript, reasoning, answers)
    return Form(found, reasoning, reasoning_length, answer_length, sorted(tags))


def _find_parts(
    transcript: Transcript, elements: list[Element]
) -> tuple[list[Span], list[Element]]:
    """What the reasoning holds, without its tags, and the answers.

    An answer inside closed reasoning is a draft. Unclosed reasoning ends where an answer opens.
    """
    reasoning: list[Span] = []
    answers = []
    is_closed = False
    for element in elements:
        role = role_of(element.name)
        is_inside = bool(reasoning) and element.start < reasoning[-1][1]
        if role == "reasoning" and not is_inside:
            reasoning.append((element.inner_start, element.inner_end))
            is_closed = element.end is not None
        elif role == "answer" and not (is_inside and is_closed):
            answers.append(element)
            if is_inside:
                reasoning[-1] = (reasoning[-1][0], element.start)
    # The dump may keep reasoning apart, and a template may have opened it out of sight.
    untagged = [(start, end) for kind, start, end in transcript.words if kind == "reasoning"]
    return reasoning or [_without_closing(transcript.text, *span) for span in untagged], answers


def _without_closing(text: str, start: int, end: int) -> Span:
    closing = text.rfind("</", max(start, end - 20), end)
    return start, closing if closing >= 0 and _MARKUP.fullmatch(text, closing, end) else end


def _last_unnamed(elements: list[Element]) -> list[Element]:
    """The last element, if it follows reasoning: the answer, in a tag that does not say so."""
    follows_reasoning = len(elements) > 1 and role_of(elements[0].name) == "reasoning"
    is_after = follows_reasoning and elements[-1].start >= elements[0].inner_end
    return elements[-1:] if is_after and role_of(elements[-1].name) is None else []


def _answer_length(transcript: Transcript, reasoning: list[Span], answers: list[Element]) -> int:
    if answers:
        return _stripped_length(transcript.text, answers[-1].inner_start, answers[-1].inner_end)
    if not transcript.turns:
        return 0
    return _stripped_length(transcript.text, *_after_reasoning(transcript, reasoning))


def _stripped_length(text: str, start: int, end: int) -> int:
    start, end = stripped(text, start, end)
    return end - start


def _after_reasoning(transcript: Transcript, reasoning: list[Span]) -> Span:
    """The policy's last stretch of text, from the end of any reasoning in it."""
    start, end = transcript.turns[-1]
    if reasoning and reasoning[-1][1] >= start:
        closing = _MARKUP.match(transcript.text, reasoning[-1][1])
        start = closing.end() if closing else reasoning[-1][1]
        if not closing:  # the dump keeps reasoning apart, perhaps with a label of ours after it
            start = next((at for _, _, at, _ in transcript.segments if at >= start), start)
    return start, end


def _is_short(text: str, spans: list[Span]) -> bool:
    """Of the spans together. Tags, whole or broken, say nothing, and nor does a repeated word."""
    if any(_stripped_length(text, *span) > 20 * LEAST_REASONING for span in spans):
        return False
    text = "".join(text[start:end] for start, end in spans).strip()
    if len(text) > 20 * LEAST_REASONING:
        return False
    words = dict.fromkeys(_TAG_OR_SCRAP.sub(" ", text).split())
    return len(" ".join(words).encode(errors="replace")) < LEAST_REASONING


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
        if is_finished and _is_short(text, reasoning):
            closing = _MARKUP.match(text, reasoning[0][1])
            yield "no_reasoning", start, closing.end() if closing else reasoning[0][1]
    elif _is_bare_answer(transcript, answers):
        yield "no_reasoning", start, end
    else:
        yield "no_reasoning:unmarked", start, min(transcript.turns[0][1], start + _EXCERPT)


def _is_bare_answer(transcript: Transcript, answers: list[Element]) -> bool:
    if len(transcript.turns) > 1 or transcript.calls:
        return False
    text, (start, end) = transcript.text, transcript.turns[0]
    marked = [(answer.start, answer.inner_end) for answer in answers]
    if not marked and end - start < 4 * LEAST_REASONING:
        marked = [match.span() for match in find_stated(text, start, end)]
    return bool(marked) and _is_short(text, [(start, marked[0][0]), (marked[0][1], end)])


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
    text, last_words = transcript.text, max(start, end - _EXCERPT)
    if kind == "code":
        if text.startswith("```", start) and text.find("```", start + 3, end) < 0:
            yield "cut_off:mid_code", last_words, end
    elif by_policy and kind != "tool_call":
        line = text[max(start, text.rfind("\n", start, end) + 1) : end]
        if _is_unfinished(line[-1000:]):
            yield "cut_off:mid_sentence", last_words, end


def _is_unfinished(line: str) -> bool:
    """Does a line end on a dangling word, or on any plain word though it is running prose?"""
    if line.count(" ") < SENTENCE_WORDS - 1:
        return False
    last_word = line.rpartition(" ")[2]
    sentence = line[max(map(line.rfind, (". ", "! ", "? "))) + 1 :]
    has_stops = " " in line[: -len(sentence)] and "nswer" not in sentence
    is_plain = last_word.isalpha() and not last_word.isupper()
    runs_on = line.count(" ") >= 2 * SENTENCE_WORDS and line[0].isupper() and "nswer" not in line
    return (is_plain and (has_stops or runs_on)) or bool(_DANGLING.search(line[-14:]))
