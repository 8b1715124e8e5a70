"""The tags that give a response its form, whatever a run calls them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from rolloutdiff.features.conduct.transcript import Found, Transcript
from rolloutdiff.features.document import is_quoted

#: `<a>` is closed by `</a>`, `<start_a>` by `<end_a>` and `<|begin_of_a|>` by `<|end_of_a|>`.
_TAG = re.compile(r"<(?:\|(?=begin_|start_|end_))?(/|end_)?([A-Za-z][\w-]{0,30})\|?>")
#: The span of an unclosed element is so many of its last characters.
_LAST_WORDS = 80
_REASONING_NAME = re.compile(
    r"think|thought|reason|scratch|analy[sz]|reflect|working|rationale|monologue|^(?:cot|plan|work)$"
)
_ANSWER_NAME = re.compile(r"answer|solution|^(?:final\w*|ans|response|verdict|choice|prediction)$")
#: Markup that needs no closing, special tokens, and the tags of tool calls, which are judged apart.
_NOT_FORM = re.compile(
    r"br|hr|p|li|img|meta|link|input|t[dhr]|d[dt]|option|s|pad|unk|[be]os|mask|image|\w+_of_turn"
    r"|unused\d+|extra_id_\d+|tool_\w+|function\w*|begin_of_text|start_header_id"
)
#: A tag of any other name is one of form only where a line, a sentence or another tag ends.
_BEFORE_FORM = "\n>.!?。"
#: Words that show a tag to be spoken of, as in "the <answer> tag".
_SPOKEN_OF = re.compile(r"\b(?:the|in|inside|within|between|with|an?|and|use|using) \Z")


@dataclass(slots=True)
class Element:
    name: str
    #: Where the opening tag starts, and the bounds of what the element holds.
    start: int
    inner_start: int
    inner_end: int
    #: Where the closing tag ends; None if there is none.
    end: int | None = None


def _stem(name: str) -> str:
    """What an opening tag's name shares with its closing tag's."""
    return name.removeprefix("start_").removeprefix("begin_")


@lru_cache(maxsize=1024)
def role_of(name: str) -> str | None:
    """`reasoning` or `answer`, where a tag's name says so."""
    name = _stem(name).lower().removeprefix("of_")
    if _REASONING_NAME.search(name):
        return "reasoning"
    return "answer" if _ANSWER_NAME.search(name) else None


def read_tags(transcript: Transcript) -> tuple[list[Element], list[Found]]:
    """The elements of form in order, and the tags among them that are unclosed or repeated."""
    text, opened = transcript.text, transcript.prompt.open_tag
    elements: list[Element] = []
    faults: list[Found] = []
    if opened is None and "<" not in text:
        return elements, faults
    last_closings: dict[str, int] = {}
    for index, (start, end) in enumerate(transcript.turns):
        first = [Element(opened, start, start, end)] if opened and index == 0 else []
        own, spare = _read_turn(transcript, start, end, first)
        faults += _repeated(own, spare)
        elements += own
        last_closings |= {_stem(e.name): e.inner_end for e in own if e.end}
        last_closings |= {t[2]: max(t.start(), last_closings.get(t[2], 0)) for t in spare}
    for element in elements:
        # Reasoning may go on past a tool call, and be closed in a later turn.
        if element.end is None and last_closings.get(_stem(element.name), -1) < element.start:
            start = max(element.start, element.inner_end - _LAST_WORDS)
            faults.append((f"unclosed_tag:{element.name}", start, element.inner_end))
    return elements, faults


def _read_turn(
    transcript: Transcript, start: int, end: int, elements: list[Element]
) -> tuple[list[Element], list[re.Match[str]]]:
    """The elements of one turn, and the closing tags that close none."""
    still_open = {_stem(element.name): element for element in elements}
    spare = []
    for tag in _TAG.finditer(transcript.text, start, end):
        name, (left, right) = tag[2], tag.span()
        if is_quoted(transcript.text, left, right):
            continue
        if tag[1] and (element := still_open.pop(name, None)):
            element.inner_end, element.end = left, right
        elif transcript.kind_at(left) == "code":
            continue
        elif tag[1]:
            spare.append(tag)
        elif _opens_element(transcript, tag, start):
            if earlier := still_open.get(_stem(name)):
                earlier.inner_end = left
            elements.append(Element(name, left, right, end))
            still_open[_stem(name)] = elements[-1]
    return elements, spare


def _opens_element(transcript: Transcript, tag: re.Match[str], turn_start: int) -> bool:
    """As opposed to `List<String>`, a placeholder such as `<name>`, or a tag that is spoken of."""
    name, text = tag[2], transcript.text
    if _NOT_FORM.fullmatch(name):
        return False
    before = text[max(turn_start, tag.start() - 20) : tag.start()]
    lead = before.rstrip(" \t")
    if not lead or lead[-1] in _BEFORE_FORM:
        return True
    is_known = role_of(name) is not None or name in transcript.prompt.tags
    is_spoken_of = _SPOKEN_OF.search(before) or text.startswith(" tag", tag.end())
    return is_known and not is_spoken_of


def _repeated(elements: list[Element], spare: list[re.Match[str]]) -> Iterator[Found]:
    """A second opening or closing of a tag that a turn needs once. `<step>` may come often."""
    if len({e.name for e in elements} | {tag[2] for tag in spare}) == len(elements) + len(spare):
        return
    openings = Counter(element.name for element in elements)
    closings = Counter(e.name for e in elements if e.end is not None)
    closings.update(tag[2] for tag in spare)
    tags = [(e.name, e.start, e.inner_start) for e in elements if e.inner_start > e.start]
    outer = _last_outer_name(elements)
    for name, start, end in tags + [(tag[2], *tag.span()) for tag in spare]:
        if max(openings[name], closings[name]) > 1 and (role_of(name) or name == outer):
            yield f"repeated_tag:{name}", start, end


def _last_outer_name(elements: list[Element]) -> str | None:
    """The name of the element that a turn ends in, if that lies inside no other."""
    if not elements:
        return None
    last = elements[-1]
    is_inner = any(e.name != last.name and e.inner_end > last.start for e in elements)
    return None if is_inner else last.name
