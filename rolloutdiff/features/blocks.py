"""Find the blocks of code in an answer: fenced, unfenced, or continuing the prompt."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from rolloutdiff.features.code.python import aliases_in
from rolloutdiff.features.languages import guess_language, language_of_label
from rolloutdiff.features.unfenced import extend_code, find_unfenced

#: How much of the end of a prompt is looked at.
_PROMPT_TAIL = 4000
_BACKTICKS = re.compile(r"```(`*+)")
_ANY_FENCE = re.compile(r"```(`*+)|^~~~(~*+)", re.MULTILINE)
_LABEL = re.compile(r"[ \t]*+([\w+#.-]{0,24}+)([^\n`]{0,200}+)(\n|\Z)?")
_LINE_END = re.compile(r"[ \t\r]*+(?:\n|\Z|<[/|])")
_THINK_OPEN = re.compile(r"(?:^|\n|>|[Aa]ssistant:? ?)<(?:think|thinking|reasoning)>\s*\Z")
_STUB = re.compile(r"^[ \t]*+(?:async )?(?:def|class) \w", re.MULTILINE)


@dataclass(slots=True)
class Block:
    start: int
    end: int
    #: The bounds without the fences.
    code_start: int
    code_end: int
    language: str | None
    #: What follows the opening fence, lower-cased; None if the completion has no such fence.
    label: str | None = None


class Opening(NamedTuple):
    """What the prompt leaves open, for the completion to continue."""

    in_reasoning: bool = False
    #: The label of an open fence.
    fence: str | None = None
    #: The prompt ends in unfenced Python, such as a signature and its docstring.
    in_code: bool = False
    aliases: tuple[tuple[str, str], ...] = ()
    #: The chat template's role words were left in the text.
    has_role_words: bool = False


def read_opening(prompt: str) -> Opening:
    return _read_tail(prompt[-_PROMPT_TAIL:])


@lru_cache(maxsize=2048)
def _read_tail(tail: str) -> Opening:
    has_role_words = "assistant\n" in tail[-40:] or tail.endswith("\nassistant")
    if _THINK_OPEN.search(tail[-40:]):
        return Opening(in_reasoning=True, has_role_words=has_role_words)
    if "`" in tail and (label := _open_fence(tail)):
        code = tail[label.end() :]
        replied = has_role_words and "assistant" in code[-40:]
        if not replied and (not code.strip() or extend_code(code, 0) >= len(code.rstrip())):
            return Opening(fence=label[1].lower(), aliases=aliases_in(code))
    if not has_role_words and ("def " in tail or "class " in tail) and _STUB.search(tail):
        for start, end in find_unfenced(tail)[-1:]:
            if end >= len(tail.rstrip()):
                return Opening(in_code=True, aliases=aliases_in(tail[start:]))
    return Opening(has_role_words=has_role_words)


def _open_fence(tail: str) -> re.Match[str] | None:
    """The label of the prompt's last fence, if that fence opens a block."""
    fence = tail.rfind("```")
    label = _LABEL.match(tail, fence + 3) if fence >= 0 else None
    if label is None or label[3] is None or label[2].strip():
        return None
    if label[1]:
        return label if label[3] or _starts_line(tail, fence) else None
    announced = tail[max(0, fence - 4) : fence].rstrip().endswith(":")
    return label if announced and _starts_line(tail, fence) else None


def find_blocks(text: str, opening: Opening) -> Iterator[Block]:
    """The blocks in order. What lies between them is prose."""
    pattern = _ANY_FENCE if "~" in text and "~~~" in text else _BACKTICKS
    done = position = 0
    if opening.fence is not None:
        code_end, end = _find_closing(text, 0, "```", pattern)
        code = text[:code_end]
        language = _language(opening.fence, code)
        if code.strip() and (language != "python" or extend_code(code, 0)):
            yield Block(0, end, 0, code_end, language)
            done = position = end
    while fence := pattern.search(text, position):
        position = fence.end()
        label = _LABEL.match(text, position)
        assert label is not None  # every part of it is optional
        loose = (
            list(_unfenced_blocks(text, done, fence.start(), opening)) if _is_bare(label) else []
        )
        if loose and _is_closed_by(text, loose[-1], fence.start(), label.end(), opening):
            yield from loose[:-1]
            yield replace(loose[-1], end=position)
            done = position
        elif block := _fenced_block(text, fence, label, pattern):
            yield from _unfenced_blocks(text, done, block.start, opening)
            yield block
            done = position = block.end
    yield from _unfenced_blocks(text, done, len(text), opening)


def _is_bare(label: re.Match[str]) -> bool:
    return label[3] is not None and not label[0].strip()


def _is_closed_by(text: str, block: Block, fence: int, after: int, opening: Opening) -> bool:
    """Does a bare fence end code that no fence began?"""
    if text[block.end : fence].strip():
        return False
    if opening.in_code and block.start == 0:
        return True
    closing = text.find("```", after)
    return closing < 0 or guess_language(text[after:closing]) is None


def _fenced_block(
    text: str, fence: re.Match[str], label: re.Match[str], pattern: re.Pattern[str]
) -> Block | None:
    """The block that a fence opens; None if the fence is only mentioned in a sentence."""
    name, rest = label[1].lower(), label[2].strip()
    start, code_start = fence.start(), label.end()
    if label[3] is None or (rest and not _starts_line(text, start)):
        if not text.startswith(fence[0], label.end()):
            return None
        named = language_of_label(name) is not None and label[2].startswith(" ")
        code_start, code_end = (label.start(2) if named else fence.end()), label.end()
        language = _language(name if named else "", text[code_start:code_end])
        if language is None:
            return None
        return Block(start, code_end + len(fence[0]), code_start, code_end, language, name * named)
    if not name.strip(".") and name:
        return None
    if rest and label[2][0] not in ":{" and (not language_of_label(name) or guess_language(rest)):
        code_start = label.start(2) if language_of_label(name) else fence.end()
        name = name if language_of_label(name) else ""
    code_end, end = _find_closing(text, code_start, fence[0], pattern)
    return Block(start, end, code_start, code_end, _language(name, text[code_start:code_end]), name)


def _find_closing(
    text: str, position: int, fence: str, pattern: re.Pattern[str]
) -> tuple[int, int]:
    """Where the code ends and where its fence does. A new labelled fence also ends the code."""
    for closing in pattern.finditer(text, position):
        if not closing[0].startswith(fence):
            continue
        if _LINE_END.match(text, closing.end()):
            return closing.span()
        if _starts_line(text, closing.start()):
            reopens = text[closing.end()].isalpha()
            return closing.start(), closing.start() if reopens else closing.end()
    return len(text), len(text)


def _starts_line(text: str, position: int) -> bool:
    lead = text[max(0, position - 16) : position].rstrip(" \t")
    return not lead or lead[-1] == "\n"


def _language(label: str, code: str) -> str | None:
    if label in ("", "code"):
        return guess_language(code)
    return language_of_label(label)


def _unfenced_blocks(text: str, start: int, end: int, opening: Opening) -> Iterator[Block]:
    if end - start < 4:
        return
    prose = text[start:end]
    for first, last in find_unfenced(prose, continues=opening.in_code and start == 0):
        language = guess_language(prose[first:last], default="python")
        yield Block(start + first, start + last, start + first, start + last, language)
