"""Find the turns of a conversation that a trainer wrote as one text."""

from __future__ import annotations

import re
from typing import NamedTuple

_KINDS = {
    "assistant": "assistant",
    "model": "assistant",
    "user": "user",
    "system": "system",
    **dict.fromkeys(("tool", "ipython", "function", "observation", "environment"), "tool_result"),
}
_HEADER = re.compile(
    rf"<(?:\|im_start\|>|\|start_header_id\|>|start_of_turn>)({'|'.join(_KINDS)})\b"
    r"(?:<\|end_header_id\|>)?\n{0,2}"
)
_ROLE_WORD = re.compile(r"(assistant|user|tool|ipython|system)(?:\n|\Z)")
#: Decoding without special tokens leaves a role word alone on its line, or glued to the last turn.
_BEFORE_ROLE_WORD = "\n>}"
_SENTENCE_ENDS = '.?!)]"。？！'
_ITEM_BEFORE = re.compile(r"(?::|\n\w++)\n++\Z")
_RESULT_TAGS = (
    "tool_(?:response|result|output)|function_results?|observation|information|interpreter"
)
_RESULT_NEXT = re.compile(rf"\s*+<(?:{_RESULT_TAGS})>")
_CALL_END = re.compile(r"</(?:tool_call|function_call|function|search|action|tool|code)>\s*+\Z")
_SIGN_OF_TURNS = re.compile(rf"<(?:\||start_of_turn|{_RESULT_TAGS}|/tool|/function)")
_FENCE = re.compile(r"^[ \t]*+```", re.MULTILINE)


class Turn(NamedTuple):
    #: `assistant` for the policy; otherwise the kind of segment.
    kind: str
    start: int
    end: int


def split_turns(text: str, has_role_words: bool) -> list[Turn]:
    """`has_role_words`: the prompt shows that this dump leaves role words in its text."""
    if "assistant" not in text and not ("<" in text and _SIGN_OF_TURNS.search(text)):
        return [Turn("assistant", 0, len(text))]
    headers = [Turn(_KINDS[m[1]], *m.span()) for m in _HEADER.finditer(text) if not _quoted(m)]
    headers = headers or _role_words(text, has_role_words)
    turns = []
    kind, start = "assistant", 0
    for header in [*headers, Turn("", len(text), len(text))]:
        is_result = kind == "user" and _RESULT_NEXT.match(text, start)
        turns.append(Turn("tool_result" if is_result else kind, start, header.start))
        kind, start = header.kind, header.end
    if len(turns) == 1:
        return turns
    return [turn for turn in turns if text[turn.start : turn.end].strip()]


def _quoted(match: re.Match[str]) -> bool:
    return match.start() > 0 and match.string[match.start() - 1] in "`'\""


def _follows_call(text: str, position: int) -> bool:
    return bool(_CALL_END.search(text, max(0, position - 40), position))


def _role_words(text: str, has_role_words: bool) -> list[Turn]:
    """The role words that begin turns, as opposed to those that are lines of the text.

    A turn of someone else's must follow a tool call, hold a tool's result, or say something and be
    answered by `assistant`. Only a last one, in a conversation, may go unanswered.
    """
    headers: list[Turn] = []
    pending: list[Turn] = []
    inside = False
    counted = fences = last_end = 0
    for word in _ROLE_WORD.finditer(text):
        before = text[word.start() - 1 : word.start()]
        is_glued = before not in _BEFORE_ROLE_WORD
        if is_glued and not (has_role_words and before in _SENTENCE_ENDS):
            continue
        header = Turn(_KINDS[word[1]], max(last_end, word.start() - (before == "\n")), word.end())
        last_end = header.end
        if not inside and not pending:
            fences += len(_FENCE.findall(text, counted, header.start))
            counted = header.start
        if header.kind == "assistant":
            if inside or (pending and _is_turn(text, pending[0], header, has_role_words)):
                headers += [*pending, header]
                counted, fences = header.end, 0
            pending, inside = [], False
        elif _follows_call(text, header.start) or _RESULT_NEXT.match(text, header.end):
            headers.append(header)
            pending, inside = [], True
        elif not inside and not pending and fences % 2 == 0:
            pending = [header]
    return headers + (pending if headers and has_role_words else [])


def _is_turn(text: str, first: Turn, answer: Turn, has_role_words: bool) -> bool:
    """Do two role words hold a message, or are they items of a list or an announced example?"""
    said = text[first.end : answer.start]
    if set(said.split()) <= _KINDS.keys():
        return False
    signs_of_list = (
        said.replace("\n", "").isalpha(),
        bool(_ITEM_BEFORE.search(text, max(0, first.start - 40), first.start + 1)),
    )
    return not (all(signs_of_list) if has_role_words else any(signs_of_list))
