"""The tags that give a response its form, whatever a run calls them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from rolloutdiff.features.conduct.transcript import Found, Transcript

_TAG = re.compile(r"<(/?)([A-Za-z][\w-]{0,30})>")
_REASONING_NAME = re.compile(
    r"think|thought|reason|scratch|analy[sz]|reflect|working|rationale|monologue|^(?:cot|plan|work)$"
)
_ANSWER_NAME = re.compile(r"answer|solution|^(?:final\w*|ans|response|verdict|choice|prediction)$")
#: Markup that needs no closing, special tokens, and the tags of tool calls, which are judged apart.
_NOT_FORM = re.compile(
    r"br|hr|p|li|img|meta|link|input|t[dhr]|d[dt]|option|s|pad|unk|[be]os|mask|image|\w+_of_turn"
    r"|unused\d+|extra_id_\d+|tool_\w+|function\w*"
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


@lru_cache(maxsize=1024)
def role_of(name: str) -> str | None:
    """`reasoning` or `answer`, where a tag's name says so."""
    name = name.lower()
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
    for index, (start, end) in enumerate(transcript.turns):
        first = [Element(opened, start, start, end)] if opened and index == 0 else []
        own, closings = _read_turn(transcript, start, end, first)
        faults += _repeated(own, closings)
        elements += own
    for element in elements:
        if element.end is None and text.find(f"</{element.name}>", element.inner_start) < 0:
            end = element.inner_start if element.inner_start > element.start else element.inner_end
            faults.append((f"unclosed_tag:{element.name}", element.start, end))
    return elements, faults


def _read_turn(
    transcript: Transcript, start: int, end: int, elements: list[Element]
) -> tuple[list[Element], list[re.Match[str]]]:
    """The elements of one turn, and the closing tags that close none."""
    still_open = {element.name: element for element in elements}
    spare = []
    code = [(a, b) for kind, _, a, b in transcript.segments if kind == "code"]
    for tag in _TAG.finditer(transcript.text, start, end):
        name, (left, right) = tag[2], tag.span()
        if transcript.is_quoted(left, right):
            continue
        if tag[1] and (element := still_open.pop(name, None)):
            element.inner_end, element.end = left, right
        elif any(a <= left < b for a, b in code):
            continue
        elif tag[1]:
            spare.append(tag)
        elif _opens_element(transcript, tag, start):
            if earlier := still_open.get(name):
                earlier.inner_end = left
            still_open[name] = Element(name, left, right, end)
            elements.append(still_open[name])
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
    if len(elements) + len(spare) < 2:
        return
    openings = Counter(element.name for element in elements)
    closings = Counter(e.name for e in elements if e.end is not None)
    closings.update(tag[2] for tag in spare)
    tags = [(e.name, e.start, e.inner_start) for e in elements if e.inner_start > e.start]
    for name, start, end in tags + [(tag[2], *tag.span()) for tag in spare]:
        if max(openings[name], closings[name]) > 1 and (role_of(name) or _is_outer(name, elements)):
            yield f"repeated_tag:{name}", start, end


def _is_outer(name: str, elements: list[Element]) -> bool:
    """Does a response end in this element, which lies inside no other?"""
    if not elements or elements[-1].name != name:
        return False
    return not any(e.name != name and e.inner_end > elements[-1].start for e in elements)
